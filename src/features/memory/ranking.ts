/** Finds memories by relevance, importance and recency. It lives in this process only, and is built on first use. */
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Caller } from "../../kernel/identity/caller.ts";
import type { Db } from "../../platform/store/store.ts";
import { Turns } from "../../platform/waiting.ts";
import { fit, rarity } from "../../services/sources/library/bm25.ts";
import { Postings } from "../../services/sources/library/postings.ts";
import { termsOf, termsOfQuery } from "../../services/sources/library/terms.ts";
import { type Access, type Memory, type MemoryType, mayRecall, memoriesIn, rowsAfter } from "./memories.ts";

export interface Wanted {
  readonly query?: string;
  readonly type?: MemoryType;
  readonly tags?: readonly string[];
  readonly minImportance?: number;
  readonly owner?: string;
  readonly newestFirst?: boolean;
  readonly offset?: number;
  readonly limit: number;
}

/** The memories that have the same readers. Statistics are summed over a caller's own shelves, so scores leak nothing. */
interface Shelf extends Access {
  readonly number: number;
  count: number;
  words: number;
}

interface Scored {
  readonly seq: number;
  readonly score: number;
}

const HALF_LIFE_MS = 30 * 86_400_000;
const MAX_QUERY_TERMS = 64;
const GONE = 0;
const COMMON = 1000;

/** From 0.5 to 1, so that importance and recency order close matches, and cannot bury a much better one. */
const weightOf = (importance: number, freshness: number): number => 0.5 + 0.3 * importance + 0.2 * freshness;

/** No word's term starts with this mark. */
const tagTerm = (tag: string): string => `#${tag.toLowerCase()}`;

export class Ranking {
  readonly #db: Db;
  readonly #postings = new Postings();
  /** The slots of common terms that were asked for, each in one piece: a long chain of blocks is slow to walk. */
  readonly #common = new Map<string, number[]>();
  readonly #shelves = new Map<string, Shelf>();
  readonly #shelfList: Shelf[] = [];
  /** By slot, a column each: a query walks most of them, and objects took several times as long. */
  readonly #slots = {
    seq: [] as number[],
    /** `GONE` where a memory was corrected or forgotten. */
    shelf: [] as number[],
    type: [] as MemoryType[],
    importance: [] as number[],
    time: [] as number[],
    words: [] as number[],
  };
  readonly #slotById = new Map<string, number>();
  /** Room for one query's work, by slot. */
  #relevance = new Float64Array(0);
  #holders = new Uint32Array(0);
  #seq = 0;
  readonly #turns = new Turns();

  constructor(db: Db) {
    this.#db = db;
  }

  /** The best first, and how many match in all. */
  async find(caller: Caller, wanted: Wanted, now: number): Promise<{ found: [Memory, number][]; total: number }> {
    await this.#turns.take(() => this.#readOn());
    const { best, total } = this.#rank(caller, wanted, now);
    const seqs = [0, ...best.map(({ seq }) => seq)];
    const rows = await this.#db.selectFrom("memories").select(["seq", "body"]).where("seq", "in", seqs).execute();
    const bySeq = new Map(rows.map((row) => [row.seq, memoriesIn([row])]));
    const found = best.flatMap(({ seq, score }) =>
      (bySeq.get(seq) ?? []).map((memory): [Memory, number] => [memory, score]),
    );
    return { found, total };
  }

  async #readOn(): Promise<void> {
    for (;;) {
      const rows = await rowsAfter(this.#db, { seq: this.#seq });
      for (const row of rows) {
        this.#remove(row.id);
        for (const memory of memoriesIn([row])) this.#add(row.seq, memory);
        this.#seq = row.seq;
      }
      if (rows.length < 100) return;
      await nextTurn();
    }
  }

  #add(seq: number, { id, owner, sharedWith, taint, type, content, importance, tags, updatedAt }: Memory): void {
    const key = JSON.stringify([owner, sharedWith, taint.readers]);
    const shelf = this.#shelves.get(key) ?? {
      owner,
      sharedWith,
      taint,
      number: this.#shelves.size + 1,
      count: 0,
      words: 0,
    };
    this.#shelves.set(key, shelf);
    this.#shelfList[shelf.number] = shelf;
    const [slots, terms] = [this.#slots, termsOf([content, ...tags].join("\n"))];
    const slot = slots.seq.push(seq) - 1;
    slots.shelf.push(shelf.number);
    slots.type.push(type);
    slots.importance.push(importance);
    slots.time.push(Date.parse(updatedAt));
    slots.words.push(terms.length);
    this.#slotById.set(id, slot);
    shelf.count++;
    shelf.words += terms.length;
    for (const term of new Set([...terms, ...tags.map(tagTerm)])) {
      this.#postings.add(term, slot);
      this.#common.get(term)?.push(slot);
    }
  }

  #remove(id: string): void {
    const slot = this.#slotById.get(id);
    if (slot === undefined) return;
    const shelf = this.#shelfList[this.#slots.shelf[slot] as number] as Shelf;
    shelf.count--;
    shelf.words -= this.#slots.words[slot] as number;
    this.#slots.shelf[slot] = GONE;
    this.#slotById.delete(id);
  }

  /** The slots on open shelves that have this term. The next call overwrites them. */
  #holdersOf(term: string, open: Uint8Array): Uint32Array {
    const [holders, { shelf }] = [this.#holders, this.#slots];
    const all = this.#common.get(term) ?? [];
    if (all.length === 0) this.#postings.each(term, (slot) => all.push(slot));
    if (all.length >= COMMON) this.#common.set(term, all);
    let count = 0;
    for (let at = 0; at < all.length; at++) {
      const slot = all[at] as number;
      if (open[shelf[slot] as number]) holders[count++] = slot;
    }
    return holders.subarray(0, count);
  }

  /** Adds BM25 to `#relevance`, with each word counted once in a memory. */
  #match(query: string, shelves: readonly Shelf[], open: Uint8Array): void {
    const count = shelves.reduce((sum, shelf) => sum + shelf.count, 0);
    const perWord = count / shelves.reduce((sum, shelf) => sum + shelf.words, 0);
    const [relevance, { words }] = [this.#relevance, this.#slots];
    for (const [term] of termsOfQuery(query, MAX_QUERY_TERMS)) {
      const holders = this.#holdersOf(term, open);
      const worth = rarity(holders.length, count);
      for (let at = 0; at < holders.length; at++) {
        const slot = holders[at] as number;
        relevance[slot] = (relevance[slot] as number) + worth * fit(1, perWord * (words[slot] as number));
      }
    }
  }

  #rank(caller: Caller, wanted: Wanted, now: number): { best: Scored[]; total: number } {
    const { query, type, tags = [], minImportance = 0, owner, newestFirst, offset = 0, limit } = wanted;
    const [slots, size] = [this.#slots, this.#slots.seq.length];
    if (this.#holders.length < size)
      [this.#relevance, this.#holders] = [new Float64Array(2 * size), new Uint32Array(2 * size)];
    const shelves = [...this.#shelves.values()].filter(
      (each) => each.owner === (owner ?? each.owner) && mayRecall(caller, each),
    );
    const open = new Uint8Array(this.#shelves.size + 1);
    for (const { number } of shelves) open[number] = 1;
    const relevance = this.#relevance.fill(0, 0, size);
    if (query) this.#match(query, shelves, open);
    else for (let slot = 0; slot < size; slot++) relevance[slot] = open[slots.shelf[slot] as number] as number;
    if (type || minImportance > 0)
      for (let slot = 0; slot < size; slot++)
        if ((slots.importance[slot] as number) < minImportance || (type && slots.type[slot] !== type))
          relevance[slot] = 0;
    for (const tag of tags) {
      const tagged = new Uint8Array(size);
      for (const slot of this.#holdersOf(tagTerm(tag), open)) tagged[slot] = 1;
      for (let slot = 0; slot < size; slot++) if (!tagged[slot]) relevance[slot] = 0;
    }
    const [best, kept] = [[] as Scored[], offset + limit];
    const cut = (): number => {
      best.sort((a, b) => b.score - a.score || b.seq - a.seq).splice(kept);
      return best.at(-1)?.score ?? 0;
    };
    let [total, floor] = [0, 0];
    for (let slot = size - 1; slot >= 0; slot--) {
      const match = relevance[slot] as number;
      total += Number(match > 0);
      if (match <= floor) continue;
      const importance = slots.importance[slot] as number;
      // The newest come first, so one that at best ties with the floor has lost.
      if ((newestFirst ? 1 : match * weightOf(importance, 1)) <= floor) continue;
      const freshness = 2 ** (Math.min(0, (slots.time[slot] as number) - now) / HALF_LIFE_MS);
      const score = newestFirst ? 1 : match * weightOf(importance, freshness);
      if (score > floor && best.push({ seq: slots.seq[slot] as number, score }) >= 2 * kept + 64) floor = cut();
    }
    cut();
    return { best: best.slice(offset), total };
  }
}
