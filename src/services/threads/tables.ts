import type { Taint } from "../../kernel/labels.ts";
import type { Migrations } from "../../platform/store/migrate.ts";
import type { Tables } from "../../platform/store/store.ts";

/** A conversation, a branch's chat, a session's cards or a channel's thread. */
export interface Thread<Data = unknown> {
  readonly id: string;
  readonly kind: string;
  /** The feature's own name for it, unique within the kind. */
  readonly key?: string;
  readonly title: string;
  /** The feature's own state. */
  readonly data: Data;
  /** How many messages it has, which is also the latest one's `seq`. */
  readonly length: number;
  /** What its title and data hold. Each message has its own. */
  readonly taint: Taint;
  readonly createdAt: string;
  readonly updatedAt: string;
}

/** Its text comes from agents and strangers: show it only as text. */
export interface ThreadMessage<Data = unknown> {
  readonly thread: string;
  /** From 1, without gaps. */
  readonly seq: number;
  /** The principal that posted it, as the gate authenticated it. */
  readonly author: string;
  readonly authorKind: string;
  /** The feature's own word, such as `user`, `assistant` or `card`. */
  readonly role: string;
  readonly text: string;
  readonly data?: Data;
  readonly taint: Taint;
  readonly at: string;
  /** The reader lacks a role for a source behind it, so `text` is a notice and `data` is absent. */
  readonly withheld?: true;
}

declare module "../../platform/store/store.ts" {
  interface Tables {
    threads: {
      id: string;
      kind: string;
      /** JSON, or the id for a thread that was given no key. */
      key: string;
      title: string;
      data: string;
      taint: string;
      length: number;
      created_at: number;
      updated_at: number;
    };
    thread_members: { member: string; thread: string };
    thread_messages: {
      thread: string;
      seq: number;
      /** The digest of the key that drops a redelivery. */
      key: string | null;
      author: string;
      author_kind: string;
      role: string;
      body: string;
      taint: string;
      at: number;
    };
  }
}

export const threadMigrations: Migrations = {
  async "threads-1"({ table, index }) {
    const times = { created_at: "bigint", updated_at: "bigint" } as const;
    await table(
      "threads",
      { id: "text", kind: "text", key: "text", title: "text", data: "text", taint: "text", length: "bigint", ...times },
      ["id"],
    );
    await index("threads", ["kind", "key"], { unique: true });
    await index("threads", ["kind", "updated_at"]);
    await table("thread_members", { member: "text", thread: "text" }, ["thread", "member"]);
    const authorship = { author: "text", author_kind: "text", role: "text" } as const;
    await table(
      "thread_messages",
      { thread: "text", seq: "bigint", key: "text?", ...authorship, body: "text", taint: "text", at: "bigint" },
      ["thread", "seq"],
    );
    await index("thread_messages", ["thread", "key"], { unique: true, where: "key is not null" });
  },
};

export function threadOf<Data>(row: Tables["threads"]): Thread<Data> {
  return {
    id: row.id,
    kind: row.kind,
    key: row.key === row.id ? undefined : (JSON.parse(row.key) as string),
    title: JSON.parse(row.title) as string,
    data: JSON.parse(row.data) as Data,
    length: row.length,
    taint: JSON.parse(row.taint) as Taint,
    createdAt: new Date(row.created_at).toISOString(),
    updatedAt: new Date(row.updated_at).toISOString(),
  };
}

export function messageOf<Data>(row: Tables["thread_messages"]): ThreadMessage<Data> {
  return {
    thread: row.thread,
    seq: row.seq,
    author: row.author,
    authorKind: row.author_kind,
    role: row.role,
    ...(JSON.parse(row.body) as { text: string; data?: Data }),
    taint: JSON.parse(row.taint) as Taint,
    at: new Date(row.at).toISOString(),
  };
}
