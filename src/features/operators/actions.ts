import { z } from "zod";
import { defineAction } from "../../kernel/action.ts";
import { OPERATOR_CREDENTIALS, OPERATOR_READ } from "../../kernel/actions/common.ts";
import { ANONYMOUS, OPERATOR } from "../../kernel/config/core.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { credentialOf, issueCredential, newToken, revokeCredential } from "../../kernel/identity/credentials.ts";
import type { Db } from "../../platform/store/store.ts";
import { AmbitError } from "../../protocols/problem.ts";

const operatorName = z
  .string()
  .regex(/^[\p{L}\p{N}][\p{L}\p{M}\p{N}_.@+-]{0,127}$/u, "Use a name or an email address, with no spaces")
  .refine((name) => name !== OPERATOR && name !== ANONYMOUS, "This name is reserved");

/** The live root credentials of named people. */
export async function operatorCredentials(db: Db, now: number): Promise<{ id: string; name: string; note?: string }[]> {
  const rows = await db
    .selectFrom("credentials")
    .selectAll()
    .where("parent", "is", null)
    .where("revoked_at", "is", null)
    .where("terms", "like", '%"kind":"person"%')
    .execute();
  return rows
    .map(credentialOf)
    .flatMap(({ id, principal, expiresAt = Number.POSITIVE_INFINITY, note }) =>
      principal?.kind === "person" && id !== OPERATOR && expiresAt > now ? { id, name: principal.name, note } : [],
    );
}

export const operatorActions = (kernel: Kernel) => [
  defineAction({
    ...OPERATOR_CREDENTIALS,
    name: "add_operator",
    description:
      "Issue a token for a named person, who can do all that the operator can. The log then says who decided.",
    input: z.object({ name: operatorName }),
    keepResult: ({ id }: { id: string; token: string }) => ({ id }),
    run({ name }, call) {
      if (Object.hasOwn(kernel.config.agents, name))
        throw new AmbitError("conflict", `"${name}" is an agent. Choose another name.`);
      const token = newToken();
      return call.commit(async (tx) => ({
        id: await issueCredential(tx, { principal: { kind: "person", name }, token }),
        token,
      }));
    },
  }),
  defineAction({
    ...OPERATOR_CREDENTIALS,
    name: "remove_operator",
    description: "Revoke a named person's tokens and sessions.",
    input: z.object({ name: operatorName }),
    run: ({ name }, call) =>
      call.commit(async (tx) => {
        const own = (await operatorCredentials(tx.db, tx.now)).filter((each) => each.name === name);
        if (own.length === 0) throw new AmbitError("not_found", `There is no operator "${name}".`);
        for (const { id } of own) await revokeCredential(tx, id);
        return { name, revoked: own.length };
      }),
  }),
  defineAction({
    ...OPERATOR_READ,
    name: "list_operators",
    description: "The named people who hold a token or a session.",
    input: z.object({}),
    async run() {
      const names = (await operatorCredentials(kernel.store.db, kernel.now())).map(({ name }) => name);
      return [...new Set(names)].sort().map((name) => ({ name, tokens: names.filter((each) => each === name).length }));
    },
  }),
];
