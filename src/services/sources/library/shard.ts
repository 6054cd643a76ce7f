import { MOST_REPEATS } from "./analyse.ts";
import { Postings } from "./postings.ts";
import type { Analysis, Outline, Passage } from "./types.ts";

/** A posting is one number: `slot * REPEATS + count`. */
export const REPEATS = MOST_REPEATS + 1;

export interface Indexed extends Outline {
  /** With its source's name in front. */
  readonly path: string;
  readonly passages: readonly Passage[];
  /** The slot of its first passage. The others follow. */
  first: number;
  readonly modifiedAt?: number;
  slice(from: number, to: number): string;
}

/**
 * The inverted index of one source. Each source has its own, so that a search can take its statistics from exactly
 * the sources that its caller may read. A change is one synchronous step, and so no search sees half of one.
 */
export class Shard {
  readonly documents = new Map<string, Indexed>();
  postings = new Postings();
  /** By slot. A removed passage has no owner. */
  owners: (Indexed | undefined)[] = [];
  lengths: number[] = [];
  passages = 0;
  totalLength = 0;
  /** Goes up with every change. */
  version = 0;
  readonly weight: number;

  constructor(weight = 1) {
    this.weight = weight;
  }

  put(path: string, { outline, passages, terms }: Analysis, slice: Indexed["slice"], modifiedAt?: number): void {
    this.remove(path);
    const document: Indexed = { ...outline, path, passages, first: this.owners.length, slice, modifiedAt };
    for (const [joined, counts] of terms) {
      const base = this.owners.length * REPEATS;
      const list = joined.split(" ");
      let length = 0;
      for (let at = 0; at < counts.length; at++) {
        const count = counts.charCodeAt(at);
        this.postings.add(list[at] as string, base + count);
        length += count;
      }
      this.owners.push(document);
      this.lengths.push(length);
      this.totalLength += length;
    }
    this.passages += terms.length;
    this.documents.set(path, document);
    this.version++;
  }

  remove(path: string): void {
    const document = this.documents.get(path);
    if (!document) return;
    this.documents.delete(path);
    for (let slot = document.first; slot < document.first + document.passages.length; slot++) {
      this.owners[slot] = undefined;
      this.totalLength -= this.lengths[slot] as number;
    }
    this.passages -= document.passages.length;
    this.version++;
    if (this.owners.length > 2 * this.passages + 1000) this.#compact();
  }

  #compact(): void {
    let next = 0;
    const moved = this.owners.map((owner) => (owner ? next++ : -1));
    this.postings = this.postings.map(
      (posting) => (moved[Math.floor(posting / REPEATS)] as number) * REPEATS + (posting % REPEATS),
    );
    for (const document of this.documents.values()) document.first = moved[document.first] ?? 0;
    this.lengths = this.lengths.filter((_, slot) => this.owners[slot]);
    this.owners = this.owners.filter(Boolean);
  }
}
