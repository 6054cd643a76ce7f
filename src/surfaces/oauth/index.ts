import { z } from "zod";
import type { Signatures } from "../../kernel/action.ts";
import type { Feature } from "../../kernel/feature.ts";
import { jsonBody, outcomeFor, type RouteContext } from "../../kernel/routes.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { addressUsed } from "../http/guards.ts";
import { register } from "./clients.ts";
import { consentActions, consentUrl } from "./consent.ts";
import { grantActions, grantMigrations, grantOf, invalidGrant, secretOf, tokenRequest } from "./grants.ts";
import { checkResource, parameters, parseAs, RESOURCE_PATH, SCOPE, TOKEN_PATH } from "./protocol.ts";

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof consentActions> {}
}

const GRANT_TYPES = ["authorization_code", "refresh_token"];
const MAX_FORM_LENGTH = 65_536;

const issuerOf = (c: RouteContext): string => addressUsed(c.get("kernel"), new URL(c.req.url).host);

/** Answers in OAuth's own error format (RFC 6749 §5.2), and keeps answers out of caches. */
const endpoint = (handler: (c: RouteContext) => Promise<Response>) => async (c: RouteContext) => {
  c.header("cache-control", "no-store");
  try {
    return await handler(c);
  } catch (error) {
    if (!(error instanceof AmbitError)) throw error;
    const code = error.code === "malformed_json" ? "invalid_client_metadata" : error.code;
    return c.json({ error: code, error_description: error.message }, error.status as 400);
  }
};

async function formOf(c: RouteContext): Promise<Record<string, string>> {
  const text = await c.req.text();
  if (text.length > MAX_FORM_LENGTH) throw new AmbitError("invalid_request", "The request is over 64 KB.");
  return parameters(text);
}

/** Calls an action as the grant that `secret` proves. Gives nothing if there is no such grant any more. */
async function asGrant(c: RouteContext, secret: string, action: string, input: unknown): Promise<unknown> {
  const credential = await grantOf(c.get("kernel").store.db, secret);
  if (!credential) return undefined;
  const outcome = await outcomeFor(c, action, input, { as: { credential }, via: "oauth" });
  if (outcome.ok) return outcome.result;
  if (["unauthenticated", "invalid_grant"].includes(outcome.error.code)) return undefined;
  // A halt can be lifted, so the client should keep its tokens.
  throw new AmbitError("temporarily_unavailable", outcome.error.message, { status: 503 });
}

async function token(c: RouteContext): Promise<Response> {
  const form = await formOf(c);
  if (form.grant_type && !GRANT_TYPES.includes(form.grant_type))
    throw new AmbitError("unsupported_grant_type", `Use ${GRANT_TYPES.join(" or ")}.`);
  const request = parseAs("invalid_request", tokenRequest, form);
  checkResource(form.resource, issuerOf(c));
  const tokens = await asGrant(c, secretOf(request), "redeem_oauth_grant", request);
  if (!tokens || tokens === "reused") throw invalidGrant();
  return c.json(tokens);
}

/** RFC 7009: an unknown token gets the same answer as a known one. */
async function revoke(c: RouteContext): Promise<Response> {
  const form = parseAs("invalid_request", z.object({ token: z.string() }), await formOf(c));
  await asGrant(c, form.token, "revoke_oauth_grant", {});
  return c.json({});
}

/** An OAuth 2.1 authorization server for `/mcp`, so that a client needs only the URL. */
export const oauth: Feature = {
  name: "oauth",
  migrations: grantMigrations,
  create: (kernel) => ({
    actions: [...consentActions(kernel), ...grantActions],
    publicRoutes(app) {
      const wellKnown = (name: string): string[] => [`/.well-known/${name}`, `/.well-known/${name}${RESOURCE_PATH}`];
      app.on("GET", wellKnown("oauth-protected-resource"), (c) =>
        c.json({
          resource: issuerOf(c) + RESOURCE_PATH,
          authorization_servers: [issuerOf(c)],
          bearer_methods_supported: ["header"],
          scopes_supported: [SCOPE],
        }),
      );
      app.on("GET", wellKnown("oauth-authorization-server"), (c) => {
        const issuer = issuerOf(c);
        return c.json({
          issuer,
          authorization_endpoint: `${issuer}/oauth/authorize`,
          token_endpoint: issuer + TOKEN_PATH,
          registration_endpoint: `${issuer}/oauth/register`,
          revocation_endpoint: `${issuer}/oauth/revoke`,
          response_types_supported: ["code"],
          grant_types_supported: GRANT_TYPES,
          code_challenge_methods_supported: ["S256"],
          token_endpoint_auth_methods_supported: ["none"],
          revocation_endpoint_auth_methods_supported: ["none"],
          scopes_supported: [SCOPE],
          client_id_metadata_document_supported: true,
          authorization_response_iss_parameter_supported: true,
        });
      });
      app.post(
        "/oauth/register",
        endpoint(async (c) => c.json(register(kernel, await jsonBody(c)), 201)),
      );
      app.get(
        "/oauth/authorize",
        endpoint(async (c) => c.redirect(await consentUrl(kernel, issuerOf(c), parameters(new URL(c.req.url).search)))),
      );
      app.post(TOKEN_PATH, endpoint(token));
      app.post("/oauth/revoke", endpoint(revoke));
    },
  }),
};
