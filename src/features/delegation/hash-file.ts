/** `hash_file`, the one capability of the Python node. */

import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { realpath, stat } from "node:fs/promises";
import { resolve, sep } from "node:path";
import { contains } from "../../platform/paths.ts";
import type { Delegation } from "../../protocols/faw/schemas.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { asciiOnly } from "./folder/files.ts";

export const HASH_FILE = "hash_file";

export interface HashPlace {
  /** What relative locations start from. */
  readonly base: string;
  /** Only files below one of these folders are read. */
  readonly roots: readonly string[];
}

export async function digestOfFile(file: string, signal?: AbortSignal): Promise<{ digest: string; size: number }> {
  const sum = createHash("sha256");
  let size = 0;
  for await (const chunk of createReadStream(file, { signal, highWaterMark: 1 << 20 }) as AsyncIterable<Buffer>) {
    sum.update(chunk);
    size += chunk.length;
  }
  return { digest: `sha256:${sum.digest("hex")}`, size };
}

/** As Python's `str(Path(location))`: `..` stays, and so do exactly two leading slashes. */
function tidied(location: string): string {
  const root = /^\/\/(?!\/)|^\//.exec(location)?.[0] ?? "";
  return (
    root +
    location
      .split("/")
      .filter((part) => part !== "" && part !== ".")
      .join("/")
  );
}

/** Gives the text of the artifact, byte for byte as the Python node writes it. */
export async function hashFile(
  body: Pick<Delegation["body"], "task_id" | "attempt_id" | "input" | "authority">,
  executor: string,
  { base, roots }: HashPlace,
  signal?: AbortSignal,
): Promise<string> {
  const ref = body.input.refs?.[0];
  if (!ref) throw new AmbitError("runner.error", "hash_file needs an input of kind refs.");
  // One answer for every cause, so that an issuer learns nothing of a file whose content it does not already know.
  const mismatch = new AmbitError("runner.error", "No file within read_paths has that location and digest.");
  const real = (path: string): Promise<string | undefined> =>
    realpath(path.startsWith("/") ? path : resolve(base) + sep + path).catch(() => undefined);
  const file = await real(ref.location);
  const anyOf = async (paths: readonly string[], test: (path: string) => boolean): Promise<boolean> => {
    for (const path of paths) {
      const found = await real(path);
      if (found && test(found)) return true;
    }
    return false;
  };
  if (!file || !(await anyOf(body.authority.filesystem_scope?.read_paths ?? [], (path) => path === file)))
    throw mismatch;
  if (!(await anyOf(roots, (root) => contains(root, file))) || !(await stat(file)).isFile()) throw mismatch;
  const found = await digestOfFile(file, signal).catch(() => undefined);
  if (found?.digest !== ref.digest) throw mismatch;
  const { task_id, attempt_id } = body;
  const input = { input: tidied(ref.location), input_digest: found.digest, input_size: found.size };
  return asciiOnly(JSON.stringify({ capability: HASH_FILE, task_id, attempt_id, ...input, executor }, null, 2));
}
