/** FAW's identity folder: `node.json`, `keys/` and the published manifest. */
import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { makePrivateFolder } from "../../../platform/files.ts";
import { Chain } from "../../../protocols/faw/chain.ts";
import { FawIdentity } from "../../../protocols/faw/identity.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { indented, parseUnsigned, putFile, readBounded, readParsed } from "./files.ts";

export interface Trust {
  readonly chain: Chain;
  /** When the file was last written, which is when the operator pinned it. */
  readonly pinnedAt: number;
}

export function chainOf(bytes: Buffer): Chain {
  const value = parseUnsigned(bytes);
  return new Chain(Array.isArray(value.manifests) ? value.manifests : [value]);
}

/** Takes a folder with a `node.json`, that file, or a first manifest by itself. */
export function readTrust(path: string): Trust {
  const file = statSync(path, { throwIfNoEntry: false })?.isDirectory() ? join(path, "node.json") : path;
  return { chain: readParsed(file, chainOf), pinnedAt: statSync(file).mtimeMs };
}

export function readIdentity(folder: string): FawIdentity {
  const { manifests } = readTrust(folder).chain;
  const keys = join(folder, "keys");
  const names = existsSync(keys) ? readdirSync(keys).filter((name) => name.endsWith(".key")) : [];
  return new FawIdentity(manifests, new Map(names.map((name) => [name.slice(0, -4), readBounded(join(keys, name))])));
}

/** The text of `node.json`, which holds nothing secret. */
export function publicState({ head: { body }, manifests }: Chain): string {
  const freshness_window_seconds = body.manifest_freshness_window_seconds;
  return indented({ node_id: body.node_id, display_name: body.display_name, freshness_window_seconds, manifests });
}

/** Refuses to replace another identity, or a later state of this one. Keys go first, so a crash loses none. */
export function writeIdentity(folder: string, { chain, seeds }: Pick<FawIdentity, "chain" | "seeds">): void {
  if (existsSync(join(folder, "node.json")) && !chain.extends(readTrust(folder).chain)) {
    throw new AmbitError("conflict", `${folder} already holds another identity. Choose an empty folder.`);
  }
  if (seeds.size > 0) makePrivateFolder(join(folder, "keys"));
  for (const [kid, seed] of seeds) putFile(join(folder, "keys", `${kid}.key`), seed);
  putFile(join(folder, "node.json"), publicState(chain));
  putFile(join(folder, ".well-known", "faw-node.json"), indented(chain.head));
}
