import { existsSync } from "node:fs";
import { join, posix } from "node:path";
import { unescape as percentDecode } from "node:querystring";
import { within } from "../../../platform/paths.ts";
import { cleanPath, splitPath } from "../paths.ts";
import type { Folder } from "./folder.ts";
import type { Edge, Link } from "./types.ts";

/** The file that a Markdown link names, without its fragment. */
export const linkTarget = (href: string): string => percentDecode(href.replace(/[#?].*/s, "")).normalize("NFC");

const pageKey = (name: string): string =>
  cleanPath(name)
    .toLowerCase()
    .replace(/\.(md|markdown|mdx)$/, "")
    .replace(/[-_ ]+/g, " ");

const lastPart = (path: string): string => pageKey(path.slice(path.lastIndexOf("/") + 1));

/** Tests by the file's name alone whether a link can lead to `path`, which is far cheaper than resolving it. */
export function mayLeadTo(path: string): (link: Link) => boolean {
  const name = lastPart(path);
  return ([how, written]) => lastPart(cleanPath(how === "page" ? written : linkTarget(written))) === name;
}

/** Finds the page that `[[Name]]` means: beside the linking page, or else the shallowest whose path ends so. */
export function pageFinder(paths: Iterable<string>): (name: string, from: string) => string | undefined {
  const byName = new Map<string, string[]>();
  for (const path of paths) {
    const name = lastPart(path);
    if (!byName.get(name)?.push(path)) byName.set(name, [path]);
  }
  return (name, from) => {
    const named = (byName.get(lastPart(name)) ?? []).sort().sort((a, b) => b.split("/").length - a.split("/").length);
    const [beside, ending] = [pageKey(posix.join(posix.dirname(from), name)), `/${pageKey(name)}`];
    return (
      named.findLast((path) => pageKey(path) === beside) ??
      named.findLast((path) => `/${pageKey(path)}`.endsWith(ending))
    );
  };
}

/** Resolves links among some folders. A link that leads anywhere else is no edge at all. */
export class LinkResolver {
  readonly #folders: readonly Folder[];
  #findPage: ReturnType<typeof pageFinder> | undefined;

  constructor(folders: readonly Folder[]) {
    this.#folders = folders;
  }

  edges(from: string, links: readonly Link[]): Edge[] {
    const targets = new Set(links.flatMap((link) => this.#target(from, link) ?? []));
    return [...targets]
      .filter((to) => to !== from)
      .map((to) => (this.#has(to) ? { from, to } : { from, to, broken: true }));
  }

  #folderOf(path: string): Folder | undefined {
    const [name] = splitPath(path);
    return this.#folders.find(({ plan }) => plan.name === name);
  }

  #has(path: string): boolean {
    return this.#folderOf(path)?.shard.documents.has(path) ?? false;
  }

  #target(from: string, [how, written]: Link): string | undefined {
    if (how === "page") {
      this.#findPage ??= pageFinder(this.#folders.flatMap(({ shard }) => [...shard.documents.keys()]));
      return this.#findPage(written, from);
    }
    const [own, target] = [this.#folderOf(from), linkTarget(written)];
    const file = own && join(own.tree.base, posix.dirname(splitPath(from)[1]), target);
    const onDisk = this.#folders.flatMap(({ plan, tree }) => {
      const inner = how !== "mention" && file && within(tree.base, file);
      return inner ? `${plan.name}/${inner}` : [];
    });
    const candidates = [cleanPath(target), ...onDisk];
    return (
      [...candidates, ...candidates.map((path) => `${path}.md`)].find((path) => this.#has(path)) ??
      candidates.find((path) => this.#isGone(path))
    );
  }

  /** A picture or an ignored file is no document, and so cannot have gone. */
  #isGone(path: string): boolean {
    const [tree, inner] = [this.#folderOf(path)?.tree, splitPath(path)[1]];
    return (
      tree !== undefined && /^[^\0]+\.\w+$/.test(inner) && tree.admits(inner) && !existsSync(join(tree.base, inner))
    );
  }
}
