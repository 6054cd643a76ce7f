import { parseDocument } from "yaml";
import { isObject, type JsonObject } from "../../../protocols/json.ts";

const FRONT_MATTER = /^\n{0,5}---[ \t]*\n((?:.*\n){0,2000}?)(?:---|\.\.\.)[ \t]*(?:\n|$)/;

/** Every value is text, as it was typed. Front matter that does not parse has no fields, and is `broken`. */
export function frontMatter(text: string): { fields: JsonObject; end: number; broken?: string } {
  const [whole, yaml] = FRONT_MATTER.exec(text) ?? [];
  if (whole === undefined) return { fields: {}, end: 0 };
  // Text pasted from a web page has no-break spaces, which YAML would take as part of a key.
  const document = parseDocument((yaml ?? "").replaceAll("\u00a0", " "), { schema: "failsafe", prettyErrors: false });
  const end = whole.length;
  if (document.errors[0]) return { fields: {}, end, broken: document.errors[0].message };
  try {
    const fields: unknown = document.toJS();
    return isObject(fields) ? { fields, end } : { fields: {}, end: 0 };
  } catch {
    return { fields: {}, end, broken: "An alias cannot be resolved" };
  }
}

/** A field that may be one text or a list of them. */
export const textList = (value: unknown): string[] => [value].flat().filter((each) => typeof each === "string");
