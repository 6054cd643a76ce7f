import type { Channel } from "./settings.ts";

interface Traits {
  /** The most characters in one message, with room left for the driver's escapes. */
  readonly maxLength: number;
  /** What a room's id looks like. */
  readonly room: RegExp;
  /** Whether the service vouches for its accounts, so that a linked one may decide. */
  readonly decides: boolean;
}

const UNSPLIT = Number.POSITIVE_INFINITY;

export const TRAITS: Readonly<Record<Channel["type"], Traits>> = {
  // A section block holds 3,000.
  slack: { maxLength: 3000, room: /^[A-Z0-9]{2,30}$/, decides: true },
  // Of 2,000, half may go to backslashes.
  discord: { maxLength: 1000, room: /^\d{1,20}$/, decides: true },
  // An event holds 65,536 bytes, and JSON may spend six on a character.
  matrix: { maxLength: 10_000, room: /^![!-~]{1,254}$/, decides: true },
  email: { maxLength: UNSPLIT, room: /^[\w.!#$%&'*+/=?^`{|}~-]{1,64}@[a-z0-9.-]{1,253}$/i, decides: false },
  webhook: { maxLength: UNSPLIT, room: /^$/, decides: false },
};
