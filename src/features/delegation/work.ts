/** Runs an admitted delegation through the gate, as its own credential. */

import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { usageOf } from "../../kernel/budget.ts";
import { type Outcome, type Request, type Success, unwrap } from "../../kernel/gate/request.ts";
import { loadChain } from "../../kernel/identity/credentials.ts";
import type { Cancellation } from "../../platform/cancellation.ts";
import { type Signed, unsuccessful } from "../../protocols/faw/documents.ts";
import type { Delegation, Ending } from "../../protocols/faw/schemas.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { endOf, type Finished, NotStarted, runBounded } from "./ceilings.ts";
import { RESULT } from "./expected.ts";
import { putFile } from "./folder/files.ts";
import { HASH_FILE } from "./hash-file.ts";
import { callFor, ceilingsOf } from "./mandate.ts";
import type { Pin } from "./pins.ts";
import type { Shared } from "./shared.ts";

export interface Admitted {
  readonly id: string;
  readonly pin: Pin;
  readonly delegation: Signed<Delegation>;
  readonly began: number;
  readonly traceparent?: string;
  /** The approval that it was waiting for when its process ended. */
  readonly approvalId?: string;
}

export interface Worked extends Finished {
  readonly labels?: readonly string[];
}

const REFUSALS = ["unknown_action", "invalid_input", "paused", "budget_exceeded", "unauthenticated"];

async function failureOf({ kernel }: Shared, { error, traceId }: Outcome & { ok: false }): Promise<AmbitError> {
  const refused = error.status === 403 || REFUSALS.includes(error.code);
  const began = !refused || (await kernel.log.ofCall(traceId)).some(({ outcome }) => outcome === "started");
  const message =
    error.code === "unknown_action"
      ? "This capability is not granted to your node. The other operator can see why with: ambit doctor"
      : kernel.secrets.redact(error.message);
  return new (began ? AmbitError : NotStarted)(error.code, message);
}

/** Adds what was spent under a ceiling. Work that cost more than was reserved for it does not succeed. */
async function metered({ kernel }: Shared, { id, delegation }: Admitted, finished: Finished): Promise<Finished> {
  const budget = ceilingsOf(delegation.document.body.budget);
  if (budget.tokens === undefined && budget.usd === undefined) return finished;
  const spent = await usageOf(kernel.store.db, [{ id: `credential:${id}`, budget }], kernel.now());
  const usage: Ending["usage"] = { ...finished.ending.usage };
  for (const { name, used } of spent) {
    if (name === "tokens") usage.tokens = Math.ceil(used);
    else usage.cost_usd = used.toFixed(6).replace(/\.?0+$/, "");
  }
  const over = spent.find(({ used, limit }) => used > limit);
  if (!over || finished.ending.status !== "succeeded") return { ...finished, ending: { ...finished.ending, usage } };
  const failure = { code: "budget.exceeded", message: `The work went over its ceiling of ${over.limit} ${over.name}.` };
  return { ending: { ...unsuccessful("failed", failure), started_at: finished.ending.started_at, usage } };
}

const workflowSchema = z.object({ id: z.string(), status: z.string() });

/** Follows a workflow through the gate, less and less often, and gives its last state. Throws unless it succeeds. */
async function endOfWorkflow(
  { kernel }: Shared,
  under: Omit<Request, "action" | "input">,
  started: Success,
): Promise<Success> {
  const { id } = workflowSchema.parse(started.result);
  for (let ms = 100; ; ms = Math.min(ms * 1.5, 15_000)) {
    await sleep(ms, undefined, { signal: under.cancellation?.signal });
    const latest = unwrap(await kernel.gate.call({ ...under, action: "get_workflow", input: { id } }));
    const { status } = workflowSchema.parse(latest.result);
    if (status === "succeeded") return latest;
    if (status === "failed" || status === "cancelled")
      throw new AmbitError("runner.error", `The workflow ended as ${status}.`);
  }
}

/** Gives nothing if the node is stopping while a person has yet to decide: the next process carries on. */
export async function work(
  shared: Shared,
  admitted: Admitted,
  cancellation: Cancellation,
): Promise<Worked | undefined> {
  const { kernel, settings, post, maxMessageBytes } = shared;
  const { id, pin, delegation, began, approvalId, traceparent } = admitted;
  const asked = delegation.document.body;
  // A result must fit in a message even when every character is escaped.
  const max_output_bytes = Math.min(asked.budget.max_output_bytes ?? maxMessageBytes, maxMessageBytes / 4);
  const body = { ...asked, budget: { max_wall_seconds: settings.maxWallSeconds, ...asked.budget, max_output_bytes } };
  const folder = post.sharedFolder(pin);
  const location = folder
    ? join(folder, "artifacts", `${body.task_id}-${body.attempt_id}.json`)
    : `artifacts/${RESULT}`;
  let outcome: Outcome | undefined;
  const finished = await runBounded({ body, began, location, cancellation, now: kernel.now }, async () => {
    const { isWorkflow, ...call } = callFor(shared, asked);
    const holdSeconds = (endOf(body, began) - kernel.now()) / 1000 + 1;
    const under = {
      as: { credential: id },
      via: "faw",
      detail: { delegation: delegation.digest },
      cancellation,
      traceparent,
    };
    outcome = await kernel.gate.call({ ...under, ...call, holdSeconds, approvalId });
    if (!outcome.ok) throw await failureOf(shared, outcome);
    if (isWorkflow) outcome = await endOfWorkflow(shared, under, outcome);
    if (outcome.action.name === HASH_FILE) return String(outcome.result);
    const json = kernel.secrets.redactJson(outcome.json);
    if ("failed" in outcome.action && outcome.action.failed?.(outcome.result))
      throw new AmbitError("runner.error", json);
    return json;
  });
  if (outcome?.ok === false && outcome.error.code === "unavailable" && outcome.error.details.approvalId)
    return undefined;
  const ended = await metered(shared, admitted, finished);
  if (folder && ended.result !== undefined) putFile(location, ended.result);
  // A failure's message may hold what the run has read, so it carries the run's labels too.
  const taint = outcome?.ok && !outcome.replay ? outcome.taint : (await loadChain(kernel.store.db, id))[0]?.taint;
  return { ...ended, labels: taint?.labels };
}
