/** Graphs in the store: a header, the latest snapshot, and a record that only grows. An edit writes one row. */
import { MEGABYTE } from "../../kernel/config/core.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { shortId } from "../../platform/ids.ts";
import type { Slices } from "../../platform/slices.ts";
import type { Migrations } from "../../platform/store/migrate.ts";
import { bulkInsert, prepared } from "../../platform/store/prepared.ts";
import type { Db, Tables } from "../../platform/store/store.ts";
import type { GraphDocument, Outcome } from "./document.ts";
import { type Change, type Clock, type Difference, type Header, MAX_GRAPH_BYTES, replicaIdOf } from "./model.ts";

/** A place in a graph's record. `version` counts changes and `seq` rows. No other state has had this `stamp`. */
export interface Position {
  version: number;
  seq: number;
  stamp: string;
}

/** `base` is the snapshot's size, and `bytes` adds that of the updates since. */
type Progress = Position & { bytes: number; base: number };

declare module "../../platform/store/store.ts" {
  interface Tables {
    graphs: { id: string; header: string };
    /** `changes` is a `Page`. `body` is a Yjs update, or null where a snapshot was taken in its place. */
    graph_updates: Progress & { graph: string; body: Uint8Array | null; changes: string };
    graph_snapshots: Position & { graph: string; body: Uint8Array };
  }
}

export const graphMigrations: Migrations = {
  async "shared-graphs-1"({ table }) {
    const position = { graph: "text", version: "bigint", seq: "bigint", stamp: "text" } as const;
    const update = { ...position, bytes: "bigint", base: "bigint", body: "bytes?", changes: "text" } as const;
    await table("graphs", { id: "text", header: "text" }, ["id"]);
    await table("graph_updates", update, ["graph", "version", "seq"]);
    await table("graph_snapshots", { ...position, body: "bytes" }, ["graph"]);
  },
};

/** Announced with a graph's id: the first when its header changes, the second when its content does. */
export const [HEADER_TOPIC, CONTENT_TOPIC] = ["graphs", "graph-content"];

const LEAST_BYTES_TO_COMPACT = 32 * 1024;
/** A large update's history takes several rows, so that reading a part of it does not parse the whole. */
const CHANGES_A_ROW = 200;
const NO_UPDATE = new Uint8Array();

export type Stored = Progress & { id: string; header: Header };

/** The changes of one row, which end at its `version`, and the DIDs of the nodes that made them. */
interface Page {
  readonly vectorClock: Clock;
  readonly nodes: Record<string, string>;
  readonly differences: readonly Difference[];
}

const selectGraph = prepared((db, { id }: { id: string }) =>
  db
    .selectFrom("graph_updates")
    .select(["version", "seq", "stamp", "bytes", "base"])
    .select((eb) => eb.selectFrom("graphs").select("header").where("id", "=", id).$asScalar().$notNull().as("header"))
    .where("graph", "=", id)
    .orderBy("version", "desc")
    .orderBy("seq", "desc")
    .limit((eb) => eb.lit(1)),
);
const pagesBetween = prepared((db, { id, after, upTo }: { id: string; after: number; upTo: number }) =>
  db
    .selectFrom("graph_updates")
    .select(["version", "changes"])
    .where("graph", "=", id)
    .where("version", ">", after)
    .where("version", "<=", upTo)
    .orderBy("version"),
);
const COLUMNS = ["graph", "version", "seq", "stamp", "bytes", "base", "body", "changes"] as const;
const insertUpdates = bulkInsert("graph_updates", COLUMNS);

/** The row at a position, and those after it. */
export const updatesFrom = prepared((db, { id, version, seq }: { id: string; version: number; seq: number }) =>
  db
    .selectFrom("graph_updates")
    .select(["version", "seq", "stamp", "body"])
    .where("graph", "=", id)
    .where("version", ">=", version)
    .where("seq", ">=", seq)
    .orderBy("version")
    .orderBy("seq"),
);

export function snapshotOf(db: Db, id: string): Promise<Tables["graph_snapshots"] | undefined> {
  return db.selectFrom("graph_snapshots").selectAll().where("graph", "=", id).executeTakeFirst();
}

/** Oldest first. */
export async function changesAfter(db: Db, id: string, after: number, limit: number): Promise<Change[]> {
  const rows = await pagesBetween(db, { id, after, upTo: after + limit + CHANGES_A_ROW });
  const changes = rows.flatMap((row) => {
    const { vectorClock, nodes, differences } = JSON.parse(row.changes) as Page;
    return differences.map((difference, at): Change => {
      const [version, brokerId] = [row.version - differences.length + 1 + at, nodes[difference.replicaId] ?? ""];
      return { id: `${id}:${version}`, contextId: id, version, brokerId, vectorClock, ...difference };
    });
  });
  return changes.filter(({ version }) => version > after && version <= after + limit);
}

export async function storedGraph(db: Db, id: string): Promise<Stored | undefined> {
  const [row] = await selectGraph(db, { id });
  return row && { ...row, id, header: JSON.parse(row.header) as Header };
}

export async function saveHeader(tx: Tx, value: Header): Promise<Header> {
  const [{ db }, { id }, header] = [tx, value, JSON.stringify(value)];
  if (await storedGraph(db, id)) await db.updateTable("graphs").set({ header }).where("id", "=", id).execute();
  else {
    const changes = JSON.stringify({ vectorClock: {}, nodes: {}, differences: [] } satisfies Page);
    const start = { graph: id, version: 0, seq: 0, stamp: shortId(), bytes: 0, base: 0, body: null, changes };
    await db.insertInto("graphs").values({ id, header }).execute();
    await db.insertInto("graph_updates").values(start).execute();
  }
  tx.announce(HEADER_TOPIC, id);
  return value;
}

export async function eraseGraph(tx: Tx, id: string): Promise<void> {
  await tx.db.deleteFrom("graphs").where("id", "=", id).execute();
  for (const table of ["graph_updates", "graph_snapshots"] as const)
    await tx.db.deleteFrom(table).where("graph", "=", id).execute();
  tx.announce(HEADER_TOPIC, id);
}

/** What was just done to a document, ready to be stored. */
export interface Revision {
  readonly rows: readonly Tables["graph_updates"][];
  readonly snapshot?: Uint8Array;
  readonly progress: Progress;
}

/** Once the updates outweigh the last one. Near the limit it is sooner, since only its size says whether the graph is full. */
function needsSnapshot({ base, bytes }: Stored, update: Uint8Array, differences: readonly Difference[]): boolean {
  const allowed = Math.min(2 * base + LEAST_BYTES_TO_COMPACT, Math.max(MAX_GRAPH_BYTES, base + MEGABYTE));
  const freed = base > MAX_GRAPH_BYTES && differences.some(({ type }) => type === "delete");
  return freed || bytes + update.length > allowed;
}

/** Gives nothing if nothing changed. It touches no database, so it can be done before the step that stores it. */
export async function revisionOf(
  graph: Stored,
  document: GraphDocument,
  { update, differences }: Outcome,
  slices: Slices,
): Promise<Revision | undefined> {
  if (!update) return undefined;
  const snapshot = needsSnapshot(graph, update, differences) ? document.snapshot() : undefined;
  const [bytes, base] = snapshot ? [snapshot.length, snapshot.length] : [graph.bytes + update.length, graph.base];
  const authors = new Set(differences.map(({ replicaId }) => replicaId));
  const named = graph.header.nodes.map((did) => [replicaIdOf(did), did] as const);
  const shared = { vectorClock: document.clock(), nodes: Object.fromEntries(named.filter(([id]) => authors.has(id))) };
  const rows: Tables["graph_updates"][] = [];
  let progress: Progress = graph;
  do {
    await slices.pause();
    const page = differences.slice(rows.length * CHANGES_A_ROW, (rows.length + 1) * CHANGES_A_ROW);
    progress = { version: progress.version + page.length, seq: progress.seq + 1, stamp: shortId(), bytes, base };
    const body = snapshot ? null : Buffer.from(rows.length === 0 ? update : NO_UPDATE);
    const changes = JSON.stringify({ ...shared, differences: page } satisfies Page);
    rows.push({ graph: graph.id, ...progress, body, changes });
  } while (rows.length * CHANGES_A_ROW < differences.length);
  return { rows, snapshot, progress };
}

export async function saveRevision(tx: Tx, id: string, { rows, snapshot, progress }: Revision): Promise<void> {
  const values = rows.flatMap((row) => COLUMNS.map((column) => row[column]));
  await insertUpdates(tx.db, values);
  tx.announce(CONTENT_TOPIC, id);
  if (!snapshot) return;
  const { version, seq, stamp } = progress;
  const row = { graph: id, version, seq, stamp, body: Buffer.from(snapshot) };
  await tx.db.deleteFrom("graph_snapshots").where("graph", "=", id).execute();
  await tx.db.insertInto("graph_snapshots").values(row).execute();
}
