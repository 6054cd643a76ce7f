import { z } from "zod";
import { runKeyOf } from "../../platform/keys.ts";
import { SECRET_NAME } from "../../platform/secrets.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { defineAction } from "../action.ts";
import { budgetSchema, usageOf } from "../budget.ts";
import { ANONYMOUS, OPERATOR } from "../config/core.ts";
import { unknownName } from "../config/document.ts";
import { nameSchema } from "../config/settings.ts";
import type { Kernel } from "../feature.ts";
import { credentialOf, issueCredential, labelRun, newToken, revokeCredential } from "../identity/credentials.ts";
import { idSchema, OPERATOR_CREDENTIALS, OPERATOR_READ, OPERATOR_RECORD, plainText } from "./common.ts";

const secretName = z.string().regex(SECRET_NAME, "Use letters, digits and _, and start with no digit");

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
    }),
    keepResult: ({ id }: { id: string; token: string }) => ({ id }),
    run({ agent, key, folder }, call) {
      kernel.identity.preview(agent);
      const [runKey, token] = [runKeyOf(agent, key), kernel.keys.runToken(agent, key)];
      const principal = { kind: "agent", name: agent } as const;
      return call.commit(async (tx) => ({
        id: await issueCredential(tx, { principal, runKey, token, folder, note: key }),
        token,
      }));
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
  defineAction({
    ...OPERATOR_READ,
    name: "list_agents",
    description: "Each configured agent with its roles, offered actions, switch and spend.",
    input: z.object({}),
    run: () =>
      Promise.all(
        Object.keys(kernel.config.agents).map(async (name) => {
          const agent = kernel.identity.preview(name);
          const granted = kernel.catalog
            .all()
            .map((action) => ({ name: action.name, group: action.group, ...agent.grant(action) }));
          return {
            name,
            did: agent.did,
            type: agent.type.name,
            roles: [...agent.roles],
            control: agent.control,
            actions: granted.filter(({ decision }) => decision !== "deny"),
            budget: await usageOf(kernel.store.db, agent.accounts, kernel.now()),
          };
        }),
      ),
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
  defineAction({
    ...OPERATOR_READ,
    name: "list_secrets",
    description: "The names in the secret store.",
    input: z.object({}),
    run: () => kernel.secrets.names(),
  }),
  defineAction({
    ...OPERATOR_CREDENTIALS,
    effect: "act",
    name: "set_secret",
    description: "Store a secret for the configuration to refer to, or with a null value delete it.",
    input: z.object({ name: secretName, value: z.string().max(65_536).nullable() }),
    keepInput: ({ name }) => ({ name }),
    async run({ name, value }, call) {
      if (value === null) kernel.secrets.delete(name);
      else kernel.secrets.set(name, value);
      await call.commit((tx) => tx.announce("secret", name));
      return { name };
    },
  }),
];
