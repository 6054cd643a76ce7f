/** The connection pools. This file loads undici, so the client imports it on first use. */
import { lookup } from "node:dns";
import { isIP, type LookupFunction } from "node:net";
import { Agent, buildConnector, type Dispatcher } from "undici";
import { AmbitError } from "../../protocols/problem.ts";
import { mayConnect, parseAllowance } from "./addresses.ts";

/** The client keeps one deadline for a whole request. */
const NO_TIMEOUTS = { headersTimeout: 0, bodyTimeout: 0 };

function refused(host: string, port: number): AmbitError {
  const entry = isIP(host) === 6 ? `[${host}]:${port}` : `${host}:${port}`;
  const message = `${host} is not a public address. The operator can add "${entry}" to network.allow.`;
  return new AmbitError("address_refused", message, { status: 403 });
}

/** Checks the very address that each socket connects to, so a name cannot resolve differently after the check. */
export function guardedPool(entries: readonly string[]): Dispatcher {
  const allowed = entries.flatMap((entry) => parseAllowance(entry) ?? []);
  const connect: buildConnector.connector = (options, done) => {
    const host = options.hostname;
    const port = Number(options.port) || (options.protocol === "https:" ? 443 : 80);
    const permitted = ({ address }: { address: string }): boolean => mayConnect({ host, address, port }, allowed);
    // A literal address is never looked up.
    if (isIP(host) && !permitted({ address: host })) return done(refused(host, port), null);
    const checkedLookup: LookupFunction = (name, hints, answer) =>
      lookup(name, { ...hints, all: true }, (error, found) => {
        const addresses = error ? [] : found.filter(permitted);
        answer(error ?? (addresses.length > 0 ? null : refused(host, port)), addresses);
      });
    buildConnector({ lookup: checkedLookup, autoSelectFamily: true, maxCachedSessions: 0 })(options, done);
  };
  return new Agent({ ...NO_TIMEOUTS, connect });
}

/** For addresses that the operator chose. It is a pool of its own, so that no guarded request reuses its sockets. */
export function openPool(): Dispatcher {
  return new Agent(NO_TIMEOUTS);
}
