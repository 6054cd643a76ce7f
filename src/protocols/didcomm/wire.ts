/** What the layers of a DIDComm message share. */
import type { z } from "zod";
import { parseJson } from "../json.ts";
import { AmbitError } from "../problem.ts";

export const MEDIA_TYPES = {
  plain: "application/didcomm-plain+json",
  signed: "application/didcomm-signed+json",
  encrypted: "application/didcomm-encrypted+json",
} as const;

const MAX_DEPTH = 128;

export const malformed = (message: string): AmbitError => new AmbitError("didcomm_malformed", message);

/** One answer for an unknown key and a bad signature or tag, so that a stranger cannot tell them apart. */
export const unverified = (cause?: unknown): AmbitError =>
  new AmbitError("didcomm_unverified", "The message is not for this key, or not provably from a trusted one.", {
    status: 401,
    cause,
  });

export const encode = (data: string | Uint8Array): string => Buffer.from(data).toString("base64url");
export const decode = (text: string): Buffer => Buffer.from(text, "base64url");
export const jsonOf = (bytes: Buffer): unknown => parseJson(bytes.toString(), MAX_DEPTH);

/** Throws `didcomm_malformed`, naming the first field that is wrong. */
export function read<T>(schema: z.ZodType<T>, value: unknown, what: string): T {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const [issue] = parsed.error.issues;
  throw malformed(`This is not a DIDComm v2 ${what}. ${issue?.path.join(".")}: ${issue?.message}`);
}
