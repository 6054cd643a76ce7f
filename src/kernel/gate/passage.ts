import { Cancellation } from "../../platform/cancellation.ts";
import type { Secrets } from "../../platform/secrets.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { clip, visibleLine } from "../../protocols/text.ts";
import type { RunnableAction } from "../action.ts";
import type { Cost, Hold } from "../budget.ts";
import type { Caller } from "../identity/caller.ts";
import type { Reason } from "../inbox/inbox.ts";
import { CLEAN, mergeTaint, type Taint } from "../labels.ts";
import { type Draft, type EntryOutcome, newSalt } from "../log/entry.ts";
import type { Stake } from "./checks.ts";
import type { Request } from "./request.ts";

/** Fields whose values are credentials whatever they hold. */
const CREDENTIAL_FIELD =
  /("(?:password|passwd|secret|client_?secret|api[_-]?key|(?:access|auth|refresh)_?token|authorization)":)"[^"\\]*(?:\\.[^"\\]*)*"/gi;

const NO_STAKES: readonly Stake[] = [];

/** What is known of one call on one attempt at the gate. Each log entry of the call is a view of it. */
export class Passage {
  readonly id: string;
  readonly request: Request;
  readonly cancellation = new Cancellation();
  caller: Caller;
  action: RunnableAction | undefined;
  /** Set once validated. */
  input: unknown;
  asks: readonly Reason[] = [];
  stakes: readonly Stake[] = NO_STAKES;
  rule: string | undefined;
  approval: string | undefined;
  /** A commit has let it in. From then on a change of authority can cancel the call, but not have it decided again. */
  admitted = false;
  /** Set once a `started` entry is written. Calling it says that the outcome is too. */
  started: (() => void) | undefined;
  hold: Hold | undefined;
  cost: Cost | undefined;
  /** What the result holds. */
  taint: Taint = CLEAN;
  detail: JsonObject | undefined;
  readonly #secrets: Secrets;

  constructor(id: string, request: Request, caller: Caller, secrets: Secrets) {
    this.id = id;
    this.request = request;
    this.caller = caller;
    this.detail = request.detail;
    this.#secrets = secrets;
  }

  /** The input as it is kept: absent if it failed validation and the action keeps only part of it. */
  keptInput(): string | undefined {
    const { action, input } = this;
    if (action?.keepInput && input === undefined) return undefined;
    const kept = action?.keepInput ? action.keepInput(input) : (input ?? this.request.input);
    return JSON.stringify(kept)?.replace(CREDENTIAL_FIELD, '$1"[redacted]"');
  }

  entry(
    outcome: EntryOutcome,
    extra: { input?: string; result?: string; code?: string; ms?: number; process?: string },
  ): Draft {
    const { caller, request } = this;
    const taint = mergeTaint(caller.taint, this.taint);
    const [input, result] = [extra.input, extra.result].map((json) => json && this.#secrets.redactJson(json));
    const tainted = taint.labels.length + taint.readers.length > 0;
    return {
      id: outcome === "started" || outcome === "pending" ? `${this.id}.${outcome}` : this.id,
      agent: caller.name,
      kind: caller.kind,
      credential: caller.run,
      action: this.action?.name ?? visibleLine(clip(this.#secrets.redact(request.action), 200)),
      decision: outcome === "denied" ? "deny" : this.asks.length > 0 ? "ask" : "allow",
      rule: this.rule,
      outcome,
      code: extra.code,
      approval: this.approval,
      config: caller.config.version,
      cost: outcome === "started" ? undefined : this.cost,
      detail: this.detail,
      labels: caller.taint.labels.length > 0 ? caller.taint.labels : undefined,
      ms: extra.ms,
      parent: request.parent,
      process: extra.process,
      traceparent: request.traceparent,
      via: request.via,
      payload: (input ?? result) ? { salt: newSalt(), taint: tainted ? taint : undefined, input, result } : undefined,
    };
  }
}
