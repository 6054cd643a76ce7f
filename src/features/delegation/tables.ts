import { hash } from "node:crypto";
import type { Migrations } from "../../platform/store/migrate.ts";
import { prepared } from "../../platform/store/prepared.ts";
import type { Db, Tables } from "../../platform/store/store.ts";

/** How an attempt ended. It has a row of its own: adding it to the delegation's would leave one row to a page. */
export interface Ended {
  receipt: string | null;
  receipt_context: string | null;
  result: string | null;
}

/** What both ends keep of an attempt. Documents are kept as their canonical text. */
export interface Attempt extends Ended {
  peer: string;
  /** The node at the other end. */
  node_id: string;
  digest: string;
  delegation: string;
  /** The text of the delegation's context, if it has one. */
  context: string | null;
  /** The call whose log entry is about it. */
  trace: string | null;
  created_at: number;
  /** Its deadline, in epoch milliseconds. */
  ends_at: number;
}

/** The replay store. */
export interface Received extends Attempt {
  id: string;
  /** The process that runs it, until it has a receipt. */
  owner: string | null;
  /** 0 while the request that brought it will carry its receipt back. */
  push: number;
}

/** The pending store. */
export interface Issued extends Attempt {
  attempt_id: string;
  state: "outstanding" | "terminal" | "timed_out";
  agent: string;
  run: string;
  taint: string;
  /** The received delegation that it is part of. */
  parent: string | null;
  halted: number;
  /** Why it could not be delivered, as JSON. */
  problem: string | null;
  /** When to send it again or to give it up, while it is outstanding. */
  check_at: number | null;
}

type Opened<Row> = Omit<Row, keyof Ended>;

declare module "../../platform/store/store.ts" {
  interface Tables {
    faw_identity: { manifests: string; seeds: string };
    faw_received: Opened<Received>;
    faw_issued: Opened<Issued>;
    /** `attempt` is the key of a row in either. */
    faw_receipts: Ended & { attempt: string };
  }
}

const ATTEMPT = {
  peer: "text",
  node_id: "text",
  digest: "text",
  delegation: "text",
  context: "text?",
  trace: "text?",
  created_at: "bigint",
  ends_at: "bigint",
} as const;

const RECEIVED = { id: "text", owner: "text?", push: "bigint", ...ATTEMPT } as const;
const ISSUED = {
  attempt_id: "text",
  state: "text",
  agent: "text",
  run: "text",
  taint: "text",
  parent: "text?",
  halted: "bigint",
  problem: "text?",
  check_at: "bigint?",
  ...ATTEMPT,
} as const;

export const delegationMigrations: Migrations = {
  async "delegation-1"({ table, index }) {
    await table("faw_identity", { manifests: "text", seeds: "text" });
    await table("faw_received", RECEIVED, ["id"]);
    await index("faw_received", ["owner"], { where: "owner is not null" });
    await index("faw_received", ["created_at"]);
    await table("faw_issued", ISSUED, ["attempt_id"]);
    await index("faw_issued", ["check_at"], { where: "check_at is not null" });
    await index("faw_issued", ["parent"], { where: "parent is not null" });
    await index("faw_issued", ["created_at"]);
    await table("faw_receipts", { attempt: "text", receipt: "text", receipt_context: "text?", result: "text?" }, [
      "attempt",
    ]);
  },
};

export const RECEIVED_PREFIX = "faw.";

/** The replay key, and the id of the credential that the attempt runs as. */
export const receivedId = (issuerNodeId: string, attemptId: string): string =>
  `${RECEIVED_PREFIX}${attemptId}.${hash("sha256", issuerNodeId).slice(0, 24)}`;

const everyColumn = <Row extends object>(columns: Record<keyof Row, string>, row: Row): Row =>
  Object.fromEntries(Object.keys(columns).map((name) => [name, row[name as keyof Row]])) as Row;

const receivedAttempts = (db: Db) => db.selectFrom("faw_received").leftJoin("faw_receipts", "attempt", "id");
const issuedAttempts = (db: Db) => db.selectFrom("faw_issued").leftJoin("faw_receipts", "attempt", "attempt_id");

export const findReceived = prepared((db, { id }: { id: string }) =>
  receivedAttempts(db).selectAll().where("id", "=", id),
);

/** Gives no row if the attempt was already there. */
export const insertReceived = prepared((db, row: Opened<Received>) =>
  db
    .insertInto("faw_received")
    .values(everyColumn(RECEIVED, row))
    .onConflict((conflict) => conflict.doNothing())
    .returning("id"),
);

/** Gives no row if the attempt already has a receipt. Otherwise `insertReceipt` must follow. */
export const endReceived = prepared((db, { id }: { id: string }) =>
  db
    .updateTable("faw_received")
    .set({ owner: null })
    .where("id", "=", id)
    .where("owner", "is not", null)
    .returning("push"),
);

export const insertReceipt = prepared((db, { attempt, receipt, receipt_context, result }: Tables["faw_receipts"]) =>
  db.insertInto("faw_receipts").values({ attempt, receipt, receipt_context, result }),
);

export const findIssued = prepared((db, { id }: { id: string }) =>
  issuedAttempts(db).selectAll().where("attempt_id", "=", id),
);

export const insertIssued = prepared((db, row: Opened<Issued>) =>
  db.insertInto("faw_issued").values(everyColumn(ISSUED, row)),
);

/** Gives no row unless the attempt was outstanding. */
export const endIssued = prepared((db, { attempt_id, state, trace }: Pick<Issued, "attempt_id" | "state" | "trace">) =>
  db
    .updateTable("faw_issued")
    .set({ state, check_at: null, problem: null, trace })
    .where("attempt_id", "=", attempt_id)
    .where("state", "=", "outstanding")
    .returning("attempt_id"),
);

export const issuedFor = prepared((db, { parent }: { parent: string }) =>
  issuedAttempts(db).selectAll().where("parent", "=", parent),
);

const LISTED = ["peer", "digest", "delegation", "receipt", "created_at"] as const;
export type Listed = Pick<Attempt, (typeof LISTED)[number]> & Partial<Pick<Issued, "state">>;

/** The latest of each direction, or only those that have not ended. */
export async function latestAttempts(
  db: Db,
  pending: boolean,
  limit: number,
): Promise<Record<"issued" | "received", Listed[]>> {
  const issued = issuedAttempts(db)
    .select([...LISTED, "state"])
    .orderBy("created_at", "desc")
    .limit(limit);
  const received = receivedAttempts(db).select(LISTED).orderBy("created_at", "desc").limit(limit);
  return {
    issued: await (pending ? issued.where("check_at", "is not", null) : issued).execute(),
    received: await (pending ? received.where("owner", "is not", null) : received).execute(),
  };
}

const PRUNED_AT_ONCE = 500;

/** Deletes some of the attempts that were made and due before this time. Gives whether there may be more. */
export async function pruneAttempts(db: Db, before: number): Promise<boolean> {
  const old = (table: "faw_issued" | "faw_received") =>
    db.selectFrom(table).where("created_at", "<", before).where("ends_at", "<", before).limit(PRUNED_AT_ONCE);
  const rows = [
    ...(await old("faw_issued").select("attempt_id as key").execute()),
    ...(await old("faw_received").select("id as key").execute()),
  ];
  const keys = rows.map(({ key }) => key);
  if (keys.length === 0) return false;
  await db.deleteFrom("faw_issued").where("attempt_id", "in", keys).execute();
  await db.deleteFrom("faw_received").where("id", "in", keys).execute();
  await db.deleteFrom("faw_receipts").where("attempt", "in", keys).execute();
  return keys.length >= PRUNED_AT_ONCE;
}

export const present = (...texts: (string | null | undefined)[]): string[] => texts.flatMap((text) => text ?? []);
