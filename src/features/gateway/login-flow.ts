/** The authorization code flow that `ambit login` starts. The official SDK does the protocol. */
import { hash, randomUUID } from "node:crypto";
import type { AuthOptions, OAuthClientProvider } from "@modelcontextprotocol/client";
import { z } from "zod";
import { type Call, defineAction, type Signatures } from "../../kernel/action.ts";
import { OPERATOR_RECORD, plainText } from "../../kernel/actions/common.ts";
import { unknownName } from "../../kernel/config/document.ts";
import { publicUrl } from "../../kernel/config/server.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { outcomeFor, type Routes } from "../../kernel/routes.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import { clip, visibleLine } from "../../protocols/text.ts";
import { LOGIN, Login, loginKey, type StoredLogin } from "./login.ts";
import { gatewaySettings } from "./settings.ts";

const CALLBACK_PATH = "/oauth/callback";
const ATTEMPT_MS = 10 * 60_000;

interface Attempt extends StoredLogin {
  readonly server: string;
  readonly serverUrl: string;
  readonly redirect: string;
  verifier?: string;
  authorizationUrl?: string;
}

/** Runs one leg of the flow. What the SDK learns is written into `attempt`. */
async function advance(login: Login, attempt: Attempt, state: string, options: Partial<AuthOptions>): Promise<void> {
  const { auth, extractWWWAuthenticateParams } = await import("@modelcontextprotocol/client");
  const keep = (values: Partial<Attempt>): void => void Object.assign(attempt, values);
  const provider: OAuthClientProvider = {
    redirectUrl: attempt.redirect,
    clientMetadata: {
      client_name: "Ambit",
      redirect_uris: [attempt.redirect],
      grant_types: ["authorization_code", "refresh_token"],
      response_types: ["code"],
      token_endpoint_auth_method: "none",
    },
    // The SDK would warn on standard error of a configured client, whose provider `login_server` checks itself.
    sdkLogger: { warn() {} },
    state: () => state,
    clientInformation: () => attempt.client,
    saveClientInformation: (client) => keep({ client }),
    tokens: () => undefined,
    saveTokens: (tokens) => keep({ tokens }),
    codeVerifier: () => attempt.verifier ?? "",
    saveCodeVerifier: (verifier) => keep({ verifier }),
    discoveryState: () => attempt.discovery,
    saveDiscoveryState: (discovery) => keep({ discovery }),
    redirectToAuthorization: ({ href }) => keep({ authorizationUrl: href }),
  };
  const challenge = async (): Promise<Partial<AuthOptions>> => {
    const headers = { "content-type": "application/json", accept: "application/json, text/event-stream" };
    const response = await login.fetch(login.url, {
      method: "POST",
      headers,
      body: '{"jsonrpc":"2.0","id":0,"method":"ping"}',
    });
    await response.body?.cancel();
    const { resourceMetadataUrl, scope } = extractWWWAuthenticateParams(response);
    return { resourceMetadataUrl, scope: options.scope ?? scope };
  };
  try {
    const hints = attempt.discovery ? {} : await challenge();
    await auth(provider, { ...options, ...hints, serverUrl: login.url, fetchFn: login.fetch });
  } catch (cause) {
    const message = `The login to "${login.server}" failed. ${clip(messageOf(cause), 400)}`;
    throw new AmbitError("login_failed", message, { status: 502, cause });
  }
}

function configured(kernel: Kernel, server: string) {
  const { mcpServers } = kernel.config.read(gatewaySettings);
  const settings = Object.hasOwn(mcpServers, server) ? mcpServers[server] : undefined;
  if (!settings) throw new AmbitError("not_found", unknownName("server", server, Object.keys(mcpServers)));
  if (!settings.url || Object.keys(settings.headers).some((name) => /^authorization$/i.test(name)))
    throw new AmbitError("invalid_input", "Only a server with a url and no Authorization header has a login.");
  return { url: kernel.secrets.expand(settings.url), ...settings.oauth };
}

const digestOf = (state: string): string => hash("sha256", state);
const ACT = { ...OPERATOR_RECORD, actionType: "ModifyCredentials", effect: "act" } as const;
const named = z.object({ server: plainText(64) });

function announce(kernel: Kernel, call: Call, server: string): Promise<{ server: string }> {
  return call.commit(async (tx) => {
    await kernel.inbox.withdraw(tx, loginKey(server));
    tx.announce(LOGIN, server);
    return { server };
  });
}

export const loginActions = (kernel: Kernel) => [
  defineAction({
    ...ACT,
    name: "login_server",
    description: "Begin an OAuth login to an upstream server. Gives the address to open in a browser.",
    input: named,
    keepResult: () => ({}),
    async run({ server }, call) {
      const { url, clientId, clientSecret, scopes } = configured(kernel, server);
      const client_secret = clientSecret && kernel.secrets.expand(clientSecret);
      const client = clientId ? { client_id: kernel.secrets.expand(clientId), client_secret } : undefined;
      const attempt: Attempt = { server, serverUrl: url, redirect: publicUrl(kernel) + CALLBACK_PATH, client };
      const state = randomUUID();
      const login = new Login(kernel, server, url);
      await advance(login, attempt, state, { scope: scopes });
      if (client_secret && login.provider && login.provider !== attempt.discovery?.authorizationServerUrl) {
        const message = `The server now names another provider, which would be sent your clientSecret. To accept that: ambit logout ${server}`;
        throw new AmbitError("login_failed", message, { status: 409 });
      }
      if (!attempt.authorizationUrl || !/^https?:/.test(attempt.authorizationUrl))
        throw new AmbitError("login_failed", "The server's provider gave no web address to log in at.", {
          status: 502,
        });
      await call.commit(async ({ db, now }) => {
        await db.deleteFrom("login_attempts").where("expires_at", "<", now).execute();
        const data = kernel.secrets.seal(JSON.stringify(attempt), state);
        const row = { state: digestOf(state), credential: call.caller.run, data, expires_at: now + ATTEMPT_MS };
        await db.insertInto("login_attempts").values(row).execute();
      });
      return { url: attempt.authorizationUrl, since: (await kernel.log.head()).size };
    },
  }),
  defineAction({
    ...ACT,
    name: "finish_server_login",
    description: "Complete a login with the query that the provider sent the browser back with.",
    unlisted: true,
    input: z.looseObject({ state: z.string(), code: z.string().optional(), iss: z.string().optional() }),
    keepInput: () => ({}),
    async run({ state, code, iss, error }, call) {
      const row = await call.commit(({ db, now }) =>
        db
          .deleteFrom("login_attempts")
          .where("state", "=", digestOf(state))
          .where("expires_at", ">", now)
          .returning("data")
          .executeTakeFirst(),
      );
      if (!row) throw new AmbitError("not_found", "This login is unknown, finished or expired.");
      const attempt = JSON.parse(kernel.secrets.unseal(row.data, state)) as Attempt;
      call.annotate({ server: attempt.server });
      if (!code) throw new AmbitError("login_failed", `The provider refused the login (${clip(String(error), 100)}).`);
      const login = new Login(kernel, attempt.server, attempt.serverUrl);
      await advance(login, attempt, state, { authorizationCode: code, iss });
      login.save({ discovery: attempt.discovery, client: attempt.client, tokens: attempt.tokens });
      return announce(kernel, call, attempt.server);
    },
  }),
  defineAction({
    ...ACT,
    name: "logout_server",
    description: "Forget the OAuth tokens of an upstream server.",
    input: named,
    run({ server }, call) {
      new Login(kernel, server, configured(kernel, server).url).save(undefined);
      return announce(kernel, call, server);
    },
  }),
];

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof loginActions> {}
}

/** The browser comes back with no token. Its `state` shows whose login this is, and the action runs as that person. */
export function loginRoutes(kernel: Kernel, app: Routes): void {
  app.get(CALLBACK_PATH, async (c) => {
    const query = c.req.query();
    const attempt = await kernel.store.db
      .selectFrom("login_attempts")
      .select("credential")
      .where("state", "=", digestOf(query.state ?? ""))
      .executeTakeFirst();
    const headers = { "cache-control": "no-store", "x-content-type-options": "nosniff" };
    if (!attempt)
      return c.text("This login is unknown or finished. Begin again with: ambit login SERVER", 400, headers);
    const outcome = await outcomeFor(c, "finish_server_login", query, { as: attempt });
    if (outcome.ok) return c.text("Ambit is logged in. You can close this tab.", 200, headers);
    return c.text(visibleLine(outcome.error.message), 400, headers);
  });
}
