import type { Action } from "../action.ts";

/** An upper bound on what an agent can be offered, whatever its roles grant. */
export interface AgentType {
  /** As `ambit.yaml` names it. */
  readonly name: string;
  /** Action types. Every type may also read what its roles allow. */
  readonly allowed: readonly string[] | "any";
  readonly forbidden: readonly string[];
  /** The most runs of this type at once. */
  readonly maxConcurrent?: number;
  /** The types whose runs may not overlap with this type's on one goal. */
  readonly conflictsWith?: readonly string[];
}

export const ASSISTANT: AgentType = { name: "assistant", allowed: "any", forbidden: [] };

const OBSERVER: AgentType = {
  name: "observer",
  allowed: ["Report", "Summarize", "Flag", "Query"],
  forbidden: ["Actuate", "EmitPlan", "ModifyState", "FabricateData"],
  maxConcurrent: 10,
};

export const BUILT_IN_TYPES: readonly AgentType[] = [ASSISTANT, OBSERVER];

export function typeAllows({ allowed, forbidden }: AgentType, { actionType, effect }: Action): boolean {
  return !forbidden.includes(actionType) && (allowed === "any" || effect === "read" || allowed.includes(actionType));
}
