import type { Call } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Step, Tx } from "../../kernel/log/committer.ts";
import type { GraphDocument } from "./document.ts";
import { replicaIdOf } from "./model.ts";
import { type Position, type Stored, snapshotOf, updatesFrom } from "./storage.ts";

const DOCUMENTS_IN_MEMORY = 32;

class NotLoaded extends Error {
  readonly graph: Stored;

  constructor(graph: Stored) {
    super("A step that uses a graph's document must go through Documents.commit.");
    this.graph = graph;
  }
}

/** Nothing if a snapshot stands in for one of them. */
const bodiesOf = (rows: readonly { body: Uint8Array | null }[]): Uint8Array[] | undefined =>
  rows.some(({ body }) => body === null) ? undefined : rows.flatMap(({ body }) => (body?.length ? [body] : []));

/**
 * Documents in memory. One is used only while its stamp is the store's, so neither a step that was undone nor another
 * process's write can leave it wrong.
 */
export class Documents {
  readonly #open = new Map<string, GraphDocument>();
  /** Documents that are being loaded or are lent. Each promise settles when that is over. */
  readonly #away = new Map<string, Promise<void>>();
  readonly #did: string;
  readonly #kernel: Kernel;

  constructor(kernel: Kernel, did: string) {
    [this.#kernel, this.#did] = [kernel, did];
  }

  /**
   * Commits a step that uses `of`. Every writer waits for a step, so one that needs a document which is not at hand
   * is undone, and runs again once that is.
   */
  async commit<T>(through: Pick<Call, "commit">, step: Step<T>): Promise<T> {
    for (;;) {
      try {
        return await through.commit(step);
      } catch (error) {
        if (!(error instanceof NotLoaded)) throw error;
        const { id } = error.graph;
        if (!this.#away.has(id) && !this.#open.has(id)) this.#awayUntil(id, this.#load(error.graph));
        await this.#away.get(id);
      }
    }
  }

  async of({ db }: Tx, graph: Stored): Promise<GraphDocument> {
    const { id } = graph;
    if (this.#away.has(id)) throw new NotLoaded(graph);
    const document = this.#open.get(id);
    this.#open.delete(id);
    if (!document?.stamp) throw new NotLoaded(graph);
    if (document.stamp !== graph.stamp) {
      const [first, ...rest] = await updatesFrom(db, { id, version: document.version, seq: document.seq });
      const updates = first?.stamp === document.stamp && bodiesOf(rest);
      if (!updates) throw new NotLoaded(graph);
      await document.catchUp(updates);
    }
    this.hold(id, graph, document);
    return document;
  }

  /** Notes that this document is the graph as it is stored at that position. */
  hold(id: string, { version, seq, stamp }: Position, document: GraphDocument): void {
    this.#open.set(id, Object.assign(document, { version, seq, stamp }));
    if (this.#open.size > DOCUMENTS_IN_MEMORY) this.#open.delete(this.#open.keys().next().value ?? "");
  }

  /**
   * Lends the document of the graph that `find` gives, for work outside any step. Only the steps that need this one
   * document wait meanwhile. It is dropped unless `work` gives it back with `hold`.
   */
  async lend<T>(find: Step<Stored>, work: (graph: Stored, document: GraphDocument) => Promise<T>): Promise<T> {
    let end = (): void => {};
    const ended = new Promise<void>((resolve) => {
      end = resolve;
    });
    try {
      const { graph, document } = await this.commit(this.#kernel, async (tx) => {
        const graph = await find(tx);
        const document = await this.of(tx, graph);
        this.#open.delete(graph.id);
        this.#awayUntil(graph.id, ended);
        return { graph, document };
      });
      return await work(graph, document);
    } finally {
      end();
    }
  }

  #awayUntil(id: string, over: Promise<void>): void {
    const back = over.finally(() => this.#away.delete(id));
    this.#away.set(id, back);
  }

  async #load({ id, header }: Stored): Promise<void> {
    const [{ GraphDocument }, { db }] = [await import("./document.ts"), this.#kernel.store];
    const snapshot = await snapshotOf(db, id);
    const rows = await updatesFrom(db, { id, version: snapshot?.version ?? 0, seq: snapshot?.seq ?? 0 });
    const [last, updates] = [rows.at(-1), bodiesOf(rows.slice(1))];
    // The graph was deleted, or another snapshot was taken, between the two reads. The step will look again.
    if (!last || !updates || (snapshot && snapshot.stamp !== rows[0]?.stamp)) return;
    const document = new GraphDocument(replicaIdOf(this.#did), header.conflictResolution);
    await document.load(snapshot ? [snapshot.body, ...updates] : updates);
    this.hold(id, last, document);
  }
}
