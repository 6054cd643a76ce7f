import { closest, distance } from "fastest-levenshtein";
import { stripComments } from "jsonc-parser";
import { type Document, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, visit, type YAMLError } from "yaml";
import { z } from "zod";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import type { Path } from "./settings.ts";

export interface Mistake {
  readonly file: string;
  readonly line: number;
  readonly message: string;
}

export function invalidFile(mistakes: readonly Mistake[]): AmbitError {
  const lines = mistakes.slice(0, 20).map(({ file, line, message }) => `${file}:${line}: ${message}`);
  return new AmbitError("invalid_config", lines.join("\n"), { details: { mistakes: mistakes.slice(0, 20) } });
}

/** Says that `name` is unknown, and what was probably meant. */
export function unknownName(what: string, name: string, valid: Iterable<string>): string {
  const names = [...valid];
  if (names.length === 0) return `Unknown ${what} "${name}". None is defined.`;
  const nearest = closest(name, names);
  const far = distance(name, nearest) > name.length / 2 && names.length > 1;
  return `Unknown ${what} "${name}". Did you mean "${nearest}"?${far ? ` Valid: ${names.slice(0, 30).join(", ")}.` : ""}`;
}

const IN_CURLY_QUOTES = /^[“”„‘’][^“”„‘’]*[“”‘’]$/;

/** What pasting from a web page or a chat has left on a line that does not parse, if anything. */
export function pastedDebris(line: string): string | undefined {
  if (line.startsWith("```")) return "Remove the ``` lines around the text";
  if (line.includes("\u00a0")) return "The line has a no-break space. Type a plain one";
  return /[“”]/.test(line) ? "The line has curly quotes. Use straight ones" : undefined;
}

/** The usual cause of an error whose own message does not name it. */
function hintFor({ message }: YAMLError, line: string): string {
  const debris = pastedDebris(line);
  if (debris) return ` ${debris}.`;
  if (message.startsWith("Nested mappings")) return ' If the text has ": " in it, put it in quotes.';
  return /^(Plain value cannot start|Alias|Missing , or :)/.test(message)
    ? ' Put patterns such as "@memory", "*" and "${NAME}" in quotes.'
    : "";
}

/** A YAML or JSON file that a person wrote, which can say on which line a value stands. */
export class UserDocument {
  readonly value: unknown;
  readonly #file: string;
  readonly #lines = new LineCounter();
  readonly #document: Document;

  /** Throws `invalid_config` if the text does not parse. */
  constructor(file: string, text: string) {
    this.#file = file;
    if (text.includes("\0"))
      throw invalidFile([{ file, line: 1, message: "This is not UTF-8 text. Save it as UTF-8." }]);
    // Editors allow comments in JSON files. Blanking them keeps every line where it is.
    const source = /\.jsonc?$/i.test(file) ? stripComments(text, " ") : text;
    this.#document = parseDocument(source, { lineCounter: this.#lines, prettyErrors: false, merge: true });
    const [error] = this.#document.errors;
    const refuse = (offset: number, message: string): never => {
      throw invalidFile([{ file, line: this.#lines.linePos(offset).line, message }]);
    };
    if (error) {
      const line = source.split("\n")[this.#lines.linePos(error.pos[0]).line - 1] ?? "";
      refuse(error.pos[0], `${error.message}.${hintFor(error, line)}`);
    }
    visit(this.#document, {
      Alias: (_, alias) => {
        if (!alias.resolve(this.#document))
          refuse(alias.range?.[0] ?? 0, `YAML reads *${alias.source} as an alias. Put the pattern in quotes.`);
      },
      Scalar(_, { type, source = "", range, tag, comment }) {
        if (tag?.startsWith("!"))
          refuse(range?.[0] ?? 0, `YAML would drop the ${tag} before ${source}. Put the text in quotes.`);
        // As in "Fix issue #12".
        if (type === "PLAIN" && source.includes(" ") && /^\d/.test(comment ?? ""))
          refuse(range?.[0] ?? 0, `YAML would end this text at the #, after "${source}". Put the text in quotes.`);
        if (type === "PLAIN" && IN_CURLY_QUOTES.test(source))
          refuse(range?.[0] ?? 0, `The curly quotes would be part of the text ${source}. Use straight ones.`);
      },
    });
    try {
      this.value = withoutNulls(this.#document.toJS() ?? {});
    } catch (error) {
      throw invalidFile([{ file, line: 1, message: messageOf(error) }]);
    }
  }

  /** A mistake on the line of the deepest part of `path` that the file has. */
  mistake(path: Path, message: string): Mistake {
    let node: unknown = this.#document.contents;
    let offset = 0;
    for (const part of path) {
      const pair = isMap(node)
        ? node.items.find(({ key }) => isScalar(key) && String(key.value) === String(part))
        : undefined;
      node = isSeq(node) ? node.items[Number(part)] : pair?.value;
      const marker = pair?.key ?? node;
      if (isNode(marker)) offset = marker.range?.[0] ?? offset;
    }
    return { file: this.#file, line: this.#lines.linePos(offset).line || 1, message };
  }

  /** Throws `invalid_config` with every mistake, each with its line and the nearest valid name. */
  parse<Values>(schema: z.ZodType<Values>): Values {
    let parsed = schema.safeParse(this.value, { error: describeIssue });
    const texts = parsed.error?.issues.filter((issue) => issue.code === "invalid_type" && issue.expected === "string");
    if (texts?.length) parsed = schema.safeParse(this.#asTypedAt(texts), { error: describeIssue });
    if (parsed.success) return parsed.data;
    const mistakes = parsed.error.issues.flatMap((issue) => {
      const path = issue.path.map((part) => (typeof part === "number" ? part : String(part)));
      if (issue.code === "unrecognized_keys") {
        return issue.keys.map((key) =>
          this.mistake([...path, key], unknownName("key", key, issue.message.split(" ").filter(Boolean))),
        );
      }
      const message = issue.code === "invalid_key" ? issue.issues[0]?.message : issue.message;
      return this.mistake(path, `${path.join(".") || "The file"}: ${message}`);
    });
    throw invalidFile(mistakes);
  }

  /** The value, with what YAML read as a number or a boolean at these paths given as the text that was typed. */
  #asTypedAt(places: readonly { path: readonly PropertyKey[] }[]): unknown {
    const document = this.#document.clone();
    visit(document, {
      Scalar(key, scalar) {
        if (key !== "key" && /number|boolean/.test(typeof scalar.value)) scalar.value = scalar.source;
      },
    });
    const [value, typed] = [structuredClone(this.value), document.toJS() as unknown];
    const at = (root: unknown, path: readonly PropertyKey[]): unknown =>
      path.reduce((outer, key) => Object(outer)[key], root);
    for (const { path } of places) {
      const [text, key] = [at(typed, path), path.at(-1)];
      if (typeof text === "string" && key !== undefined) Reflect.set(Object(at(value, path.slice(0, -1))), key, text);
    }
    return value;
  }
}

/** A key with nothing after it, as when all its entries are commented out, takes its default. */
function withoutNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (typeof value !== "object" || value === null) return value ?? undefined;
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, withoutNulls(inner)]));
}

/** For an unknown key the message is the valid keys, which `parse` has no other way to learn. */
function describeIssue(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === "unrecognized_keys" && issue.inst instanceof z.ZodObject)
    return `${Object.keys(issue.inst.shape).join(" ")} `;
  if (issue.code !== "invalid_type") return undefined;
  if (issue.input === undefined) return "this is required";
  return issue.expected === "array" ? "expected a list, such as [a, b]" : undefined;
}
