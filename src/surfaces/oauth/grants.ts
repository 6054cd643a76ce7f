/**
 * A consent is two credentials. The grant has no token of its own: a code or a refresh token proves it, and it lasts
 * as long as they do. Its one child is the client's run, whose token each refresh replaces, so that the labels stay.
 */
import { hash } from "node:crypto";
import { z } from "zod";
import { defineAction } from "../../kernel/action.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import {
  findCredential,
  hashToken,
  issueCredential,
  loadChain,
  newToken,
  renewCredential,
  revokeCredential,
} from "../../kernel/identity/credentials.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import type { Migrations } from "../../platform/store/migrate.ts";
import type { Db, Tables } from "../../platform/store/store.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clientId } from "./clients.ts";
import { RESOURCE_PATH, SCOPE, TOKEN_PATH } from "./protocol.ts";

const CODE_MS = 60_000;
const ACCESS_SECONDS = 3600;
const REFRESH_MS = 30 * 86_400_000;

declare module "../../platform/store/store.ts" {
  interface Tables {
    /** Codes and refresh tokens. A used one stays until `keep_until`, so that its return is noticed. */
    oauth_secrets: {
      hash: string;
      credential: string;
      /** A digest of all that must be presented with it. */
      binding: string;
      used_at: number | null;
      keep_until: number;
    };
  }
}

export const grantMigrations: Migrations = {
  async "oauth-1"({ table, index }) {
    await table(
      "oauth_secrets",
      { hash: "text", credential: "text", binding: "text", used_at: "bigint?", keep_until: "bigint" },
      ["hash"],
    );
    await index("oauth_secrets", ["keep_until"]);
  },
};

export const tokenRequest = z.discriminatedUnion("grant_type", [
  z.object({
    grant_type: z.literal("authorization_code"),
    client_id: clientId,
    code: z.string(),
    code_verifier: z.string().regex(/^[\w.~-]{43,128}$/, "A verifier has 43 to 128 unreserved characters"),
    redirect_uri: z.string(),
  }),
  z.object({ grant_type: z.literal("refresh_token"), client_id: clientId, refresh_token: z.string() }),
]);

type TokenRequest = z.output<typeof tokenRequest>;

export const secretOf = (request: TokenRequest): string => ("code" in request ? request.code : request.refresh_token);

const bindingOf = (...parts: string[]): string => hash("sha256", JSON.stringify(parts));

function presentedBinding(request: TokenRequest): string {
  if (!("code" in request)) return bindingOf(request.client_id);
  return bindingOf(request.client_id, request.redirect_uri, hash("sha256", request.code_verifier, "base64url"));
}

async function newSecret({ db, now }: Tx, credential: string, binding: string): Promise<string> {
  const secret = newToken();
  await db.deleteFrom("oauth_secrets").where("keep_until", "<", now).execute();
  await db
    .insertInto("oauth_secrets")
    .values({ hash: hashToken(secret), credential, binding, used_at: null, keep_until: now + REFRESH_MS })
    .execute();
  return secret;
}

function rowOf(db: Db, secret: string): Promise<Tables["oauth_secrets"] | undefined> {
  return db.selectFrom("oauth_secrets").selectAll().where("hash", "=", hashToken(secret)).executeTakeFirst();
}

/** Gives the authorization code. */
export async function openGrant(
  tx: Tx,
  agent: string,
  clientName: string,
  request: { client_id: string; redirect_uri: string; code_challenge: string },
): Promise<string> {
  const grant = await issueCredential(tx, {
    principal: { kind: "agent", name: agent },
    note: `OAuth grant to ${clientName}`,
    audience: TOKEN_PATH,
    expiresAt: tx.now + CODE_MS,
  });
  return newSecret(tx, grant, bindingOf(request.client_id, request.redirect_uri, request.code_challenge));
}

/** The grant that a code, a refresh token or an access token belongs to. */
export async function grantOf(db: Db, secret: string): Promise<string | undefined> {
  const row = await rowOf(db, secret);
  if (row) return row.credential;
  const [, grant] = await loadChain(db, await findCredential(db, "token_hash", hashToken(secret)));
  return grant?.audience === TOKEN_PATH ? grant.id : undefined;
}

export const invalidGrant = (): AmbitError =>
  new AmbitError("invalid_grant", "The code or refresh token is not valid for this request. Authorize again.");

export interface Tokens {
  readonly access_token: string;
  readonly token_type: "Bearer";
  readonly expires_in: number;
  readonly refresh_token: string;
  readonly scope: string;
}

/** A secret that comes twice was copied, and the node cannot tell who holds the original. So the grant ends. */
async function redeem(tx: Tx, grant: string, request: TokenRequest): Promise<Tokens | "reused"> {
  const row = await rowOf(tx.db, secretOf(request));
  if (row?.credential !== grant || row.binding !== presentedBinding(request)) throw invalidGrant();
  if (row.used_at !== null) return revokeCredential(tx, grant).then(() => "reused");
  await tx.db.updateTable("oauth_secrets").set({ used_at: tx.now }).where("hash", "=", row.hash).execute();
  const terms = { parent: grant, audience: RESOURCE_PATH, note: "OAuth access", runKey: `oauth:${grant}` };
  const run = await issueCredential(tx, terms);
  if ((await loadChain(tx.db, run))[0]?.revokedAt !== undefined) throw invalidGrant();
  const token = newToken();
  await renewCredential(tx, grant, tx.now + REFRESH_MS);
  await renewCredential(tx, run, tx.now + ACCESS_SECONDS * 1000, token);
  return {
    access_token: token,
    token_type: "Bearer",
    expires_in: ACCESS_SECONDS,
    refresh_token: await newSecret(tx, grant, bindingOf(request.client_id)),
    scope: SCOPE,
  };
}

/** Only the token endpoints can act as a grant. They must work for an agent of any type, hence `Observe`. */
const AS_GRANT = {
  group: "oauth",
  actionType: "Observe",
  effect: "record",
  unlisted: true,
  whilePaused: true,
  offeredTo: (caller: Caller) => caller.audience === TOKEN_PATH,
  cost: () => ({}),
} as const;

function grantId(caller: Caller): string {
  if (AS_GRANT.offeredTo(caller)) return caller.run;
  throw new AmbitError("forbidden", `This action is reached only through ${TOKEN_PATH} and /oauth/revoke.`);
}

export const grantActions = [
  defineAction({
    ...AS_GRANT,
    name: "redeem_oauth_grant",
    description: "Exchange an authorization code or a refresh token for new tokens.",
    input: tokenRequest,
    keepInput: ({ grant_type }) => ({ grant_type }),
    keepResult: (result: Tokens | "reused") => ({ reused: result === "reused" }),
    failed: (result) => result === "reused",
    run: (request, call) => call.commit((tx) => redeem(tx, grantId(call.caller), request)),
  }),
  defineAction({
    ...AS_GRANT,
    name: "revoke_oauth_grant",
    description: "End an OAuth grant and its tokens, at its client's request.",
    input: z.object({}),
    run: (_, call) => call.commit((tx) => revokeCredential(tx, grantId(call.caller))),
  }),
];
