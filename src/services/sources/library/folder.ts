import { lstatSync, readFileSync, type Stats, statSync } from "node:fs";
import { basename, dirname, join, posix } from "node:path";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { within } from "../../../platform/paths.ts";
import { Turns } from "../../../platform/waiting.ts";
import { analyse } from "./analyse.ts";
import type { Cache } from "./cache.ts";
import { extract, mayBeDocument } from "./extract.ts";
import { linkTarget, pageFinder } from "./links.ts";
import { Shard } from "./shard.ts";
import { Tree } from "./tree.ts";
import type { FolderPlan } from "./types.ts";
import { Unreadable } from "./unreadable.ts";
import { Watcher } from "./watcher.ts";

/** Canonical sources outrank a wiki that matches about as well. */
const WIKI_WEIGHT = 0.5;
/** Indexing gives way to searches this often. */
const SLICE_MS = 2;
/** Once a folder is being served, reindexing rests this long after each slice, to leave the machine to other calls. */
const REST_MS = 2;
/** The system drops change notices when thousands wait, so a batch this large is followed by a look at everything. */
const FLOOD = 2000;

const stampOf = ({ mtimeMs, ctimeMs, size, ino }: Stats): string => `${mtimeMs} ${ctimeMs} ${size} ${ino}`;

function attempt<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch {
    return undefined;
  }
}

/** One folder or wiki, kept in step with the disk. Paths here are within the source. */
export class Folder {
  readonly plan: FolderPlan;
  readonly shard: Shard;
  readonly problems = new Map<string, string>();
  /** How many files it has had to read and analyse. */
  analysed = 0;
  tree: Tree;
  /** By path in NFC: the file's name as the disk spells it, and its state when it was indexed. */
  readonly #files = new Map<string, { spelt: string; stamp: string }>();
  readonly #cache: Cache;
  readonly #watcher: Watcher | undefined;
  readonly #changed: () => void;
  #members: ReadonlySet<string> | undefined;
  readonly #turns = new Turns();
  #waitingScan: Promise<void> | undefined;
  #sliceEnds = 0;
  #analysedBeforeSlice = 0;
  #serving = false;
  #closed = false;

  /** With `changed`, the folder is watched. */
  constructor(plan: FolderPlan, cache: Cache, changed?: () => void) {
    [this.plan, this.#cache, this.#changed] = [plan, cache, changed ?? (() => {})];
    this.shard = new Shard(plan.wiki ? WIKI_WEIGHT : 1);
    this.tree = new Tree(plan);
    this.#watcher = changed && new Watcher((files) => void this.#follow(files).catch(() => this.scan()));
  }

  /** Its key in the cache. */
  get key(): string {
    return `${this.plan.name} ${this.plan.root}`;
  }

  /** Looks at every file. A scan that is asked for while one runs starts after it. */
  scan(): Promise<void> {
    this.#waitingScan ??= this.#turns.take(() => {
      this.#waitingScan = undefined;
      return this.#scanAll();
    });
    return this.#waitingScan;
  }

  /** Brings one document up to date now, without waiting for the watcher. */
  async refresh(path: string): Promise<void> {
    if (path === "" || path.includes("\0") || this.#members?.has(path) === false) return;
    const spelt = this.#files.get(path)?.spelt;
    // A name that is new here must be spelt as on the disk, even where the disk ignores case.
    if (spelt) await this.#sync(spelt);
    else if (attempt(() => this.tree.admits(path) && this.tree.fileFor(path) === join(this.tree.base, path)))
      await this.#sync(path);
  }

  close(): void {
    this.#closed = true;
    this.#watcher?.close();
  }

  async #scanAll(): Promise<void> {
    if (this.#closed) return;
    this.tree = new Tree(this.plan);
    for (const folder of new Set([dirname(this.tree.base), ...this.tree.above])) this.#watcher?.add(folder);
    for (const path of this.problems.keys()) if (!this.#files.has(path)) this.problems.delete(path);
    const earlier = new Set([...this.#files.keys(), ...this.#cache.paths(this.key)]);
    for (const spelt of this.plan.wiki ? await this.#wikiPages() : this.#walk(".")) {
      earlier.delete(spelt.normalize("NFC"));
      await this.#sync(spelt);
    }
    for (const path of earlier) this.#remove(path);
    this.#serving = true;
  }

  #walk(folder: string): Iterable<string> {
    return this.tree.walk(
      folder,
      (each) => this.#watcher?.add(join(this.tree.base, each)),
      (each) => this.problems.set(each, "The folder is missing or cannot be opened."),
    );
  }

  /** A wiki is its index and the pages that the index links to. */
  async #wikiPages(): Promise<string[]> {
    const files = new Map([...this.#walk(".")].map((spelt) => [spelt.normalize("NFC"), spelt]));
    const findPage = pageFinder(files.keys());
    const names = this.plan.index ? [this.plan.index] : ["index", "home", "readme"];
    const index = names.map((name) => findPage(name, "")).find(Boolean);
    if (index) await this.#sync(files.get(index) ?? index);
    else this.problems.set(this.plan.index ?? "index.md", "The wiki has no index, and so no pages.");
    const members = new Set(index ? [index] : []);
    for (const [how, target] of this.shard.documents.get(this.#fullPath(index ?? ""))?.links ?? []) {
      const linked = posix.join(posix.dirname(index ?? ""), linkTarget(target));
      const page =
        how === "page" ? findPage(target, index ?? "") : [linked, `${linked}.md`].find((each) => files.has(each));
      const meansPage = how === "page" ? mayBeDocument(target) : how === "link" && /^(?!\.\.\/).*\.md$/.test(linked);
      if (page) members.add(page);
      else if (meansPage) this.problems.set(target, "The index links to this page, but the wiki does not have it.");
    }
    this.#members = members;
    return [...members].map((path) => files.get(path) ?? path);
  }

  async #follow(files: ReadonlySet<string> | undefined): Promise<void> {
    const { base } = this.tree;
    let everything = !files || files.size > FLOOD;
    for (const file of files ?? []) {
      const path = within(base, file);
      if (path === "" || basename(file) === ".gitignore" || (path && this.plan.wiki)) everything = true;
      else if (path) await this.#followPath(path);
    }
    if (everything) await this.scan();
  }

  async #followPath(path: string): Promise<void> {
    const file = join(this.tree.base, path);
    if (this.#watcher?.has(file)) {
      this.#watcher.drop(file);
      const inside = [...this.#files.values()].filter(({ spelt }) => spelt.startsWith(`${path}/`));
      for (const { spelt } of inside) await this.#sync(spelt);
    }
    const isFolder = attempt(() => lstatSync(file).isDirectory()) ?? false;
    if (!this.tree.admits(path, isFolder)) return;
    for (const spelt of isFolder ? [path, ...this.#walk(path)] : [path]) await this.#sync(spelt);
  }

  async #sync(spelt: string): Promise<void> {
    if (performance.now() > this.#sliceEnds) {
      await (this.#serving && this.analysed > this.#analysedBeforeSlice ? sleep(REST_MS) : nextTurn());
      this.#analysedBeforeSlice = this.analysed;
      this.#sliceEnds = performance.now() + SLICE_MS;
    }
    if (this.#closed) return;
    const path = spelt.normalize("NFC");
    const file = this.tree.fileFor(spelt);
    const look = (): Stats | undefined => attempt(() => (file ? statSync(file, { throwIfNoEntry: false }) : undefined));
    const stats = look();
    if (!file || !stats?.isFile()) return this.#remove(path);
    const stamp = stampOf(stats);
    if (this.#files.get(path)?.stamp === stamp) return;
    let stored = stats.size <= this.plan.maxBytes ? this.#cache.find(this.key, path, stamp) : undefined;
    if (!stored) {
      const read = await this.#read(path, file, stats.size);
      const now = look();
      if (this.#closed) return;
      // Reading a PDF takes turns, in which a newer version may have been indexed.
      if ((!now || stampOf(now) !== stamp) && this.#files.get(path)?.stamp === (now && stampOf(now))) return;
      if (typeof read === "string") {
        this.#remove(path);
        this.problems.set(path, read);
      } else stored = { id: this.#cache.put(this.key, path, stamp, read.analysis, read.text), analysis: read.analysis };
    }
    this.#files.set(path, { spelt, stamp });
    if (stored) {
      const { flaw } = stored.analysis.outline;
      if (flaw) this.problems.set(path, flaw);
      else this.problems.delete(path);
      this.shard.put(
        this.#fullPath(path),
        stored.analysis,
        this.#cache.slice.bind(this.#cache, stored.id),
        stats.mtimeMs,
      );
    }
    this.#changed();
  }

  /** Gives the reason if the file cannot be read. */
  async #read(
    path: string,
    file: string,
    size: number,
  ): Promise<{ text: string; analysis: ReturnType<typeof analyse> } | string> {
    if (size > this.plan.maxBytes) return "It is larger than limits.documentMegabytes.";
    try {
      const { text, isMarkdown } = await extract(path, readFileSync(file));
      this.analysed++;
      return { text, analysis: analyse(path, text, isMarkdown) };
    } catch (error) {
      return error instanceof Unreadable
        ? error.message
        : `It cannot be read (${(error as { code?: string }).code ?? "malformed"}).`;
    }
  }

  #remove(path: string): void {
    if (this.#closed) return;
    this.shard.remove(this.#fullPath(path));
    this.#cache.remove(this.key, path);
    if (!this.#files.delete(path)) return;
    this.problems.delete(path);
    this.#changed();
  }

  #fullPath(path: string): string {
    return `${this.plan.name}/${path}`;
  }
}
