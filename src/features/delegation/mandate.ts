/** What an admitted delegation allows, and the check that holds its run to that. */

import type { Action } from "../../kernel/action.ts";
import type { Budget } from "../../kernel/budget.ts";
import type { Check } from "../../kernel/gate/checks.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { matchesAction } from "../../kernel/identity/rules.ts";
import type { Db } from "../../platform/store/store.ts";
import type { DelegationContext } from "../../protocols/faw/parcel.ts";
import { FawRefusal } from "../../protocols/faw/refusal.ts";
import type { Delegation } from "../../protocols/faw/schemas.ts";
import { nanosAt } from "../../protocols/faw/time.ts";
import { checkAdmissible, DEFAULT_POLICY, effectsOf } from "../../protocols/faw/verify.ts";
import { endOf } from "./ceilings.ts";
import { checkProducible } from "./expected.ts";
import { HASH_FILE } from "./hash-file.ts";
import type { Capability } from "./settings.ts";
import type { Shared } from "./shared.ts";
import { findReceived, RECEIVED_PREFIX } from "./tables.ts";

type Body = Delegation["body"];

export const EFFECTS = ["none", "external", "destructive"] as const;
export const DELEGATE = "delegate";
const FORWARD = "forward__";
const START_WORKFLOW = "start_workflow";
const WORKFLOW_ACTIONS = ["get_workflow"];

/** The received delegation that a call is made under. */
export interface Mandate {
  readonly id: string;
  readonly digest: string;
  readonly body: Body;
  readonly context: DelegationContext | undefined;
  readonly endsAt: number;
}

export async function mandateOf(db: Db, caller: Caller): Promise<Mandate | undefined> {
  const id = caller.chain.find((link) => link.id.startsWith(RECEIVED_PREFIX))?.id;
  if (!id) return undefined;
  const [row] = await findReceived(db, { id });
  if (!row) throw new Error(`The delegation behind ${id} is gone.`);
  const { body } = JSON.parse(row.delegation) as Delegation;
  const context = row.context === null ? undefined : (JSON.parse(row.context) as DelegationContext);
  return { id, digest: row.digest, body, context, endsAt: endOf(body, row.created_at) };
}

export const actionOf = (name: string, { action, forward, workflow }: Capability): string =>
  action ?? (workflow ? START_WORKFLOW : forward ? FORWARD + name : HASH_FILE);

/** Patterns of the other actions that a capability's work may call. */
export const usedBy = ({ workflow, uses }: Capability): string[] => [...(workflow ? WORKFLOW_ACTIONS : []), ...uses];

/** Handing work on is bounded by narrowing, not by effects: the next node holds it to the same ones. */
const handsOn = ({ name }: Action): boolean => name === DELEGATE || name.startsWith(FORWARD);

function outsideScope(action: Action, body: Body): FawRefusal | undefined {
  if (handsOn(action)) return undefined;
  const needed = action.effect === "act" ? ["external", ...(action.destructive ? ["destructive"] : [])] : [];
  if (needed.some((effect) => !effectsOf(body).includes(effect))) {
    const message = `This work needs a delegation that allows the effects: ${needed.join(", ")}.`;
    return new FawRefusal(10, "authority.external_effect_denied", message);
  }
  if (!action.egress || !body.authority.network_scope) return undefined;
  return new FawRefusal(
    10,
    "authority.unenforceable",
    "This work uses the network, and cannot be held to network_scope.",
  );
}

export function scopeCheck({ kernel }: Shared): Check {
  const rule = "delegation:authority";
  const decide = async (caller: Caller, action: Action): Promise<Awaited<ReturnType<Check["decide"]>>> => {
    const mandate = await mandateOf(kernel.store.db, caller);
    const refusal = mandate && outsideScope(action, mandate.body);
    return refusal && [{ decision: "deny", rule, code: refusal.code, message: refusal.message }];
  };
  return {
    name: rule,
    appliesTo: ({ effect, egress }) => effect === "act" || egress === true,
    decide: ({ caller, action }) =>
      caller.chain.at(-1)?.principal?.kind === "peer" ? decide(caller, action) : undefined,
  };
}

export function ceilingsOf({ max_tokens, max_cost_usd }: Body["budget"]): Budget {
  const within = (amount: number): number => Math.min(amount, 9e9);
  return {
    ...(max_tokens !== undefined && { tokens: within(max_tokens) }),
    ...(max_cost_usd !== undefined && { usd: within(Math.floor(Number(max_cost_usd) * 1e6 + 1e-6) / 1e6) }),
  };
}

/** The call that does a delegation's work. */
export function callFor({ settings }: Shared, body: Body): { action: string; input: unknown; isWorkflow?: true } {
  const capability = Object.hasOwn(settings.capabilities, body.capability) && settings.capabilities[body.capability];
  if (!capability) {
    const published = Object.keys(settings.capabilities).join(", ") || "none";
    throw new FawRefusal(
      10,
      "authority.action_denied",
      `The executing node does not publish that capability. It has: ${published}.`,
    );
  }
  const action = actionOf(body.capability, capability);
  if (capability.forward) return { action, input: { input: body.input, budget: body.budget } };
  // The rest of a workflow's input names commands and runners, which are not the issuer's to choose.
  if (capability.workflow)
    return { action, input: { goal: body.input.data?.goal, ...capability.workflow }, isWorkflow: true };
  if (capability.folders) return { action, input: { refs: body.input.refs } };
  const given = { ...body.input.data, ...(body.input.refs && { refs: body.input.refs }) };
  return { action, input: { ...given, ...capability.with } };
}

function patternsFor({ settings }: Shared, { authority }: Body): string[] {
  return Object.entries(settings.capabilities)
    .filter(([name]) => authority.actions.includes(name))
    .flatMap(([name, how]) => [actionOf(name, how), ...usedBy(how)]);
}

export function mayHandOn(shared: Shared, body: Body): boolean {
  const delegate = { name: DELEGATE, group: "delegation" };
  return patternsFor(shared, body).some((pattern) => pattern.startsWith(FORWARD) || matchesAction(pattern, delegate));
}

/** Throws why an authentic delegation cannot be admitted. Otherwise gives the patterns of the actions that it may call. */
export function grantFor(shared: Shared, delegation: Delegation, context: DelegationContext | undefined): string[] {
  const { kernel, settings, identity } = shared;
  const { body } = delegation;

  checkAdmissible(delegation, nanosAt(kernel.now()), {
    ...DEFAULT_POLICY,
    can_enforce_cost: true,
    allowed_external_effects: [...EFFECTS],
    max_wall_seconds_cap: settings.maxWallSeconds,
  });
  if (context?.route.includes(identity.current?.chain.nodeId ?? "")) {
    throw new FawRefusal(10, "route.loop", "This work has already passed through this node.");
  }
  if ((context?.route.length ?? 1) > settings.maxHops) {
    throw new FawRefusal(10, "route.too_long", `This node takes work through at most ${settings.maxHops} hops.`);
  }
  const name = callFor(shared, body).action;
  const action = kernel.catalog.get(name);
  const unpublished = body.authority.actions.some((each) => !Object.hasOwn(settings.capabilities, each));
  // Names that are not published here are for the nodes that the work is handed on to.
  if (unpublished && !mayHandOn(shared, body)) {
    throw new FawRefusal(
      10,
      "authority.action_denied",
      "authority.actions lists a capability that is not published here.",
    );
  }
  if (body.authority.filesystem_scope && name !== HASH_FILE && !name.startsWith(FORWARD)) {
    throw new FawRefusal(10, "authority.unenforceable", "This work cannot be held to filesystem_scope.");
  }
  const refusal = action && outsideScope(action, body);
  if (refusal) throw refusal;
  checkProducible(body.expected_output, action?.effect !== "read");
  return patternsFor(shared, body);
}
