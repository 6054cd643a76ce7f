import { randomUUID } from "node:crypto";
import { chmodSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";

/** Reads a file that a person saved. The decoder drops a byte-order mark. */
export function readText(file: string): string {
  return new TextDecoder().decode(readFileSync(file));
}

export function makePrivateFolder(folder: string): void {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  chmodSync(folder, 0o700);
}

/** Owner-only, and atomic: a crash or a full disk leaves the old content. */
export function writePrivateFile(file: string, content: string | Uint8Array): void {
  const draft = `${file}.${randomUUID()}.draft`;
  writeFileSync(draft, content, { mode: 0o600, flush: true });
  renameSync(draft, file);
}
