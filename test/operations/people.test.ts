import { once } from "node:events";
import { connect } from "node:net";
import { createServer } from "node:tls";
import Provider from "oidc-provider";
import { expect, onTestFinished, test } from "vitest";
import { demoFeature } from "../support/demo-feature.ts";
import { serveHttp } from "../support/http.ts";
import { makeProject, refusal, startProject } from "../support/project.ts";
import { openssl, selfSigned } from "../support/tls.ts";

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
  const savedOnWindows = { AMBIT_URL: `${node.url}/\r`, AMBIT_OPERATOR_TOKEN: `${token}\r` };
  expect((await elsewhere.cli(["inbox"], { env: savedOnWindows })).code).toBe(0);
  const own = await startProject({ config: {} });
  expect((await own.project.cli(["halt"], { env: { AMBIT_URL: node.url } })).stderr).toContain("AMBIT_OPERATOR_TOKEN");
  expect(await own.log({ action: "halt" })).toEqual([]);
  await node.project.cli(["operator", "remove", "on-call"]);
  expect((await elsewhere.cli(["inbox"])).stderr).toContain("revoked");
});

test.skipIf(!openssl)("commands reach a node behind a TLS proxy, and only if its certificate is trusted", async () => {
  const node = await startProject({ config: {} });
  const { token } = await node.operator.call("add_operator", { name: "on-call" });
  const { tls, certFile } = selfSigned(node.project.root);
  const proxy = createServer(tls, (socket) => {
    const upstream = connect(Number(new URL(node.url).port), "127.0.0.1");
    for (const [from, to] of [
      [socket, upstream],
      [upstream, socket],
    ])
      from.on("error", () => to.destroy()).pipe(to);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());
  const AMBIT_URL = `https://127.0.0.1:${proxy.address().port}`;
  const elsewhere = makeProject({ env: { AMBIT_URL, AMBIT_OPERATOR_TOKEN: token } });
  const list = (env) => elsewhere.cli(["operator", "list"], { env });
  expect((await list({ NODE_EXTRA_CA_CERTS: certFile })).stdout).toContain("on-call");
  expect((await list()).code).toBe(1);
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
