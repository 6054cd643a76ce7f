/** The part of a context graph that stays the same from one request to the next. It confers no authority. */

import type { Action } from "../../kernel/action.ts";
import { publicUrl } from "../../kernel/config/server.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { type Claim, SELF } from "../../kernel/identity/claims.ts";
import { GRAPH_CONTEXT } from "../../protocols/acg.ts";
import { affordanceOf, agentTypeOf, versionOf } from "./affordances.ts";
import { categoryOf } from "./category.ts";
import { observations } from "./causal/baselines.ts";
import { interventionOn } from "./causal/evaluator.ts";
import { describeConstraint } from "./causal/model.ts";
import { federationOf } from "./federation.ts";
import type { Usage } from "./usage.ts";

interface Constraint {
  readonly id: string;
  readonly type: string;
  readonly rule: string;
  readonly policyRef: string;
  readonly enforcementLevel: string;
  readonly appliesTo: string[];
}

export const ruleRef = (rule: string): string =>
  `urn:ambit:rule:${encodeURIComponent(rule.toWellFormed()).replaceAll("%3A", ":")}`;
export const issuerDid = ({ issuer }: Claim, own: () => string): string => (issuer === SELF ? own() : issuer);

function constraintsOn({ checks }: Kernel, { config, kind }: Caller, actions: readonly Action[]): Constraint[] {
  const found = new Map<string, Constraint>();
  const add = (action: Action, type: string, name: string, rule: string, enforcementLevel: string): void => {
    const key = `${name} ${rule}`;
    const constraint = found.get(key) ?? {
      id: `constraint-${found.size + 1}`,
      type,
      rule,
      policyRef: ruleRef(name),
      enforcementLevel,
      appliesTo: [],
    };
    found.set(key, constraint);
    constraint.appliesTo.push(action.name);
  };
  for (const action of kind === "person" ? [] : actions) {
    for (const { rule, message, advisory } of checks
      .on(action, config)
      .flatMap((check) => check.describe?.(action, config) ?? []))
      add(action, "deontic", rule, message, advisory ? "advisory" : "strict");
    for (const each of interventionOn(config, action.name)?.constraints ?? [])
      add(action, "outcome", `outcome:${each.variable}`, describeConstraint(each), each.enforcementLevel);
  }
  return [...found.values()];
}

/** One hyperedge for each affordance, with roles, so that the projection loses nothing. */
function hypergraphOf(
  caller: Caller,
  affordances: readonly ReturnType<typeof affordanceOf>[],
  constraints: readonly Constraint[],
) {
  const nodes = [
    { id: "node-agent", kind: "Agent", ref: caller.did },
    ...caller.claims.map(({ id }, at) => ({ id: `node-credential-${at}`, kind: "Credential", ref: id })),
    ...constraints.map(({ id }) => ({ id: `node-${id}`, kind: "Constraint", ref: id })),
    ...affordances.flatMap(({ id, target }) => [
      { id: `node-affordance-${id}`, kind: "Affordance", ref: id },
      { id: `node-target-${id}`, kind: "Target", ref: target.href },
    ]),
  ];
  const hyperedges = affordances.map(({ id, rel, requiresCredential = [] }) => {
    const roles = {
      agent: "node-agent",
      affordance: `node-affordance-${id}`,
      target: `node-target-${id}`,
      credential: caller.claims.flatMap(({ types }, at) =>
        requiresCredential.some(({ schema }) => schema === types.at(-1)) ? `node-credential-${at}` : [],
      ),
      constraint: constraints.filter(({ appliesTo }) => appliesTo.includes(id)).map((each) => `node-${each.id}`),
    };
    return { id: `edge-${id}`, relation: rel, affordanceRef: id, connects: Object.values(roles).flat(), roles };
  });
  return { nodes, hyperedges };
}

async function causalFields({ store }: Kernel, { config }: Caller, actions: readonly Action[]) {
  const interventions = actions.flatMap(({ name }) => interventionOn(config, name) ?? []);
  if (interventions.length === 0) return {};
  const observed = await Promise.all(
    [...new Set(interventions.map(({ model }) => model))].map((model) => observations(store.db, model)),
  );
  return {
    baselineObservations: observed
      .flat()
      .map(({ variable, value, at }) => ({ variable, observedValue: value, observedAt: new Date(at).toISOString() })),
    outcomeConstraints: interventions.flatMap(({ constraints }) => constraints),
  };
}

export interface ViewParts {
  readonly kernel: Kernel;
  readonly usage: Usage;
  ownDid(): string;
}

export async function viewOf({ kernel, usage, ownDid }: ViewParts, caller: Caller, actions: readonly Action[]) {
  const url = publicUrl(kernel);
  const affordances = actions.map((action) => ({
    ...affordanceOf(caller, action, url),
    usageSemantics: usage.of(action.name, versionOf(action)),
  }));
  const constraints = constraintsOn(kernel, caller, actions);
  const { requiredOutput } = caller.type;
  return {
    "@context": GRAPH_CONTEXT,
    type: ["acg:ContextGraph"],
    agentDID: caller.did,
    agentType: agentTypeOf(caller),
    verifiedCredentials: caller.claims.map((claim) => ({
      id: claim.id,
      type: claim.types,
      issuer: issuerDid(claim, ownDid),
      validUntil: new Date(claim.until).toISOString(),
      credentialSubject: { id: caller.did, capability: claim.types.at(-1) },
    })),
    constraints,
    affordances,
    tracePolicy: { mustEmitProvActivity: true, includeContextSnapshot: true, includeOutcomes: true },
    hypergraph: hypergraphOf(caller, affordances, constraints),
    category: categoryOf(affordances),
    federation: federationOf(kernel, caller, actions),
    knowledgeGraphRef: { id: `${url}/rdf`, label: "Traces", queryEndpoint: `${url}/sparql` },
    structuralRequirements: requiredOutput && { requiredOutputAction: requiredOutput },
    ...(await causalFields(kernel, caller, actions)),
  };
}
