import type { Cancellation } from "../../platform/cancellation.ts";
import type { JsonObject } from "../../protocols/json.ts";
import type { AmbitError } from "../../protocols/problem.ts";
import type { Action, CallerLink, ResultOf } from "../action.ts";
import type { Presented } from "../identity/identity.ts";
import type { Taint } from "../labels.ts";

export interface Request {
  readonly as: Presented;
  readonly action: string;
  readonly input: unknown;
  /** The surface, for the log: `mcp`, `http`, `job` and so on. */
  readonly via: string;
  /** The trace id of the call that caused this one. */
  readonly parent?: string;
  /** W3C trace context from the caller, already checked by `validTraceparent`. */
  readonly traceparent?: string;
  /** Fields for the log entry, as with `call.annotate`. */
  readonly detail?: JsonObject;
  /** Cancel it when the caller goes: a held call then never runs. */
  readonly cancellation?: Cancellation;
  readonly link?: CallerLink;
  /** In place of `approvals.holdSeconds`. A durable job gives 0, and comes back with `approvalId`. */
  readonly holdSeconds?: number;
  readonly approvalId?: string;
  /** Its job takes it up again after a restart, so a node that stops cancels it at once. */
  readonly resumable?: boolean;
}

export interface Success {
  readonly ok: true;
  readonly traceId: string;
  readonly action: Action;
  readonly result: unknown;
  /** The result as JSON. The log needs it, so a surface need not serialise again. */
  readonly json: string;
  readonly taint: Taint;
  /** This is the stored result of an approved call that has already run. */
  readonly replay?: true;
}

/** A refusal or a failure. A call that still waits for a person has the code `approval_pending`. */
export interface Failure {
  readonly ok: false;
  readonly traceId: string;
  readonly error: AmbitError;
}

export type Outcome = Success | Failure;

export function unwrap(outcome: Outcome): Success {
  if (!outcome.ok) throw outcome.error;
  return outcome;
}

/** Makes a call, and gives its result or throws its refusal. */
export async function resultOf<Name extends string>(
  gate: { call(request: Request): Promise<Outcome> },
  request: Request & { readonly action: Name },
): Promise<ResultOf<Name>> {
  return unwrap(await gate.call(request)).result as ResultOf<Name>;
}
