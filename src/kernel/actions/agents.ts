import { z } from "zod";
import { AmbitError } from "../../protocols/problem.ts";
import { defineAction } from "../action.ts";
import { usageOf } from "../budget.ts";
import { unknownName } from "../config/document.ts";
import { nameSchema } from "../config/settings.ts";
import type { Kernel } from "../feature.ts";
import type { Caller } from "../identity/caller.ts";
import { OPERATOR_READ, plainText } from "./common.ts";

const summaryOf = ({ name, type, roles, control }: Caller) => ({ name, type: type.name, roles: [...roles], control });

export const agentActions = (kernel: Kernel) => [
  defineAction({
    ...OPERATOR_READ,
    name: "list_agents",
    description: "Each configured agent with its type, roles and switch.",
    input: z.object({}),
    run: () => Object.keys(kernel.config.agents).map((name) => summaryOf(kernel.identity.preview(name))),
  }),
  defineAction({
    ...OPERATOR_READ,
    name: "get_agent",
    description: "One configured agent, with its DID, the actions that it is offered and its spend.",
    input: z.object({ agent: nameSchema }),
    async run({ agent: name }) {
      const agent = kernel.identity.preview(name);
      const granted = kernel.catalog.all().filter((action) => agent.grant(action).decision !== "deny");
      return {
        ...summaryOf(agent),
        did: agent.did,
        actions: granted.map((action) => ({ name: action.name, group: action.group, ...agent.grant(action) })),
        budget: await usageOf(kernel.store.db, agent.accounts, kernel.now()),
      };
    },
  }),
  defineAction({
    ...OPERATOR_READ,
    name: "explain",
    description:
      "Name the rule that decides whether an agent may call an action. With an input, the checks on its arguments run too.",
    input: z.object({ agent: nameSchema, action: plainText(300), input: z.unknown().optional() }),
    async run({ agent, action: name, input }) {
      const caller = kernel.identity.preview(agent);
      const action = kernel.catalog.get(name);
      if (!action)
        throw new AmbitError(
          "not_found",
          unknownName(
            "action",
            name,
            kernel.catalog.all().map((each) => each.name),
          ),
        );
      const grant = caller.grant(action);
      const checked = input !== undefined && grant.decision !== "deny";
      const verdicts = checked
        ? await kernel.checks.verdicts({ caller, action, input: action.input.parse(input), now: kernel.now() })
        : [];
      const stopped = caller.control === "halted" || (caller.control && !action.whilePaused);
      const { decision, rule } = stopped
        ? { decision: "deny", rule: `control:${caller.control}` }
        : (verdicts.find((each) => each.decision === "deny") ??
          verdicts.find((each) => each.decision === "ask") ??
          grant);
      const checks = decision === "deny" ? [] : kernel.checks.on(action, caller.config).map((check) => check.name);
      return { agent, action: name, effect: action.effect, decision, rule, checks };
    },
  }),
];
