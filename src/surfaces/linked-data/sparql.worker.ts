/** Loads some traces into a fresh Oxigraph store, does one job on them, and ends. */
import { parentPort, workerData } from "node:worker_threads";
import { defaultGraph, Store } from "oxigraph";
import { TRACE_CONTEXT } from "../../protocols/acg.ts";
import { messageOf } from "../../protocols/problem.ts";

export type Task =
  | { readonly kind: "query"; readonly query: string; readonly form: string }
  | { readonly kind: "dump"; readonly format: string }
  | { readonly kind: "count" };

export interface Job {
  /** JSON arrays of traces. */
  readonly pages: readonly string[];
  readonly task: Task;
  /** Whether each trace is also a named graph. */
  readonly named: boolean;
}

export type Reply = { readonly text: string; readonly quads: number } | { readonly error: string };

function load({ pages, task, named }: Job): Store {
  const store = new Store();
  const add = (graph: string): void =>
    store.load(`{"@context":${JSON.stringify(TRACE_CONTEXT[1])},"@graph":${graph}}`, {
      format: "application/ld+json",
      no_transaction: true,
    });
  for (const page of pages) {
    // A real merge. Oxigraph's union of graphs would repeat each fact about an agent once for every trace.
    if (task.kind === "query" || !named) add(page);
    if (named)
      add(JSON.stringify((JSON.parse(page) as { id: string }[]).map((trace) => ({ id: trace.id, "@graph": trace }))));
  }
  return store;
}

function work(job: Job): Reply {
  const [store, { task }] = [load(job), job];
  if (task.kind === "count") return { text: "", quads: store.size };
  if (task.kind === "dump") {
    const text = store.dump({ format: task.format, from_graph_name: job.named ? undefined : defaultGraph() });
    return { text, quads: store.size };
  }
  try {
    const results_format = task.form === "select" || task.form === "ask" ? "json" : "text/turtle";
    return { text: store.query(task.query, { results_format }) as string, quads: store.size };
  } catch (error) {
    return { error: messageOf(error) };
  }
}

parentPort?.postMessage(work(workerData as Job));
