/** Tells a call that its caller has gone. Every call has one, and an `AbortSignal` costs too much to make each time. */
export class Cancellation {
  cancelled = false;
  #listeners: (() => void)[] = [];
  #controller: AbortController | undefined;

  static from(signal: AbortSignal): Cancellation {
    const cancellation = new Cancellation();
    if (signal.aborted) cancellation.cancel();
    else signal.addEventListener("abort", () => cancellation.cancel(), { once: true });
    return cancellation;
  }

  /** For libraries that take a signal. Made on first use. */
  get signal(): AbortSignal {
    if (!this.#controller) {
      const controller = new AbortController();
      this.#controller = controller;
      this.onCancel(() => controller.abort());
    }
    return this.#controller.signal;
  }

  /** Runs `listener` at once if already cancelled. Gives the function that removes it. */
  onCancel(listener: () => void): () => void {
    if (this.cancelled) listener();
    else this.#listeners.push(listener);
    return () => {
      this.#listeners = this.#listeners.filter((other) => other !== listener);
    };
  }

  cancel(): void {
    this.cancelled = true;
    for (const listener of this.#listeners.splice(0)) listener();
  }
}
