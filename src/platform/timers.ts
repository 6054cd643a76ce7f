import type { Logger } from "./logger.ts";

/** Repeating background tasks that can all be stopped, and waited for. */
export class Timers {
  readonly #logger: Logger;
  readonly #waiting = new Set<NodeJS.Timeout>();
  readonly #running = new Set<Promise<unknown>>();
  #stopped = false;

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  every(ms: number, name: string, task: () => unknown): void {
    if (this.#stopped) return;
    const timer = setTimeout(async () => {
      this.#waiting.delete(timer);
      const run = Promise.resolve()
        .then(task)
        .catch((err: unknown) => this.#logger.error({ err }, `The background task "${name}" failed`));
      this.#running.add(run);
      await run;
      this.#running.delete(run);
      this.every(ms, name, task);
    }, ms);
    this.#waiting.add(timer);
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    for (const timer of this.#waiting) clearTimeout(timer);
    await Promise.all(this.#running);
  }
}
