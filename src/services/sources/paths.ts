import { hash } from "node:crypto";
import { posix } from "node:path";

/** One spelling for each document, however its path was typed: `./a\b.md` is `a/b.md`. */
export function cleanPath(path: string): string {
  return posix.normalize(path.normalize("NFC").replaceAll("\\", "/")).replace(/^\/+|\/+$/g, "");
}

/** A document's path as its source's name and the path within that source. */
export function splitPath(path: string): [source: string, inner: string] {
  const [source = "", ...inner] = cleanPath(path).split("/");
  return [source, inner.join("/")];
}

export const textDigest = (text: string): string => hash("sha256", text);

export const byPath = (a: { path: string }, b: { path: string }): number =>
  a.path < b.path ? -1 : a.path > b.path ? 1 : 0;
