/** Signing in to the console through an OpenID Connect provider. Loaded on first use. */
import { deleteCookie, getCookie, setCookie } from "hono/cookie";
import * as oidc from "openid-client";
import { publicUrl } from "../../kernel/config/server.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { resultOf } from "../../kernel/gate/request.ts";
import { issueCredential } from "../../kernel/identity/credentials.ts";
import type { RouteContext } from "../../kernel/routes.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { LOGIN_NOTE, type Login } from "./settings.ts";

const COOKIE = "ambit_login";
const FLOW_SECONDS = 600;
const SESSION_MS = 12 * 3_600_000;

/** What the callback must check. It travels sealed in the browser's cookie, so any replica can finish the flow. */
interface Flow {
  readonly pkceCodeVerifier: string;
  readonly expectedState: string;
  readonly expectedNonce: string;
  readonly until: number;
}

const discovered = new WeakMap<Login, Promise<oidc.Configuration>>();

function provider(kernel: Kernel, login: Login): Promise<oidc.Configuration> {
  // The settings allow plain HTTP only on loopback.
  const execute = [
    oidc.enableNonRepudiationChecks,
    ...(login.issuer.startsWith("http:") ? [oidc.allowInsecureRequests] : []),
  ];
  const secret = login.clientSecret && kernel.secrets.expand(login.clientSecret);
  const found =
    discovered.get(login) ??
    oidc
      .discovery(
        new URL(login.issuer),
        login.clientId,
        undefined,
        secret ? oidc.ClientSecretBasic(secret) : oidc.None(),
        { execute },
      )
      .catch((cause: unknown) => {
        discovered.delete(login);
        throw new AmbitError("unavailable", "The sign-in provider cannot be reached.", { cause });
      });
  discovered.set(login, found);
  return found;
}

const callbackUrl = (kernel: Kernel): string => `${publicUrl(kernel)}/login/callback`;

export async function beginLogin(kernel: Kernel, login: Login, c: RouteContext): Promise<Response> {
  const flow: Flow = {
    pkceCodeVerifier: oidc.randomPKCECodeVerifier(),
    expectedState: oidc.randomState(),
    expectedNonce: oidc.randomNonce(),
    until: kernel.now() + FLOW_SECONDS * 1000,
  };
  const url = oidc.buildAuthorizationUrl(await provider(kernel, login), {
    redirect_uri: callbackUrl(kernel),
    scope: "openid email",
    state: flow.expectedState,
    nonce: flow.expectedNonce,
    code_challenge: await oidc.calculatePKCECodeChallenge(flow.pkceCodeVerifier),
    code_challenge_method: "S256",
  });
  const secure = callbackUrl(kernel).startsWith("https:");
  setCookie(c, COOKIE, kernel.secrets.seal(JSON.stringify(flow), COOKIE), {
    httpOnly: true,
    sameSite: "Lax",
    path: "/login",
    maxAge: FLOW_SECONDS,
    secure,
  });
  return c.redirect(url.href);
}

async function verifiedEmail(kernel: Kernel, login: Login, c: RouteContext): Promise<string | undefined> {
  const { until, ...checks } = JSON.parse(kernel.secrets.unseal(getCookie(c, COOKIE) ?? "", COOKIE)) as Flow;
  if (kernel.now() > until) throw new Error("The sign-in took too long.");
  const config = await provider(kernel, login);
  const tokens = await oidc.authorizationCodeGrant(
    config,
    new URL(callbackUrl(kernel) + new URL(c.req.url).search),
    checks,
  );
  const fromToken = tokens.claims();
  const claims = fromToken?.email
    ? fromToken
    : await oidc.fetchUserInfo(config, tokens.access_token, fromToken?.sub ?? "");
  return claims.email_verified === true && typeof claims.email === "string" ? claims.email.toLowerCase() : undefined;
}

export async function finishLogin(kernel: Kernel, login: Login, c: RouteContext): Promise<Response> {
  const name = await verifiedEmail(kernel, login, c).catch((cause: unknown) => {
    throw new AmbitError("unauthenticated", "The sign-in could not be checked. Start again at /login.", { cause });
  });
  if (!name || !login.operators.includes(name)) {
    throw new AmbitError("forbidden", "This account has no verified email address that login.operators lists.");
  }
  const credential = await kernel.commit((tx) =>
    issueCredential(tx, { principal: { kind: "person", name }, note: LOGIN_NOTE, expiresAt: tx.now + SESSION_MS }),
  );
  const link = await resultOf(kernel.gate, {
    as: { credential },
    action: "create_console_link",
    input: {},
    via: "login",
  });
  deleteCookie(c, COOKIE, { path: "/login" });
  return c.redirect(link.url);
}
