import { resolve } from "node:path";
import type { Call } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import type { Taint } from "../../kernel/labels.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { isRankedHere, LATEST, readAdapted, searchAdapted, visibleDocuments } from "./adapted.ts";
import type { Hit, RecordQuery, Records, Search, Source, SourceDocument } from "./adapter.ts";
import { LibraryClient } from "./library/client.ts";
import type { Card, Collection } from "./library/types.ts";
import { cleanPath, splitPath, textDigest } from "./paths.ts";
import {
  dropReceipts,
  noteRead,
  noteServed,
  type Receipt,
  type Recording,
  receiptFor,
  type Served,
  servedBefore,
  type Version,
} from "./receipts.ts";
import { firstMatches } from "./records.ts";
import { type Provider, Registry, release } from "./registry.ts";
import { sourceSettings } from "./settings.ts";
import { type Page, pageOf } from "./text.ts";

/** About 10,000 tokens, which coding clients take in one tool result. */
const PAGE_BYTES = 40_000;

export interface SearchRequest extends Partial<Search> {
  readonly query: string;
  readonly source?: string;
  /** Ranks the passages of this one document. Otherwise each document gives its best passage. */
  readonly path?: string;
}

/** People and agents tend to give the path on the disk, so `readable` says what a path can start with. */
export function noSuchDocument(readable: readonly Source[] = []): AmbitError {
  const hint = readable.length > 0 ? ` Your sources: ${readable.map(({ name }) => name).join(", ")}.` : "";
  const message = "There is no such document. A path is <source>/<path within it>, as search_sources gives it.";
  return new AmbitError("not_found", message + hint);
}

/** A query goes to the embeddings endpoint, and may repeat whatever its run has read. */
function checkMayEmbed({ config, taint }: Caller): void {
  const { embeddings } = config.read(sourceSettings);
  if (!embeddings || embeddings.confidential || !taint.labels.includes("confidential")) return;
  const message = 'This run has read confidential content, so its queries stay on the node. Use mode "text".';
  throw new AmbitError("forbidden", message);
}

/**
 * Every method that takes a caller or a call answers from the sources that it may read and from nothing else, so
 * counts, scores and errors say nothing of the others. Those that release content label the run and record lineage.
 */
export class Sources {
  readonly registry = new Registry();
  /** The index of the folders. It checks no rights: give it only names from `folders`. */
  readonly library: LibraryClient;
  readonly #kernel: Kernel;

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
    this.library = new LibraryClient(kernel);
  }

  /** Adds sources that `sources:` does not list. The provider gives those that this caller may read. */
  provide(provider: Provider): void {
    this.registry.addProvider(provider);
  }

  readable(caller: Caller): Source[] {
    return this.registry.readable(caller);
  }

  /** The names of the folders and wikis that the caller may read. */
  folders(caller: Caller): string[] {
    return this.registry.configured(caller).flatMap(({ name, adapter }) => (adapter ? [] : name));
  }

  /** Says that the result holds something of these documents, such as their titles. */
  holds(call: Recording, paths: readonly string[]): void {
    for (const name of new Set(paths.map((path) => splitPath(path)[0])))
      release(call, this.registry.require(call.caller, name));
  }

  /** One source's documents in path order, after the path `after`. Give `limit: 0` to count without labelling the run. */
  async list(
    call: Call,
    name: string,
    { after = "", limit = 200 } = {},
  ): Promise<{ documents: Card[]; total: number }> {
    const source = this.registry.require(call.caller, name);
    const { adapter } = source;
    const given = adapter?.documents
      ? await visibleDocuments(adapter, call)
      : adapter?.query
        ? [{ path: LATEST, text: "" }]
        : [];
    const listed = await this.library.call("list", adapter ? { name, documents: given } : name, after, limit);
    this.#release(call, [[source, given]], listed.documents);
    return listed;
  }

  async search(call: Call, { query, limit = 10, mode = "text", source: name, path }: SearchRequest): Promise<Hit[]> {
    const named = path === undefined ? name : splitPath(path)[0];
    const one = named === undefined ? undefined : this.registry.require(call.caller, named);
    const search = { query, limit, mode };
    if (mode !== "text") checkMayEmbed(call.caller);
    const hits =
      one?.adapter && !isRankedHere(one.adapter)
        ? await this.#searchThere(call, one, search)
        : await this.#searchHere(
            call,
            one ? [one] : this.#searchedByDefault(call.caller),
            search,
            path && cleanPath(path),
          );
    noteServed(call, "passage", hits);
    return hits;
  }

  /** One page of a document. The run has read it once it has been served every page of one version. */
  async read(call: Call, path: string, { offset = 0, bytes = PAGE_BYTES } = {}): Promise<Page> {
    const [name, inner] = splitPath(path);
    const missing = (): AmbitError => noSuchDocument(this.registry.configured(call.caller));
    const source = this.registry.find(call.caller, name);
    if (!source) throw missing();
    let page: Page | undefined;
    let own: Taint | undefined;
    if (source.adapter) {
      const document = await readAdapted(source.adapter, inner, call);
      if (!document) throw missing();
      const { text, taint } = document;
      const version = { path: cleanPath(path), digest: textDigest(text), length: text.length };
      [own, page] = [taint, pageOf({ ...version, slice: (from, to) => text.slice(from, to) }, offset, bytes)];
    } else page = await this.library.call("read", cleanPath(path), offset, bytes);
    if (!page) throw missing();
    release(call, source, own);
    noteRead(call, { ...page, from: page.offset, to: page.offset + page.text.length });
    return page;
  }

  /** Records by time, field and words. On a source of documents, the records are search results or cards. */
  async query(call: Call, name: string, query: RecordQuery): Promise<Records> {
    const source = this.registry.require(call.caller, name);
    if (source.adapter?.query) {
      const found = await source.adapter.query(query, call);
      release(call, source);
      return found;
    }
    const { text, ...filters } = query;
    const limit = filters.where || filters.since || filters.until ? 100_000 : query.limit + 1;
    const found = text
      ? await this.search(call, { query: text, source: name, limit: Math.min(limit, 1001) })
      : (await this.list(call, name, { limit })).documents;
    return firstMatches(
      found.map((each) => ({ ...each })),
      filters,
    );
  }

  /** The current digest of each document of a folder, checked against the disk. Absent if the caller cannot read it. */
  async versions(caller: Caller, paths: readonly string[]): Promise<Map<string, Version & { length: number }>> {
    const cards = await this.library.call("describe", this.folders(caller), paths);
    return new Map(cards.map((card) => [card.path, card]));
  }

  receipt(run: string, path: string): Promise<Receipt | undefined> {
    return receiptFor(this.#kernel.store.db, run, path);
  }

  /** For a run whose client has compacted or cleared its context. Its lineage and labels stay. */
  dropReceipts(tx: Tx, run: string): Promise<void> {
    return dropReceipts(tx, run);
  }

  /**
   * The source and document path that a file on this machine has, whether or not the file exists. A file in the run's
   * own worktree counts as the project's. If `readable` is false, refuse the access, and do not show the path.
   */
  async locate(caller: Caller, file: string): Promise<{ source: string; path: string; readable: boolean } | undefined> {
    const { folder } = caller.config;
    const paths = await this.library.call("locate", resolve(caller.folder ?? folder, file), caller.folder, folder);
    const folders = this.folders(caller);
    const found = paths.map((path) => ({
      path,
      source: splitPath(path)[0],
      readable: folders.includes(splitPath(path)[0]),
    }));
    return found.find(({ readable }) => readable) ?? found[0];
  }

  /**
   * Records that the run got a document by other means, such as its client's own tool, and labels the run. Give
   * `lines` (first and last, from 1) for a part of it. Gives false if there is no such document.
   */
  async recordServed(call: Recording, path: string, lines?: readonly [number, number]): Promise<boolean> {
    const [name] = splitPath(path);
    if (!this.folders(call.caller).includes(name)) return false;
    this.holds(call, [path]);
    const portion = await this.library.call("portion", cleanPath(path), lines);
    if (portion) noteRead(call, portion);
    return portion !== undefined;
  }

  /** What a logged call's run had been served before it, of the sources that `caller` may read. */
  async lineage(caller: Caller, traceId: string): Promise<{ run?: string; documents: Served[] }> {
    const entries = await this.#kernel.log.ofCall(traceId);
    const entry = entries.find(({ outcome }) => outcome !== "pending") ?? entries[0];
    if (!entry) throw new AmbitError("not_found", "No logged call has this id. List them with: ambit log");
    const served = await servedBefore(this.#kernel.store.db, entry);
    const names = this.registry.configured(caller).map(({ name }) => name);
    const all = caller.kind === "person" || caller.run === entry.credential;
    return { run: entry.credential, documents: served.filter(({ path }) => all || names.includes(splitPath(path)[0])) };
  }

  #searchedByDefault(caller: Caller): Source[] {
    return this.readable(caller).filter(({ adapter }) => !adapter || (isRankedHere(adapter) && !adapter.remote));
  }

  async #searchHere(call: Call, sources: readonly Source[], search: Search, path: string | undefined): Promise<Hit[]> {
    const given = await Promise.all(
      sources.map(
        async (source) => [source, source.adapter ? await visibleDocuments(source.adapter, call) : []] as const,
      ),
    );
    const collections = given.flatMap(([{ name, adapter }, documents]): Collection | Collection[] =>
      adapter ? (documents.length > 0 ? [{ name, documents }] : []) : name,
    );
    const hits = await this.library.call("search", collections, search, path);
    this.#release(call, given, hits);
    return hits;
  }

  async #searchThere(call: Call, source: Source, search: Search): Promise<Hit[]> {
    const hits = await searchAdapted(source.adapter ?? {}, search, call);
    return hits.map(({ path, text, taint, heading = "", score, lines, digest }, rank) => {
      release(call, source, taint);
      const place = {
        path: `${source.name}/${path}`,
        heading,
        lines: lines ?? ([1, text.split("\n").length] as const),
      };
      return { ...place, text, score: score ?? 1 / (rank + 1), digest: digest ?? textDigest(text) };
    });
  }

  #release(
    call: Call,
    given: readonly (readonly [Source, readonly SourceDocument[]])[],
    shown: readonly { path: string }[],
  ): void {
    const paths = new Set(shown.map(({ path }) => path));
    for (const [source, documents] of given) {
      if (shown.some(({ path }) => path.startsWith(`${source.name}/`))) release(call, source);
      for (const { path, taint } of documents) if (taint && paths.has(`${source.name}/${path}`)) call.holds(taint);
    }
  }
}
