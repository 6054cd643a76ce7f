/** How memories are stored. Every change is a new row, so an index on any replica catches up by reading on. */
import { hash } from "node:crypto";
import type { Caller } from "../../kernel/identity/caller.ts";
import type { Taint } from "../../kernel/labels.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import type { Migrations } from "../../platform/store/migrate.ts";
import { bulkInsert, prepared } from "../../platform/store/prepared.ts";
import type { Db } from "../../platform/store/store.ts";
import { memberOf } from "../../services/threads/index.ts";

export const MEMORY_TYPES = ["episodic", "semantic", "procedural", "preference"] as const;
export type MemoryType = (typeof MEMORY_TYPES)[number];

/** What decides who may recall a memory. */
export interface Access {
  /** Such as `agent:coder` or `person:operator`. */
  readonly owner: string;
  /** `agent:NAME`, `agent:*`, `peer:NAME` or `role:NAME`. */
  readonly sharedWith: readonly string[];
  readonly taint: Taint;
}

/** One version of a memory. Its text comes from agents: show it only as text. */
export interface Memory extends Access {
  readonly id: string;
  readonly version: number;
  readonly type: MemoryType;
  readonly content: string;
  readonly importance: number;
  readonly tags: readonly string[];
  readonly createdAt: string;
  readonly updatedAt: string;
  /** Who wrote this version, in which run and logged call. */
  readonly provenance: { readonly by: string; readonly run: string; readonly traceId: string };
}

declare module "../../platform/store/store.ts" {
  interface Tables {
    /** A forgotten memory leaves one row with no `body`. Only a memory's latest version has a `digest`. */
    memories: { seq: number; id: string; digest: string | null; body: string | null };
  }
}

export const memoryMigrations: Migrations = {
  async "memory-1"({ table, index }) {
    await table("memories", { seq: "serial", id: "text", digest: "text?", body: "text?" });
    await index("memories", ["id"]);
    await index("memories", ["digest"]);
  },
};

const PAGE = 500;
const insert = bulkInsert("memories", ["seq", "id", "digest", "body"]);
const lastRow = prepared((db) => db.selectFrom("memories").select("seq").orderBy("seq", "desc").limit(1));
const withDigest = prepared((db, { digest }: { digest: string }) =>
  db.selectFrom("memories").select("body").where("digest", "=", digest).limit(1),
);
const withId = prepared((db, { id }: { id: string }) =>
  db.selectFrom("memories").select("body").where("id", "=", id).orderBy("seq"),
);
export const rowsAfter = prepared((db, { seq }: { seq: number }) =>
  db.selectFrom("memories").selectAll().where("seq", ">", seq).orderBy("seq").limit(PAGE),
);

export const memoriesIn = (rows: readonly { body: string | null }[]): Memory[] =>
  rows.flatMap(({ body }) => (body === null ? [] : (JSON.parse(body) as Memory)));

export const owns = (caller: Caller, { owner }: Access): boolean =>
  caller.kind === "person" || owner === memberOf(caller);

/** Sharing never outweighs a source's readers. */
export function mayRecall(caller: Caller, access: Access): boolean {
  const includes = (member: string): boolean =>
    member.startsWith("role:")
      ? caller.mayRead([member.slice("role:".length)])
      : member === memberOf(caller) || member === `${caller.kind}:*`;
  return (owns(caller, access) || access.sharedWith.some(includes)) && caller.maySee(access.taint);
}

const digestOf = ({ owner, sharedWith, taint, type, content, importance, tags }: Memory): string =>
  hash("sha256", JSON.stringify([owner, sharedWith, taint, type, content, importance, tags]), "base64url");

const nextSeq = async (db: Db): Promise<number> => ((await lastRow(db, {}))[0]?.seq ?? 0) + 1;

/** Oldest first. Empty if it never was, or is forgotten. */
export const versionsOf = async (db: Db, id: string): Promise<Memory[]> => memoriesIn(await withId(db, { id }));

/** Gives what is stored for each: itself, or the same memory from earlier. So a retry adds nothing. */
export async function addMemories({ db }: Tx, memories: readonly Memory[]): Promise<Memory[]> {
  const [added, stored, values] = [new Map<string, Memory>(), [] as Memory[], [] as unknown[]];
  const first = await nextSeq(db);
  for (const memory of memories) {
    const digest = digestOf(memory);
    const earlier = added.get(digest) ?? memoriesIn(await withDigest(db, { digest }))[0];
    stored.push(earlier ?? memory);
    if (earlier) continue;
    values.push(first + added.size, memory.id, digest, JSON.stringify(memory));
    added.set(digest, memory);
  }
  await insert(db, values);
  return stored;
}

/** Those whose ids were never used, not even by a memory that has since been forgotten. */
export async function neverStored({ db }: Tx, memories: readonly Memory[]): Promise<Memory[]> {
  const ids = memories.map(({ id }) => id);
  const used = new Set(
    (await db.selectFrom("memories").select("id").where("id", "in", ids).execute()).map(({ id }) => id),
  );
  return memories.filter(({ id }) => !used.has(id));
}

export async function addVersion({ db }: Tx, memory: Memory): Promise<void> {
  await db.updateTable("memories").set({ digest: null }).where("id", "=", memory.id).execute();
  await insert(db, [await nextSeq(db), memory.id, digestOf(memory), JSON.stringify(memory)]);
}

export async function eraseVersions({ db }: Tx, id: string): Promise<void> {
  const seq = await nextSeq(db);
  await db.deleteFrom("memories").where("id", "=", id).execute();
  await insert(db, [seq, id, null, null]);
}
