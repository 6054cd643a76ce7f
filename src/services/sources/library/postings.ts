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
    // A copy, since a slice would keep the text that it came from in memory.
    this.#append(this.#ids.get(term) ?? this.#newTerm(Buffer.from(term).toString()), posting);
  }

  /** A copy with each posting replaced by what `change` gives, or left out if that is negative. */
  map(change: (posting: number) => number): Postings {
    const kept = new Postings();
    for (const term of this.#ids.keys()) {
      let id = -1;
      this.each(term, (posting) => {
        const changed = change(posting);
        if (changed < 0) return;
        if (id === -1) id = kept.#newTerm(term);
        kept.#append(id, changed);
      });
    }
    return kept;
  }

  count(term: string): number {
    return this.#counts[this.#ids.get(term) ?? -1] ?? 0;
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

  #newTerm(term: string): number {
    this.#ids.set(term, this.#tails.length);
    this.#counts.push(0);
    return this.#tails.push(this.#newBlock(0)) - 1;
  }

  #append(id: number, posting: number): void {
    const tail = this.#tails[id] as number;
    const cell = ((tail + 1) % BLOCK === 0 ? this.#newBlock(tail) : tail) + 1;
    this.#cells[cell] = posting;
    this.#tails[id] = cell;
    this.#counts[id] = (this.#counts[id] as number) + 1;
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
