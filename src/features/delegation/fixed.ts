/** A peer's role must allow the actions behind a capability. This keeps it from calling them on other terms. */
import { isDeepStrictEqual } from "node:util";
import type { Action } from "../../kernel/action.ts";
import type { Config } from "../../kernel/config/load.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Check, Proposal } from "../../kernel/gate/checks.ts";
import { matchesAction } from "../../kernel/identity/rules.ts";
import { isObject } from "../../protocols/json.ts";
import { actionOf, mandateOf, usedBy } from "./mandate.ts";
import { type Capability, delegationSettings } from "./settings.ts";

const RULE = "delegation:capability";

const published = (config: Config): [string, Capability][] =>
  Object.entries(config.read(delegationSettings).delegation.capabilities);
const matches = (patterns: readonly string[], action: Action): boolean =>
  patterns.some((pattern) => matchesAction(pattern, action));

/** The arguments that each capability of this action fixes. A workflow has no such form: all its input is fixed. */
const formsOf = (action: Action, config: Config): Capability["with"][] =>
  published(config).flatMap(([, how]) => (how.action === action.name ? [how.with] : []));

async function isAllowed({ store }: Kernel, { caller, action, input }: Proposal): Promise<boolean> {
  const capabilities = published(caller.config);
  const keepsTo = (form: Capability["with"]): boolean =>
    isObject(input) && Object.entries(form).every(([name, value]) => isDeepStrictEqual(input[name], value));
  if (formsOf(action, caller.config).some(keepsTo)) return true;
  const runners = capabilities.filter(([name, how]) => actionOf(name, how) === action.name).map(([name]) => name);
  // What every peer is offered, such as the pairing calls, is not lost to a wide pattern in `uses`.
  if (runners.length === 0 && action.offeredTo?.(caller)) return true;
  const mandate = await mandateOf(store.db, caller);
  if (!mandate) return false;
  const { capability, authority } = mandate.body;
  // The delegation's own call, whose arguments this node has put together.
  if (caller.run === mandate.id && runners.includes(capability)) return true;
  return capabilities.some(([name, how]) => authority.actions.includes(name) && matches(usedBy(how), action));
}

export function fixedCheck(kernel: Kernel): Check {
  const message = "Peers reach this action only on the terms of a published capability. Delegate that instead.";
  const decide = async (proposal: Proposal): Promise<Awaited<ReturnType<Check["decide"]>>> =>
    (await isAllowed(kernel, proposal)) ? undefined : [{ decision: "deny", rule: RULE, message }];
  return {
    name: RULE,
    appliesTo: (action, config) =>
      published(config).some(
        ([name, how]) =>
          how.action === action.name ||
          (how.workflow && actionOf(name, how) === action.name) ||
          matches(usedBy(how), action),
      ) && formsOf(action, config).every((form) => Object.keys(form).length > 0),
    decide: (proposal) => (proposal.caller.chain.at(-1)?.principal?.kind === "peer" ? decide(proposal) : undefined),
  };
}
