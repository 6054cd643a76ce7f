import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { closingQuote } from "../protocols/json.ts";
import { AmbitError } from "../protocols/problem.ts";
import { makePrivateFolder, writePrivateFile } from "./files.ts";
import type { Environment } from "./home.ts";
import { type Keys, TOKEN_PREFIX } from "./keys.ts";

export const SECRET_NAME = /^[A-Za-z_]\w{0,127}$/;
const REFERENCE = /\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}/g;
const TOKEN = new RegExp(`${TOKEN_PREFIX}[\\w-]{43}`, "g");
/** Variables that configurations use for paths. Redacting them would only garble the log. */
const PLAIN_VARIABLE = /^(HOME|USER|USERPROFILE|APPDATA|PATH|PWD|TMPDIR|XDG_\w+|\w+_(DIR|ROOT|HOME|PATH))$/;
/** A shorter value would match ordinary text, and its redaction would reveal it. */
const SHORTEST_REDACTED = 6;

function formsOf(value: string): string[] {
  const escaped = JSON.stringify(value).slice(1, -1);
  return [value, escaped, JSON.stringify(escaped).slice(1, -1)];
}

/** Each way that the values may be written. Longest first, so that a secret which contains another is hidden whole. */
export const formsToRedact = (values: readonly string[], known: readonly string[] = []): string[] =>
  [...new Set([...known, ...values.flatMap(formsOf)])].sort((a, b) => b.length - a.length);

export function redactForms(text: string, forms: readonly string[]): string {
  let clean = text;
  for (const form of forms) clean = clean.replaceAll(form, "[redacted]");
  return clean;
}

/** The encrypted store behind `${NAME}`: one AES-256-GCM file a secret, so writers need no lock. */
export class Secrets {
  readonly #folder: string;
  readonly #key: Buffer;
  readonly #env: Environment;
  #hidden: string[] = [];

  constructor(home: string, keys: Keys, env: Environment) {
    this.#folder = join(home, "secrets");
    this.#key = keys.bytes("secret-store");
    this.#env = env;
    makePrivateFolder(this.#folder);
    for (const name of this.names()) this.stored(name);
  }

  names(): string[] {
    return readdirSync(this.#folder).filter((name) => SECRET_NAME.test(name));
  }

  stored(name: string): string | undefined {
    if (!existsSync(this.#file(name))) return undefined;
    return this.hide(this.unseal(readFileSync(this.#file(name), "utf8"), name));
  }

  /** The stored value, or else the node's environment variable of that name. */
  get(name: string): string | undefined {
    const value = this.stored(name) ?? (Object.hasOwn(this.#env, name) ? this.#env[name] : undefined);
    return value === undefined || PLAIN_VARIABLE.test(name) ? value : this.hide(value);
  }

  set(name: string, value: string): void {
    writePrivateFile(this.#file(name), this.seal(this.hide(value), name));
  }

  /** Encrypts text that must be stored exactly, and so cannot be redacted. It opens only under the same `context`. */
  seal(text: string, context: string): string {
    const nonce = randomBytes(12);
    const cipher = createCipheriv("aes-256-gcm", this.#key, nonce).setAAD(Buffer.from(context));
    const body = Buffer.concat([cipher.update(text), cipher.final()]);
    return Buffer.concat([nonce, cipher.getAuthTag(), body]).toString("base64");
  }

  unseal(sealed: string, context: string): string {
    const bytes = Buffer.from(sealed, "base64");
    const decipher = createDecipheriv("aes-256-gcm", this.#key, bytes.subarray(0, 12), { authTagLength: 16 });
    decipher.setAAD(Buffer.from(context)).setAuthTag(bytes.subarray(12, 28));
    return Buffer.concat([decipher.update(bytes.subarray(28)), decipher.final()]).toString();
  }

  delete(name: string): void {
    rmSync(this.#file(name), { force: true });
  }

  /** Fills in `${NAME}`, `${env:NAME}` and `${NAME:-default}`. */
  expand(text: string): string {
    return text.replace(REFERENCE, (_, name: string, fallback: string | undefined) => {
      const value = this.get(name) ?? fallback;
      if (value !== undefined) return value;
      throw new AmbitError("missing_secret", `\${${name}} has no value. Store one: ambit secret set ${name}`);
    });
  }

  /** The stored values that the text's `${NAME}`s stand for. */
  storedIn(text: string): string[] {
    const names = [...text.matchAll(REFERENCE)].map(([, name = ""]) => name).filter((name) => SECRET_NAME.test(name));
    return names.flatMap((name) => this.stored(name) ?? []);
  }

  /** Marks a value as secret for `redact`, as plain text and as it looks inside JSON. Gives it back. */
  hide(value: string): string {
    if (value.length >= SHORTEST_REDACTED && !this.#hidden.includes(value))
      this.#hidden = formsToRedact([value], this.#hidden);
    return value;
  }

  /** For a value that is no longer a secret, such as a spent token. */
  unhide(value: string): void {
    const forms = formsOf(value);
    this.#hidden = this.#hidden.filter((each) => !forms.includes(each));
  }

  /** Replaces known secrets and Ambit's own tokens in plain text. */
  redact(text: string): string {
    return redactForms(text.includes(TOKEN_PREFIX) ? text.replace(TOKEN, "[redacted]") : text, this.#hidden);
  }

  /** As `redact`, for JSON text. The result is still JSON, even where a secret is a number or looks like syntax. */
  redactJson(json: string): string {
    if (this.redact(json) === json) return json;
    // A pattern for a whole string would overflow the stack on one with millions of escapes.
    const starts = /"|-?\d[\d.e+-]*/g;
    let [result, from] = ["", 0];
    for (let start = starts.exec(json); start; start = starts.exec(json)) {
      if (start[0] === '"') starts.lastIndex = closingQuote(json, start.index) + 1;
      const text = String(JSON.parse(json.slice(start.index, starts.lastIndex)));
      const clean = this.redact(text);
      if (clean === text) continue;
      result += json.slice(from, start.index) + JSON.stringify(clean);
      from = starts.lastIndex;
    }
    return result + json.slice(from);
  }

  #file(name: string): string {
    if (SECRET_NAME.test(name)) return join(this.#folder, name);
    throw new AmbitError("invalid_input", "A secret's name has only letters, digits and _, and starts with no digit.");
  }
}
