import { AmbitError, messageOf } from "./problem.ts";

export type JsonObject = Record<string, unknown>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** What nested objects hold at a path of their own keys, if anything. */
export function valueAt(value: unknown, path: readonly string[]): unknown {
  return path.reduce((outer, key) => (isObject(outer) && Object.hasOwn(outer, key) ? outer[key] : undefined), value);
}

/** A copy with `value` at the path. Objects are made where the path has none. */
export function withValue(outer: unknown, [key, ...rest]: readonly string[], value: unknown): unknown {
  if (key === undefined) return value;
  return { ...(outer as JsonObject), [key]: withValue(valueAt(outer, [key]), rest, value) };
}

const QUOTE = 0x22;
const BACKSLASH = 0x5c;

export function closingQuote(text: string, opening: number): number {
  for (let at = text.indexOf('"', opening + 1); at !== -1; at = text.indexOf('"', at + 1)) {
    let before = at - 1;
    while (text.charCodeAt(before) === BACKSLASH) before--;
    if ((at - before) % 2 === 1) return at;
  }
  return text.length;
}

function nestsDeeperThan(text: string, limit: number): boolean {
  let depth = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) at = closingQuote(text, at);
    else if (code === 0x5b || code === 0x7b) depth++;
    else if (code === 0x5d || code === 0x7d) depth--;
    if (depth > limit) return true;
  }
  return false;
}

/** Parses outside JSON. Depth is checked on the text, so a refusal costs no parse. */
export function parseJson(text: string, maxDepth: number): unknown {
  if (nestsDeeperThan(text, maxDepth)) {
    throw new AmbitError("too_deep", `The JSON nests deeper than ${maxDepth} levels (limits.jsonDepth).`);
  }
  try {
    return JSON.parse(text);
  } catch (cause) {
    throw new AmbitError("malformed_json", `Not valid JSON: ${messageOf(cause)}`, { cause });
  }
}
