/** BM25 over passages. */
import { byPath } from "../paths.ts";
import { fit, rarity } from "./bm25.ts";
import { type Indexed, REPEATS, type Shard } from "./shard.ts";
import { termsOfQuery } from "./terms.ts";

/** How slowly repeats of a term in the query stop adding to its weight. */
const K3 = 8;
const MOST_QUERY_TERMS = 512;
/** The usual constant of reciprocal rank fusion. */
const FUSION_K = 60;

export interface Ranked {
  readonly document: Indexed;
  readonly passage: number;
  score: number;
}

const bestFirst = (a: Ranked, b: Ranked): number =>
  b.score - a.score || byPath(a.document, b.document) || a.passage - b.passage;

/** Keeps the best of what it is offered: one passage a document, or every passage of the document `only`. */
export class Best {
  #kept: Ranked[] = [];
  /** Nothing that scores less can still be among the best. */
  floor = 0;
  readonly #limit: number;
  readonly #only: string | undefined;

  constructor(limit: number, only: string | undefined) {
    [this.#limit, this.#only] = [limit, only];
  }

  /** Offer a document's passages one after another. */
  offer(document: Indexed, passage: number, score: number): void {
    if (score < this.floor || (this.#only !== undefined && document.path !== this.#only)) return;
    const last = this.#kept.at(-1);
    if (this.#only === undefined && last?.document === document) {
      if (score <= last.score) return;
      this.#kept.pop();
    } else if (this.#kept.length > 4 * this.#limit) this.floor = this.result().at(-1)?.score ?? 0;
    this.#kept.push({ document, passage, score });
  }

  result(): Ranked[] {
    this.#kept = this.#kept.sort(bestFirst).slice(0, this.#limit);
    return this.#kept;
  }
}

function passagesWith(term: string, { postings, owners, passages }: Shard): number {
  if (owners.length === passages) return postings.count(term);
  let count = 0;
  postings.each(term, (posting) => {
    if (owners[Math.floor(posting / REPEATS)]) count++;
  });
  return count;
}

let scores = new Float64Array(0);

/** Every statistic comes from `shards` alone. */
export function rank(shards: readonly Shard[], query: string, limit: number, only?: string): Ranked[] {
  const total = (of: (shard: Shard) => number): number => shards.reduce((sum, shard) => sum + of(shard), 0);
  const passages = total((shard) => shard.passages);
  const perLength = passages / total((shard) => shard.totalLength);
  const worths = new Map(
    termsOfQuery(query, MOST_QUERY_TERMS).map(([term, count]) => {
      const found = total((shard) => passagesWith(term, shard));
      return [term, (rarity(found, passages) * count * (K3 + 1)) / (K3 + count)];
    }),
  );
  const best = new Best(limit, only);
  for (const { postings, owners, lengths, weight } of shards) {
    if (scores.length < owners.length) scores = new Float64Array(2 * owners.length);
    for (const [term, worth] of worths) {
      postings.each(term, (posting) => {
        const slot = Math.floor(posting / REPEATS);
        const count = posting - slot * REPEATS;
        const gain = worth * fit(count, perLength * (lengths[slot] as number));
        scores[slot] = (scores[slot] as number) + gain;
      });
    }
    for (let slot = 0; slot < owners.length; slot++) {
      const score = scores[slot] as number;
      if (score === 0) continue;
      scores[slot] = 0;
      const owner = score * weight >= best.floor && owners[slot];
      if (owner) best.offer(owner, slot - owner.first, score * weight);
    }
  }
  return best.result();
}

/** Reciprocal rank fusion. A document keeps the passage of the first list that has it. */
export function fuse(lists: readonly (readonly Ranked[])[], byPassage: boolean): Ranked[] {
  const fused = new Map<string, Ranked>();
  for (const list of lists) {
    for (const [place, each] of list.entries()) {
      const key = `${byPassage ? each.passage : ""} ${each.document.path}`;
      const entry = fused.get(key) ?? { ...each, score: 0 };
      entry.score += 1 / (FUSION_K + place + 1);
      fused.set(key, entry);
    }
  }
  return [...fused.values()].sort(bestFirst);
}
