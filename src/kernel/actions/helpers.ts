import { z } from "zod";
import { defineAction, defineAlias } from "../action.ts";
import { usageOf } from "../budget.ts";
import type { Kernel } from "../feature.ts";
import { idSchema } from "./common.ts";

const HELPER = { group: "helpers", actionType: "Observe", effect: "read", whilePaused: true } as const;

export const helperActions = (kernel: Kernel) => [
  defineAction({
    ...HELPER,
    name: "whoami",
    description: "Your name, DID, type, roles, labels and remaining budget.",
    offeredTo: (caller) => caller.kind !== "anonymous",
    input: z.object({}),
    cost: () => ({}),
    run: async (_, { caller }) => ({
      name: caller.name,
      kind: caller.kind,
      did: caller.did,
      type: caller.type.name,
      roles: [...caller.roles],
      run: caller.run,
      labels: caller.taint.labels,
      paused: caller.control === "paused",
      budget: await usageOf(kernel.store.db, caller.accounts, kernel.now()),
    }),
  }),
  defineAlias({
    ...HELPER,
    name: "await_approval",
    description:
      "Wait for a held call that answered pending. Once a person approves, it runs once and you get its result.",
    offeredTo: (caller) => caller.kind !== "anonymous",
    input: z
      .object({
        id: idSchema.optional().describe("The approval's id."),
        approvalId: idSchema.optional().describe("The same as id."),
      })
      .refine(({ id, approvalId }) => id ?? approvalId, "Give the approval's id"),
    redirect: ({ id, approvalId }, caller) => kernel.permits.heldCall(kernel.store.db, id ?? approvalId ?? "", caller),
  }),
];
