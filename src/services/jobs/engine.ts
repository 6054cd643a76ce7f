import type { Tx } from "../../kernel/log/committer.ts";
import type { JobRow } from "./table.ts";

/** What an engine knows of a job. */
export type Ticket = Pick<JobRow, "id" | "kind" | "key" | "run_at">;

/**
 * Keeps the line of waiting jobs, and hands each to one process when its time comes. It knows nothing of admission,
 * leases or pauses. Each method with a `tx` runs in the step that changes the job's row, so the two commit together or not at all.
 */
export interface Engine {
  /** Makes or upgrades its own tables. That can take long, so it runs outside a step, where no commit waits for it. */
  prepare(): Promise<unknown>;
  /** Runs at each start, and takes in the waiting jobs that it lacks, such as those of a restored store. */
  open(tx: Tx): Promise<void>;
  /** Lines up, for its `run_at`, a job that the engine does not hold. One that waits for `NEVER` stays out. */
  add(tx: Tx, job: Ticket): Promise<void>;
  /** As `add`, in place of any earlier turn. */
  schedule(tx: Tx, job: Ticket): Promise<void>;
  /** Forgets a job, waiting or handed out. */
  remove(tx: Tx, job: Pick<Ticket, "id" | "kind">): Promise<void>;
  /** Hands out jobs that are due. If they are fewer than `limit`, `askAgainAt` is when another may be. */
  take(tx: Tx, kind: string, limit: number): Promise<{ rows: JobRow[]; askAgainAt: number }>;
  /** Gets back a job that was handed to a process which has died. */
  takeBack(tx: Tx, job: Pick<Ticket, "id" | "kind">): Promise<void>;
}
