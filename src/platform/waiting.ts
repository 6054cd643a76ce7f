/** What `promise` gives, or nothing if it takes longer than `ms`. The wait does not keep the process alive. */
export function waitAtMost<T>(ms: number, promise: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(resolve, ms, undefined).unref();
    promise.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** Runs work one piece at a time, in the order given. A failure reaches its own caller and holds up nothing after it. */
export class Turns {
  #last: Promise<void> = Promise.resolve();

  take<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#last.then(work);
    const forget = (): void => {};
    this.#last = result.then(forget, forget);
    return result;
  }

  /** Resolves once all that has been given so far has ended. */
  ended(): Promise<void> {
    return this.#last;
  }
}
