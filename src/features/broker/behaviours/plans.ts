import { z } from "zod";
import { type Action, defineAction } from "../../../kernel/action.ts";
import { unknownName } from "../../../kernel/config/document.ts";
import type { Config } from "../../../kernel/config/load.ts";
import type { Kernel } from "../../../kernel/feature.ts";
import { type AgentType, typeAllows, typeOfCapability } from "../../../kernel/identity/agent-types.ts";
import { agentTypeName, localName } from "../../../protocols/acg.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { clip } from "../../../protocols/text.ts";
import { signatureOf, WORLD } from "../category.ts";
import { keep, recordOf } from "../records.ts";
import { BROKER, content, reference, text } from "./common.ts";

const objects = z.array(text).max(64).optional();
const step = z.looseObject({
  action: text.describe("The name of an action or action type, which is checked, or free text, which is not."),
  rationale: text,
  agentType: text.optional(),
  needs: objects.describe("What earlier steps must have made."),
  gives: objects,
});
const steps = z.array(step).min(1).max(1000);
const given = objects.describe("What exists before the first step, such as Plan or Enclave.");

type Step = z.output<typeof step>;
type Kind = Pick<Action, "actionType" | "effect" | "humanOnly">;

export interface Problem {
  /** From 1. */
  readonly step: number;
  readonly action: string;
  readonly reason: string;
}

/** The types of the configured agents, and of those that a trusted credential can bring. */
function typesInUse({ agents, issuers, agentTypes }: Config): AgentType[] {
  const invited = Object.values(issuers).flatMap((types) =>
    Object.keys(types).map((type) => typeOfCapability(type, agentTypes)),
  );
  return [...new Set([...Object.values(agents).map(({ type }) => type), ...invited])].flatMap(
    (name) => agentTypes.get(name ?? "") ?? [],
  );
}

function kindOf({ catalog }: Kernel, { agentTypes }: Config, name: string): Kind | undefined {
  if (/\s/.test(name)) return undefined;
  const actionType = localName(name);
  const named = [...agentTypes.values()].some(
    ({ allowed, forbidden }) => (allowed !== "any" && allowed.includes(actionType)) || forbidden.includes(actionType),
  );
  const reads = named && catalog.all().some((action) => action.actionType === actionType && action.effect === "read");
  return catalog.get(name) ?? (named ? { actionType, effect: reads ? "read" : "record" } : undefined);
}

function whoProblem(config: Config, { agentType }: Step, kind: Kind, previous: Step | undefined): string | undefined {
  const [from, to] = [previous?.agentType, agentType].map((name) =>
    name ? config.agentTypes.get(agentTypeName(name)) : undefined,
  );
  if (agentType && !to) return unknownName("agent type", clip(agentType, 100), config.agentTypes.keys());
  if (kind.humanOnly || !(to ? [to] : typesInUse(config)).some((type) => typeAllows(type, kind)))
    return to ? `The type ${to.name} does not permit it.` : "No agent here has a type that permits it.";
  if (!from || !to || from === to) return undefined;
  const agreed = (from.before?.includes(to.name) ?? true) || (to.after?.includes(from.name) ?? true);
  return agreed ? undefined : `The type ${from.name} does not hand work to the type ${to.name}.`;
}

/** After a step in free text anything may exist, so from there on only who may take a step is checked. */
function problemsOf(kernel: Kernel, config: Config, plan: readonly Step[], start: readonly string[] = []): Problem[] {
  const available = [...start];
  let opaque = false;
  const missingFor = ({ needs = [], gives = [] }: Step, kind: Kind): string | undefined => {
    const { domain, codomain } = signatureOf(kind.actionType);
    const missing = [...domain, ...needs].find((object) => object !== WORLD && !available.includes(object));
    for (const object of domain) if (available.includes(object)) available.splice(available.indexOf(object), 1);
    available.push(...codomain, ...gives);
    return missing && !opaque
      ? `It needs ${clip(missing, 100)}, which is not given and which no earlier step leaves.`
      : undefined;
  };
  return plan.flatMap((each, at) => {
    const kind = kindOf(kernel, config, each.action);
    opaque ||= !kind;
    const reasons = kind ? [whoProblem(config, each, kind, plan[at - 1]), missingFor(each, kind)] : [];
    return reasons.flatMap((reason) => (reason ? { step: at + 1, action: each.action, reason } : []));
  });
}

function checkPlan(kernel: Kernel, config: Config, plan: readonly Step[], start: readonly string[] | undefined): void {
  const problems = problemsOf(kernel, config, plan, start).slice(0, 10);
  const message = problems.map(({ step: at, action, reason }) => `Step ${at} (${action}): ${reason}`).join(" ");
  if (message) throw new AmbitError("invalid_plan", message, { details: { problems } });
}

export const planActions = (kernel: Kernel) => [
  defineAction({
    ...BROKER,
    name: "emit_plan",
    actionType: "EmitPlan",
    description: "Keep a plan. It is refused if its steps do not compose, or if no agent's type permits one.",
    input: z.object({
      goal: text,
      steps,
      given,
      constraints: content.optional(),
      priority: z.enum(["low", "normal", "high", "critical"]).optional(),
    }),
    run(plan, call) {
      checkPlan(kernel, call.caller.config, plan.steps, plan.given);
      return keep(call, { kind: "EmitPlan", content: plan });
    },
  }),
  defineAction({
    ...BROKER,
    name: "revise_plan",
    actionType: "RevisePlan",
    description: "Keep new steps for an earlier plan's goal. They need a verdict of their own.",
    input: z.object({ originalPlanRef: reference, feedback: text, revisedSteps: steps }),
    async run({ originalPlanRef, feedback, revisedSteps }, call) {
      const original = await recordOf(kernel.store.db, call, originalPlanRef);
      if (!original.kind.endsWith("Plan")) throw new AmbitError("invalid_input", "That record is not a plan.");
      const plan = { ...(JSON.parse(original.content) as { given?: string[] }), steps: revisedSteps, feedback };
      checkPlan(kernel, call.caller.config, revisedSteps, plan.given);
      return keep(call, { kind: "RevisePlan", content: plan, ref: original.id, from: [original] });
    },
  }),
  defineAction({
    ...BROKER,
    name: "validate_plan",
    actionType: "ValidatePlan",
    effect: "read",
    description: "Check a plan without keeping it.",
    input: z.object({
      plan: z.looseObject({ steps, given }),
      validationLevel: z.enum(["syntax", "semantic", "full"]).default("full"),
    }),
    run({ plan, validationLevel }, { caller }) {
      const problems = validationLevel === "syntax" ? [] : problemsOf(kernel, caller.config, plan.steps, plan.given);
      return { valid: problems.length === 0, problems };
    },
  }),
];
