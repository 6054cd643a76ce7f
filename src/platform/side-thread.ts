import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { AmbitError } from "../protocols/problem.ts";
import { packageFile } from "./package.ts";
import { Turns } from "./waiting.ts";

/** What is asked comes from outside, and can be made slow or large. */
const ANSWER_MS = 30_000;
const HEAP_MEGABYTES = 512;
const OVER_LIMIT = ["ABORT_ERR", "ERR_WORKER_OUT_OF_MEMORY"];

/** A worker that answers one question at a time. It starts with the first, and ends when it is idle or has failed. */
export class SideThread<Question, Answer> {
  readonly #file: string;
  readonly #idleMs: number;
  readonly #turns = new Turns();
  #worker: Worker | undefined;
  #idle: NodeJS.Timeout | undefined;

  /** `name` is that of a `NAME.worker.ts`. */
  constructor(name: string, idleMs: number) {
    [this.#file, this.#idleMs] = [packageFile(`dist/workers/${name}.js`), idleMs];
  }

  /** Rejects with what the worker throws, or with `too_large` if it runs out of time or memory. */
  ask(question: Question): Promise<Answer> {
    return this.#turns.take(async () => {
      clearTimeout(this.#idle);
      const resourceLimits = { maxOldGenerationSizeMb: HEAP_MEGABYTES };
      this.#worker ??= new Worker(this.#file, { execArgv: [], resourceLimits });
      this.#worker.unref();
      try {
        this.#worker.postMessage(question);
        const [answer] = await once(this.#worker, "message", { signal: AbortSignal.timeout(ANSWER_MS) });
        this.#idle = setTimeout(() => this.stop(), this.#idleMs).unref();
        return answer as Answer;
      } catch (cause) {
        this.stop();
        if (!OVER_LIMIT.includes(String((cause as NodeJS.ErrnoException).code))) throw cause;
        const message = `This takes more than the ${ANSWER_MS / 1000} s or ${HEAP_MEGABYTES} MB that it is allowed.`;
        throw new AmbitError("too_large", message, { cause });
      }
    });
  }

  /** The next question starts another worker. */
  stop(): void {
    clearTimeout(this.#idle);
    void this.#worker?.terminate();
    this.#worker = undefined;
  }
}
