import { hash, randomUUID } from "node:crypto";
import { canonicalJson } from "../../protocols/jcs.ts";
import type { JsonObject } from "../../protocols/json.ts";
import type { Cost } from "../budget.ts";
import type { PrincipalKind } from "../identity/caller.ts";
import type { Taint } from "../labels.ts";

export const OUTCOMES = ["started", "succeeded", "failed", "denied", "pending", "unknown"] as const;
export type EntryOutcome = (typeof OUTCOMES)[number];

/** One leaf of the log. */
export interface Entry {
  /** The call's trace id. A call's earlier entries add `.pending` or `.started` to it. */
  readonly id: string;
  readonly index: number;
  readonly at: string;
  /** The principal's name, of whichever `kind`. */
  readonly agent: string;
  readonly kind: PrincipalKind;
  /** The credential that made the call: the run. */
  readonly credential?: string;
  readonly action: string;
  readonly decision: "allow" | "ask" | "deny";
  readonly rule?: string;
  readonly outcome: EntryOutcome;
  readonly code?: string;
  readonly approval?: string;
  readonly config: number;
  readonly cost?: Cost;
  readonly detail?: JsonObject;
  /** The run's labels when the call was decided. */
  readonly labels?: readonly string[];
  readonly ms?: number;
  readonly parent?: string;
  /** On a `started` entry: the node process that must finish it. */
  readonly process?: string;
  readonly traceparent?: string;
  /** The surface that the call came through. */
  readonly via?: string;
  /** Digests of the kept payloads: see `payloadDigest`. */
  readonly input?: string;
  readonly result?: string;
}

/** Redacted JSON texts, kept beside the tree until they age out. */
export interface Payload {
  readonly salt: string;
  readonly taint?: Taint;
  readonly input?: string;
  readonly result?: string;
}

/** An entry before the commit has numbered it. */
export interface Draft extends Omit<Entry, "index" | "at" | "input" | "result"> {
  readonly payload?: Payload;
}

export const callOf = (entryId: string): string => entryId.slice(0, 36);

export const newSalt: () => string = randomUUID;

/** Salted, so that once the payload and its salt are gone a guess at the content cannot be confirmed. */
export function payloadDigest(salt: string, text: string | null | undefined): string | undefined {
  return typeof text === "string" ? hash("sha256", salt + text, "base64url") : undefined;
}

/** Keys are listed in order, so `JSON.stringify` gives the RFC 8785 form without a sort. */
export function sealEntry(draft: Draft, index: number, at: string): Entry {
  const { payload, cost } = draft;
  return {
    action: draft.action,
    agent: draft.agent,
    approval: draft.approval,
    at,
    code: draft.code,
    config: draft.config,
    cost: cost && { calls: cost.calls, runs: cost.runs, seconds: cost.seconds, tokens: cost.tokens, usd: cost.usd },
    credential: draft.credential,
    decision: draft.decision,
    detail: draft.detail && (JSON.parse(canonicalJson(draft.detail)) as JsonObject),
    id: draft.id,
    index,
    input: payload && payloadDigest(payload.salt, payload.input),
    kind: draft.kind,
    labels: draft.labels,
    ms: draft.ms,
    outcome: draft.outcome,
    parent: draft.parent,
    process: draft.process,
    result: payload && payloadDigest(payload.salt, payload.result),
    rule: draft.rule,
    traceparent: draft.traceparent,
    via: draft.via,
  };
}
