/** Finds memories by relevance, importance and recency. It lives in this process only, and is built on first use. */
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Caller } from "../../kernel/identity/caller.ts";
import type { Db } from "../../platform/store/store.ts";
import { Postings } from "../../services/sources/library/postings.ts";
import { isStopWord, termsOf } from "../../services/sources/library/terms.ts";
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
  count: number;
  words: number;
  open: boolean;
}

interface Slot {
  readonly seq: number;
  readonly shelf: Shelf;
  readonly type: MemoryType;
  readonly importance: number;
  readonly at: number;
  readonly words: number;
}

interface Scored {
  readonly seq: number;
  readonly score: number;
}

const [K1, B] = [1.2, 0.75];
const HALF_LIFE_MS = 30 * 86_400_000;
const MAX_QUERY_TERMS = 64;

/** From 0.5 to 1, so that importance and recency order close matches, and cannot bury a much better one. */
const weightOf = ({ importance, at }: Slot, now: number): number =>
  0.5 + 0.3 * importance + 0.2 * 2 ** (Math.min(0, at - now) / HALF_LIFE_MS);

/** No word's term starts with this mark. */
const tagTerm = (tag: string): string => `#${tag.toLowerCase()}`;

export class Ranking {
  readonly #db: Db;
  readonly #postings = new Postings();
  readonly #shelves = new Map<string, Shelf>();
  /** Empty where a memory was corrected or forgotten. */
  readonly #slots: (Slot | undefined)[] = [];
  readonly #slotById = new Map<string, number>();
  #relevance = new Float64Array(0);
  #seq = 0;
  #reading: Promise<void> = Promise.resolve();

  constructor(db: Db) {
    this.#db = db;
  }

  /** The best first, and how many match in all. */
  async find(caller: Caller, wanted: Wanted, now: number): Promise<{ found: [Memory, number][]; total: number }> {
    const readOn = (): Promise<void> => this.#readOn();
    this.#reading = this.#reading.then(readOn, readOn);
    await this.#reading;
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
    const shelf = this.#shelves.get(key) ?? { owner, sharedWith, taint, count: 0, words: 0, open: false };
    const terms = termsOf([content, ...tags].join("\n"));
    const slot = this.#slots.push({ seq, shelf, type, importance, at: Date.parse(updatedAt), words: terms.length }) - 1;
    this.#shelves.set(key, shelf);
    this.#slotById.set(id, slot);
    shelf.count++;
    shelf.words += terms.length;
    for (const term of new Set([...terms, ...tags.map(tagTerm)])) this.#postings.add(term, slot);
  }

  #remove(id: string): void {
    const at = this.#slotById.get(id);
    const slot = at === undefined ? undefined : this.#slots[at];
    if (at === undefined || !slot) return;
    slot.shelf.count--;
    slot.shelf.words -= slot.words;
    this.#slots[at] = undefined;
    this.#slotById.delete(id);
  }

  #holders(term: string): number[] {
    const holders: number[] = [];
    this.#postings.each(term, (at) => this.#slots[at]?.shelf.open && holders.push(at));
    return holders;
  }

  /** BM25, with each word counted once in a memory. Fills `#relevance` for the slots that it gives. */
  #match(query: string, shelves: readonly Shelf[]): number[] {
    const all = [...new Set(termsOf(query))];
    const terms = all.every(isStopWord) ? all : all.filter((term) => !isStopWord(term));
    const count = shelves.reduce((sum, shelf) => sum + shelf.count, 0);
    const meanWords = shelves.reduce((sum, shelf) => sum + shelf.words, 0) / count;
    if (this.#relevance.length < this.#slots.length) this.#relevance = new Float64Array(2 * this.#slots.length);
    const [relevance, matched] = [this.#relevance.fill(0), [] as number[]];
    for (const term of terms.slice(0, MAX_QUERY_TERMS)) {
      const holders = this.#holders(term);
      const rarity = Math.log(1 + (count - holders.length + 0.5) / (holders.length + 0.5));
      for (const at of holders) {
        const [before = 0, { words }] = [relevance[at], this.#slots[at] as Slot];
        if (before === 0) matched.push(at);
        relevance[at] = before + (rarity * (K1 + 1)) / (1 + K1 * (1 - B + (B * words) / meanWords));
      }
    }
    return matched;
  }

  #rank(caller: Caller, wanted: Wanted, now: number): { best: Scored[]; total: number } {
    const { query, type, tags = [], minImportance = 0, owner, newestFirst, offset = 0, limit } = wanted;
    const shelves = [...this.#shelves.values()];
    for (const shelf of shelves) shelf.open = shelf.owner === (owner ?? shelf.owner) && mayRecall(caller, shelf);
    const open = shelves.filter((shelf) => shelf.open);
    const tagged = tags.map((tag) => new Set(this.#holders(tagTerm(tag))));
    const kept = offset + limit;
    const cut = (): void => void best.sort((a, b) => b.score - a.score || b.seq - a.seq).splice(kept);
    const best: Scored[] = [];
    let [total, floor] = [0, 0];
    const consider = (at: number): void => {
      const slot = this.#slots[at];
      if (!slot?.shelf.open || slot.importance < minImportance || slot.type !== (type ?? slot.type)) return;
      if (!tagged.every((holders) => holders.has(at))) return;
      total++;
      const score = newestFirst ? slot.seq : (query ? (this.#relevance[at] as number) : 1) * weightOf(slot, now);
      if (score < floor || best.push({ seq: slot.seq, score }) < 2 * kept + 64) return;
      cut();
      floor = (best.at(-1) as Scored).score;
    };
    if (query) for (const at of this.#match(query, open)) consider(at);
    else for (let at = this.#slots.length - 1; at >= 0; at--) consider(at);
    cut();
    return { best: best.slice(offset), total };
  }
}
