import { hash } from "node:crypto";
import type { Migrations } from "../../platform/store/migrate.ts";
import { prepared } from "../../platform/store/prepared.ts";

/** What both ends keep of an attempt. Documents are kept as their canonical text. */
export interface Attempt {
  peer: string;
  /** The node at the other end. */
  node_id: string;
  digest: string;
  delegation: string;
  /** The text of the delegation's context, if it has one. */
  context: string | null;
  receipt: string | null;
  receipt_context: string | null;
  result: string | null;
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

declare module "../../platform/store/store.ts" {
  interface Tables {
    faw_identity: { manifests: string; seeds: string };
    faw_received: Received;
    faw_issued: Issued;
  }
}

const ATTEMPT = {
  peer: "text",
  node_id: "text",
  digest: "text",
  delegation: "text",
  context: "text?",
  receipt: "text?",
  receipt_context: "text?",
  result: "text?",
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
  },
};

export const RECEIVED_PREFIX = "faw.";

/** The replay key, and the id of the credential that the attempt runs as. */
export const receivedId = (issuerNodeId: string, attemptId: string): string =>
  `${RECEIVED_PREFIX}${attemptId}.${hash("sha256", issuerNodeId).slice(0, 24)}`;

const everyColumn = <Row extends object>(columns: Record<keyof Row, string>, row: Row): Row =>
  Object.fromEntries(Object.keys(columns).map((name) => [name, row[name as keyof Row]])) as Row;

export const findReceived = prepared((db, { id }: { id: string }) =>
  db.selectFrom("faw_received").selectAll().where("id", "=", id),
);

/** Gives no row if the attempt was already there. */
export const insertReceived = prepared((db, row: Received) =>
  db
    .insertInto("faw_received")
    .values(everyColumn(RECEIVED, row))
    .onConflict((conflict) => conflict.doNothing())
    .returning("id"),
);

type Outcome = Pick<Attempt, "receipt" | "receipt_context" | "result">;

/** Gives no row if the attempt already has a receipt. */
export const endReceived = prepared((db, { id, receipt, receipt_context, result }: Outcome & { id: string }) =>
  db
    .updateTable("faw_received")
    .set({ owner: null, receipt, receipt_context, result })
    .where("id", "=", id)
    .where("receipt", "is", null)
    .returning("push"),
);

export const findIssued = prepared((db, { id }: { id: string }) =>
  db.selectFrom("faw_issued").selectAll().where("attempt_id", "=", id),
);

export const insertIssued = prepared((db, row: Issued) => db.insertInto("faw_issued").values(everyColumn(ISSUED, row)));

/** Gives no row unless the attempt was outstanding. */
export const endIssued = prepared((db, args: Outcome & Pick<Issued, "attempt_id" | "state" | "trace">) =>
  db
    .updateTable("faw_issued")
    .set({ state: args.state, check_at: null, problem: null, trace: args.trace })
    .set({ receipt: args.receipt, receipt_context: args.receipt_context, result: args.result })
    .where("attempt_id", "=", args.attempt_id)
    .where("state", "=", "outstanding")
    .returning("attempt_id"),
);

export const issuedFor = prepared((db, { parent }: { parent: string }) =>
  db.selectFrom("faw_issued").selectAll().where("parent", "=", parent),
);

export const present = (...texts: (string | null | undefined)[]): string[] => texts.flatMap((text) => text ?? []);
