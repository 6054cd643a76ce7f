/** The lab's events, and the objects that are a fold over them. Nothing else writes an object. */
import type { Tx } from "../../kernel/log/committer.ts";
import { shortId } from "../../platform/ids.ts";
import type { Secrets } from "../../platform/secrets.ts";
import type { Db } from "../../platform/store/store.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { LabObject, ObjectType, Place, Shapes } from "./objects.ts";

export const LAB_TOPIC = "lab";
/** Announced when a post is published or flagged. */
export const POSTS_TOPIC = "lab-posts";
/** The agent that the lab runs as. */
export const LAB = "lab";

export interface LabEvent {
  readonly seq: number;
  readonly at: string;
  readonly type: ObjectType;
  readonly object: string;
  readonly mission: string;
  readonly branch: string;
  readonly actor: string;
  /** One line for the feed. It never holds chat or an unpublished draft's body. */
  readonly summary: string;
  /** The fields that it sets. */
  readonly patch: Readonly<Record<string, unknown>>;
}

export interface Page {
  readonly before?: number;
  /** With this, oldest first. */
  readonly after?: number;
  readonly limit?: number;
  /** Missions to leave out. */
  readonly hidden?: readonly string[];
}

export type Filter = Page & { readonly [Column in keyof Place]?: string | readonly string[] };
type Fields<Type extends ObjectType> = Shapes[Type] & Partial<Place>;

const NOWHERE: Place = { mission: "", branch: "", kind: "", status: "", key: "" };
const PAGE = 1000;

export async function findObject<Type extends ObjectType>(
  db: Db,
  id: string,
  type?: Type,
): Promise<LabObject<Type> | undefined> {
  const row = await db.selectFrom("lab_objects").select(["type", "body"]).where("id", "=", id).executeTakeFirst();
  return row && row.type === (type ?? row.type) ? JSON.parse(row.body) : undefined;
}

export async function getObject<Type extends ObjectType>(db: Db, id: string, type?: Type): Promise<LabObject<Type>> {
  const found = await findObject(db, id, type);
  if (!found) throw noSuch(type ?? "object", id);
  return found;
}

export const noSuch = (what: string, id: string): AmbitError =>
  new AmbitError("not_found", `The lab has no ${what} ${id}.`);

async function select<Row>(db: Db, table: "lab_objects" | "lab_events", filter: Filter & { type?: string }) {
  const { before, after, limit = PAGE, hidden = [], ...columns } = filter;
  let query = db.selectFrom(table as "lab_objects").select("body");
  for (const [column, value] of Object.entries(columns))
    if (value !== undefined) query = query.where(column as "key", typeof value === "string" ? "=" : "in", value);
  if (hidden.length > 0) query = query.where("mission", "not in", hidden);
  if (before !== undefined) query = query.where("seq", "<", before);
  if (after !== undefined) query = query.where("seq", ">", after);
  const rows = await query
    .orderBy("seq", after === undefined ? "desc" : "asc")
    .limit(limit)
    .execute();
  return rows.map(({ body }) => JSON.parse(body) as Row);
}

/** Newest first. */
export const listObjects = <Type extends ObjectType>(db: Db, type: Type, filter: Filter = {}) =>
  select<LabObject<Type>>(db, "lab_objects", { ...filter, type });

export const listEvents = (db: Db, filter: Page & { type?: ObjectType; branch?: string }): Promise<LabEvent[]> =>
  select<LabEvent>(db, "lab_events", filter);

export async function lastEvent(db: Db): Promise<number> {
  const newest = db.selectFrom("lab_events").select("seq").orderBy("seq", "desc").limit(1);
  return (await newest.executeTakeFirst())?.seq ?? 0;
}

export function fold(before: LabObject | undefined, { object, type, seq, at, patch }: LabEvent): LabObject {
  return { ...(before ?? { ...NOWHERE, id: object, type, seq, at }), ...patch } as LabObject;
}

function count(db: Db, { mission, type, status }: LabObject, by: number): Promise<unknown> {
  return db
    .insertInto("lab_counts")
    .values({ mission, type, status, count: by })
    .onConflict((conflict) =>
      conflict.columns(["mission", "type", "status"]).doUpdateSet((eb) => ({ count: eb("lab_counts.count", "+", by) })),
    )
    .execute();
}

async function project(db: Db, event: LabEvent): Promise<LabObject> {
  const before = await findObject(db, event.object);
  const after = fold(before, event);
  const { id, type, seq, mission, branch, kind, status, key } = after;
  const row = { id, type, seq, mission, branch, kind, status, key, body: JSON.stringify(after) };
  await (before
    ? db.updateTable("lab_objects").set(row).where("id", "=", id)
    : db.insertInto("lab_objects").values(row)
  ).execute();
  if (before?.status !== status) await count(db, after, 1);
  if (before && before.status !== status) await count(db, before, -1);
  return after;
}

/** Throws away all derived state and folds the events again. No behaviour runs. */
export async function rebuild(tx: Tx): Promise<number> {
  await tx.db.deleteFrom("lab_objects").execute();
  await tx.db.deleteFrom("lab_counts").execute();
  tx.announce(LAB_TOPIC);
  for (let after = 0; ; ) {
    const events = await listEvents(tx.db, { after });
    if (events.length === 0) return after;
    for (const event of events) after = (await project(tx.db, event)) && event.seq;
  }
}

export class Journal {
  readonly #secrets: Secrets;

  constructor(secrets: Secrets) {
    this.#secrets = secrets;
  }

  create<Type extends ObjectType>(
    tx: Tx,
    type: Type,
    { id = type.charAt(0) + shortId(), ...fields }: Fields<Type> & { id?: string },
    summary: string,
    actor = LAB,
  ): Promise<LabObject<Type>> {
    const own = type === "mission" || type === "branch" ? { [type]: id } : {};
    const patch = { ...fields, ...own } as Partial<Place>;
    return this.#record(tx, { ...NOWHERE, ...patch, id, type }, patch, summary, actor);
  }

  change<Type extends ObjectType>(
    tx: Tx,
    object: Place & { id: string; type: Type },
    patch: Partial<Fields<Type>>,
    summary: string,
    actor = LAB,
  ): Promise<LabObject<Type>> {
    return this.#record(tx, object, patch, summary, actor);
  }

  async #record<Type extends ObjectType>(
    tx: Tx,
    { id, type, mission, branch }: Place & { id: string; type: Type },
    patch: object,
    summary: string,
    actor: string,
  ): Promise<LabObject<Type>> {
    const row = { seq: (await lastEvent(tx.db)) + 1, type, mission, branch };
    const event = { ...row, at: new Date(tx.now).toISOString(), object: id, actor, summary, patch };
    const body = this.#secrets.redactJson(JSON.stringify(event));
    await tx.db
      .insertInto("lab_events")
      .values({ ...row, body })
      .execute();
    tx.announce(LAB_TOPIC);
    if (type === "post") tx.announce(POSTS_TOPIC);
    return (await project(tx.db, JSON.parse(body))) as LabObject<Type>;
  }
}
