import { once } from "node:events";
import { Worker } from "node:worker_threads";
import type { AgentType } from "../../kernel/identity/agent-types.ts";
import { packageFile } from "../../platform/package.ts";
import { Turns } from "../../platform/waiting.ts";
import type { Verdict } from "./validate.ts";

/** A person who checks one document tends to check another. */
const IDLE_MS = 60_000;

/** The SHACL engine in a thread, since loading it and running it would each hold up every other call. */
export class Validator {
  readonly #turns = new Turns();
  #worker: Worker | undefined;
  #idle: NodeJS.Timeout | undefined;

  check(types: Iterable<AgentType>, document: unknown): Promise<Verdict> {
    return this.#turns.take(async () => {
      clearTimeout(this.#idle);
      this.#worker ??= new Worker(packageFile("dist/workers/validate.js"), { execArgv: [] });
      try {
        this.#worker.postMessage([[...types], document]);
        const [verdict] = (await once(this.#worker, "message")) as [Verdict];
        this.#idle = setTimeout(() => this.stop(), IDLE_MS).unref();
        return verdict;
      } catch (error) {
        await this.stop();
        throw error;
      }
    });
  }

  /** Ends the thread. The next check starts another. */
  async stop(): Promise<void> {
    const worker = this.#worker;
    this.#worker = undefined;
    clearTimeout(this.#idle);
    await worker?.terminate();
  }
}
