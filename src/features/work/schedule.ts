/** What happens next, as pure functions of stored state. Nothing here reads a clock, the store or the repository. */

/** A step holds the merge queue from `rebasing` to `landing`. */
export type StepStatus =
  | "waiting"
  | "running"
  | "proved"
  | "rebasing"
  | "rechecking"
  | "repairing"
  | "reviewing"
  | "asking"
  | "landing"
  | "done"
  | "failed"
  | "skipped"
  | "cancelled";

/** What the work of a status came to. `moved` means that the branch is no longer where the change was made. */
export type Outcome = "passed" | "unchanged" | "moved" | "rejected" | "failed";

export interface Situation {
  readonly status: StepStatus;
  /** How many times the change has been sent back. */
  readonly repairs: number;
  readonly hasChecks: boolean;
  readonly hasReviewer: boolean;
  readonly preapproved: boolean;
}

const MAX_REPAIRS = 3;
const OVER: ReadonlySet<StepStatus> = new Set(["done", "failed", "skipped", "cancelled"]);

export const isOver = (status: StepStatus): boolean => OVER.has(status);

export function nextStatus(
  { status, repairs, hasChecks, hasReviewer, preapproved }: Situation,
  outcome: Outcome,
): StepStatus {
  if (outcome === "failed") return "failed";
  if (outcome === "unchanged") return "done";
  if (outcome === "rejected") return repairs < MAX_REPAIRS ? "repairing" : "failed";
  if (status === "running") return "proved";
  if (status === "repairing") return "rebasing";
  if (status === "landing") return outcome === "moved" ? "rebasing" : "done";
  if (status === "rebasing" && outcome === "moved" && hasChecks) return "rechecking";
  if ((status === "rebasing" || status === "rechecking") && hasReviewer) return "reviewing";
  return status === "asking" || preapproved ? "landing" : "asking";
}

/** What becomes of a waiting step when one that it needs is over. `unmet` counts the needs still not done. */
export function afterNeed(need: StepStatus, unmet: number): "waiting" | "running" | "skipped" {
  if (need !== "done") return "skipped";
  return unmet === 0 ? "running" : "waiting";
}
