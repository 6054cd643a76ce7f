import { z } from "zod";
import { SECRET_NAME } from "../../platform/secrets.ts";
import type { Caller } from "../identity/caller.ts";

/** The operator's actions. Spread one into a definition. */
export const OPERATOR_READ = { group: "operator", actionType: "Observe", effect: "read", humanOnly: true } as const;
export const OPERATOR_RECORD = {
  group: "operator",
  actionType: "ModifyState",
  effect: "record",
  humanOnly: true,
} as const;
export const OPERATOR_CREDENTIALS = { ...OPERATOR_RECORD, actionType: "ModifyCredentials" } as const;
export const OPERATOR_TRUST = { ...OPERATOR_RECORD, actionType: "EstablishTrust" } as const;

/** The Context Graph protocol's own reads. Every agent has them, and they are neither tools nor affordances. */
export const PROTOCOL_READ = {
  group: "context",
  actionType: "Observe",
  effect: "read",
  unlisted: true,
  offeredTo: ({ kind }: Caller) => kind === "agent",
} as const;

/** An id that the node made. The pattern keeps anything else out of queries. */
export const idSchema = z.string().regex(/^[\w.:-]{1,100}$/, "Not an id");

/** The name of a secret, which is also that of an environment variable. */
export const variableName = z.string().regex(SECRET_NAME, "Use letters, digits and _, and start with no digit");

/** Free text that will be stored in a column of its own, or compared with one. */
export const plainText = (max: number): z.ZodString =>
  z
    .string()
    .max(max)
    .refine((text) => !text.includes("\0") && text.isWellFormed(), "Has a NUL or a broken character");
