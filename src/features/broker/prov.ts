/** A log entry as a PROV activity. Whatever the entry does not hold is left out, never made up. */
import type { Claim } from "../../kernel/identity/claims.ts";
import type { Entry, EntryOutcome } from "../../kernel/log/entry.ts";
import { callOf } from "../../kernel/log/entry.ts";
import { TRACE_CONTEXT, urnOf } from "../../protocols/acg.ts";
import { isObject } from "../../protocols/json.ts";
import { relOf } from "./affordances.ts";
import { modelRef, predictionOf } from "./causal/evaluator.ts";
import { nonceOf, type TraversalDetail } from "./contexts.ts";
import { ruleRef } from "./view.ts";

/** Who made a call, as they stood then. */
export interface Actor {
  readonly did: string;
  readonly type: string;
  /** With each issuer's DID. */
  readonly claims: readonly Claim[];
}

export const STATUS: Readonly<Record<EntryOutcome, string>> = {
  succeeded: "success",
  failed: "failure",
  denied: "failure",
  unknown: "partial",
  pending: "pending",
  started: "pending",
};
const RESULT = { allow: "permit", ask: "escalate", deny: "deny" } as const;
const TYPES = ["prov:Activity", "aat:Decision"];

/** The rule that kept an action from an agent would tell it that the action exists. */
function evaluationsOf({ rule, decision, code, detail }: Entry, forOperator: boolean) {
  const shown = code === "unknown_action" && !forOperator ? undefined : rule;
  const notes = ((detail?.notes ?? []) as string[]).filter((note) => forOperator || !note.endsWith(":audit-only"));
  return [
    { policyRef: ruleRef(shown ?? "gate"), result: RESULT[decision], reason: code },
    ...notes.map((note) => ({ policyRef: ruleRef(note), result: "permit", reason: "noted" })),
  ];
}

export function provOf(
  entry: Entry,
  actor: Actor,
  known: { actionType?: string; parameters?: unknown; forOperator: boolean },
) {
  const {
    context,
    contextAt,
    offered,
    version,
    actionType = known.actionType ?? "Unknown",
  } = (entry.detail ?? {}) as Partial<TraversalDetail>;
  const ended = entry.outcome !== "pending" && entry.outcome !== "started";
  const id = ended ? urnOf(entry.id) : `urn:ambit:pending:${callOf(entry.id)}`;
  // The name of an unknown action is free text, by which a labelled run could pass on what it had read.
  const name = entry.code === "unknown_action" && entry.labels && !known.forOperator ? "unknown" : entry.action;
  const [status, rel, prediction] = [STATUS[entry.outcome], relOf(name), predictionOf(entry)];
  const contextId = context && urnOf(context);
  return {
    "@context": TRACE_CONTEXT,
    id,
    type: TYPES,
    logIndex: entry.index,
    wasAssociatedWith: {
      id: actor.did,
      agentDID: actor.did,
      agentName: entry.agent,
      agentType: actor.type,
      agentInstance: entry.credential,
    },
    wasInformedBy: entry.parent && urnOf(entry.parent),
    used: {
      id: `${id}#used`,
      contextSnapshot: context
        ? { contextId, timestamp: contextAt, nonce: nonceOf(context), agentDID: actor.did, affordanceCount: offered }
        : undefined,
      affordance: { id: encodeURIComponent(name.toWellFormed()), rel, actionType, relVersion: version },
      parameters: isObject(known.parameters) ? known.parameters : undefined,
      credentials: actor.claims.map(({ id: credentialId, types, issuer }) => ({
        credentialId,
        credentialType: types,
        issuer,
        validAt: entry.at,
      })),
    },
    generated: { id: `${id}#generated`, outcome: { status, resultType: entry.outcome, code: entry.code } },
    startedAtTime: entry.ms && entry.ms >= 1 ? new Date(Date.parse(entry.at) - entry.ms).toISOString() : entry.at,
    endedAtTime: entry.at,
    policyEvaluations: evaluationsOf(entry, known.forOperator),
    interventionLabel: prediction?.label,
    causalEvaluation: prediction && {
      modelRef: modelRef(prediction.model),
      interventions: prediction.fixed,
      predictedOutcomes: prediction.predicted,
      confidence: prediction.confidence,
    },
    usageEvent: context
      ? {
          usageRel: rel,
          usageRelVersion: version,
          usageActionType: actionType,
          usageOutcomeStatus: status,
          usageTimestamp: entry.at,
          contextId,
          traceId: id,
        }
      : undefined,
  };
}

export type Trace = ReturnType<typeof provOf>;

const OPENING = `{"@context":${JSON.stringify(TRACE_CONTEXT)},`;

/** As `JSON.stringify`. The terms are two fifths of a trace and never change, so they are written once. */
export const traceJson = (trace: Trace): string =>
  OPENING + JSON.stringify({ ...trace, "@context": undefined }).slice(1);
