/** What every request passes before any route sees it. */
import { isIP } from "node:net";
import { MEGABYTE } from "../../kernel/config/core.ts";
import type { Config } from "../../kernel/config/load.ts";
import { publicUrl, serverSettings } from "../../kernel/config/server.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { type Caller, unauthenticated } from "../../kernel/identity/caller.ts";
import type { Presented } from "../../kernel/identity/identity.ts";
import { AmbitError } from "../../protocols/problem.ts";

const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/;

/** A page can point its own name at this machine (DNS rebinding), but not an address or a name that the operator listed. */
export function checkSite(config: Config, host = "", origin?: string): void {
  const { publicUrl, allowedHosts, allowedOrigins } = config.read(serverSettings).server;
  if (!LOOPBACK_HOST.test(host)) {
    const name = host.toLowerCase().replace(/:\d+$/, "");
    const known =
      isIP(name.replace(/^\[|\]$/g, "")) ||
      allowedHosts.includes(name) ||
      (publicUrl && new URL(publicUrl).hostname === name);
    if (!known)
      throw new AmbitError(
        "forbidden",
        "The node does not answer to this Host. The operator can add it to server.allowedHosts.",
      );
  }
  if (origin === undefined || origin.replace(/^https?:\/\//, "") === host || allowedOrigins.includes(origin)) return;
  if (publicUrl && new URL(publicUrl).origin === origin) return;
  throw new AmbitError(
    "forbidden",
    "Requests from other sites are refused. The operator can add one to server.allowedOrigins.",
  );
}

/** The node's address as this client knows it, given a `Host` that has passed `checkSite`. */
export function addressUsed(kernel: Kernel, host = ""): string {
  const proxied = kernel.config.read(serverSettings).server.publicUrl !== undefined;
  return proxied || !/^[\w.:[\]-]+$/.test(host) ? publicUrl(kernel) : `http://${host}`;
}

export const maxBodyBytes = (config: Config): number => config.limits.messageMegabytes * MEGABYTE;

export function tooLarge(config: Config): AmbitError {
  return new AmbitError(
    "too_large",
    `The message is over ${config.limits.messageMegabytes} MB (limits.messageMegabytes).`,
  );
}

export function bearerOf(authorization: string | undefined): Presented | undefined {
  const token = /^bearer +(\S+)$/i.exec(authorization ?? "")?.[1];
  return token === undefined ? undefined : { token };
}

/** A missing token is refused like an unknown one, and logged at the same bounded rate. */
export async function authenticate(kernel: Kernel, as: Presented, path: string): Promise<Caller> {
  const caller = await kernel.gate.authenticate(as, "http");
  if (caller.audience !== undefined && caller.audience !== path)
    throw unauthenticated(`This token is only for ${caller.audience}.`);
  return caller;
}

export const NO_TOKEN: Presented = { token: "" };
