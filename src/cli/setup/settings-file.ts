import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { applyEdits, modify, type ParseError, parse as parseJsonc, printParseErrorCode } from "jsonc-parser";
import { parse as parseToml, TomlError } from "smol-toml";
import { pastedDebris } from "../../kernel/config/document.ts";
import type { Secrets } from "../../platform/secrets.ts";
import { isObject, type JsonObject, valueAt } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { say, warn } from "../output.ts";
import type { Project } from "../project.ts";
import { editToml } from "./toml-edit.ts";

const BOM = "\uFEFF";

function unreadable(file: string, line: number, cause: string): AmbitError {
  return new AmbitError("invalid_client_file", `${file}:${line}: ${cause}. The file was left untouched.`);
}

/** One of the user's files, edited in memory. Its byte-order mark and line ends are kept when it is saved. */
export class TextFile {
  readonly path: string;
  /** Exactly as on disk. Absent if there is no such file. */
  readonly before: string | undefined;
  /** With no byte-order mark, and LF line ends. */
  text: string;
  readonly #loaded: string;

  constructor(path: string) {
    const bytes = existsSync(path) ? readFileSync(path) : undefined;
    this.path = path;
    this.before = bytes?.toString();
    if (bytes && (bytes.includes(0) || !bytes.equals(Buffer.from(this.before ?? ""))))
      throw unreadable(path, 1, "This is not UTF-8 text. Save it as UTF-8");
    this.text = this.#loaded = new TextDecoder().decode(bytes).replace(/\r\n?/g, "\n");
  }

  get changed(): boolean {
    return this.text !== this.#loaded;
  }

  get after(): string {
    const text = this.before?.includes("\r\n") ? this.text.replaceAll("\n", "\r\n") : this.text;
    return this.before?.startsWith(BOM) ? BOM + text : text;
  }

  async diff(): Promise<string> {
    const { createPatch, FILE_HEADERS_ONLY } = await import("diff");
    const options = { context: 1, headerOptions: FILE_HEADERS_ONLY };
    return createPatch(this.path, this.#loaded, this.text, undefined, undefined, options);
  }

  save(): void {
    if (this.changed) restore(this.path, this.after);
  }
}

/** Prints each file's change. The user's own entries show beside it, so stored secrets are hidden. */
export async function showChanges(project: Project, files: readonly TextFile[], secrets?: Secrets): Promise<void> {
  for (const file of files) {
    const diff = await file.diff();
    (project.json ? warn : say)(secrets?.redact(diff) ?? diff);
  }
}

/** Writes in place, so that a link stays a link and the mode stays. With no text, removes the file. */
export function restore(path: string, text: string | undefined): void {
  if (text === undefined) rmSync(path, { force: true });
  else {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
  }
}

/** A client's settings, in TOML or in JSON with comments. An edit keeps everything else as it was written. */
export class SettingsFile extends TextFile {
  /** Throws `invalid_client_file` if the file does not parse. */
  constructor(path: string) {
    super(path);
    this.get([]);
  }

  get(at: readonly string[]): unknown {
    return valueAt(this.path.endsWith(".toml") ? this.#toml() : this.#json(), at);
  }

  object(at: readonly string[]): JsonObject {
    const value = this.get(at) ?? {};
    if (isObject(value)) return value;
    throw unreadable(this.path, 1, `"${at.join(".")}" should be an object`);
  }

  list(at: readonly string[]): unknown[] {
    const value = this.get(at) ?? [];
    if (Array.isArray(value)) return value;
    throw unreadable(this.path, 1, `"${at.join(".")}" should be a list`);
  }

  /** With no value, removes the key. */
  set(at: readonly string[], value?: unknown): void {
    if (JSON.stringify(this.get(at)) === JSON.stringify(value)) return;
    this.object(at.slice(0, -1));
    if (this.path.endsWith(".toml")) this.text = editToml(this.path, this.text, at, value);
    else this.#editJson(at, value);
  }

  /** Removes the members of a JSON list that match, then adds `member` if one is given. */
  replaceIn(at: readonly string[], matches: (member: unknown) => boolean, member?: unknown): void {
    const members = this.list(at);
    if (JSON.stringify(members.filter(matches)) === JSON.stringify(member === undefined ? [] : [member])) return;
    if (members.every(matches)) this.set(at, member === undefined ? undefined : [member]);
    else {
      // Adding first, because the library garbles a list on one line when it removes the last member.
      if (member !== undefined) this.#editJson([...at, -1], member);
      const kept = members.filter((each) => !matches(each));
      const last = member === undefined && matches(members.at(-1));
      if (last) this.#editJson(at, kept);
      else
        for (const [index, each] of [...members.entries()].reverse())
          if (matches(each)) this.#editJson([...at, index], undefined);
    }
  }

  #editJson(at: readonly (string | number)[], value: unknown): void {
    const text = this.text.trim() === "" ? "{}\n" : this.text;
    const indent = /^[ \t]+(?=")/m.exec(text)?.[0] ?? "  ";
    const formattingOptions = { insertSpaces: !indent.includes("\t"), tabSize: indent.length, eol: "\n" };
    this.text = applyEdits(text, modify(text, [...at], value, { formattingOptions }));
    this.#json();
  }

  #unparsed(line: number, fault: string): AmbitError {
    const debris = pastedDebris(this.text.split("\n")[line - 1] ?? "");
    return unreadable(this.path, line, debris ? `${fault}. ${debris}` : fault);
  }

  #json(): JsonObject {
    const errors: ParseError[] = [];
    const value: unknown = parseJsonc(this.text, errors, { allowTrailingComma: true, allowEmptyContent: true }) ?? {};
    const [first] = errors;
    if (first) {
      const line = this.text.slice(0, first.offset).split("\n").length;
      throw this.#unparsed(line, `Not valid JSON (${printParseErrorCode(first.error)})`);
    }
    if (isObject(value)) return value;
    throw unreadable(this.path, 1, "This should be a JSON object");
  }

  #toml(): JsonObject {
    try {
      return parseToml(this.text);
    } catch (error) {
      // The rest of the message quotes the file, which may hold a secret.
      throw error instanceof TomlError ? this.#unparsed(error.line, error.message.split("\n")[0] ?? "") : error;
    }
  }
}
