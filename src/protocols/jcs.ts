import { hash } from "node:crypto";
import canonicalize from "canonicalize";
import { AmbitError, messageOf } from "./problem.ts";

/** RFC 8785. Refuses what has no canonical form: lone surrogates and numbers that are not finite. */
export function canonicalJson(value: unknown): string {
  try {
    return canonicalize(value) ?? "null";
  } catch (cause) {
    throw new AmbitError("invalid_input", `The value has no canonical JSON form: ${messageOf(cause)}`, { cause });
  }
}

/** Hex SHA-256 of the canonical form. */
export function digestOf(value: unknown): string {
  return hash("sha256", canonicalJson(value));
}
