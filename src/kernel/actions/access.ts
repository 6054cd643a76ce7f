import { z } from "zod";
import { runKeyOf } from "../../platform/keys.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { defineAction } from "../action.ts";
import { budgetSchema } from "../budget.ts";
import { ANONYMOUS, OPERATOR } from "../config/core.ts";
import { nameSchema } from "../config/settings.ts";
import type { Kernel } from "../feature.ts";
import {
  credentialOf,
  issueCredential,
  labelRun,
  loadChain,
  newToken,
  revokeCredential,
} from "../identity/credentials.ts";
import { idSchema, OPERATOR_CREDENTIALS, OPERATOR_READ, OPERATOR_RECORD, plainText } from "./common.ts";

export const accessActions = (kernel: Kernel) => [
  defineAction({
    ...OPERATOR_CREDENTIALS,
    name: "issue_token",
    description: "Issue a bearer token for an agent, or as the child of a credential. It is shown once.",
    input: z
      .object({
        agent: nameSchema.optional(),
        parent: idSchema.optional(),
        note: z.string().max(200).optional(),
        expiresInSeconds: z.number().positive().max(1e9).optional(),
        actions: z.array(z.string()).optional().describe("Patterns. Nothing else is offered."),
        budget: budgetSchema.optional(),
        folder: z.string().optional().describe("The folder that the run works in."),
      })
      .refine(({ agent, parent }) => agent ?? parent, "Give an agent or a parent"),
    keepResult: ({ id }: { id: string; token: string }) => ({ id }),
    async run({ agent, expiresInSeconds, ...terms }, call) {
      if (agent) kernel.identity.preview(agent);
      const parent = terms.parent ? await kernel.identity.authenticate({ credential: terms.parent }) : undefined;
      if (parent?.kind === "anonymous") throw new AmbitError("invalid_input", "The anonymous public has no tokens.");
      const token = newToken();
      const principal = agent ? ({ kind: "agent", name: agent } as const) : undefined;
      return call.commit(async (tx) => {
        const expiresAt = expiresInSeconds && Math.round(tx.now + expiresInSeconds * 1000);
        return { id: await issueCredential(tx, { ...terms, principal, token, expiresAt }), token };
      });
    },
  }),
  defineAction({
    ...OPERATOR_CREDENTIALS,
    name: "open_run",
    description:
      "Get the token of an agent's run by a key, such as a conversation's id. The same key always gives the same run.",
    input: z.object({
      agent: nameSchema,
      key: plainText(300).min(1),
      folder: z.string().optional().describe("The folder that a new run works in."),
      skipRevoked: z.boolean().default(false).describe("If that run was revoked, take KEY#2, then KEY#3, and so on."),
    }),
    keepResult: ({ id }: { id: string; key: string; token: string }) => ({ id }),
    run({ agent, key: wanted, folder, skipRevoked }, call) {
      kernel.identity.preview(agent);
      const principal = { kind: "agent", name: agent } as const;
      return call.commit(async (tx) => {
        for (let count = 1; ; count++) {
          const key = count === 1 ? wanted : `${wanted}#${count}`;
          const token = kernel.keys.runToken(agent, key);
          const id = await issueCredential(tx, { principal, runKey: runKeyOf(agent, key), token, folder, note: key });
          if (!skipRevoked || (await loadChain(tx.db, id))[0]?.revokedAt === undefined) return { id, key, token };
        }
      });
    },
  }),
  defineAction({
    ...OPERATOR_READ,
    name: "list_tokens",
    description: "Credentials and runs, newest first. Tokens themselves are not stored.",
    input: z.object({
      agent: nameSchema.optional(),
      revoked: z.boolean().default(false),
      limit: z.int().min(1).max(1000).default(100),
    }),
    async run({ agent, revoked, limit }) {
      let query = kernel.store.db.selectFrom("credentials").selectAll().where("id", "not in", [OPERATOR, ANONYMOUS]);
      if (agent) query = query.where("agent", "=", agent);
      if (!revoked) query = query.where("revoked_at", "is", null);
      const rows = await query.orderBy("created_at", "desc").limit(limit).execute();
      return rows.map((row) => ({ ...credentialOf(row), agent: row.agent }));
    },
  }),
  defineAction({
    ...OPERATOR_CREDENTIALS,
    name: "revoke_token",
    description: "Revoke a credential and all its descendants, and cancel their calls.",
    input: z.object({
      id: idSchema.refine((id) => id !== OPERATOR && id !== ANONYMOUS, "This credential is built in"),
    }),
    run: ({ id }, call) => call.commit((tx) => revokeCredential(tx, id).then(() => ({ id }))),
  }),
  defineAction({
    ...OPERATOR_RECORD,
    name: "clear_labels",
    description: "Remove a run's flow labels.",
    input: z.object({ run: idSchema }),
    run: ({ run }, call) => call.commit((tx) => labelRun(tx, run, "clear").then(() => ({ run }))),
  }),
];
