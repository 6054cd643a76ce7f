/** Integers in JSON that a JavaScript number would round, such as 64-bit ids. A rounded id names something else. */
import { closingQuote } from "./json.ts";
import { AmbitError } from "./problem.ts";
import { clip } from "./text.ts";

const NUMBER = /-?[\d.eE+-]+/y;
/** Every integer of fewer digits is exact. */
const LONG_INTEGER = /^-?\d{16,}$/;

/** The integers in valid JSON that parsing and writing it again would change. */
export function roundedIntegers(json: string): { at: number; digits: string }[] {
  const found = [];
  for (let at = 0; at < json.length; at++) {
    const char = json.charAt(at);
    if (char === '"') at = closingQuote(json, at);
    else if (char === "-" || (char >= "0" && char <= "9")) {
      NUMBER.lastIndex = at;
      NUMBER.test(json);
      const digits = json.slice(at, NUMBER.lastIndex);
      if (LONG_INTEGER.test(digits) && String(Number(digits)) !== digits) found.push({ at, digits });
      at += digits.length - 1;
    }
  }
  return found;
}

/** Rules, approvals and the log would all see the rounded value, so such an input is refused. */
export function refuseRounding(json: string): void {
  const [first] = roundedIntegers(json);
  if (!first) return;
  throw new AmbitError(
    "invalid_input",
    `The integer ${clip(first.digits, 40)} is too long to pass without rounding. Send it as a string.`,
  );
}
