import { formsToRedact, redactForms } from "../../platform/secrets.ts";
import type { Target } from "./wire.ts";

/** A shorter value, such as the password "postgres", may well be part of a true result. */
const SHORTEST_WITHHELD = 16;

/**
 * The stored secrets that a server was given. Values from the environment are left out, since those are as often an
 * address or a name. So are other servers' secrets: an agent may be reading a file that it will write back.
 */
export function ownSecrets({ secrets, settings }: Target): string[] {
  const given = secrets.storedIn(JSON.stringify(settings)).filter(({ length }) => length >= SHORTEST_WITHHELD);
  return formsToRedact(given);
}

/** Redacts in place, and without recursion, since a server chooses how deeply its answer nests. */
export function withhold(answer: object, secrets: readonly string[]): void {
  const open = [answer as Record<string, unknown>];
  for (const holder of open) {
    for (const [key, value] of Object.entries(holder)) {
      if (typeof value === "object" && value !== null) open.push(value as Record<string, unknown>);
      else if (typeof value === "string" && secrets.some((secret) => value.includes(secret)))
        Reflect.set(holder, key, redactForms(value, secrets));
    }
  }
}
