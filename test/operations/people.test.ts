import Provider from "oidc-provider";
import { expect, test } from "vitest";
import { demoFeature } from "../support/demo-feature.ts";
import { serveHttp } from "../support/http.ts";
import { makeProject, refusal, startProject } from "../support/project.ts";

test("the log says which named operator approved, also from another machine", async () => {
  const config = {
    roles: { staff: { ask: ["send"] } },
    agents: { coder: { roles: ["staff"] } },
    approvals: { holdSeconds: 0 },
  };
  const node = await startProject({ config, ...demoFeature() });
  const token = (await node.project.cli(["operator", "add", "on-call"])).stdout.trim();
  const { approvalId } = (await refusal((await node.agent("coder")).call("send"))).details;
  const elsewhere = makeProject({ env: { AMBIT_URL: node.url, AMBIT_OPERATOR_TOKEN: token } });
  expect((await elsewhere.cli(["approve", approvalId])).code).toBe(0);
  expect((await elsewhere.cli(["log", "--action", "approve", "--json"])).json()).toMatchObject({
    agent: "on-call",
    kind: "person",
  });
  await node.project.cli(["operator", "remove", "on-call"]);
  expect((await elsewhere.cli(["inbox"])).stderr).toContain("revoked");
});

test("a listed, verified account signs in through an OpenID Connect provider, and no other does", async () => {
  let provider;
  let account;
  const issuer = await serveHttp(async (request, response) => {
    if (!request.url.startsWith("/interaction")) return provider.callback()(request, response);
    const grant = new provider.Grant({ accountId: account, clientId: "ambit" });
    grant.addOIDCScope("openid email");
    await provider.interactionFinished(request, response, {
      login: { accountId: account },
      consent: { grantId: await grant.save() },
    });
  });
  const login = {
    issuer: issuer.url,
    clientId: "ambit",
    clientSecret: "${SECRET}",
    operators: ["Lead@example.org", "unverified@example.org"],
  };
  const node = await startProject({ config: { login }, env: { SECRET: "made-up-secret" } });
  provider = new Provider(issuer.url, {
    clients: [{ client_id: "ambit", client_secret: "made-up-secret", redirect_uris: [`${node.url}/login/callback`] }],
    claims: { email: ["email", "email_verified"] },
    features: { devInteractions: { enabled: false } },
    findAccount: (_, sub) => ({
      accountId: sub,
      claims: () => ({ sub, email: sub, email_verified: !sub.startsWith("unverified") }),
    }),
  });
  /** Follows redirects as a browser would, and stops at the console. */
  const signIn = async (email, forget) => {
    account = email;
    const cookies = new Map();
    for (let url = `${node.url}/login`; ; ) {
      const response = await fetch(url, { redirect: "manual", headers: { cookie: [...cookies.values()].join("; ") } });
      for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
      cookies.delete(forget);
      if (!response.headers.has("location")) return response.status;
      url = new URL(response.headers.get("location"), url).href;
      if (url.includes("#sign-in=")) return url.split("#sign-in=")[1];
    }
  };
  expect([
    await signIn("other@example.org"),
    await signIn("unverified@example.org"),
    await signIn("lead@example.org", "ambit_login"),
  ]).toEqual([403, 403, 401]);
  const { token } = await (
    await node.as(await signIn("lead@example.org")).http("/console/session", { body: {} })
  ).json();
  expect(await node.as(token).call("whoami")).toMatchObject({ name: "lead@example.org", kind: "person" });
  await node.apply({ login: { ...login, operators: ["other@example.org"] } });
  expect((await refusal(node.as(token).call("whoami"))).status).toBe(401);
});
