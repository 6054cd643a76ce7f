import { type Dirent, existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, join, posix } from "node:path";
import ignore, { type Ignore } from "ignore";
import { realPath, within } from "../../../platform/paths.ts";
import { mayBeDocument } from "./extract.ts";
import type { FolderPlan } from "./types.ts";

/** Dot-names (and so `.env` and `.git`), dependencies, editors' leftovers, and the usual names of key files. */
const NEVER =
  /^\.|^node_modules$|~$|^~\$|\.(env|pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|gpg|tfvars|tfstate|swp)$|^id_(rsa|dsa|ecdsa|ed25519)|^(credentials|secrets?)(\.(json|ya?ml|toml|ini))?$/i;

interface Rules {
  readonly folder: string;
  readonly patterns: Ignore;
}

function rulesIn(folder: string): Rules[] {
  const file = join(folder, ".gitignore");
  if (!statSync(file, { throwIfNoEntry: false })?.isFile()) return [];
  return [{ folder, patterns: ignore().add(new TextDecoder().decode(readFileSync(file))) }];
}

/** Which files under a source's root belong to it. It remembers `.gitignore` files, so make a new one when they change. */
export class Tree {
  /** The real folder that paths are within. */
  readonly base: string;
  /** The folders above it whose `.gitignore` applies. */
  readonly above: string[] = [];
  /** Set if the source is one file. */
  readonly #only: string | undefined;
  readonly #taken: ReadonlySet<string>;
  readonly #excluded: Ignore;
  readonly #rules = new Map<string, readonly Rules[]>();

  constructor({ root, taken, exclude }: Pick<FolderPlan, "root" | "taken" | "exclude">) {
    const real = realPath(root);
    const isFile = statSync(real, { throwIfNoEntry: false })?.isFile() ?? false;
    [this.base, this.#only] = isFile ? [dirname(real), basename(real)] : [real, undefined];
    this.#taken = new Set(taken.map(realPath).filter((path) => path !== real));
    this.#excluded = ignore().add(exclude);
    let folder = this.base;
    while (!existsSync(join(folder, ".git")) && dirname(folder) !== folder) {
      folder = dirname(folder);
      this.above.push(folder);
    }
    // With no repository, the project's own folder is as far up as rules are looked for.
    if (dirname(folder) === folder)
      this.above = this.above.filter((each) => taken.some((path) => dirname(path) === each));
    // A rule that ignores the root itself is overruled by the configuration that names it.
    const outer = this.above
      .flatMap(rulesIn)
      .filter(({ folder, patterns }) => !patterns.ignores(`${within(folder, this.base)}/`));
    this.#rules.set(".", [...rulesIn(this.base), ...outer]);
  }

  /** Whether this path, and each folder on the way to it, is admitted. */
  admits(path: string, isFolder = false): boolean {
    const parent = posix.dirname(path);
    return (parent === "." || this.admits(parent, true)) && this.#admitsName(path, isFolder);
  }

  /** The file to read for a path. A link counts only if it leads to a file that the source admits anyway. */
  fileFor(path: string): string | undefined {
    const file = realPath(join(this.base, path));
    const target = within(this.base, file);
    return target && (target === path || this.admits(target)) ? file : undefined;
  }

  /** The admitted files under a folder. Links to folders are not followed. `enter` is told of each folder before it is read. */
  *walk(folder = ".", enter?: (folder: string) => void, failed?: (folder: string) => void): Generator<string> {
    enter?.(folder);
    let entries: Dirent[] = [];
    try {
      entries = readdirSync(join(this.base, folder), { withFileTypes: true });
    } catch {
      failed?.(folder);
    }
    for (const entry of entries) {
      const path = folder === "." ? entry.name : `${folder}/${entry.name}`;
      if (!this.#admitsName(path, entry.isDirectory())) continue;
      if (entry.isDirectory()) yield* this.walk(path, enter, failed);
      else yield path;
    }
  }

  #admitsName(path: string, isFolder: boolean): boolean {
    const name = posix.basename(path);
    if (NEVER.test(name) || name.includes("\\") || (!isFolder && !mayBeDocument(name))) return false;
    if (this.#only !== undefined) return path === this.#only;
    const [file, suffix] = [join(this.base, path), isFolder ? "/" : ""];
    if (this.#taken.has(file) || this.#excluded.ignores(path + suffix)) return false;
    for (const { folder, patterns } of this.#rulesFor(posix.dirname(path))) {
      const { ignored, unignored } = patterns.test(within(folder, file) + suffix);
      if (ignored || unignored) return unignored;
    }
    return true;
  }

  /** Nearest first. */
  #rulesFor(folder: string): readonly Rules[] {
    let rules = this.#rules.get(folder);
    if (!rules) {
      rules = [...rulesIn(join(this.base, folder)), ...this.#rulesFor(posix.dirname(folder))];
      this.#rules.set(folder, rules);
    }
    return rules;
  }
}
