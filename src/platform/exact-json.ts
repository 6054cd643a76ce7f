import { randomUUID } from "node:crypto";
import { roundedIntegers } from "../protocols/long-integers.ts";

let rawJson = (JSON as { rawJSON?: (text: string) => unknown }).rawJSON;

/** A value that `JSON.stringify` writes as these very digits. */
function verbatim(digits: string): unknown {
  if (!rawJson) {
    // Node 20 has it behind a flag, which reaches only new contexts.
    process.getBuiltinModule("v8").setFlagsFromString("--harmony-json-parse-with-source");
    rawJson = process.getBuiltinModule("vm").runInNewContext("JSON.rawJSON") as (text: string) => unknown;
  }
  return rawJson(digits);
}

/**
 * Parses JSON that is only passed on: an integer that a number would round is written again digit for digit, and is
 * good for nothing else. A caller that has parsed the text already gives that value too.
 */
export function parseExactly(text: string, parsed: unknown = JSON.parse(text)): unknown {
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
  );
}
