import type { Secrets } from "../../platform/secrets.ts";
import type { Db } from "../../platform/store/store.ts";
import { digestOf } from "../../protocols/jcs.ts";
import { AmbitError, type Problem } from "../../protocols/problem.ts";
import type { Action, Redirect } from "../action.ts";
import type { Caller } from "../identity/caller.ts";
import type { Tx } from "../log/committer.ts";
import { type Inbox, type InboxRow, inboxRow, type Reason, statusAt, updateItem } from "./inbox.ts";
import { standingFor } from "./standing.ts";

/** How an approved call ended, for its retries. */
export type StoredOutcome = { readonly traceId: string } & ({ readonly json: string } | { readonly problem: Problem });

export type Claim =
  /** `approval` is the permit that was consumed, if one was; `rule` is the standing approval, if one sufficed. */
  | { readonly kind: "run"; readonly approval?: string; readonly rule?: string }
  | { readonly kind: "wait"; readonly approval: string; readonly status: "pending" | "running" }
  | { readonly kind: "replay"; readonly approval: string; readonly outcome: StoredOutcome }
  | { readonly kind: "refuse"; readonly approval: string; readonly error: AmbitError };

export interface HeldCall {
  readonly caller: Caller;
  readonly action: Action;
  readonly input: unknown;
  readonly asks: readonly Reason[];
  /** Set once the caller has joined an approval: that one alone then answers it. */
  readonly approvalId?: string;
}

const RETRY_WINDOW_MS = 60_000;

/** An approval is for the run, the action's definition and the canonical input. */
export function approvalKey({ caller, action, input }: HeldCall): string {
  const { name, description, effect, egress, destructive } = action;
  return `call:${digestOf([caller.run, { name, description, effect, egress, destructive }, action.input.jsonSchema(), input])}`;
}

/** Single-use permits for held calls. */
export class Permits {
  readonly #inbox: Inbox;
  readonly #secrets: Secrets;
  readonly #processId: string;

  constructor(inbox: Inbox, secrets: Secrets, processId: string) {
    [this.#inbox, this.#secrets, this.#processId] = [inbox, secrets, processId];
  }

  /** Joins or opens the call's approval, and consumes it if it is granted. Runs in the step that records `started`. */
  async claim(tx: Tx, call: HeldCall, key: string): Promise<Claim> {
    const { caller, action, input } = call;
    const standing = await standingFor(tx.db, { agent: caller.name, run: caller.run, action: action.name, input });
    const unanswered = call.asks.filter((ask) => !standing.some(({ rule }) => rule === ask.rule));
    const row = await this.#joinable(tx, call, key, unanswered.length === 0);
    const claim = row && (await this.#follow(tx, row, unanswered));
    if (claim) return claim;
    if (unanswered.length === 0) return { kind: "run", rule: standing[0] && `standing:${standing[0].id}` };
    return { kind: "wait", status: "pending", approval: await this.#open(tx, call, key, unanswered) };
  }

  finish(tx: Tx, approval: string, outcome: StoredOutcome): Promise<void> {
    const sealed = this.#secrets.seal(JSON.stringify(outcome), approval);
    return updateItem(tx, approval, { status: "done", outcome: sealed, told_at: tx.now });
  }

  /** Closes the permits whose process died while running them. Their calls are never run again in silence. */
  async closeOrphans(tx: Tx): Promise<void> {
    const running = tx.db.selectFrom("inbox").select("id").where("status", "=", "running");
    const orphans = await running.where("process", "not in", tx.db.selectFrom("processes").select("id")).execute();
    for (const { id } of orphans) await updateItem(tx, id, { status: "done" });
  }

  /** The call that one of this run's approvals stands for. */
  async heldCall(db: Db, id: string, caller: Caller): Promise<Redirect> {
    const row = await inboxRow(db, id);
    if (row?.kind !== "call" || row.run !== caller.run)
      throw new AmbitError("not_found", "This run has no such approval.");
    return { action: row.action, input: this.#inbox.dataOf(row), approvalId: id };
  }

  async #joinable(tx: Tx, { approvalId }: HeldCall, key: string, covered: boolean): Promise<InboxRow | undefined> {
    const sameCall = tx.db.selectFrom("inbox").selectAll().where("key", "=", key).where("status", "!=", "withdrawn");
    if (approvalId) {
      const joined = await sameCall.where("id", "=", approvalId).executeTakeFirst();
      if (joined) return joined;
      throw new AmbitError("approval_expired", `Approval ${approvalId} no longer fits this call. Make the call again.`);
    }
    const row = await sameCall.orderBy("created_at", "desc").limit(1).executeTakeFirst();
    const status = row && statusAt(row, tx.now);
    if (!row || status === "expired") return undefined;
    if (status !== "done" && status !== "denied") return row;
    // With a standing approval the person wants repeats to run. Otherwise a prompt repeat is a retry.
    if (covered && status === "done" && row.outcome) return undefined;
    return row.told_at === null || tx.now - row.told_at < RETRY_WINDOW_MS ? row : undefined;
  }

  /** Gives nothing if a new rule now holds the call, which the person has not seen. */
  async #follow(tx: Tx, row: InboxRow, unanswered: readonly Reason[]): Promise<Claim | undefined> {
    const approval = row.id;
    const status = statusAt(row, tx.now);
    const refuse = async (code: string, message: string): Promise<Claim> => {
      if (row.told_at === null) await updateItem(tx, approval, { told_at: tx.now });
      return { kind: "refuse", approval, error: new AmbitError(code, message, { details: { approvalId: approval } }) };
    };
    if (status === "running") return { kind: "wait", approval, status };
    if (status === "expired")
      return refuse("approval_expired", "The approval expired and the call did not run. Call again to ask anew.");
    if (status === "denied") {
      return refuse(
        "approval_denied",
        `${row.decided_by} denied this call${row.reason ? `: ${JSON.parse(row.reason)}` : "."}`,
      );
    }
    if (status === "done") {
      if (row.outcome)
        return {
          kind: "replay",
          approval,
          outcome: JSON.parse(this.#secrets.unseal(row.outcome, approval)) as StoredOutcome,
        };
      return refuse(
        "outcome_unknown",
        "The node stopped while this call ran. Check whether it took effect before asking again.",
      );
    }
    const shown = (JSON.parse(row.reasons) as Reason[]).map(({ rule }) => rule);
    if (unanswered.some(({ rule }) => !shown.includes(rule))) {
      await updateItem(tx, approval, { status: "withdrawn" });
      return undefined;
    }
    if (status === "pending" && unanswered.length > 0) return { kind: "wait", approval, status };
    await updateItem(tx, approval, { status: "running", process: this.#processId });
    return { kind: "run", approval };
  }

  async #open(tx: Tx, { caller, action, input }: HeldCall, key: string, reasons: readonly Reason[]): Promise<string> {
    const { approvals, limits } = caller.config;
    const pending = tx.db
      .selectFrom("inbox")
      .select("id")
      .where("status", "=", "pending")
      .where("expires_at", ">", tx.now);
    if ((await pending.where("agent", "=", caller.name).execute()).length >= limits.pendingApprovals) {
      const message = `${limits.pendingApprovals} of your calls already wait for a person (limits.pendingApprovals). Await those first.`;
      throw new AmbitError("too_many_pending", message, { status: 429 });
    }
    const expiresAt = tx.now + approvals.expireMinutes * 60_000;
    return this.#inbox.raise(tx, {
      kind: "call",
      key,
      agent: caller.name,
      run: caller.run,
      action: action.name,
      input,
      data: input,
      reasons,
      expiresAt,
    });
  }
}
