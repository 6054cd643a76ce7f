/**
 * A bag for things that come and go with every call. A `Set` or `Map` will not do: each table that V8 outgrows
 * points to the next, so one that has reached the old generation keeps every later call alive until a full collection.
 */
export class Slots<T> {
  readonly #items: (T | undefined)[] = [];
  readonly #free: number[] = [];

  get size(): number {
    return this.#items.length - this.#free.length;
  }

  /** Gives the function that takes it out again, which may be called more than once. */
  add(item: T): () => void {
    let slot = this.#free.pop() ?? this.#items.length;
    this.#items[slot] = item;
    return () => {
      if (slot === -1) return;
      this.#items[slot] = undefined;
      this.#free.push(slot);
      slot = -1;
    };
  }

  values(): T[] {
    return this.#items.filter((item) => item !== undefined);
  }
}
