import { randomUUID } from "node:crypto";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { isObject } from "../../protocols/json.ts";
import { roundedIntegers } from "../../protocols/long-integers.ts";
import type { Message } from "../../protocols/mcp.ts";

let rawJson = (JSON as { rawJSON?: (text: string) => unknown }).rawJSON;

/** A value that `JSON.stringify` writes as these very digits. */
function verbatim(digits: string): unknown {
  if (!rawJson) {
    // Node 20 has it behind a flag, which reaches only new contexts.
    setFlagsFromString("--harmony-json-parse-with-source");
    rawJson = runInNewContext("JSON.rawJSON") as (text: string) => unknown;
  }
  return rawJson(digits);
}

function withExactIntegers(text: string, parsed: Message): Message {
  const rounded = roundedIntegers(text);
  if (rounded.length === 0) return parsed;
  const mark = randomUUID();
  let [marked, from] = ["", 0];
  for (const { at, digits } of rounded) {
    marked += `${text.slice(from, at)}"${mark}${digits}"`;
    from = at + digits.length;
  }
  return JSON.parse(marked + text.slice(from), (_, value: unknown) =>
    typeof value === "string" && value.startsWith(mark) ? verbatim(value.slice(mark.length)) : value,
  ) as Message;
}

/** A server's message, or nothing for other text, such as a banner. A structured result keeps its long integers. */
export function parseMessage(text: string): Message | undefined {
  try {
    const value: unknown = JSON.parse(text);
    if (!isObject(value)) return undefined;
    return isObject(value.result) && value.result.structuredContent ? withExactIntegers(text, value) : value;
  } catch {
    return undefined;
  }
}
