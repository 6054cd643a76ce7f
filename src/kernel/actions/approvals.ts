import { z } from "zod";
import { AmbitError } from "../../protocols/problem.ts";
import { defineAction } from "../action.ts";
import type { Kernel } from "../feature.ts";
import { argumentLimit, grantStanding, listStanding, revokeStanding } from "../inbox/standing.ts";
import { idSchema, OPERATOR_READ, OPERATOR_RECORD } from "./common.ts";

const reason = z.string().max(4000).optional();

export const approvalActions = ({ inbox, store }: Kernel) => [
  defineAction({
    ...OPERATOR_READ,
    name: "list_inbox",
    description: "The decisions that wait for a person, oldest first.",
    input: z.object({}),
    run: () => inbox.pending(),
  }),
  defineAction({
    ...OPERATOR_READ,
    name: "get_inbox_item",
    description: "One inbox item, decided or not.",
    input: z.object({ id: idSchema }),
    async run({ id }) {
      const item = await inbox.get(id);
      if (!item) throw new AmbitError("not_found", `There is no inbox item ${id}.`);
      return item;
    },
  }),
  defineAction({
    ...OPERATOR_RECORD,
    name: "approve",
    actionType: "Approve",
    description:
      "Approve an inbox item. A held call can also be approved for its run or always, within limits on its arguments.",
    input: z
      .object({
        id: idSchema,
        reason,
        scope: z.enum(["once", "run", "always"]).default("once"),
        limits: z.array(argumentLimit).max(16).default([]),
      })
      .refine(({ scope, limits }) => scope !== "once" || limits.length === 0, "Limits need the scope run or always"),
    run: ({ id, reason, scope, limits }, call) =>
      call.commit(async (tx) => {
        const item = await inbox.decide(tx, id, "approved", call.caller.name, reason);
        if (scope !== "once") await grantStanding(tx, item, scope, limits);
        call.annotate({ item: id, scope });
        return { id, status: item.status, agent: item.agent, action: item.action };
      }),
  }),
  defineAction({
    ...OPERATOR_RECORD,
    name: "deny",
    actionType: "Deny",
    description: "Deny an inbox item. The reason goes to the agent.",
    input: z.object({ id: idSchema, reason }),
    run: ({ id, reason }, call) =>
      call.commit(async (tx) => {
        const item = await inbox.decide(tx, id, "denied", call.caller.name, reason);
        call.annotate({ item: id });
        return { id, status: item.status, agent: item.agent, action: item.action };
      }),
  }),
  defineAction({
    ...OPERATOR_READ,
    name: "list_standing_approvals",
    description: "The approvals given for a run or always.",
    input: z.object({}),
    run: () => listStanding(store.db),
  }),
  defineAction({
    ...OPERATOR_RECORD,
    name: "revoke_standing_approval",
    description: "Withdraw a standing approval, so that its calls ask again.",
    input: z.object({ id: idSchema }),
    run: ({ id }, call) => call.commit((tx) => revokeStanding(tx, id).then(() => ({ id }))),
  }),
];
