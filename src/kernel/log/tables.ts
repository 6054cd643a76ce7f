import type { Migrations } from "../../platform/store/migrate.ts";
import type { EntryOutcome } from "./entry.ts";

/** Subtrees of `2 ** 6` leaves and more are stored; smaller ones are rehashed from their entries. */
export const LOWEST_STORED_LEVEL = 6;

/** Keep in step with the partial index below, so that a filter on a rare outcome can use it. */
export const RARE_OUTCOMES = "outcome not in ('started', 'succeeded')";

export interface Head {
  size: number;
  /** The tree's frontier, hashes joined by spaces. */
  frontier: string;
  /** The number of the latest announced change. */
  epoch: number;
  /** Payload bytes ever written. */
  payload_bytes: number;
  /** The time of the latest entry. Entry times never go back. */
  at: number;
}

declare module "../../platform/store/store.ts" {
  interface Tables {
    log_head: Head & { id: number };
    /** `body` is the leaf, byte for byte. The other columns repeat it for filters. */
    log: { idx: number; call: string; agent: string; action: string; outcome: EntryOutcome; body: string };
    log_nodes: { level: number; idx: number; hash: string };
    payloads: {
      idx: number;
      at: number;
      /** `payload_bytes` once this row was written. */
      upto: number;
      salt: string;
      taint: string | null;
      input: string | null;
      result: string | null;
    };
    checkpoints: { size: number; at: number; note: string };
    changes: { epoch: number; at: number; topic: string; key: string };
    /** Every call that a process has started and not finished is at or after its `open_from`. */
    processes: { id: string; host: string; pid: number; seen_at: number; open_from: number };
  }
}

export const logMigrations: Migrations = {
  async "log-1"({ db, table, index }) {
    await table("log_head", {
      id: "serial",
      size: "bigint",
      frontier: "text",
      epoch: "bigint",
      payload_bytes: "bigint",
      at: "bigint",
    });
    await db
      .insertInto("log_head")
      .values({ id: 1, size: 0, frontier: "", epoch: 0, payload_bytes: 0, at: 0 })
      .execute();
    await table("log", { idx: "serial", call: "text", agent: "text", action: "text", outcome: "text", body: "text" });
    await index("log", ["call"]);
    await index("log", ["agent", "idx"]);
    await index("log", ["action", "idx"]);
    await index("log", ["outcome", "idx"], { where: RARE_OUTCOMES });
    await table("log_nodes", { level: "bigint", idx: "bigint", hash: "text" }, ["level", "idx"]);
    await table("payloads", {
      idx: "serial",
      at: "bigint",
      upto: "bigint",
      salt: "text",
      taint: "text?",
      input: "text?",
      result: "text?",
    });
    await table("checkpoints", { size: "serial", at: "bigint", note: "text" });
    await table("changes", { epoch: "serial", at: "bigint", topic: "text", key: "text" });
    await table("processes", { id: "text", host: "text", pid: "bigint", seen_at: "bigint", open_from: "bigint" }, [
      "id",
    ]);
  },
};
