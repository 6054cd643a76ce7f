import { z } from "zod";

export const TRANSPORTS = ["http", "filesystem", "nadi-github", "didcomm"] as const;
export type TransportName = (typeof TRANSPORTS)[number];

/** Whether a message goes straight to the peer, and lies nowhere that others can read. Only then may it hold a result. */
export const isDirect = (transport: TransportName): boolean => transport === "http" || transport === "didcomm";

export const repoName = z.string().regex(/^[\w.-]+\/[\w.-]+$/, "Write OWNER/REPO");
export const relayAddress = z
  .string()
  .regex(/^(?!.*_to_)[A-Za-z0-9][\w.-]{0,63}$/, "A relay address has up to 64 letters, digits and . _ - and no _to_");
