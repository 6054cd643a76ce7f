/** An issued attempt as its caller sees it. */

import { z } from "zod";
import type { Call } from "../../kernel/action.ts";
import type { Cost } from "../../kernel/budget.ts";
import { mergeTaint, type Taint } from "../../kernel/labels.ts";
import { sha256 } from "../../protocols/faw/documents.ts";
import type { ReceiptContext } from "../../protocols/faw/parcel.ts";
import type { Delegation, Receipt } from "../../protocols/faw/schemas.ts";
import { parseJson } from "../../protocols/json.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import { taintOf } from "../../services/peers/index.ts";
import { checkListed, resultCheck } from "./expected.ts";
import { ceilingsOf } from "./mandate.ts";
import type { Shared } from "./shared.ts";
import type { Attempt, Issued } from "./tables.ts";

type Body = Receipt["body"];

export interface DelegationOutcome extends Partial<Pick<Body, "failure" | "usage" | "artifacts">> {
  readonly attemptId: string;
  readonly taskId: string;
  readonly status: Body["status"] | "pending";
  readonly result?: unknown;
  /** Why it has not been delivered, or why its result could not be fetched or is not the expected one. */
  readonly problem?: string;
}

export const receiptOf = ({ receipt }: Pick<Attempt, "receipt">): Body | undefined =>
  receipt === null ? undefined : (JSON.parse(receipt) as Receipt).body;

export const NO_RECEIPT = { code: "no_receipt", message: "No receipt came by the deadline. The work may have run." };

/** The result's text, fetched from an Ambit executor if it did not come with the receipt. */
export async function resultText({ kernel, peers, pins }: Shared, row: Issued): Promise<string | undefined> {
  const digest = receiptOf(row)?.artifacts[0]?.digest;
  if (row.result !== null || !digest || !pins.find(row.node_id)?.isAmbit) return row.result ?? undefined;
  const answer = await peers.call(row.peer, "fetch_artifact", { attemptId: row.attempt_id, digest });
  const result = z.object({ text: z.string() }).safeParse(answer).data?.text;
  if (result === undefined || sha256(result) !== digest || result.includes("\0")) {
    throw new AmbitError("bad_peer_reply", `${row.peer} sent something other than the artifact in its receipt.`);
  }
  await kernel.commit(({ db }) =>
    db.updateTable("faw_receipts").set({ result }).where("attempt", "=", row.attempt_id).execute(),
  );
  return result;
}

export async function outcomeOf(shared: Shared, row: Issued, call: Call): Promise<DelegationOutcome> {
  const { kernel, peers, post } = shared;
  const { task_id: taskId, budget, expected_output } = (JSON.parse(row.delegation) as Delegation).body;
  const named = { attemptId: row.attempt_id, taskId };
  const receipt = receiptOf(row);
  if (row.state === "timed_out") return { ...named, status: "timed_out", failure: NO_RECEIPT };
  const problem = row.problem === null ? post.failures.get(row.node_id) : (JSON.parse(row.problem) as string);
  if (!receipt && problem === undefined) return { ...named, status: "pending" };
  const peer = peers.find(row.peer);
  const { labels } = JSON.parse(row.receipt_context ?? "{}") as Partial<ReceiptContext>;
  const theirs = peer ? taintOf(peer, labels) : { labels: [...(labels ?? []), "untrusted"], readers: [] };
  call.holds(mergeTaint(JSON.parse(row.taint) as Taint, theirs));
  if (!receipt) return { ...named, status: "pending", problem };
  const { status, failure, usage, artifacts } = receipt;
  const outcome = { ...named, status, failure, usage, artifacts };
  try {
    if (status === "succeeded") checkListed(expected_output, receipt);
    const text = row.result ?? (await resultText(shared, row));
    if (text === undefined) return outcome;
    if (Buffer.byteLength(text) > (budget.max_output_bytes ?? Number.POSITIVE_INFINITY)) {
      throw new AmbitError("budget.exceeded", "The result is larger than max_output_bytes.");
    }
    (await resultCheck(expected_output))(text);
    return { ...outcome, result: parseJson(text, kernel.config.limits.jsonDepth) };
  } catch (error) {
    return { ...outcome, problem: `The result is not available. ${messageOf(error)}` };
  }
}

/** What to reserve. An amount with no ceiling is known only from the receipt. */
export const reservationFor = (budget: Delegation["body"]["budget"]): Cost => ({
  calls: 1,
  tokens: 0,
  usd: 0,
  ...ceilingsOf(budget),
});

/** What the receipt reports, up to the ceiling. Without a report the whole ceiling stays spent. */
export function costOf({ status, usage }: DelegationOutcome, budget: Delegation["body"]["budget"]): Cost {
  const ceilings = ceilingsOf(budget);
  const reported = ceilingsOf({ max_tokens: usage?.tokens, max_cost_usd: usage?.cost_usd });
  const spent = (meter: "tokens" | "usd"): number =>
    status === "rejected"
      ? 0
      : Math.min(reported[meter] ?? ceilings[meter] ?? 0, ceilings[meter] ?? Number.POSITIVE_INFINITY);
  return { tokens: spent("tokens"), usd: spent("usd") };
}
