/** Steps 5 and 6 of the gate. The permit, the budget and the `started` entry share one transaction. */

import { AmbitError } from "../../protocols/problem.ts";
import type { RunnableAction } from "../action.ts";
import { type Cost, reserve } from "../budget.ts";
import type { Core } from "../core.ts";
import { approvalKey, type Claim, type HeldCall } from "../inbox/permits.ts";
import type { Step } from "../log/committer.ts";
import type { Draft } from "../log/entry.ts";
import type { Passage } from "./passage.ts";

const ONE_CALL: Cost = { calls: 1 };
const RUN: Claim = { kind: "run" };
const PROGRESS_EVERY_MS = 5000;

/** Whether the decision on this passage would still be made now. */
export function stands(core: Core, { caller, action, cancellation }: Passage): boolean {
  const current = caller.state === "current" && core.now() < caller.expiresAt && !cancellation.cancelled;
  return current && action !== undefined && core.catalog.get(action.name) === action;
}

export async function admit(core: Core, passage: Passage, action: RunnableAction, firstHold: boolean): Promise<Claim> {
  const { caller, input, asks, stakes, request } = passage;
  const cost = action.cost?.(input) ?? ONE_CALL;
  const accounts = action.accounts ? [...caller.accounts, ...action.accounts(input, caller)] : caller.accounts;
  const held: HeldCall | undefined =
    asks.length > 0 || request.approvalId ? { caller, action, input, asks, approvalId: request.approvalId } : undefined;
  const guard = (): boolean => stands(core, passage);
  const start = (): Draft => {
    passage.started = core.recovery.open();
    return passage.entry("started", { input: passage.keptInput(), process: core.recovery.processId });
  };
  let claim = RUN;
  try {
    if (held || accounts.length > 0 || stakes.length > 0) {
      const key = held ? approvalKey(held) : "";
      claim = await core.committer.commit(async (tx) => {
        const claimed = held ? await core.permits.claim(tx, held, key) : RUN;
        passage.approval = claimed.approval;
        if (claimed.kind === "wait" && firstHold) tx.append(passage.entry("pending", { input: passage.keptInput() }));
        if (claimed.kind !== "run") return claimed;
        passage.rule = claimed.rule ?? passage.rule;
        passage.hold = await reserve(tx.db, accounts, cost.calls ? { seconds: 0, ...cost } : cost, tx.now);
        for (const stake of stakes) await stake.begin(tx, passage.id);
        if (action.effect === "act" || claimed.approval || stakes.length > 0) tx.append(start());
        return claimed;
      }, guard);
    } else if (action.effect === "act") {
      await core.committer.append(start(), guard);
    } else if (action.egress && core.store.shared) {
      // Another replica may have labelled the run, and data that has left cannot be withheld afterwards.
      await core.committer.commit(() => {}, guard);
    } else {
      passage.cost = cost;
      return RUN;
    }
  } catch (error) {
    const { started, approval, id: traceId } = passage;
    if (started && error instanceof AmbitError && error.code === "log_unavailable") {
      // If the commit landed after all, the log must still say that the call never ran.
      const close: Step<void> = async (tx) => {
        if (approval) await core.permits.finish(tx, approval, { traceId, problem: error.toProblem() });
        for (const stake of stakes) await stake.end(tx, traceId, "failed");
        tx.append(passage.entry("failed", { code: error.code }));
      };
      core.recovery.recordLater(traceId, close, started);
    } else started?.();
    passage.started = undefined;
    throw error;
  }
  if (claim.kind === "run") [passage.admitted, passage.cost] = [true, cost];
  return claim;
}

/** Holds the call until its approval moves on. Throws `approval_pending` at `until`. */
export async function awaitPerson(
  core: Core,
  passage: Passage,
  claim: Claim & { kind: "wait" },
  until: number,
): Promise<void> {
  const { approval, status } = claim;
  let notices = 0;
  // Progress must rise, and the tool's own may follow, so these values stay tiny.
  const notify = (): void =>
    passage.request.link?.progress?.({
      progress: ++notices / 1e6,
      message: `Waiting for a person to decide approval ${approval}`,
    });
  const ticker = setInterval(notify, PROGRESS_EVERY_MS);
  if (until > core.now()) notify();
  const moved = await core.inbox
    .changed(approval, status, until, passage.cancellation)
    .finally(() => clearInterval(ticker));
  if (moved || passage.cancellation.cancelled) return;
  const state =
    status === "pending" ? "is pending: it waits for a person, and has not run" : "was approved and is still running";
  const message = `This call ${state}. Call await_approval with {"id": "${approval}"}, or repeat the same call, to get its result.`;
  throw new AmbitError("approval_pending", message, { details: { approvalId: approval } });
}
