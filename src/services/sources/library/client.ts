import { Worker } from "node:worker_threads";
import type { Config } from "../../../kernel/config/load.ts";
import type { Kernel } from "../../../kernel/feature.ts";
import { packageFile } from "../../../platform/package.ts";
import { AmbitError, type Problem } from "../../../protocols/problem.ts";
import { folderPlans, sourceSettings } from "../settings.ts";
import { Handover } from "./handover.ts";
import type { Library } from "./library.ts";
import type { Collection } from "./types.ts";

export interface Task {
  readonly id: number;
  readonly method: keyof Library;
  readonly args: readonly unknown[];
}

export type Reply = { changed: true } | { id: number; result?: unknown; problem?: Problem; failure?: string };

/** With no folder to draw on, these give an empty list, and no thread is started for them. */
const BY_FOLDER: ReadonlySet<keyof Library> = new Set(["status", "describe", "wikiPages", "withFacts"]);

/** The library in its worker thread. The thread starts on first use, and again if it has died. */
export class LibraryClient {
  readonly #kernel: Kernel;
  readonly #waiting = new Map<number, { resolve(result: unknown): void; reject(error: unknown): void }>();
  readonly #listeners: (() => void)[] = [];
  readonly #handover = new Handover();
  #worker: Worker | undefined;
  #configured: { config: Config; done: Promise<unknown> } | undefined;
  #lastId = 0;
  #stopped = false;

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
  }

  /** Called soon after any folder has changed. */
  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }

  /** Resolves once the folders of the configuration in force are indexed. */
  async ready(): Promise<void> {
    if (this.#worker || this.#hasFolders()) await this.#configure();
  }

  async call<Method extends keyof Library>(
    method: Method,
    ...args: Parameters<Library[Method]>
  ): Promise<Awaited<ReturnType<Library[Method]>>> {
    const idle =
      method === "locate" ? !this.#hasFolders() : BY_FOLDER.has(method) && (args[0] as string[]).length === 0;
    if (!idle) await this.#configure();
    return (idle ? [] : await this.#send(method, args)) as Awaited<ReturnType<Library[Method]>>;
  }

  async stop(): Promise<void> {
    const worker = this.#worker;
    const closed = worker && this.#send("close", []);
    this.#stopped = true;
    await closed?.finally(() => worker?.terminate());
  }

  #hasFolders(): boolean {
    return folderPlans(this.#kernel.config).length > 0;
  }

  /** A request waits for this, so that a source whose folder was changed is never answered from the old one. */
  #configure(): Promise<unknown> {
    const { config, home, secrets } = this.#kernel;
    if (this.#configured?.config === config) return this.#configured.done;
    const { embeddings } = config.read(sourceSettings);
    const configure = async (): Promise<void> => {
      const endpoint = embeddings && { ...embeddings, apiKey: embeddings.apiKey && secrets.expand(embeddings.apiKey) };
      await this.#send("configure", [folderPlans(config, home), endpoint]);
    };
    const done = (this.#configured?.done ?? Promise.resolve()).then(configure, configure);
    this.#configured = { config, done };
    done.catch(() => {
      if (this.#configured?.done === done) this.#configured = undefined;
    });
    return done;
  }

  #send(method: keyof Library, args: readonly unknown[]): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (this.#stopped) throw new AmbitError("unavailable", "The node is stopping.");
      const task: Task = { id: ++this.#lastId, method, args: this.#toSend(method, args) };
      this.#worker ??= this.#start();
      this.#worker.postMessage(task);
      this.#waiting.set(task.id, { resolve, reject });
    });
  }

  #toSend(method: keyof Library, args: readonly unknown[]): readonly unknown[] {
    const [first, ...rest] = args;
    if (method === "configure") this.#handover.forget();
    if (method === "list") return [this.#handover.changesIn(first as Collection), ...rest];
    if (method !== "search" && method !== "edges") return args;
    return [(first as Collection[]).map((each) => this.#handover.changesIn(each)), ...rest];
  }

  #start(): Worker {
    // Indexing makes much short-lived garbage, for which V8 would otherwise keep 48 MB for good.
    const resourceLimits = { maxYoungGenerationSizeMb: 3 };
    return new Worker(packageFile("dist/workers/library.js"), {
      workerData: this.#kernel.home,
      execArgv: [],
      resourceLimits,
    })
      .on("message", (reply: Reply) => this.#receive(reply))
      .on("error", (err) => this.#kernel.logger.error({ err }, "The search index failed, and restarts on its next use"))
      .on("exit", () => {
        [this.#worker, this.#configured] = [undefined, undefined];
        for (const { reject } of this.#waiting.values())
          reject(new AmbitError("unavailable", "The search index stopped. Try again."));
        this.#waiting.clear();
      });
  }

  #receive(reply: Reply): void {
    if ("changed" in reply) {
      for (const listener of this.#listeners) listener();
      return;
    }
    const waiting = this.#waiting.get(reply.id);
    this.#waiting.delete(reply.id);
    if (reply.failure !== undefined) this.#handover.forget();
    if (reply.problem) waiting?.reject(AmbitError.fromProblem(reply.problem));
    else if (reply.failure === undefined) waiting?.resolve(reply.result);
    else waiting?.reject(new Error(reply.failure));
  }
}
