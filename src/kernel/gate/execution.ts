import type { Cancellation } from "../../platform/cancellation.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { traceparentOf } from "../../protocols/trace-context.ts";
import type { Call, CallerLink, RunnableAction } from "../action.ts";
import { type Cost, settle } from "../budget.ts";
import type { Core } from "../core.ts";
import type { Caller } from "../identity/caller.ts";
import { labelRun } from "../identity/credentials.ts";
import { mergeTaint, type Taint } from "../labels.ts";
import { type Guard, Overtaken, type Step, type Tx } from "../log/committer.ts";
import type { Draft, EntryOutcome } from "../log/entry.ts";
import { stands } from "./admission.ts";
import type { Passage } from "./passage.ts";
import { type Outcome, type Request, unwrap } from "./request.ts";

const NO_LINK: CallerLink = {};

/** Keeps an unexpected error's text from the caller, and gives it to the operator. */
export function publicError(core: Core, error: unknown, traceId: string): AmbitError {
  if (error instanceof AmbitError) return error;
  core.logger.error({ err: error, traceId }, "An action failed unexpectedly");
  return new AmbitError(
    "internal",
    `The action failed inside the node. The operator can look up ${traceId} in its messages.`,
  );
}

function outcomeOf(error: AmbitError, { effect }: RunnableAction): EntryOutcome {
  // Cancelling does not undo, and an agent must not be able to make what it did look failed by hanging up.
  if (error.code === "outcome_unknown" || (error.code === "cancelled" && effect === "act")) return "unknown";
  return error.status === 403 ? "denied" : "failed";
}

function jsonOfResult(result: unknown, { effect }: RunnableAction): string {
  try {
    return JSON.stringify(result);
  } catch (cause) {
    if (!(cause instanceof RangeError)) throw cause;
    const code = effect === "act" ? "outcome_unknown" : "too_deep";
    throw new AmbitError(code, "The call ran, but its result nests too deeply to be passed on.", {
      status: 502,
      cause,
    });
  }
}

/** Step 7 of the gate: runs the handler and records how it ended. Nothing is released before that is committed. */
export class Execution implements Call {
  readonly #core: Core;
  readonly #passage: Passage;
  readonly #action: RunnableAction;
  readonly #call: (request: Request) => Promise<Outcome>;
  readonly #began = performance.now();
  #steps: Step<unknown>[] | undefined;
  #recorded = false;

  constructor(core: Core, passage: Passage, action: RunnableAction, call: (request: Request) => Promise<Outcome>) {
    this.#core = core;
    this.#passage = passage;
    this.#action = action;
    this.#call = call;
  }

  get id(): string {
    return this.#passage.id;
  }

  get caller(): Caller {
    return this.#passage.caller;
  }

  get cancellation(): Cancellation {
    return this.#passage.cancellation;
  }

  get link(): CallerLink {
    return this.#passage.request.link ?? NO_LINK;
  }

  get traceparent(): string | undefined {
    const incoming = this.#passage.request.traceparent;
    return incoming || this.#core.tracing ? traceparentOf(this.id, incoming) : undefined;
  }

  onRecord(step: Step<unknown>): void {
    this.#steps = [...(this.#steps ?? []), step];
  }

  holds(taint: Taint): void {
    this.#passage.taint = mergeTaint(this.#passage.taint, taint);
  }

  annotate(detail: JsonObject): void {
    this.#passage.detail = { ...this.#passage.detail, ...detail };
  }

  settle(cost: Cost): void {
    this.#passage.cost = { ...this.#passage.cost, ...cost };
  }

  async nested(action: string, input: unknown): Promise<unknown> {
    const passage = this.#passage;
    const as = { credential: this.caller.run };
    const { via, link, holdSeconds } = passage.request;
    const outcome = await this.#call({
      as,
      action,
      input,
      via,
      link,
      holdSeconds,
      parent: this.id,
      traceparent: this.traceparent,
      cancellation: this.cancellation,
    });
    // Whatever the inner call did must not be done again by a second attempt at this one.
    if (this.#core.catalog.get(action)?.effect !== "read") passage.admitted = true;
    const { result, taint } = unwrap(outcome);
    this.holds(taint);
    if (passage.caller.state === "relabelled") passage.caller = await this.#core.identity.authenticate(as);
    return result;
  }

  async commit<T>(step: Step<T>): Promise<T> {
    if (this.#action.effect !== "record") return this.#core.committer.commit(step);
    if (this.#recorded) throw new Error(`${this.#action.name} is a record action, and may commit only once.`);
    const result = await this.#core.committer.commit(async (tx) => {
      const value = await step(tx);
      const json = JSON.stringify(value) ?? "null";
      await this.#write(tx, this.#succeeded(value, json), json);
      return value;
    }, this.#guard());
    this.#recorded = true;
    this.#passage.started?.();
    return result;
  }

  async run(): Promise<Outcome> {
    const [action, traceId] = [this.#action, this.id];
    let result: unknown;
    let json: string;
    try {
      result = (await action.run(this.#passage.input, this)) ?? null;
      json = jsonOfResult(result, action);
    } catch (thrown) {
      if (thrown instanceof Overtaken) throw thrown;
      const error = publicError(this.#core, thrown, traceId);
      this.#steps = undefined;
      await this.#record(
        () => this.#ended(outcomeOf(error, action), JSON.stringify(error.toProblem()), error.code),
        error,
      );
      return { ok: false, traceId, error };
    }
    await this.#record(() => this.#succeeded(result, json), json);
    return { ok: true, traceId, action, result, json, taint: this.#passage.taint };
  }

  #guard(): Guard | undefined {
    const passage = this.#passage;
    if (passage.admitted) return undefined;
    if (this.#action.effect === "record") return () => stands(this.#core, passage);
    // A label that came while it was reading does not make the read wrong.
    return () =>
      passage.caller.state !== "stale" &&
      passage.caller.config === this.#core.config &&
      !passage.cancellation.cancelled;
  }

  #succeeded(result: unknown, json: string): Draft {
    const action = this.#action;
    return this.#ended(
      action.failed?.(result) ? "failed" : "succeeded",
      action.keepResult ? JSON.stringify(action.keepResult(result)) : json,
    );
  }

  #ended(outcome: EntryOutcome, result: string | undefined, code?: string): Draft {
    const passage = this.#passage;
    const ms = Math.round((performance.now() - this.#began) * 10) / 10;
    return passage.entry(outcome, { input: passage.started ? undefined : passage.keptInput(), result, code, ms });
  }

  #labelsRun(): boolean {
    const { caller, taint } = this.#passage;
    return (
      taint.labels.length > 0 &&
      (caller.kind === "agent" || caller.kind === "peer") &&
      mergeTaint(caller.taint, taint) !== caller.taint
    );
  }

  async #write(tx: Tx, entry: Draft, answer: string | AmbitError): Promise<void> {
    const { hold, cost, approval, caller, taint, stakes, id: traceId } = this.#passage;
    for (const step of this.#steps ?? []) await step(tx);
    for (const stake of stakes) await stake.end(tx, traceId, entry.outcome);
    if (hold) await settle(tx.db, hold, { seconds: (entry.ms ?? 0) / 1000, ...cost });
    if (this.#labelsRun()) await labelRun(tx, caller.run, taint);
    if (approval) {
      await this.#core.permits.finish(
        tx,
        approval,
        typeof answer === "string" ? { traceId, json: answer } : { traceId, problem: answer.toProblem() },
      );
    }
    tx.append(entry);
  }

  async #record(describe: () => Draft, answer: string | AmbitError): Promise<void> {
    const { caller, started, hold, approval, stakes } = this.#passage;
    const { committer, recovery } = this.#core;
    if (this.#recorded) return;
    if (caller.kind === "person" && this.#action.effect === "read") {
      // Not logged, but a revocation on another replica must still bind.
      await committer.sync();
      if (this.#core.store.shared) await this.#core.identity.authenticate({ credential: caller.run });
      return;
    }
    const entry = describe();
    try {
      if (this.#steps || hold || approval || stakes.length > 0 || this.#labelsRun())
        await committer.commit((tx) => this.#write(tx, entry, answer), this.#guard());
      else await committer.append(entry, this.#guard());
      started?.();
    } catch (cause) {
      if (!started) throw cause;
      const message =
        "The call ran, but the node could not write its outcome to the log, so the result is withheld. Do not repeat it.";
      const error = new AmbitError("outcome_unknown", message, { status: 503, cause });
      this.#steps = undefined;
      recovery.recordLater(this.id, (tx) => this.#write(tx, { ...entry, payload: undefined }, error), started);
      throw error;
    }
  }
}
