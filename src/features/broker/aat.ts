/** Agent types to and from Abstract Agent Type documents. */
import { z } from "zod";
import type { Mistake } from "../../kernel/config/document.ts";
import { UserDocument } from "../../kernel/config/document.ts";
import type { Validation } from "../../kernel/config/settings.ts";
import { type AgentType, BUILT_IN_TYPES } from "../../kernel/identity/agent-types.ts";
import { agentTypeId, agentTypeName, GRAPH_CONTEXT, localName } from "../../protocols/acg.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";

const ANY = "aat:AnyAgentType";
const word = z.string().regex(/^(aat:)?[A-Za-z][\w-]*$/, "Write one word, such as EmitPlan");
/** An action's own name, or a type in lower case, would forbid nothing. */
const actionType = z.string().regex(/^[A-Z]/, "Write an action type, which starts with a capital, such as EmitPlan");
const actions = z.array(
  z
    .union([word, z.looseObject({ name: word }).transform(({ name }) => name)])
    .transform(localName)
    .pipe(actionType),
);
const types = z.array(z.string()).optional();
const concurrency = {
  maxConcurrent: z.int().positive().optional(),
  conflictsWith: types,
  requiresIsolation: z.boolean().optional(),
};

const documentSchema = z.looseObject({
  id: word,
  description: z.string().optional(),
  // Strict, since a misspelt `forbidden` would forbid nothing.
  actionSpace: z.strictObject({
    type: z.unknown().optional(),
    description: z.string().optional(),
    allowed: actions,
    forbidden: actions.default([]),
  }),
  behavioralInvariants: z.array(z.looseObject({ requiredOutputAction: word.optional() })).default([]),
  compositionRules: z.looseObject({ ...concurrency, canComposeBefore: types, canComposeAfter: types }).default({}),
  parallelization: z.looseObject(concurrency).default({}),
});

const namesOf = (ids: readonly string[] | undefined): string[] | undefined =>
  ids?.includes(ANY) ? undefined : ids?.map(agentTypeName);

function parseType(file: string, text: string): AgentType {
  const document = new UserDocument(file, text);
  const { id, description, actionSpace, behavioralInvariants, compositionRules, parallelization } =
    document.parse(documentSchema);
  const { maxConcurrent, conflictsWith, requiresIsolation } = { ...compositionRules, ...parallelization };
  const output = behavioralInvariants.find((each) => each.requiredOutputAction)?.requiredOutputAction;
  return {
    name: agentTypeName(id),
    description,
    allowed: actionSpace.allowed,
    forbidden: actionSpace.forbidden,
    requiredOutput: output && localName(output),
    before: namesOf(compositionRules.canComposeBefore),
    after: namesOf(compositionRules.canComposeAfter),
    conflictsWith: namesOf(conflictsWith),
    maxConcurrent,
    requiresIsolation,
    document: document.value as JsonObject,
  };
}

/** A file may redefine a built-in type, but not `assistant`, which the node's own principals have. */
export function typesFromFiles(files: readonly string[], validation: Validation): AgentType[] {
  const found = new Map<string, AgentType>();
  for (const file of new Set(files)) {
    try {
      const type = parseType(file, validation.files[file] ?? "");
      if (found.has(type.name) || type.name === BUILT_IN_TYPES[0]?.name)
        validation.problemIn(file, 1, `The agent type "${type.name}" is already defined.`);
      found.set(type.name, type);
    } catch (error) {
      if (!(error instanceof AmbitError)) throw error;
      for (const { line, message } of error.details.mistakes as Mistake[]) validation.problemIn(file, line, message);
    }
  }
  return [...found.values()];
}

export function aatDocument(type: AgentType): JsonObject {
  if (type.document) return type.document;
  const { name, description, allowed, forbidden, requiredOutput, before, after, maxConcurrent, requiresIsolation } =
    type;
  const listed = (names: readonly string[]): JsonObject[] =>
    names.map((each) => ({ type: "aat:ActionType", id: `aat:${each}`, name: each }));
  return {
    "@context": GRAPH_CONTEXT,
    type: ["aat:AbstractAgentType"],
    id: agentTypeId(name),
    name,
    version: "1.0.0",
    description,
    actionSpace: { allowed: listed(allowed === "any" ? ["AnyAction"] : allowed), forbidden: listed(forbidden) },
    behavioralInvariants: [
      { name: "bounded", formalRule: "No forbidden action type is offered or run.", enforcement: "structural" },
      { name: "traced", formalRule: "Every call and refusal is in the log.", enforcement: "structural" },
      ...(requiredOutput
        ? [{ name: "has-output", enforcement: "design", requiredOutputAction: `aat:${requiredOutput}` }]
        : []),
    ],
    traceRequirements: {
      mustEmitProvActivity: true,
      requiredFields: ["contextSnapshot", "affordance", "parameters", "outcome"],
    },
    compositionRules: {
      canComposeBefore: before?.map(agentTypeId) ?? [ANY],
      canComposeAfter: after?.map(agentTypeId) ?? [ANY],
      requiresIsolation,
    },
    parallelization: { maxConcurrent, conflictsWith: type.conflictsWith?.map(agentTypeId) ?? [] },
  };
}
