import { parseExactly } from "../../platform/exact-json.ts";
import { newId } from "../../platform/ids.ts";
import { Slots } from "../../platform/slots.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";
import type { Action, RunnableAction } from "../action.ts";
import type { Core } from "../core.ts";
import type { Caller } from "../identity/caller.ts";
import type { Presented } from "../identity/identity.ts";
import type { StoredOutcome } from "../inbox/permits.ts";
import { CLEAN } from "../labels.ts";
import { Overtaken } from "../log/committer.ts";
import { admit, awaitPerson } from "./admission.ts";
import { denial } from "./checks.ts";
import { Execution, publicError } from "./execution.ts";
import { Passage } from "./passage.ts";
import { Refusals } from "./refusals.ts";
import type { Outcome, Request } from "./request.ts";

/** A call on its way. An alias, a hold or a change of authority sends it through the gate again. */
interface Journey {
  readonly id: string;
  request: Request;
  holdUntil?: number;
  redirects: number;
}

const AGAIN = undefined;
const MAX_REDIRECTS = 4;

/** The one way in: every action, from every surface, passes here. */
export class Gate {
  readonly #core: Core;
  readonly #refusals: Refusals;
  readonly #inFlight = new Slots<Passage>();
  #closed = false;

  constructor(core: Core) {
    this.#core = core;
    this.#refusals = new Refusals(core);
  }

  get closed(): boolean {
    return this.#closed;
  }

  /** Never rejects: a refusal is an outcome. */
  readonly call = async (request: Request): Promise<Outcome> => {
    const journey: Journey = { id: newId(), request, redirects: 0 };
    for (;;) {
      try {
        const outcome = await this.#attempt(journey);
        if (outcome) return outcome;
      } catch (error) {
        if (!(error instanceof Overtaken))
          return { ok: false, traceId: journey.id, error: publicError(this.#core, error, journey.id) };
      }
    }
  };

  async #pass(journey: Journey, passage: Passage): Promise<Outcome | typeof AGAIN> {
    const { caller, request } = passage;
    const action = this.#offered(passage);
    if ("redirect" in action) {
      if (++journey.redirects > MAX_REDIRECTS)
        throw new AmbitError("too_deep", "Name the action itself, not another alias.");
      journey.request = { ...request, ...(await action.redirect(action.input.parse(request.input), caller)) };
      return AGAIN;
    }
    passage.input = action.input.parse(request.input);
    await this.#decide(passage, action);
    if (action.onlyVia !== undefined && action.onlyVia !== request.via)
      throw new AmbitError(
        "wrong_surface",
        `Only the ${action.onlyVia} makes this call. Repeat the tool call that led to it.`,
      );
    const claim = await admit(this.#core, passage, action, journey.holdUntil === undefined);
    if (claim.kind === "run") return new Execution(this.#core, passage, action, this.call).run();
    if (claim.kind === "refuse") throw claim.error;
    if (claim.kind === "replay") return this.#replay(passage, action, claim.outcome);
    journey.holdUntil ??= this.#core.now() + (request.holdSeconds ?? caller.config.approvals.holdSeconds) * 1000;
    journey.request = { ...request, approvalId: claim.approval };
    await awaitPerson(this.#core, passage, claim, journey.holdUntil);
    return AGAIN;
  }

  /** As `identity.authenticate`, and logs a failure. */
  authenticate(presented: Presented, via: string, traceId?: string): Caller | Promise<Caller> {
    const caller = this.#core.identity.authenticate(presented);
    if (!(caller instanceof Promise)) return caller;
    return caller.catch(async (cause: unknown) => {
      if (!(cause instanceof AmbitError))
        throw new AmbitError("log_unavailable", "The node cannot reach its store.", { cause });
      await this.#refusals.unauthenticated(via, traceId);
      throw cause;
    });
  }

  /** What this caller can call. */
  offeredTo(caller: Caller): Action[] {
    return this.#core.catalog.all().filter((action) => caller.isOffered(action));
  }

  /** Cancels the calls in flight whose callers match. */
  cancel(matches: (caller: Caller) => boolean): void {
    for (const passage of this.#inFlight.values()) if (matches(passage.caller)) passage.cancellation.cancel();
  }

  /** Refuses new calls, gives running ones `graceMs` to finish, and cancels the rest. Held calls keep their approvals. */
  async close(graceMs: number): Promise<void> {
    this.#closed = true;
    for (const passage of this.#inFlight.values())
      if (passage.request.resumable || (passage.approval && !passage.admitted)) passage.cancellation.cancel();
    await this.#idle(graceMs);
    this.cancel(() => true);
    await this.#idle(1000);
  }

  async #idle(ms: number): Promise<void> {
    const until = Date.now() + ms;
    while (this.#inFlight.size > 0 && Date.now() < until) await new Promise((resolve) => setTimeout(resolve, 10));
  }

  async #attempt(journey: Journey): Promise<Outcome | typeof AGAIN> {
    const { id, request } = journey;
    const caller = await this.authenticate(request.as, request.via, id);
    const passage = new Passage(id, request, caller, this.#core.secrets);
    const unlink = request.cancellation?.onCancel(() => passage.cancellation.cancel());
    const leave = this.#inFlight.add(passage);
    try {
      return await this.#pass(journey, passage);
    } catch (error) {
      if (error instanceof AmbitError) await this.#refusals.record(passage, error);
      throw error;
    } finally {
      leave();
      unlink?.();
    }
  }

  #offered(passage: Passage): Action {
    const { caller, request } = passage;
    const action = this.#core.catalog.get(request.action);
    if (action && "run" in action) passage.action = action;
    if (this.#closed && !request.parent) {
      const details = { approvalId: request.approvalId };
      throw new AmbitError(
        "unavailable",
        "The node is stopping, and this call did not run. Repeat it once the node is back.",
        { details },
      );
    }
    if (passage.cancellation.cancelled) throw new AmbitError("cancelled", "The caller has gone.");
    if (caller.control === "halted") {
      throw new AmbitError("halted", "The operator has halted this agent. Stop, and wait to be resumed.", {
        details: { rule: "control:halted" },
      });
    }
    const grant = action && caller.grant(action);
    passage.rule = grant?.rule;
    // The rule goes to the log alone: to the caller, what is not offered does not exist.
    if (!action || grant?.decision === "deny") {
      throw new AmbitError(
        "unknown_action",
        `No action "${clip(request.action, 200)}" is offered to you. Use one from your tool list.`,
      );
    }
    if (caller.control === "paused" && !action.whilePaused) {
      throw new AmbitError("paused", "The operator has paused this agent. The call did not run; try again later.", {
        details: { rule: "control:paused" },
      });
    }
    return action;
  }

  /** Deny beats ask, and ask beats allow. */
  async #decide(passage: Passage, action: RunnableAction): Promise<void> {
    const verdicts = await this.#core.checks.verdicts({
      caller: passage.caller,
      action,
      input: passage.input,
      now: this.#core.now(),
    });
    if (verdicts.length === 0) return;
    const notes = verdicts.filter(({ decision }) => decision === "note");
    if (notes.length > 0) {
      const rules = { notes: notes.map(({ rule }) => rule) };
      passage.detail = Object.assign({}, passage.detail, ...notes.map(({ details }) => details), rules);
    }
    const denied = verdicts.find(({ decision }) => decision === "deny");
    if (denied) throw denial(denied);
    passage.stakes = verdicts.flatMap(({ stake }) => stake ?? []);
    passage.asks = verdicts
      .filter(({ decision }) => decision === "ask")
      .map(({ rule, message }) => ({ rule, message }));
    passage.rule = passage.asks[0]?.rule ?? passage.rule;
  }

  async #replay(passage: Passage, action: RunnableAction, stored: StoredOutcome): Promise<Outcome> {
    const traceId = passage.id;
    const result: unknown = "json" in stored ? parseExactly(stored.json) : undefined;
    passage.detail = { ...passage.detail, replayOf: stored.traceId };
    await this.#core.committer.append(
      passage.entry("json" in stored && !action.failed?.(result) ? "succeeded" : "failed", { code: "replayed" }),
    );
    if ("problem" in stored)
      return { ok: false, traceId, error: AmbitError.fromProblem({ ...stored.problem, replay: true }) };
    return { ok: true, traceId, action, result, json: stored.json, taint: CLEAN, replay: true };
  }
}
