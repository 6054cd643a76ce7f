import type { Call } from "../../kernel/action.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import type { Entry } from "../../kernel/log/entry.ts";
import type { Migrations } from "../../platform/store/migrate.ts";
import { bulkInsert, prepared } from "../../platform/store/prepared.ts";
import type { Db } from "../../platform/store/store.ts";

/** The part of a call that recording what it served needs. */
export type Recording = Pick<Call, "id" | "caller" | "holds" | "onRecord">;

export interface Version {
  readonly path: string;
  readonly digest: string;
}

/** The characters `[from, to)` of a document of this length. */
export interface Portion extends Version {
  readonly from: number;
  readonly to: number;
  readonly length: number;
}

export interface Receipt {
  readonly digest: string;
  /** The first character that the run has not been served. Absent once it has had them all. */
  readonly unreadFrom?: number;
}

export interface Served extends Version {
  /** `read` is a whole document or a page of one; `passage` is a search result. */
  readonly as: "read" | "passage";
  readonly traceId: string;
  readonly at: string;
}

type Range = [from: number, to: number];

declare module "../../platform/store/store.ts" {
  interface Tables {
    /** What is in a run's context now. `path` is JSON. */
    receipts: { run: string; path: string; digest: string; length: number; ranges: string };
    /** What each call served. Kept when receipts are dropped. */
    served: { run: string; call: string; how: Served["as"]; at: number; versions: string };
  }
}

export const receiptMigrations: Migrations = {
  async "sources-1"({ table, index }) {
    await table("receipts", { run: "text", path: "text", digest: "text", length: "bigint", ranges: "text" }, [
      "run",
      "path",
    ]);
    await table("served", { run: "text", call: "text", how: "text", at: "bigint", versions: "text" });
    await index("served", ["run"]);
  },
};

const insertServed = bulkInsert("served", ["run", "call", "how", "at", "versions"]);
const receiptRow = prepared((db, { run, path }: { run: string; path: string }) =>
  db.selectFrom("receipts").selectAll().where("run", "=", run).where("path", "=", path),
);

function joined(ranges: Range[]): Range[] {
  const result: Range[] = [];
  for (const [from, to] of ranges.sort((a, b) => a[0] - b[0])) {
    const last = result.at(-1);
    if (last && from <= last[1]) last[1] = Math.max(last[1], to);
    else result.push([from, to]);
  }
  return result;
}

/** Adds versions to the lineage of the caller's run, in the transaction that logs the call. */
export function noteServed(call: Recording, how: Served["as"], versions: readonly Version[]): void {
  if (versions.length === 0) return;
  const json = JSON.stringify(versions.map(({ path, digest }) => [path, digest]));
  call.onRecord(({ db, now }) => insertServed(db, [call.caller.run, call.id, how, now, json]));
}

/** Records that the caller's run is served this text, in the transaction that logs the call. */
export function noteRead(call: Recording, portion: Portion): void {
  const { digest, length, from, to } = portion;
  const key = { run: call.caller.run, path: JSON.stringify(portion.path) };
  noteServed(call, "read", [portion]);
  call.onRecord(async ({ db }) => {
    const [row] = await receiptRow(db, key);
    const earlier = row?.digest === digest ? (JSON.parse(row.ranges) as Range[]) : [];
    const values = { digest, length, ranges: JSON.stringify(joined([...earlier, [from, to]])) };
    await db
      .insertInto("receipts")
      .values({ ...key, ...values })
      .onConflict((conflict) => conflict.columns(["run", "path"]).doUpdateSet(values))
      .execute();
  });
}

export async function receiptFor(db: Db, run: string, path: string): Promise<Receipt | undefined> {
  const [row] = await receiptRow(db, { run, path: JSON.stringify(path) });
  if (!row) return undefined;
  const [first] = JSON.parse(row.ranges) as Range[];
  const read = first?.[0] === 0 ? first[1] : 0;
  return { digest: row.digest, unreadFrom: read < row.length ? read : undefined };
}

/** For a run whose client has compacted or cleared its context. Its lineage and labels stay. */
export async function dropReceipts(tx: Tx, run: string): Promise<void> {
  await tx.db.deleteFrom("receipts").where("run", "=", run).execute();
}

/** The versions that an entry's run had been served before it, each once, in the order first served. */
export async function servedBefore(db: Db, entry: Pick<Entry, "credential" | "index">): Promise<Served[]> {
  const rows = await db
    .selectFrom("served")
    .innerJoin("log", "log.call", "served.call")
    .select(["served.call", "served.how", "served.at", "served.versions"])
    .where("served.run", "=", entry.credential ?? "")
    .where("log.idx", "<", entry.index)
    .where("log.outcome", "=", "succeeded")
    .orderBy("log.idx")
    .execute();
  const found = new Map<string, Served>();
  for (const { call, how, at, versions } of rows) {
    for (const [path, digest] of JSON.parse(versions) as [string, string][]) {
      const key = `${how} ${digest} ${path}`;
      if (!found.has(key)) found.set(key, { path, digest, as: how, traceId: call, at: new Date(at).toISOString() });
    }
  }
  return [...found.values()];
}
