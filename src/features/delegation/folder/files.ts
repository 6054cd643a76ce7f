/** Files in the Python node's formats. */

import { randomUUID } from "node:crypto";
import { existsSync, linkSync, mkdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { parseStrict } from "../../../protocols/faw/strict-json.ts";
import type { JsonObject } from "../../../protocols/json.ts";
import { AmbitError } from "../../../protocols/problem.ts";

const MAX_FILE_BYTES = 32 * 1024 * 1024;

/** Escapes as Python's `json.dumps` does by default. */
export const asciiOnly = (json: string): string =>
  json.replace(/[\u007f-\uffff]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);

export const indented = (value: unknown): string => `${JSON.stringify(value, null, 2)}\n`;

export function sidecar(members: Readonly<Record<string, string>>): string {
  const pairs = Object.entries(members).map(([name, value]) => `"${name}": ${JSON.stringify(value)}`);
  return asciiOnly(`{${pairs.join(", ")}}\n`);
}

function drafted(file: string, content: string | Uint8Array): string {
  mkdirSync(dirname(file), { recursive: true });
  const draft = join(dirname(file), `.tmp-${randomUUID()}`);
  writeFileSync(draft, content, { mode: 0o600, flush: true });
  return draft;
}

/** Atomic, and makes the folders above it. Pollers skip the `.tmp-` name that it has while it is written. */
export function putFile(file: string, content: string | Uint8Array): void {
  renameSync(drafted(file, content), file);
}

/** Gives false if the file exists. It appears whole or not at all, so a crash cannot leave an empty one. */
export function createFile(file: string, content: string | Uint8Array): boolean {
  const draft = drafted(file, content);
  try {
    linkSync(draft, file);
    return true;
  } catch (error) {
    if (existsSync(file)) return false;
    throw error;
  } finally {
    rmSync(draft);
  }
}

/** Reads a file that someone else wrote. A pipe, a folder or a huge file is refused unread. */
export function readBounded(file: string, maxBytes = MAX_FILE_BYTES): Buffer {
  const stats = statSync(file, { throwIfNoEntry: false });
  if (!stats?.isFile()) throw new AmbitError("not_found", `There is no file ${file}.`);
  if (stats.size > maxBytes) throw new AmbitError("too_large", `${file} is larger than ${maxBytes} bytes.`);
  return readFileSync(file);
}

/** Parses a file that someone else wrote. A refusal keeps its code, and names the file. */
export function readParsed<T>(file: string, parse: (bytes: Buffer) => T, name = file): T {
  const bytes = readBounded(file);
  try {
    return parse(bytes);
  } catch (error) {
    if (error instanceof AmbitError) error.message = `${name}: ${error.message}`;
    throw error;
  }
}

/** For a file that is not signed as a whole, to which an editor may have added a byte-order mark. */
export function parseUnsigned(bytes: Buffer): JsonObject {
  return parseStrict(Buffer.from(new TextDecoder().decode(bytes)));
}
