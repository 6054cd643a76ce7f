import { join, posix } from "node:path";
import { contains, realPath, within } from "../../../platform/paths.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import type { Hit, Search } from "../adapter.ts";
import { byPath, cleanPath, splitPath } from "../paths.ts";
import type { Portion } from "../receipts.ts";
import { lineStarts, type Page, pageOf } from "../text.ts";
import { analyse } from "./analyse.ts";
import { Cache } from "./cache.ts";
import type { Embeddings } from "./embeddings.ts";
import { Folder } from "./folder.ts";
import { LinkResolver, mayLeadTo } from "./links.ts";
import { fuse, type Ranked, rank } from "./rank.ts";
import { type Indexed, Shard } from "./shard.ts";
import type { Card, Collection, Edge, Endpoint, FolderPlan, Problem } from "./types.ts";

const FUSED = 100;
const REPORT_MS = 50;

export interface FolderStatus {
  readonly name: string;
  readonly documents: number;
  readonly passages: number;
  /** Files read and analysed since the node started. */
  readonly analysed: number;
  readonly problems: readonly Problem[];
}

export interface WikiPage extends Card {
  readonly file: string;
  /** The canonical documents that it links to or cites. One that has gone has no card. */
  readonly cites: readonly { path: string; file: string; card?: Card }[];
}

function cardOf({ path, title, digest, length, facts, modifiedAt }: Indexed): Card {
  return {
    path,
    title,
    digest,
    length,
    facts,
    at: modifiedAt === undefined ? undefined : new Date(modifiedAt).toISOString(),
  };
}

/**
 * The folders of one configuration, and all that is computed from their text. A node runs it in a worker thread.
 * It knows nothing of rights: each request names the folders that it may draw on.
 */
export class Library {
  readonly #cache: Cache;
  readonly #changed: (() => void) | undefined;
  #folders = new Map<string, Folder>();
  #embeddings: Embeddings | undefined;
  /** Shards of documents that were handed over, with each document's text, so that only changes are analysed. */
  readonly #given = new Map<string, Shard>();
  #report: NodeJS.Timeout | undefined;

  /** With `changed`, folders are watched, and it is called soon after any of them changes. */
  constructor(cacheFolder: string, changed?: () => void) {
    this.#cache = new Cache(cacheFolder);
    this.#changed = changed;
  }

  /** The folders of the earlier configuration answer until these are indexed. */
  async configure(plans: readonly FolderPlan[], endpoint?: Endpoint): Promise<void> {
    this.#given.clear();
    const folders = plans.map((plan) => {
      const old = this.#folders.get(plan.name);
      if (old && JSON.stringify(old.plan) === JSON.stringify(plan)) return old;
      old?.close();
      return new Folder(plan, this.#cache, this.#changed && (() => this.#noteChange()));
    });
    for (const old of this.#folders.values()) if (!folders.includes(old)) old.close();
    await Promise.all(folders.map((folder) => folder.scan()));
    this.#folders = new Map(folders.map((folder) => [folder.plan.name, folder]));
    this.#embeddings = endpoint && new (await import("./embeddings.ts")).Embeddings(endpoint, this.#cache);
    for (const root of this.#cache.roots().filter((each) => !folders.some(({ key }) => key === each))) {
      for (const path of this.#cache.paths(root)) this.#cache.remove(root, path);
    }
    this.#noteChange();
  }

  async refresh(names: readonly string[]): Promise<void> {
    await Promise.all(this.#named(names).map((folder) => folder.scan()));
  }

  status(names: readonly string[]): FolderStatus[] {
    return this.#named(names).map(({ plan: { name }, shard, analysed, problems }) => ({
      name,
      documents: shard.documents.size,
      passages: shard.passages,
      analysed,
      problems: [...problems]
        .map(([path, reason]) => ({ path: posix.join(name, cleanPath(`/${path}`)), reason }))
        .sort(byPath),
    }));
  }

  list(collection: Collection, after: string, limit: number): { documents: Card[]; total: number } {
    const { documents } = this.#shard(collection);
    const rest = limit > 0 ? [...documents.values()].filter(({ path }) => path > after) : [];
    return { documents: rest.sort(byPath).slice(0, limit).map(cardOf), total: documents.size };
  }

  async search(collections: readonly Collection[], { query, limit, mode }: Search, only?: string): Promise<Hit[]> {
    const depth = mode === "hybrid" ? Math.max(limit, FUSED) : limit;
    const shards = collections.map((each) => this.#shard(each));
    const byWords = mode === "semantic" ? [] : rank(shards, query, depth, only);
    const byMeaning = mode === "text" ? [] : await this.#rankByMeaning(collections, query, depth, only);
    const ranked = mode === "hybrid" ? fuse([byWords, byMeaning], only !== undefined) : [...byWords, ...byMeaning];
    return ranked.slice(0, limit).flatMap(({ document, passage, score }) => {
      const { path, digest, passages } = document;
      const place = passages[passage];
      return place
        ? {
            path,
            heading: place.heading,
            lines: place.lines,
            text: document.slice(place.from, place.to),
            score: Number(score.toPrecision(6)),
            digest,
          }
        : [];
    });
  }

  /** Throws `unreadable_document` for a file that is there but cannot be read. */
  async read(path: string, offset: number, bytes: number): Promise<Page | undefined> {
    const document = await this.#current(path);
    if (document) return pageOf(document, offset, bytes);
    const [name, inner] = splitPath(path);
    const problem = this.#folders.get(name)?.problems.get(inner);
    if (problem) throw new AmbitError("unreadable_document", `${path}: ${problem}`, { status: 422 });
    return undefined;
  }

  /** The cards of those documents that exist, as they are on the disk now. */
  async describe(names: readonly string[], paths: readonly string[]): Promise<Card[]> {
    const allowed = paths.filter((path) => names.includes(splitPath(path)[0]));
    return (await Promise.all(allowed.map((path) => this.#current(path)))).flatMap((each) =>
      each ? cardOf(each) : [],
    );
  }

  async portion(path: string, lines?: readonly [number, number]): Promise<Portion | undefined> {
    const document = await this.#current(path);
    if (!document) return undefined;
    const { digest, length } = document;
    const starts = lines ? lineStarts(document.slice(0, length)) : [];
    return {
      path,
      digest,
      length,
      from: lines ? (starts[lines[0] - 1] ?? length) : 0,
      to: (lines && starts[lines[1]]) ?? length,
    };
  }

  /** The paths that a file has in the innermost folders that hold it. A file in `worktree` counts as in `project`. */
  locate(given: string, worktree: string | undefined, project: string): string[] {
    const inWorktree = worktree && within(realPath(worktree), realPath(given));
    const file = realPath(inWorktree ? join(project, inWorktree) : given);
    const holders = [...this.#folders.values()]
      .map(({ plan, tree }) => ({
        root: realPath(plan.root),
        path: cleanPath(`${plan.name}/${within(tree.base, file)}`),
      }))
      .filter(({ root }) => contains(root, file));
    const deepest = Math.max(...holders.map(({ root }) => root.length));
    return holders.filter(({ root }) => root.length === deepest).map(({ path }) => path);
  }

  /** The links among these folders and from the given documents: all of them, or those that touch `path`. */
  edges(collections: readonly Collection[], path: string | undefined, limit: number): { edges: Edge[]; total: number } {
    const resolver = new LinkResolver(this.#named(collections.filter((each) => typeof each === "string")));
    const isWanted = path === undefined ? () => true : mayLeadTo(path);
    const edges = collections
      .flatMap((each) => [...this.#shard(each).documents.values()])
      .filter((document) => document.path === path || document.links.some(isWanted))
      .sort(byPath)
      .flatMap((document) => resolver.edges(document.path, document.links))
      .filter(({ from, to }) => path === undefined || from === path || to === path);
    return { edges: edges.slice(0, limit), total: edges.length };
  }

  /** The wikis' pages and what they cite, as they are on the disk now: all, or those that are or cite one of `about`. */
  async wikiPages(names: readonly string[], about?: readonly string[]): Promise<WikiPage[]> {
    const folders = this.#named(names);
    const wikis = folders.filter(({ plan }) => plan.wiki);
    await Promise.all(wikis.map((wiki) => wiki.scan()));
    const resolver = new LinkResolver(folders);
    const pages: WikiPage[] = [];
    for (const page of wikis.flatMap(({ shard }) => [...shard.documents.values()]).sort(byPath)) {
      const cited = resolver
        .edges(page.path, page.links)
        .filter(({ to }) => !this.#folders.get(splitPath(to)[0])?.plan.wiki);
      if (about && !about.some((path) => path === page.path || cited.some(({ to }) => to === path))) continue;
      const cites = await Promise.all(
        cited.map(async ({ to }) => ({
          path: to,
          file: this.#fileOf(to),
          card: (await this.describe(names, [to]))[0],
        })),
      );
      pages.push({ ...cardOf(page), file: this.#fileOf(page.path), cites });
    }
    return pages;
  }

  /** The documents that declare facts. */
  withFacts(names: readonly string[]): Card[] {
    return this.#named(names)
      .flatMap(({ shard }) => [...shard.documents.values()].filter(({ facts }) => facts))
      .sort(byPath)
      .map(cardOf);
  }

  close(): void {
    clearTimeout(this.#report);
    for (const folder of this.#folders.values()) folder.close();
    this.#cache.close();
  }

  #named(names: readonly string[]): Folder[] {
    return names.flatMap((name) => this.#folders.get(name) ?? []);
  }

  #fileOf(path: string): string {
    const [name, inner] = splitPath(path);
    return join(this.#folders.get(name)?.tree.base ?? "", inner);
  }

  async #current(path: string): Promise<Indexed | undefined> {
    const [name, inner] = splitPath(path);
    const folder = this.#folders.get(name);
    await folder?.refresh(inner);
    return folder?.shard.documents.get(path);
  }

  /** A shard of given documents holds exactly those, but only until the next request: use it at once. */
  #shard(collection: Collection): Shard {
    if (typeof collection === "string") return this.#folders.get(collection)?.shard ?? new Shard();
    const { name, documents } = collection;
    const shard = this.#given.get(name) ?? new Shard();
    this.#given.set(name, shard);
    const gone = new Set(collection.gone?.map((inner) => `${name}/${inner}`) ?? shard.documents.keys());
    for (const { path: inner, text, title } of documents) {
      const path = `${name}/${inner}`;
      gone.delete(path);
      const old = shard.documents.get(path);
      if (old?.slice(0, old.length) === text && (title === undefined || title === old.title)) continue;
      shard.put(path, analyse(inner, text, true, title), (from, to) => text.slice(from, to));
    }
    for (const path of gone) shard.remove(path);
    return shard;
  }

  async #rankByMeaning(
    collections: readonly Collection[],
    query: string,
    limit: number,
    only?: string,
  ): Promise<Ranked[]> {
    if (!this.#embeddings) {
      const message = 'This node has no embeddings endpoint (the `embeddings` setting), so use mode "text".';
      throw new AmbitError("embeddings_not_configured", message);
    }
    if (query.trim() === "") return [];
    const names = collections.filter((each) => typeof each === "string");
    const shards = this.#named(names).flatMap(({ plan, shard }) => (plan.embed ? shard : []));
    return this.#embeddings.rank(shards, query, limit, only);
  }

  #noteChange(): void {
    if (!this.#changed) return;
    this.#report ??= setTimeout(() => {
      this.#report = undefined;
      this.#changed?.();
      // A search that needs these vectors tries again, and reports the failure.
      for (const { plan, shard } of this.#folders.values())
        if (plan.embed) this.#embeddings?.fill(shard).catch(() => {});
    }, REPORT_MS);
  }
}
