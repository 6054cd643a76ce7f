/** Cells in a block. The first points to the term's block before; the rest are postings. */
const BLOCK = 8;

/**
 * A list of numbers for each term, as chains of blocks in one typed array. An array for each term would take several
 * times the memory, and the garbage collector would have to walk them all.
 */
export class Postings {
  readonly #ids = new Map<string, number>();
  /** By term id: the cell that was written last. */
  readonly #tails: number[] = [];
  readonly #counts: number[] = [];
  #cells = new Uint32Array(64 * BLOCK);
  /** Block zero stays empty, so that zero can end a chain. */
  #used = BLOCK;

  add(term: string, posting: number): void {
    let id = this.#ids.get(term);
    if (id === undefined) {
      id = this.#tails.push(this.#newBlock(0)) - 1;
      // A copy, since a slice would keep the text that it came from in memory.
      this.#ids.set(Buffer.from(term).toString(), id);
    }
    const tail = this.#tails[id] as number;
    const cell = ((tail + 1) % BLOCK === 0 ? this.#newBlock(tail) : tail) + 1;
    this.#cells[cell] = posting;
    this.#tails[id] = cell;
    this.#counts[id] = (this.#counts[id] ?? 0) + 1;
  }

  count(term: string): number {
    return this.#counts[this.#ids.get(term) ?? -1] ?? 0;
  }

  terms(): Iterable<string> {
    return this.#ids.keys();
  }

  /** Visits a term's postings, last first. */
  each(term: string, visit: (posting: number) => void): void {
    const [cells, id] = [this.#cells, this.#ids.get(term)];
    let cell = id === undefined ? 0 : (this.#tails[id] as number);
    while (cell !== 0) {
      if (cell % BLOCK === 0) cell = cells[cell] as number;
      else visit(cells[cell--] as number);
    }
  }

  #newBlock(previous: number): number {
    if (this.#used === this.#cells.length) {
      const larger = new Uint32Array(2 * this.#used);
      larger.set(this.#cells);
      this.#cells = larger;
    }
    this.#cells[this.#used] = previous;
    this.#used += BLOCK;
    return this.#used - BLOCK;
  }
}
