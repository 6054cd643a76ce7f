import { z } from "zod";
import { defineAction } from "../../kernel/action.ts";
import { OPERATOR_CREDENTIALS, PROTOCOL_READ, plainText } from "../../kernel/actions/common.ts";
import { nameSchema } from "../../kernel/config/settings.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { rolesForCredential, SELF } from "../../kernel/identity/claims.ts";
import { DID_PATTERN } from "../../protocols/did.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { withdraw } from "./claims.ts";
import { type Issued, type Issuer, issuedRow } from "./issuer.ts";
import type { Verifier } from "./verifier.ts";

export const noSuchCredential = (): AmbitError => new AmbitError("not_found", "There is no such credential.");

export const issuerActions = (kernel: Kernel, issuer: () => Issuer, verifier: () => Verifier) => [
  defineAction({
    ...OPERATOR_CREDENTIALS,
    name: "issue_credential",
    description: "Issue a W3C Verifiable Credential. It gives its roles to a run of its subject that presents it.",
    input: z.object({
      subject: plainText(300).describe("A DID, or the name of an agent."),
      type: nameSchema.describe("A type listed under issuers.self, the name of a role, or a type for other nodes."),
      validForSeconds: z
        .number()
        .positive()
        .max(1e9)
        .default(30 * 86_400),
      claims: z.record(z.string(), z.unknown()).optional(),
    }),
    run({ subject, ...wanted }, call) {
      const did = DID_PATTERN.test(subject) ? subject : kernel.identity.preview(subject).did;
      return call.commit((tx) => issuer().issue(tx, { ...wanted, subject: did }));
    },
  }),
  defineAction({
    ...OPERATOR_CREDENTIALS,
    name: "revoke_credential",
    description: "Revoke a credential that this node issued. Runs that presented it lose its roles at once.",
    input: z.object({ id: plainText(300) }),
    run: ({ id }, call) =>
      call.commit(async (tx) => {
        const row = await issuedRow(tx.db, id);
        if (!row) throw noSuchCredential();
        await tx.db
          .updateTable("issued_credentials")
          .set({ revoked_at: row.revoked_at ?? tx.now })
          .where("id", "=", id)
          .execute();
        await withdraw(tx, { issuer: SELF, id });
        return { id, status: "revoked" };
      }),
  }),
  defineAction({
    ...PROTOCOL_READ,
    name: "list_credentials",
    description: "The verifiable credentials that this node issued, newest first. An agent sees its own.",
    input: z.object({
      id: plainText(300).optional(),
      limit: z.int().min(1).max(1000).default(100),
      offset: z.int().min(0).default(0),
    }),
    async run({ id, limit, offset }, { caller }) {
      let query = kernel.store.db.selectFrom("issued_credentials").selectAll();
      if (id !== undefined) query = query.where("id", "=", id);
      if (caller.kind !== "person") query = query.where("subject", "=", caller.did);
      const rows = await query.orderBy("serial", "desc").limit(limit).offset(offset).execute();
      const credentials = rows.map(({ id, subject, document, revoked_at }) => {
        const credential = JSON.parse(document) as Issued;
        const status =
          revoked_at !== null ? "revoked" : Date.parse(credential.validUntil) <= kernel.now() ? "expired" : "valid";
        const roles = credential.type.flatMap((type) => rolesForCredential(caller.config, SELF, type));
        return { id, subject, status, roles, credential };
      });
      return { issuer: issuer().did, credentials };
    },
  }),
  defineAction({
    ...PROTOCOL_READ,
    name: "verify_credential",
    description: "Check a credential's issuer, dates, signature and status, and its holder if one is given.",
    input: z.object({ credential: z.unknown(), holder: z.string().optional() }),
    async run({ credential, holder }, { caller }) {
      try {
        const { issuer: by, types } = await verifier().verify(credential, { holder });
        return { verified: true as const, roles: types.flatMap((type) => rolesForCredential(caller.config, by, type)) };
      } catch (error) {
        if (!(error instanceof AmbitError)) throw error;
        return { verified: false as const, code: error.code, reason: error.message };
      }
    },
  }),
];
