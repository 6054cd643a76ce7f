/** FAW's JSON profile. `JSON.parse` hides duplicate members and rounds numbers, so a scan of the text comes first. */
import { isUtf8 } from "node:buffer";
import { isObject, type JsonObject } from "../json.ts";
import { clip } from "../text.ts";
import { type FawCode, FawRefusal } from "./refusal.ts";

export const MAX_DEPTH = 128;

const NUMBER = /-?(?:0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?/y;
const LITERAL = /true|false|null/y;
const NOT_FINITE = /NaN|-?Infinity/y;
const ESCAPE = /\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})/y;

const refusal = (code: FawCode, message: string): FawRefusal => new FawRefusal(1, code, message);

/** Reports faults in the reference's order: left to right, and a duplicate when its object closes. */
class Scanner {
  loneSurrogate = false;
  readonly #text: string;
  #at = 0;

  constructor(text: string) {
    this.#text = text;
  }

  document(): void {
    this.#value(1);
    if (this.#peek() !== undefined) throw this.#syntax();
  }

  #syntax(): FawRefusal {
    const [before, after] = [this.#text.slice(0, this.#at), this.#text.slice(this.#at, this.#at + 20)];
    let line = 1;
    for (let at = before.indexOf("\n"); at !== -1; at = before.indexOf("\n", at + 1)) line++;
    const cause =
      before.trimEnd().endsWith(",") && /^[\]}]/.test(after)
        ? "a comma comes last"
        : `it has ${JSON.stringify(after.toWellFormed())}`;
    return refusal("parse.invalid_json", `Not valid JSON: on line ${line} ${after ? cause : "it ends too soon"}.`);
  }

  #peek(): string | undefined {
    let next = this.#text[this.#at];
    while (next === " " || next === "\n" || next === "\r" || next === "\t") next = this.#text[++this.#at];
    return next;
  }

  #take(character: string): boolean {
    if (this.#peek() !== character) return false;
    this.#at++;
    return true;
  }

  #match(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.#at;
    const found = pattern.exec(this.#text);
    if (found) this.#at = pattern.lastIndex;
    return found;
  }

  #value(depth: number): void {
    const next = this.#peek();
    if (next === '"') this.#string();
    else if (next !== "{" && next !== "[") this.#scalar();
    else if (depth > MAX_DEPTH) throw refusal("parse.invalid_json", `The JSON nests deeper than ${MAX_DEPTH} levels.`);
    else if (next === "{") this.#object(depth);
    else this.#array(depth);
  }

  #array(depth: number): void {
    this.#at++;
    if (this.#take("]")) return;
    do this.#value(depth + 1);
    while (this.#take(","));
    if (!this.#take("]")) throw this.#syntax();
  }

  #object(depth: number): void {
    this.#at++;
    if (this.#take("}")) return;
    const names = new Set<string>();
    let repeated: string | undefined;
    do {
      if (this.#peek() !== '"') throw this.#syntax();
      const name = this.#string();
      if (names.has(name)) repeated ??= name;
      names.add(name);
      if (!this.#take(":")) throw this.#syntax();
      this.#value(depth + 1);
    } while (this.#take(","));
    if (!this.#take("}")) throw this.#syntax();
    if (repeated !== undefined) {
      throw refusal("parse.duplicate_member", `The member ${JSON.stringify(clip(repeated, 60))} is repeated.`);
    }
  }

  #string(): string {
    const [text, start] = [this.#text, this.#at++];
    let escaped = false;
    for (let code = text.charCodeAt(this.#at); code !== 0x22; code = text.charCodeAt(this.#at)) {
      // Past the end the code is NaN, which fails every comparison.
      if (code >= 0x20 && code !== 0x5c) this.#at++;
      else if (this.#match(ESCAPE)) escaped = true;
      else throw this.#syntax();
    }
    const end = this.#at++;
    if (!escaped) return text.slice(start + 1, end);
    const value = JSON.parse(text.slice(start, end + 1)) as string;
    this.loneSurrogate ||= !value.isWellFormed();
    return value;
  }

  #scalar(): void {
    if (this.#match(LITERAL)) return;
    const token = this.#match(NUMBER) ?? this.#match(NOT_FINITE);
    if (!token) throw this.#syntax();
    const value = Number(token[0]);
    // The integer limit applies only to a token with neither dot nor exponent.
    const inRange = token[1] || token[2] ? Number.isFinite(value) : Number.isSafeInteger(value);
    if (!inRange || Object.is(value, -0)) {
      throw refusal("canonicalization.number_out_of_domain", `FAW does not allow the number ${clip(token[0], 40)}.`);
    }
  }
}

/** Throws a `FawRefusal` for anything that two parsers could read differently. */
export function parseStrict(bytes: Buffer): JsonObject {
  if (!isUtf8(bytes)) throw refusal("parse.invalid_unicode", "The document is not valid UTF-8.");
  const text = bytes.toString();
  if (text.startsWith("\uFEFF")) throw refusal("parse.invalid_json", "The document starts with a byte-order mark.");
  const scanner = new Scanner(text);
  scanner.document();
  if (scanner.loneSurrogate) throw refusal("parse.invalid_unicode", "A string has an unpaired surrogate.");
  const value: unknown = JSON.parse(text);
  if (!isObject(value)) throw refusal("parse.invalid_json", "The document is not a JSON object.");
  return value;
}
