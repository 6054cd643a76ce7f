import { createHmac, timingSafeEqual } from "node:crypto";
import type { z } from "zod";
import { parseInput } from "../../kernel/action.ts";
import type { Keys } from "../../platform/keys.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";

export const RESOURCE_PATH = "/mcp";
export const TOKEN_PATH = "/oauth/token";
export const SCOPE = "mcp";

/** As `parseInput`, under one of OAuth's error codes. */
export function parseAs<T>(code: string, schema: z.ZodType<T>, value: unknown): T {
  try {
    return parseInput(schema, value);
  } catch (cause) {
    throw new AmbitError(code, messageOf(cause), { cause });
  }
}

/** RFC 6749 §3.1: an empty parameter counts as absent, and none may be repeated. */
export function parameters(text: string): Record<string, string> {
  const pairs = [...new URLSearchParams(text)].filter(([, value]) => value !== "");
  const named = Object.fromEntries(pairs);
  if (Object.keys(named).length < pairs.length) throw new AmbitError("invalid_request", "A parameter is repeated.");
  return named;
}

/** RFC 8707. A client that names no resource gets the only one that there is. */
export function checkResource(resource: string | undefined, issuer: string): void {
  const ours = issuer + RESOURCE_PATH;
  if (resource === undefined || (URL.canParse(resource) && new URL(resource).href.replace(/\/$/, "") === ours)) return;
  throw new AmbitError("invalid_target", `This node issues tokens only for ${ours}.`);
}

type Purpose = "client" | "request";

const tagOf = (keys: Keys, purpose: Purpose, body: string): string =>
  createHmac("sha256", keys.bytes(`oauth:${purpose}`))
    .update(body)
    .digest("base64url");

/** Registrations and pending requests travel signed, so that a stranger can make the node store nothing. */
export function sign(keys: Keys, purpose: Purpose, value: unknown): string {
  const body = Buffer.from(JSON.stringify(value)).toString("base64url");
  return `${body}.${tagOf(keys, purpose, body)}`;
}

/** Gives nothing unless this node signed the text for this purpose. */
export function verified<T>(keys: Keys, purpose: Purpose, text: string): T | undefined {
  const [, body, tag] = /^([\w-]+)\.([\w-]{43})$/.exec(text) ?? [];
  if (!body || !tag || !timingSafeEqual(Buffer.from(tag), Buffer.from(tagOf(keys, purpose, body)))) return undefined;
  return JSON.parse(Buffer.from(body, "base64url").toString()) as T;
}
