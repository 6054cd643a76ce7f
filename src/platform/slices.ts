import { setImmediate as nextTurn } from "node:timers/promises";

const SLICE_MS = 4;

/** Long work on the main thread, done a few milliseconds at a time so that other calls go on. */
export class Slices {
  readonly #ms: number;
  #began = performance.now();

  constructor(ms = SLICE_MS) {
    this.#ms = ms;
  }

  get isOver(): boolean {
    return performance.now() - this.#began >= this.#ms;
  }

  /** Lets others run, if this slice is over. */
  async pause(): Promise<void> {
    if (!this.isOver) return;
    await nextTurn();
    this.#began = performance.now();
  }

  async each<T>(items: Iterable<T>, work: (item: T) => unknown): Promise<void> {
    for (const item of items) {
      work(item);
      if (this.isOver) await this.pause();
    }
  }
}

/** For work inside a step, where a pause would only keep the other writers waiting for longer. */
export const AT_ONCE = new Slices(Number.POSITIVE_INFINITY);
