import { hash } from "node:crypto";
import type { Call } from "../../kernel/action.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { CLEAN, mergeTaint, type Taint } from "../../kernel/labels.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { shortId } from "../../platform/ids.ts";
import type { Secrets } from "../../platform/secrets.ts";
import type { Db } from "../../platform/store/store.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";
import { messageOf, type Thread, type ThreadMessage, threadOf } from "./tables.ts";

/** Every change to a thread is announced under this topic, with the thread's id. */
export const THREAD_TOPIC = "thread";

/** `KIND:NAME` such as `agent:coder`, `agent:*` for every agent, or `*` for anyone, the public included. */
export type Member = string;
export const memberOf = ({ kind, name }: Pick<Caller, "kind" | "name">): Member => `${kind}:${name}`;

/** Whoever reads takes on the labels of what they read. An action's `call` is one. */
export type Reader = Pick<Call, "caller" | "holds">;

export interface NewThread<Data> {
  readonly kind: string;
  /** Opening again with the same kind and key gives the same thread. */
  readonly key?: string;
  readonly title: string;
  /** Besides whoever opens it. People are members of every thread. */
  readonly members?: readonly Member[];
  readonly data?: Data;
  /** Besides the labels of the run that opens it. */
  readonly taint?: Taint;
}

export interface NewMessage<Data> {
  readonly role: string;
  readonly text: string;
  readonly data?: Data;
  /** A second message with this key in the thread is dropped, and the first is given back. */
  readonly key?: string;
  /** Besides the labels of the run that posts it. */
  readonly taint?: Taint;
}

export interface ThreadFilter {
  readonly kind?: string;
  readonly key?: string;
  readonly ids?: readonly string[];
  /** The `updatedAt` of the last thread on the previous page. */
  readonly before?: string;
  readonly limit?: number;
}

export interface Page {
  /** The messages after this `seq`. Without it, the latest ones. Either way oldest first. */
  readonly after?: number;
  readonly before?: number;
  readonly limit?: number;
}

/** Runs in the step that stores the message, so a job that it enqueues cannot be lost. */
export type MessageListener = (tx: Tx, thread: Thread, message: ThreadMessage, caller: Caller) => unknown;

const PAGE = 200;
const MAX_MESSAGE_CHARACTERS = 4 * 1024 * 1024;
const WITHHELD = "[Withheld: this message draws on a source that you may not read.]";

/** To a caller who is not a member, a thread does not exist. Known secrets are redacted from all that is stored. */
export class Threads {
  readonly #db: Db;
  readonly #secrets: Secrets;
  readonly #listeners = new Map<string, MessageListener[]>();

  constructor(db: Db, secrets: Secrets) {
    [this.#db, this.#secrets] = [db, secrets];
  }

  onMessage(kind: string, listener: MessageListener): void {
    this.#listeners.set(kind, [...(this.#listeners.get(kind) ?? []), listener]);
  }

  async open<Data>(tx: Tx, caller: Caller, wanted: NewThread<Data>): Promise<Thread<Data>> {
    const { kind, title, members = [], data = null, taint = CLEAN } = wanted;
    const id = `t${shortId()}`;
    const key = wanted.key === undefined ? id : JSON.stringify(wanted.key);
    const same = tx.db.selectFrom("threads").select("id").where("kind", "=", kind).where("key", "=", key);
    const existing = await same.executeTakeFirst();
    if (existing) return this.#require(tx.db, caller, existing.id);
    const content = { title: this.#json(title), data: this.#json(data) };
    const state = { length: 0, created_at: tx.now, updated_at: tx.now };
    const row = { id, kind, key, ...content, ...state, taint: JSON.stringify(mergeTaint(caller.taint, taint)) };
    await tx.db.insertInto("threads").values(row).execute();
    await this.#admit(tx, id, [memberOf(caller), ...members]);
    tx.announce(THREAD_TOPIC, id);
    return threadOf(row);
  }

  /** A new title or data takes on the labels of the run that gives it. `members` replaces the whole list. */
  async update<Data>(
    tx: Tx,
    caller: Caller,
    id: string,
    { title, data, members }: Partial<Pick<NewThread<Data>, "title" | "data" | "members">>,
  ): Promise<Thread<Data>> {
    const thread = await this.#require(tx.db, caller, id);
    const written = title !== undefined || data !== undefined;
    const row = await tx.db
      .updateTable("threads")
      .set({
        title: this.#json(title ?? thread.title),
        data: this.#json(data === undefined ? thread.data : data),
        taint: JSON.stringify(written ? mergeTaint(thread.taint, caller.taint) : thread.taint),
        updated_at: tx.now,
      })
      .where("id", "=", id)
      .returningAll()
      .executeTakeFirstOrThrow();
    if (members) {
      await tx.db.deleteFrom("thread_members").where("thread", "=", id).execute();
      await this.#admit(tx, id, members);
    }
    tx.announce(THREAD_TOPIC, id);
    return threadOf(row);
  }

  /** Adds members, and keeps those that it has. */
  async admit(tx: Tx, caller: Caller, id: string, members: readonly Member[]): Promise<void> {
    await this.#require(tx.db, caller, id);
    await this.#admit(tx, id, members);
  }

  async post<Data>(tx: Tx, caller: Caller, id: string, message: NewMessage<Data>): Promise<ThreadMessage<Data>> {
    const { role, text, data, taint = CLEAN } = message;
    const thread = await this.#require(tx.db, caller, id);
    const key = message.key === undefined ? null : hash("sha256", message.key);
    const same = tx.db.selectFrom("thread_messages").selectAll().where("thread", "=", id).where("key", "=", key);
    const earlier = key && (await same.executeTakeFirst());
    if (earlier) return shownTo(caller, messageOf(earlier));
    const body = this.#json({ text, data });
    if (body.length > MAX_MESSAGE_CHARACTERS) throw new AmbitError("too_large", "A message holds at most 4 MB.");
    const seq = thread.length + 1;
    const authorship = { author: caller.name, author_kind: caller.kind, role, at: tx.now };
    const row = { thread: id, seq, key, body, ...authorship, taint: JSON.stringify(mergeTaint(caller.taint, taint)) };
    await tx.db.insertInto("thread_messages").values(row).execute();
    await tx.db.updateTable("threads").set({ length: seq, updated_at: tx.now }).where("id", "=", id).execute();
    tx.announce(THREAD_TOPIC, id);
    const posted = messageOf<Data>(row);
    for (const listener of this.#listeners.get(thread.kind) ?? []) {
      await listener(tx, { ...thread, length: seq, updatedAt: posted.at }, posted, caller);
    }
    return posted;
  }

  /** Deletes it with its messages. */
  async remove(tx: Tx, caller: Caller, id: string): Promise<void> {
    await this.#require(tx.db, caller, id);
    await tx.db.deleteFrom("thread_messages").where("thread", "=", id).execute();
    await tx.db.deleteFrom("thread_members").where("thread", "=", id).execute();
    await tx.db.deleteFrom("threads").where("id", "=", id).execute();
    tx.announce(THREAD_TOPIC, id);
  }

  /** Throws `not_found`. Name the kind when the id came from outside. Inside a step, pass `tx.db`. */
  async get<Data>(reader: Reader, id: string, kind?: string, db: Db = this.#db): Promise<Thread<Data>> {
    const thread = await this.#require<Data>(db, reader.caller, id, kind);
    reader.holds(thread.taint);
    return thread;
  }

  /** The most recently changed first. */
  async list<Data>(
    reader: Reader,
    { kind, key, ids, before, limit = PAGE }: ThreadFilter,
    db: Db = this.#db,
  ): Promise<Thread<Data>[]> {
    let query = visibleTo(db, reader.caller).orderBy("updated_at", "desc").limit(limit);
    if (kind !== undefined) query = query.where("kind", "=", kind);
    if (ids) query = query.where("id", "in", ["", ...ids]);
    if (key !== undefined) query = query.where("key", "=", JSON.stringify(key));
    if (before !== undefined) query = query.where("updated_at", "<", Date.parse(before));
    const threads = (await query.execute()).map(threadOf<Data>).filter(({ taint }) => reader.caller.maySee(taint));
    for (const { taint } of threads) reader.holds(taint);
    return threads;
  }

  async messages<Data>(reader: Reader, id: string, page: Page = {}, db: Db = this.#db): Promise<ThreadMessage<Data>[]> {
    const { length } = await this.get(reader, id, undefined, db);
    const { before = length + 1, limit = PAGE, after = Math.min(before, length + 1) - 1 - limit } = page;
    const rows = await db
      .selectFrom("thread_messages")
      .selectAll()
      .where("thread", "=", id)
      .where("seq", ">", after)
      .where("seq", "<", before)
      .orderBy("seq")
      .limit(limit)
      .execute();
    const messages = rows.map((row) => shownTo(reader.caller, messageOf<Data>(row)));
    for (const { taint } of messages) reader.holds(taint);
    return messages;
  }

  async #require<Data>(db: Db, caller: Caller, id: string, kind?: string): Promise<Thread<Data>> {
    const row = /^\w+$/.test(id) ? await visibleTo(db, caller).where("id", "=", id).executeTakeFirst() : undefined;
    const thread = row && threadOf<Data>(row);
    if (thread && caller.maySee(thread.taint) && thread.kind === (kind ?? thread.kind)) return thread;
    throw new AmbitError("not_found", `There is no ${kind ?? "thread"} ${clip(id, 100)}.`);
  }

  async #admit(tx: Tx, thread: string, members: readonly Member[]): Promise<void> {
    const rows = [...new Set(members)].map((member) => ({ thread, member }));
    if (rows.length > 0)
      await tx.db
        .insertInto("thread_members")
        .values(rows)
        .onConflict((same) => same.doNothing())
        .execute();
  }

  #json(value: unknown): string {
    return this.#secrets.redactJson(JSON.stringify(value));
  }
}

function visibleTo(db: Db, caller: Caller) {
  const all = db.selectFrom("threads").selectAll();
  if (caller.kind === "person") return all;
  return all.where(({ exists, selectFrom }) =>
    exists(
      selectFrom("thread_members")
        .select("member")
        .whereRef("thread", "=", "threads.id")
        .where("member", "in", [memberOf(caller), `${caller.kind}:*`, "*"]),
    ),
  );
}

function shownTo<Data>(caller: Caller, message: ThreadMessage<Data>): ThreadMessage<Data> {
  if (caller.maySee(message.taint)) return message;
  return { ...message, text: WITHHELD, data: undefined, taint: CLEAN, withheld: true };
}
