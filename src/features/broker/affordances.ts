/** An action of the catalog, as an affordance. */
import type { Action } from "../../kernel/action.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { rolesOfClaim } from "../../kernel/identity/claims.ts";
import { agentTypeId, paramsShapeOf } from "../../protocols/acg.ts";
import { digestOf } from "../../protocols/jcs.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { interventionOn, modelRef } from "./causal/evaluator.ts";

/** The protocol's own actions, such as opening a context. They are how an agent gets to affordances. */
export const isAffordance = (action: Action): boolean =>
  action.group !== "context" && action.group !== "helpers" && "run" in action;

export const relOf = (name: string): string => name.replace(/_+/g, "-").toLowerCase();

const versions = new WeakMap<Action, string>();

/** A change to what an action says or takes is a change of meaning, and so a new version. */
export function versionOf(action: Action): string {
  let version = versions.get(action);
  if (!version) {
    version = `1.0.0+${digestOf([JSON.stringify(action.description), action.effect, JSON.stringify(action.input.jsonSchema())]).slice(0, 8)}`;
    versions.set(action, version);
  }
  return version;
}

/** An agent with no type and no role has shown nothing about itself. */
export const agentTypeOf = ({ kind, type, roles }: Caller): string =>
  agentTypeId(kind === "agent" && type.name === "assistant" && roles.size === 0 ? "unknown" : type.name);

const EFFECTS = { read: "resource-read", record: "resource-create", act: "state-change" } as const;

/** The credentials whose roles the grant comes from. */
function credentialsBehind(caller: Caller, action: Action): JsonObject[] {
  const { rule } = caller.grant(action);
  return caller.claims
    .filter((claim) =>
      rolesOfClaim(caller.config, claim, caller.type.name).some((role) => rule.startsWith(`role:${role}:`)),
    )
    .map(({ types }) => ({ schema: types.at(-1) }));
}

/** The protocol wants a broker reference where an action's target has only the peer's DID. */
const brokerOf = ({ target }: Action) =>
  target?.remoteBroker ? { brokerDID: target.remoteBroker, serviceEndpoint: target.serviceEndpoint } : undefined;

export function affordanceOf(caller: Caller, action: Action, url: string) {
  const { name, description, actionType, effect, destructive } = action;
  const intervention = interventionOn(caller.config, name);
  const requiresCredential = credentialsBehind(caller, action);
  return {
    id: name,
    type: ["hydra:Operation", "acg:Affordance"],
    rel: relOf(name),
    relVersion: versionOf(action),
    actionType,
    target: {
      type: "HTTP",
      method: "POST",
      href: `${url}/api/actions/${encodeURIComponent(name)}`,
      ...action.target,
      remoteBroker: brokerOf(action),
    },
    params: { shaclRef: paramsShapeOf(name), schema: action.input.jsonSchema() },
    effects: [
      {
        type: destructive ? "resource-delete" : EFFECTS[effect],
        description,
        reversible: effect === "read" || Boolean(intervention?.rollback),
      },
    ],
    enabled: true,
    requiresCredential: requiresCredential.length > 0 ? requiresCredential : undefined,
    preconditions: caller.grant(action).decision === "ask" ? ["A person approves each call."] : undefined,
    mcpMapping: action.unlisted ? undefined : { toolName: String(action.mcpTool?.name ?? name), description },
    causalSemantics: intervention && {
      interventionLabel: intervention.label,
      outcomeVariables: intervention.equations.equations.map(({ target }) => target),
      causalModelRef: modelRef(intervention.model),
      evaluatorEndpoint: `${url}/api/actions/counterfactual`,
    },
  };
}
