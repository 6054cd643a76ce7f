/** Answers a client's hook. The token names the run, and the body is the client's own payload. */
import type { Kernel } from "../../kernel/feature.ts";
import type { Outcome } from "../../kernel/gate/request.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { labelRun } from "../../kernel/identity/credentials.ts";
import { CLEAN, mergeTaint, type Taint } from "../../kernel/labels.ts";
import type { Cancellation } from "../../platform/cancellation.ts";
import { denialReply, type HookEvent, isOwnTool, NO_OBJECTION } from "../../protocols/hooks.ts";
import type { JsonObject } from "../../protocols/json.ts";
import type { Documents } from "./documents.ts";
import { PULSE_MS } from "./health.ts";
import { normalPath } from "./paths.ts";
import { CLEARED, type Reports } from "./reports.ts";
import { type HostCall, hostCallsOf } from "./tools.ts";

export const VIA_HOOK = "hook";
const FORKED_WITHIN_MS = 30 * 24 * 3_600_000;

export interface HookRequest {
  readonly caller: Caller;
  readonly event: HookEvent;
  /** The longest hold that the hook's time-out allows. */
  readonly holdSeconds: number;
  readonly cancellation: Cancellation;
}

/** Why the tool must not run, if it must not. */
function objection(outcome: Outcome, action: string): string | undefined {
  const replayed = outcome.ok ? outcome.replay : outcome.error.details.replay;
  if (replayed)
    return "This call was approved once, and that approval has been used. To ask again, repeat it in a minute.";
  if (outcome.ok) return undefined;
  const { code, message, details } = outcome.error;
  if (code === "approval_pending")
    return `This call is pending: it waits for a person (ambit approve ${details.approvalId}), and has not run. Repeat exactly the same call to go on waiting.`;
  return `${code === "unknown_action" ? `This agent's roles do not grant ${action}.` : message} [${code}]`;
}

export class Hook {
  readonly #kernel: Kernel;
  readonly #reports: Reports;
  readonly #documents: Documents;
  readonly #userHome: string;
  readonly #pulses = new Map<string, number>();
  /** The calls whose outcome is not in the log yet. */
  readonly #ending = new Map<string, Promise<unknown>>();

  constructor(kernel: Kernel, reports: Reports, documents: Documents, userHome: string) {
    [this.#kernel, this.#reports, this.#documents, this.#userHome] = [kernel, reports, documents, userHome];
  }

  async answer(request: HookRequest): Promise<JsonObject> {
    const { caller, event } = request;
    await this.#pulse(caller);
    if (event.event === "PreToolUse") return this.#before(request);
    if (event.event === "PostToolUse" || event.event === "PostToolUseFailure") {
      const error = event.event === "PostToolUse" ? "" : event.error || "The tool failed.";
      // The next call may depend on this one's receipt, so the answer waits until that is stored.
      await this.#reports.deliver(caller.run, event.use, { response: event.response, error });
      await this.#ending.get(`${caller.run} ${event.use}`);
    }
    if (event.event === "Stop" || event.event === "SessionEnd") this.#reports.endTurn(caller.run);
    // These only narrow what the run may do, so no rule, pause or budget may hold them back.
    if (event.event === "PostCompact" || event.source === "compact" || event.source === "clear")
      await this.#documents.forget(caller.run);
    if (event.source === "fork") await this.#inheritLabels(caller);
    return NO_OBJECTION;
  }

  async #before(request: HookRequest): Promise<JsonObject> {
    const { caller, event } = request;
    if (isOwnTool(event.tool)) return NO_OBJECTION;
    for (const call of hostCallsOf(event, (path) => normalPath(path, event.cwd, this.#userHome))) {
      const reason = await this.#clear(call, request);
      if (reason === undefined) continue;
      await this.#reports.deliver(caller.run, event.use, { response: undefined, error: reason });
      return denialReply(`Ambit: ${reason}`);
    }
    return NO_OBJECTION;
  }

  /** Resolves when the gate lets the tool run, or with the reason why not. The call itself may go on. */
  #clear(
    { action, input }: HostCall,
    { caller, event, holdSeconds, cancellation }: HookRequest,
  ): Promise<string | undefined> {
    return new Promise((resolve) => {
      const key = `${caller.run} ${event.use}`;
      const ending = this.#kernel.gate
        .call({
          as: { credential: caller.run },
          action,
          input,
          via: VIA_HOOK,
          detail: { tool: event.tool.slice(0, 200).toWellFormed() },
          holdSeconds,
          cancellation,
          link: {
            meta: { use: event.use, subagent: event.subagent },
            notify: (method) => method === CLEARED && resolve(undefined),
          },
        })
        .then((outcome) => {
          if (this.#ending.get(key) === ending) this.#ending.delete(key);
          resolve(objection(outcome, action));
        });
      this.#ending.set(key, ending);
    });
  }

  async #pulse({ run, name: agent }: Caller): Promise<void> {
    const now = this.#kernel.now();
    for (const [other, at] of this.#pulses) if (now - at > PULSE_MS) this.#pulses.delete(other);
    if (this.#pulses.has(run)) return;
    await this.#kernel.commit(({ db }) =>
      db
        .insertInto("host_hooks")
        .values({ run, agent, seen_at: now })
        .onConflict((conflict) => conflict.column("run").doUpdateSet({ seen_at: now }))
        .execute(),
    );
    this.#pulses.set(run, now);
  }

  /** The client does not say which conversation was forked, so the fork gets the labels of all the agent's recent ones. */
  #inheritLabels({ run, name }: Caller): Promise<void> {
    return this.#kernel.commit(async (tx) => {
      const rows = await tx.db
        .selectFrom("host_hooks")
        .innerJoin("credentials", "credentials.id", "host_hooks.run")
        .select("taint")
        .distinct()
        .where("host_hooks.agent", "=", name)
        .where("seen_at", ">", tx.now - FORKED_WITHIN_MS)
        .execute();
      await labelRun(tx, run, rows.map(({ taint }) => JSON.parse(taint) as Taint).reduce(mergeTaint, CLEAN));
    });
  }
}
