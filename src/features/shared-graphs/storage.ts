/** Graphs in the store: a header, Yjs updates since the last snapshot, and the history. */
import type { Call } from "../../kernel/action.ts";
import { MEGABYTE } from "../../kernel/config/core.ts";
import type { Step, Tx } from "../../kernel/log/committer.ts";
import { shortId } from "../../platform/ids.ts";
import type { Migrations } from "../../platform/store/migrate.ts";
import { bulkInsert, prepared } from "../../platform/store/prepared.ts";
import type { Db, Tables } from "../../platform/store/store.ts";
import type { GraphDocument, Outcome } from "./document.ts";
import { type Change, type Header, MAX_GRAPH_BYTES, replicaIdOf } from "./model.ts";

declare module "../../platform/store/store.ts" {
  interface Tables {
    /** `version` counts changes, `seq` and `stamp` name the last update, and `base` is the last snapshot's size. */
    graphs: { id: string; header: string; version: number; seq: number; stamp: string; bytes: number; base: number };
    graph_updates: { graph: string; seq: number; stamp: string; body: Uint8Array };
    graph_changes: { graph: string; version: number; change: string };
  }
}

export const graphMigrations: Migrations = {
  async "shared-graphs-1"({ table }) {
    const counts = { version: "bigint", seq: "bigint", bytes: "bigint", base: "bigint" } as const;
    await table("graphs", { id: "text", header: "text", stamp: "text", ...counts }, ["id"]);
    await table("graph_updates", { graph: "text", seq: "bigint", stamp: "text", body: "bytes" }, ["graph", "seq"]);
    await table("graph_changes", { graph: "text", version: "bigint", change: "text" }, ["graph", "version"]);
  },
};

/** Announced with a graph's id: the first when its header changes, the second when its content does. */
export const [HEADER_TOPIC, CONTENT_TOPIC] = ["graphs", "graph-content"];

const DOCUMENTS_IN_MEMORY = 32;
const LEAST_BYTES_TO_COMPACT = 32 * 1024;

type Row = Tables["graphs"];
export type Stored = Omit<Row, "header"> & { header: Header };

const selectGraph = prepared((db, { id }: { id: string }) => db.selectFrom("graphs").selectAll().where("id", "=", id));
const updateGraph = prepared((db, { id, version, seq, stamp, bytes, base }: Omit<Row, "header">) =>
  db.updateTable("graphs").set({ version, seq, stamp, bytes, base }).where("id", "=", id),
);
const updatesFrom = prepared((db, { id, seq }: { id: string; seq: number }) =>
  db.selectFrom("graph_updates").selectAll().where("graph", "=", id).where("seq", ">=", seq).orderBy("seq"),
);
const insertUpdates = bulkInsert("graph_updates", ["graph", "seq", "stamp", "body"]);
const insertChanges = bulkInsert("graph_changes", ["graph", "version", "change"]);

/** Oldest first, as JSON. */
export const changesAfter = prepared((db, { id, after, limit }: { id: string; after: number; limit: number }) =>
  db
    .selectFrom("graph_changes")
    .select(["version", "change"])
    .where("graph", "=", id)
    .where("version", ">", after)
    .orderBy("version")
    .limit(limit),
);

export async function storedGraph(db: Db, id: string): Promise<Stored | undefined> {
  const [row] = await selectGraph(db, { id });
  return row && { ...row, header: JSON.parse(row.header) as Header };
}

export async function saveHeader(tx: Tx, value: Header): Promise<Header> {
  const header = JSON.stringify(value);
  await tx.db
    .insertInto("graphs")
    .values({ id: value.id, header, version: 0, seq: 0, stamp: shortId(), bytes: 0, base: 0 })
    .onConflict((conflict) => conflict.column("id").doUpdateSet({ header }))
    .execute();
  tx.announce(HEADER_TOPIC, value.id);
  return value;
}

export async function eraseGraph(tx: Tx, id: string): Promise<void> {
  await tx.db.deleteFrom("graphs").where("id", "=", id).execute();
  for (const table of ["graph_updates", "graph_changes"] as const)
    await tx.db.deleteFrom(table).where("graph", "=", id).execute();
  tx.announce(HEADER_TOPIC, id);
}

class NotLoaded extends Error {
  readonly graph: Stored;

  constructor(graph: Stored) {
    super("A step that uses a graph's document must go through Documents.commit.");
    this.graph = graph;
  }
}

/**
 * Documents in memory. They are used only inside steps, and only while their stamp is the store's, so neither a step
 * that was undone nor another process's write can leave one wrong.
 */
export class Documents {
  readonly #open = new Map<string, GraphDocument>();
  readonly #loading = new Map<string, Promise<void>>();
  readonly #did: string;
  readonly #db: Db;

  constructor(did: string, db: Db) {
    [this.#did, this.#db] = [did, db];
  }

  /**
   * Commits a step that uses `of`. Every writer waits for a step, so one that needs a document which is not in memory
   * is undone, and runs again once that is loaded.
   */
  async commit<T>(through: Pick<Call, "commit">, step: Step<T>): Promise<T> {
    for (;;) {
      try {
        return await through.commit(step);
      } catch (error) {
        if (!(error instanceof NotLoaded)) throw error;
        const { id } = error.graph;
        const loading = this.#loading.get(id) ?? this.#load(error.graph).finally(() => this.#loading.delete(id));
        this.#loading.set(id, loading);
        await loading;
      }
    }
  }

  async of({ db }: Tx, graph: Stored): Promise<GraphDocument> {
    const { id, seq, stamp } = graph;
    const document = this.#open.get(id);
    this.#open.delete(id);
    if (!document?.stamp) throw new NotLoaded(graph);
    if (document.stamp !== stamp) {
      const [first, ...rest] = await updatesFrom(db, { id, seq: document.seq });
      if (first?.stamp !== document.stamp) throw new NotLoaded(graph);
      document.catchUp(rest.map(({ body }) => body));
      Object.assign(document, { seq, stamp });
    }
    this.#open.set(id, document);
    return document;
  }

  async #load(graph: Stored): Promise<void> {
    const { GraphDocument } = await import("./document.ts");
    const document = new GraphDocument(replicaIdOf(this.#did), graph.header.conflictResolution);
    const rows = await updatesFrom(this.#db, { id: graph.id, seq: 0 });
    await document.load(rows.map(({ body }) => body));
    const { seq, stamp } = rows.at(-1) ?? graph;
    this.#open.set(graph.id, Object.assign(document, { seq, stamp }));
    if (this.#open.size > DOCUMENTS_IN_MEMORY) this.#open.delete(this.#open.keys().next().value ?? "");
  }

  /** Stores what was just done to a document, and moves `graph` on. Updates are compacted once they outweigh the snapshot. */
  async save(tx: Tx, graph: Stored, document: GraphDocument, { update, differences }: Outcome): Promise<void> {
    const { id, header } = graph;
    if (update) {
      // Near the limit it is done more often, since only a snapshot's size says whether the graph is full.
      const allowed = Math.min(
        2 * graph.base + LEAST_BYTES_TO_COMPACT,
        Math.max(MAX_GRAPH_BYTES, graph.base + MEGABYTE),
      );
      const freed = graph.base > MAX_GRAPH_BYTES && differences.some(({ type }) => type === "delete");
      const compact = freed || graph.bytes + update.length > allowed;
      const body = compact ? document.snapshot() : update;
      if (compact) await tx.db.deleteFrom("graph_updates").where("graph", "=", id).execute();
      const [vectorClock, dids] = [document.clock(), new Map(header.nodes.map((did) => [replicaIdOf(did), did]))];
      const rows = differences.flatMap((difference) => {
        const [version, brokerId] = [++graph.version, dids.get(difference.replicaId) ?? ""];
        const change: Change = { id: `${id}:${version}`, contextId: id, version, brokerId, vectorClock, ...difference };
        return [id, version, JSON.stringify(change)];
      });
      graph.seq++;
      graph.stamp = shortId();
      [graph.bytes, graph.base] = compact ? [body.length, body.length] : [graph.bytes + body.length, graph.base];
      await insertUpdates(tx.db, [id, graph.seq, graph.stamp, Buffer.from(body)]);
      await insertChanges(tx.db, rows);
      await updateGraph(tx.db, graph);
      tx.announce(CONTENT_TOPIC, id);
    }
    Object.assign(document, { seq: graph.seq, stamp: graph.stamp });
  }
}
