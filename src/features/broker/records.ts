/** What agents hand to the broker. A record never changes, and carries the labels and readers of the run that made it. */
import type { Call } from "../../kernel/action.ts";
import { CLEAN, mergeTaint, type Taint } from "../../kernel/labels.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { prepared } from "../../platform/store/prepared.ts";
import type { Db, Tables } from "../../platform/store/store.ts";
import { idOf, urnOf } from "../../protocols/acg.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";

export type RecordRow = Tables["broker_records"];

export interface KeptRecord {
  readonly id: string;
  /** The action type that made it. */
  readonly kind: string;
  readonly agent: string;
  readonly createdAt: string;
  readonly about?: string;
  readonly content: JsonObject;
}

export interface NewRecord {
  readonly kind: string;
  readonly content: JsonObject;
  readonly ref?: string;
  /** The records that it draws on. It takes their labels and readers too. */
  readonly from?: readonly RecordRow[];
}

const insert = prepared((db, { id, kind, agent, at, ref, taint, content }: RecordRow) =>
  db.insertInto("broker_records").values({ id, kind, agent, at, ref, taint, content }),
);

export const taintOf = ({ taint }: RecordRow): Taint => (taint ? (JSON.parse(taint) as Taint) : CLEAN);

export function insertRecord(
  tx: Tx,
  { id, kind, agent, ref, content, from = [], taint: own }: NewRecord & { id: string; agent: string; taint: Taint },
): Promise<unknown> {
  const all = from.map(taintOf).reduce(mergeTaint, own);
  const taint = all.labels.length + all.readers.length > 0 ? JSON.stringify(all) : null;
  return insert(tx.db, { id, kind, agent, at: tx.now, ref: ref ?? null, taint, content: JSON.stringify(content) });
}

/** Keeps a record under the call's own id, within a step that the caller commits. */
export async function keepIn(tx: Tx, { id, caller }: Call, record: NewRecord): Promise<{ id: string; kind: string }> {
  await insertRecord(tx, { ...record, id, agent: caller.name, taint: caller.taint });
  return { id: urnOf(id), kind: record.kind };
}

/** Commits the call with one record. The result is its id and `more`. */
export function keep<More extends object>(
  call: Call,
  record: NewRecord,
  more?: More,
): Promise<{ id: string; kind: string } & More> {
  return call.commit(async (tx) => Object.assign(await keepIn(tx, call, record), more));
}

/** Releases a record to the caller, whose run takes its labels. */
export function shown(call: Call, row: RecordRow): KeptRecord {
  const { id, kind, agent, at, ref, content } = row;
  call.holds(taintOf(row));
  const about = ref === null ? undefined : urnOf(ref);
  return {
    id: urnOf(id),
    kind,
    agent,
    createdAt: new Date(at).toISOString(),
    about,
    content: JSON.parse(content) as JsonObject,
  };
}

/** One that the caller may not see is as absent as one that does not exist. */
export async function findRecord(db: Db, { caller }: Call, ref: string): Promise<RecordRow | undefined> {
  const row = await db
    .selectFrom("broker_records")
    .selectAll()
    .where("id", "=", storable(idOf(ref)))
    .executeTakeFirst();
  return row && caller.maySee(taintOf(row)) ? row : undefined;
}

/** An id from outside, as it may be compared with a column. Anything else matches nothing. */
export const storable = (id: string): string => (/^[\w.:-]+$/.test(id) ? id : "");

export const noRecord = (ref: string): AmbitError =>
  new AmbitError("not_found", `There is no record ${clip(ref, 100)}.`);

export async function recordOf(db: Db, call: Call, ref: string): Promise<RecordRow> {
  const row = await findRecord(db, call, ref);
  if (!row) throw noRecord(ref);
  return row;
}

/** The verdicts, answers, versions and outcomes that refer to a record or call, oldest first. */
export async function recordsAbout(db: Db, call: Call, id: string): Promise<KeptRecord[]> {
  const rows = await db
    .selectFrom("broker_records")
    .selectAll()
    .where("ref", "=", id)
    .orderBy("at", "desc")
    .orderBy("id", "desc")
    .limit(1000)
    .execute();
  return rows
    .filter((row) => call.caller.maySee(taintOf(row)))
    .map((row) => shown(call, row))
    .reverse();
}
