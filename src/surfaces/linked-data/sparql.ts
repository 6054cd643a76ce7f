import { readFile } from "node:fs/promises";
import { Worker } from "node:worker_threads";
import { settingsOf } from "../../features/broker/settings.ts";
import { entryOf, type TraceFilter, type Traces } from "../../features/broker/traces.ts";
import type { Call } from "../../kernel/action.ts";
import { MEGABYTE } from "../../kernel/config/core.ts";
import { packageFile } from "../../platform/package.ts";
import { Turns } from "../../platform/waiting.ts";
import { PREFIXES } from "../../protocols/acg.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";
import type { Job, Reply, Task } from "./sparql.worker.ts";

const PAGE = 500;
const MAX_WAITING = 16;
/** Strings, IRIs, comments, variables and prefixed names: wherever a keyword would not be one. */
const NOT_KEYWORDS =
  /"""(?:[^\\]|\\.)*?"""|'''(?:[^\\]|\\.)*?'''|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|<[^<>"\s]*>|#.*|[?$]\w+|:(?:[\w%-]|\\.)*/g;
const PROLOGUE = Object.entries(PREFIXES)
  .map(([prefix, iri]) => `PREFIX ${prefix}: <${iri}> `)
  .join("");

const tooLarge = (message: string): AmbitError => new AmbitError("too_large", message);

/** Node's types leave it out. */
declare const WebAssembly: { compile(bytes: Uint8Array): Promise<unknown> };

let engine: Promise<unknown> | undefined;

/** While one copy of Oxigraph's module is alive, V8 gives each new worker its code, optimised by the earlier queries. */
const keepEngineCompiled = (): Promise<unknown> =>
  (engine ??= readFile(new URL("node_bg.wasm", import.meta.resolve("oxigraph"))).then(WebAssembly.compile));

/** Settles with the worker's one reply, and ends the worker whatever happens. */
async function inWorker(job: Job, { caller, cancellation }: Call, seconds = Infinity): Promise<Reply> {
  await keepEngineCompiled();
  const { sparqlSeconds: most, sparqlMegabytes } = settingsOf(caller.config).broker;
  const sparqlSeconds = Math.min(most, seconds);
  const [deadline, ceiling] = [
    Date.now() + sparqlSeconds * 1000,
    process.memoryUsage.rss() + sparqlMegabytes * MEGABYTE,
  ];
  const worker = new Worker(packageFile("dist/workers/sparql.js"), { workerData: job, execArgv: [] });
  let watch: NodeJS.Timeout | undefined;
  try {
    return await new Promise<Reply>((resolve, reject) => {
      worker.once("message", resolve).on("error", reject);
      // WebAssembly memory is outside a worker's own limits, so the process's is watched.
      watch = setInterval(() => {
        if (cancellation.cancelled) reject(new AmbitError("cancelled", "The caller has gone."));
        if (process.memoryUsage.rss() > ceiling)
          reject(tooLarge(`The query took over ${sparqlMegabytes} MB (broker.sparqlMegabytes).`));
        if (Date.now() > deadline)
          reject(
            new AmbitError(
              "timeout",
              `The query took over ${sparqlSeconds} s (${seconds < most ? "timeoutSeconds" : "broker.sparqlSeconds"}).`,
              {
                status: 504,
              },
            ),
          );
      }, 50);
    });
  } finally {
    clearInterval(watch);
    await worker.terminate();
  }
}

/** RDF over exactly the traces that a caller may see. Jobs run one at a time, which bounds their memory. */
export class TraceGraphs {
  readonly #traces: Traces;
  readonly #turns = new Turns();
  #waiting = 0;

  constructor(traces: Traces) {
    this.#traces = traces;
  }

  async query(call: Call, filter: TraceFilter, query: string, seconds?: number): Promise<JsonObject> {
    const keywords = query.replace(NOT_KEYWORDS, (token) => (token.startsWith(":") ? ":" : " ")).toLowerCase();
    const form = /\b(select|ask|construct|describe)\b(?!:)/.exec(keywords)?.[1];
    if (!form || /\bservice\b(?!:)/.test(keywords))
      throw new AmbitError(
        "invalid_query",
        "Give a SELECT, ASK, CONSTRUCT or DESCRIBE query, without SERVICE. Traces cannot be updated.",
      );
    const { text } = await this.run(
      call,
      filter,
      { kind: "query", query: PROLOGUE + query, form },
      /graph|from/.test(keywords),
      seconds,
    );
    const results = form === "select" || form === "ask" ? (JSON.parse(text) as JsonObject) : { turtle: text };
    return { success: true, type: form, ...results };
  }

  async run(
    call: Call,
    filter: TraceFilter,
    task: Task,
    named: boolean,
    seconds?: number,
  ): Promise<{ text: string; quads: number; traces: number; agents: number }> {
    if (this.#waiting >= MAX_WAITING)
      throw new AmbitError("unavailable", "Too many queries are waiting. Try again shortly.");
    this.#waiting++;
    const turn = this.#turns.take(async () => {
      const { pages, ...counts } = await this.#read(call, filter);
      const reply = await inWorker({ pages, task, named }, call, seconds);
      if ("error" in reply) throw new AmbitError("invalid_query", clip(reply.error, 500));
      const limit = call.caller.config.limits.messageMegabytes;
      if (reply.text.length > limit * MEGABYTE)
        throw tooLarge(`The answer is over ${limit} MB (limits.messageMegabytes). Narrow it.`);
      return { ...reply, ...counts };
    });
    return turn.finally(() => this.#waiting--);
  }

  /** All of them or none: an answer from a part would be wrong without seeming so. */
  async #read({ caller }: Call, filter: TraceFilter): Promise<{ pages: string[]; traces: number; agents: number }> {
    const limit = settingsOf(caller.config).broker.sparqlTraces;
    const { query } = await this.#traces.rows(caller, filter);
    const indexes = (
      await query
        .select("idx")
        .orderBy("idx", "desc")
        .limit(limit + 1)
        .execute()
    ).map(({ idx }) => idx);
    if (indexes.length > limit) {
      const message = `That covers more than ${limit} traces (broker.sparqlTraces). Narrow it with fromTime, toTime, agentDID or actionType, or use a named query: GET /sparql/queries.`;
      throw new AmbitError("too_many_traces", message, { status: 413 });
    }
    const [pages, agents] = [[] as string[], new Set<string>()];
    let traces = 0;
    for (let at = 0; at < indexes.length; at += PAGE) {
      const range = query
        .where("idx", "<=", indexes[at] ?? 0)
        .where("idx", ">=", indexes[at + PAGE - 1] ?? indexes.at(-1) ?? 0);
      const documents = await this.#traces.documents(caller, (await range.select("body").execute()).map(entryOf));
      for (const { wasAssociatedWith } of documents) agents.add(wasAssociatedWith.id);
      traces += documents.length;
      pages.push(JSON.stringify(documents.map(({ "@context": _, ...trace }) => trace)));
      await new Promise(setImmediate);
    }
    return { pages, traces, agents: agents.size };
  }
}
