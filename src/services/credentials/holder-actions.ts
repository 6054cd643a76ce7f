import { z } from "zod";
import { defineAction } from "../../kernel/action.ts";
import { plainText } from "../../kernel/actions/common.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { rolesForCredential, SELF } from "../../kernel/identity/claims.ts";
import type { Principal } from "../../kernel/identity/credentials.ts";
import type { DecisionHandler } from "../../kernel/inbox/inbox.ts";
import type { Db } from "../../platform/store/store.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { attach, checkUseful, fixedTypeOf, sortCredentials } from "./claims.ts";
import type { Issuer } from "./issuer.ts";
import { credentialList } from "./login.ts";
import { didSchema, type Verifier } from "./verifier.ts";

const FOR_HOLDERS = {
  actionType: "RequestCredential",
  effect: "record",
  unlisted: true,
  offeredTo: ({ kind, chain }: Caller) => kind === "agent" && chain[0]?.principal !== undefined,
} as const;

const REQUESTED_FOR_SECONDS = 86_400;
const DENIAL_STANDS_MS = 3_600_000;

interface Request {
  readonly run: string;
  readonly subject: string;
  readonly type: string;
  readonly agentType: string | undefined;
  readonly claims: Record<string, unknown> | undefined;
}

const typeOf = ({ chain, config }: Caller): string | undefined => fixedTypeOf(chain[0]?.principal as Principal, config);

/** Issues what a person approved, and gives it to the run that asked. */
export const grantRequest =
  (issuer: () => Issuer): DecisionHandler =>
  async (tx, { status }, data) => {
    if (status !== "approved") return;
    const { run, agentType, ...wanted } = data as Request;
    const document = await issuer().issue(tx, { ...wanted, validForSeconds: REQUESTED_FOR_SECONDS });
    const { id, type: types, validUntil } = document;
    const held = {
      id,
      types,
      issuer: SELF,
      subject: {},
      validUntil: Date.parse(validUntil),
      needsRechecking: false,
      document,
    };
    await attach(tx, run, { held: [held], type: agentType });
  };

async function checkMayAsk(db: Db, now: number, key: string, { name, config }: Caller): Promise<void> {
  const recent = db
    .selectFrom("inbox")
    .select("reason")
    .where("key", "=", key)
    .where("created_at", ">", now - DENIAL_STANDS_MS);
  const denied = await recent.where("status", "=", "denied").executeTakeFirst();
  if (denied)
    throw new AmbitError(
      "approval_denied",
      `A person denied this request${denied.reason ? `: ${JSON.parse(denied.reason)}` : "."}`,
    );
  const open = db.selectFrom("inbox").select("id").where("status", "=", "pending").where("expires_at", ">", now);
  // Counted for all together, since anyone can make more DIDs.
  if (
    (await open.where("kind", "=", "credential").where("key", "!=", key).execute()).length >=
    config.limits.pendingApprovals
  )
    throw new AmbitError(
      "too_many_pending",
      `Too many requests wait for a person to take one from ${name}. Try later.`,
      { status: 429 },
    );
}

export const holderActions = (kernel: Kernel, issuer: () => Issuer, verifier: () => Verifier) => [
  defineAction({
    ...FOR_HOLDERS,
    name: "present_credentials",
    group: "context",
    description: "Present verifiable credentials about your DID. Those that verify add their roles to this run.",
    input: z.object({ credentials: credentialList }),
    async run({ credentials }, call) {
      const { caller } = call;
      const sorted = await sortCredentials(verifier(), caller.config, credentials, {
        holder: caller.did,
        type: typeOf(caller),
      });
      const held = sorted.held.filter(
        (each) => !caller.claims.some(({ id, issuer }) => id === each.id && issuer === each.issuer),
      );
      return call.commit(async (tx) => {
        await attach(tx, caller.run, { ...sorted, held });
        return { accepted: sorted.held.map(({ id }) => id), rejected: sorted.rejected };
      });
    },
  }),
  defineAction({
    ...FOR_HOLDERS,
    name: "request_credential",
    group: "credentials",
    description:
      "Ask a person for a credential, by its type or the name of a role. Once approved it counts for this run. Repeat the call to learn how it stands.",
    input: z.object({
      credentialType: plainText(200).min(1),
      issuerDID: didSchema.optional().describe("This node, which is also the default."),
      claims: z.record(z.string(), z.string().max(1000)).optional(),
      reason: z.string().max(4000).optional(),
      format: z.string().max(100).optional(),
      proofType: z.literal("ldp").optional(),
    }),
    async run({ credentialType: type, issuerDID, claims, reason }, call) {
      const { caller } = call;
      if (issuerDID && issuerDID !== issuer().did)
        throw new AmbitError(
          "invalid_input",
          `This node issues only as ${issuer().did}. Ask ${issuerDID} yourself, then present what it gives.`,
        );
      const held = caller.claims.find((claim) => claim.issuer === SELF && claim.types.includes(type));
      if (held) return { status: "issued", credentialId: held.id };
      const [agentType] = checkUseful(caller.config, { issuer: SELF, types: [type] }, typeOf(caller));
      const data: Request = { run: caller.run, subject: caller.did, type, agentType, claims };
      const roles = rolesForCredential(caller.config, SELF, type);
      const key = `credential:${caller.run}:${type}`;
      return call.commit(async (tx) => {
        await checkMayAsk(tx.db, tx.now, key, caller);
        const approvalId = await kernel.inbox.raise(tx, {
          kind: "credential",
          key,
          agent: caller.name,
          run: caller.run,
          action: "request_credential",
          input: { credentialType: type, roles, subject: caller.did, claims, reason },
          reasons: [
            { rule: "credential", message: `Approving gives this agent these roles for a day: ${roles.join(", ")}.` },
          ],
          expiresAt: tx.now + caller.config.approvals.expireMinutes * 60_000,
          data,
        });
        return { status: "pending", approvalId };
      });
    },
  }),
];
