import type { Migrations } from "../../platform/store/migrate.ts";

/** What this node has seen of one peer's log. */
export interface Witnessed {
  did: string;
  log_key: string;
  /** The latest checkpoint that extended all the earlier ones, with this node's cosignature. */
  note: string;
  seen_at: number;
  /** An `Alarm` as JSON. Nothing more is co-signed until a person accepts the new history. */
  alarm: string | null;
}

/** A restore that the peer's own log records. */
export interface Restore {
  readonly at: string;
  /** The log that it went back to. */
  readonly size: number;
  readonly root: string;
  /** How many witnessed entries are gone. */
  readonly lost: number;
  /** How many entries, from the first, this node has checked to be as it witnessed them. */
  readonly confirmed: number;
}

export interface Alarm {
  readonly reason: string;
  /** The checkpoint that does not extend `note`, signed by the peer. */
  readonly conflicting?: string;
  readonly restore?: Restore;
}

declare module "../../platform/store/store.ts" {
  interface Tables {
    witnessed_logs: Witnessed;
    /** Earlier checkpoints, against which a restored log is checked. */
    witnessed_heads: { did: string; size: number; root: string; seen_at: number };
    /** Each peer's latest cosignature on this node's log. */
    cosignatures: { did: string; witness_key: string; note: string; size: number; signed_at: number };
  }
}

export const witnessMigrations: Migrations = {
  async "witness-1"({ table }) {
    await table("witnessed_logs", { did: "text", log_key: "text", note: "text", seen_at: "bigint", alarm: "text?" }, [
      "did",
    ]);
    await table("witnessed_heads", { did: "text", size: "bigint", root: "text", seen_at: "bigint" }, ["did", "size"]);
    await table(
      "cosignatures",
      { did: "text", witness_key: "text", note: "text", size: "bigint", signed_at: "bigint" },
      ["did"],
    );
  },
};
