import { execFileSync } from "node:child_process";
import { hash } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";
import { expect, onTestFinished, test } from "vitest";
import { CHROMIUM, expectSound, openBrowser, openConsole } from "../support/browser.ts";
import { demoFeature } from "../support/demo-feature.ts";
import { serveHttp } from "../support/http.ts";
import { codeOf, mcpOverHttp } from "../support/mcp.ts";
import { onBothStores } from "../support/postgres.ts";
import { findProgram } from "../support/programs.ts";
import { makeProject, movableClock, refusal, startProject } from "../support/project.ts";

const config = {
  roles: { staff: { allow: ["@demo"] } },
  agents: { coder: { roles: ["staff"] } },
  approvals: { holdSeconds: 0 },
};
const VERIFIER = "v".repeat(43);
const REDIRECT = "https://client.example/back";
const INVALID_GRANT = { status: 400, error: "invalid_grant" };

/** The flow by hand, so that each parameter can be got wrong. */
async function handClient(node, id) {
  const post = async (path, body) => {
    const response = await fetch(`${node.url}/oauth/${path}`, { method: "POST", body });
    return { status: response.status, ...(await response.json()) };
  };
  const register = (...redirect_uris) => post("register", JSON.stringify({ redirect_uris }));
  const client_id = id ?? (await register(REDIRECT, "http://127.0.0.1:5000/cb")).client_id;
  const form = (values) => new URLSearchParams({ client_id, ...values });
  const challenge = { code_challenge: hash("sha256", VERIFIER, "base64url"), code_challenge_method: "S256" };
  const authorize = (more) =>
    fetch(
      `${node.url}/oauth/authorize?${form({ response_type: "code", redirect_uri: REDIRECT, state: "s", ...challenge, ...more })}`,
      { redirect: "manual" },
    );
  const request = async (more) => new URL((await authorize(more)).headers.get("location")).searchParams.get("request");
  const answer = async (agent) =>
    new URL((await node.operator.call("answer_oauth_request", { request: await request(), agent })).redirect)
      .searchParams;
  const code = async () => (await answer("coder")).get("code");
  const exchange = (code, more) =>
    post(
      "token",
      form({ grant_type: "authorization_code", code, code_verifier: VERIFIER, redirect_uri: REDIRECT, ...more }),
    );
  return {
    register,
    authorize,
    request,
    answer,
    code,
    exchange,
    tokens: async () => exchange(await code()),
    refresh: ({ refresh_token }, more) => post("token", form({ grant_type: "refresh_token", refresh_token, ...more })),
    revoke: (token) => post("revoke", form({ token })),
    works: async ({ access_token }) => (await node.as(access_token).http("/mcp", { body: {} })).status !== 401,
  };
}

test.skipIf(!CHROMIUM)(
  "the official client connects with only the URL, and keeps its labels across a refresh",
  async () => {
    const clock = movableClock();
    const node = await startProject({ config, now: clock.now, ...demoFeature() });
    const page = await openConsole(node);
    const callback = await serveHttp((_, response) => response.end("done"));
    const kept = {};
    const provider = {
      redirectUrl: `${callback.url}/cb`,
      clientMetadata: { client_name: "Notebook", redirect_uris: [`${callback.url}/cb`] },
      redirectToAuthorization: (url) => page.goto(url.href),
    };
    for (const name of ["clientInformation", "tokens", "codeVerifier", "discoveryState"]) {
      provider[name] = () => kept[name];
      provider[`save${name[0].toUpperCase()}${name.slice(1)}`] = (value) => Object.assign(kept, { [name]: value });
    }
    // The client knows the node by another name than the operator's browser does.
    const transport = () =>
      new StreamableHTTPClientTransport(new URL(`${node.url.replace("127.0.0.1", "localhost")}/mcp`), {
        authProvider: provider,
      });
    const first = transport();
    expect(await refusal(new Client({ name: "test", version: "1" }).connect(first))).toBeInstanceOf(UnauthorizedError);

    await page.getByText("Notebook").waitFor();
    await page.getByLabel("It becomes the agent").selectOption("coder");
    await expectSound(page, "authorize");
    await page.getByRole("button", { name: "Connect", exact: true }).click();
    await page.waitForURL(`${callback.url}/cb?*`);
    await first.finishAuth(new URL(page.url()).searchParams);

    const client = new Client({ name: "test", version: "1" });
    await client.connect(transport());
    onTestFinished(() => client.close());
    await client.callTool({ name: "read_labelled", arguments: { label: "confidential" } });
    const before = kept.tokens;
    clock.advance(3_601_000);
    expect(codeOf(await client.callTool({ name: "send", arguments: {} }))).toBe("approval_pending");
    expect(kept.tokens.refresh_token).not.toBe(before.refresh_token);
  },
);

onBothStores("OAuth for /mcp", (database) => {
  async function start() {
    const [clock, demo] = [movableClock(), demoFeature()];
    const node = await startProject({ config, env: await database(), now: clock.now, ...demo });
    return { node, clock, runs: demo.runs, client: await handClient(node) };
  }

  test("a code is bound to its client, redirect, verifier and minute; a replay ends the grant", async () => {
    const { client, clock } = await start();
    const code = await client.code();
    const wrongs = [
      { code_verifier: "w".repeat(43) },
      { redirect_uri: "http://127.0.0.1:5000/cb" },
      { client_id: (await client.register("app://x")).client_id },
    ];
    for (const wrong of wrongs) expect(await client.exchange(code, wrong)).toMatchObject(INVALID_GRANT);
    expect(await client.refresh({ refresh_token: code })).toMatchObject(INVALID_GRANT);
    expect(await client.works({ access_token: code })).toBe(false);
    const tokens = await client.exchange(code);
    expect(await client.works(tokens)).toBe(true);
    expect(await client.exchange(code)).toMatchObject(INVALID_GRANT);
    expect(await client.works(tokens)).toBe(false);
    const late = await client.code();
    clock.advance(61_000);
    expect(await client.exchange(late)).toMatchObject(INVALID_GRANT);
  });

  test("a refresh replaces both tokens and spares a running call; a reused refresh token ends the grant", async () => {
    const { node, client, runs } = await start();
    const first = await client.tokens();
    const running = (await mcpOverHttp(node.as(first.access_token))).call("hang");
    await expect.poll(() => runs.length).toBe(1);
    const second = await client.refresh(first);
    expect([await client.works(first), await client.works(second)]).toEqual([false, true]);
    expect(await node.log({ action: "hang", endedOnly: true })).toEqual([]);
    expect(await client.refresh(first)).toMatchObject(INVALID_GRANT);
    expect(await client.works(second)).toBe(false);
    expect(await client.refresh(second)).toMatchObject(INVALID_GRANT);
    expect(codeOf(await running)).toBe("cancelled");
    expect((await node.log({ action: "redeem_oauth_grant" })).map(({ outcome }) => outcome)).toEqual([
      "succeeded",
      "succeeded",
      "failed",
    ]);
  });

  test("the client or the operator can revoke, and a halt only delays a refresh", async () => {
    const { node, client, clock } = await start();
    for (const kind of ["access_token", "refresh_token", "operator"]) {
      const tokens = await client.tokens();
      if (tokens[kind]) expect((await client.revoke(tokens[kind])).status).toBe(200);
      else await node.operator.call("revoke_token", { id: (await node.operator.call("list_tokens"))[0].id });
      expect(await client.works(tokens)).toBe(false);
      expect(await client.refresh(tokens)).toMatchObject(INVALID_GRANT);
    }
    const plain = await node.agent("coder");
    expect((await client.revoke(plain.token)).status).toBe(200);
    await plain.call("look");

    const tokens = await client.tokens();
    await node.operator.call("halt");
    expect((await client.refresh(tokens)).status).toBe(503);
    await node.operator.call("resume");
    clock.advance(29 * 86_400_000);
    const renewed = await client.refresh(tokens);
    expect(await client.works(renewed)).toBe(true);
    clock.advance(31 * 86_400_000);
    expect(await client.refresh(renewed)).toMatchObject(INVALID_GRANT);
  });
});

test.skipIf(!CHROMIUM)(
  "consent owns up to the lab's pause, and strangers' requests never hold up the operator's",
  async () => {
    const node = await startProject({ config: { ...config, roles: { staff: { allow: ["@lab"] } } } });
    const client = await handClient(node);
    const page = await openConsole(node, `/authorize?request=${await client.request()}`);
    await page.getByLabel("It becomes the agent").selectOption("coder");
    await page.getByText("pause_lab").waitFor();
    await page.getByText("pausing or halting the whole node").waitFor();
    await Promise.all(Array.from({ length: 100 }, () => client.exchange("made-up")));
    expect((await node.operator.http("/api/actions/pause", { body: {} })).status).toBe(200);
  },
);

test("a wrong redirect, a wrong audience and a missing challenge are refused", async () => {
  const node = await startProject({ config });
  const client = await handClient(node);
  const wrongs = [
    [{ redirect_uri: `${REDIRECT}/more` }, "invalid_request"],
    [{ redirect_uri: "http://127.0.0.1:5000@other.example/cb" }, "invalid_request"],
    [{ resource: "https://other.example/mcp" }, "invalid_target"],
    [{ code_challenge_method: "plain" }, "invalid_request"],
    [{ code_challenge: "" }, "invalid_request"],
    [{ client_id: "made.up" }, "invalid_client"],
  ];
  for (const [wrong, error] of wrongs) {
    const response = await client.authorize(wrong);
    expect([response.status, (await response.json()).error]).toEqual([400, error]);
  }
  expect((await client.authorize({ redirect_uri: "http://127.0.0.1:6000/cb" })).status).toBe(302);
  for (const uri of [
    "javascript:alert(1)",
    "http://client.example/",
    "http://localhost.example/",
    `${REDIRECT}#x`,
    "back",
  ])
    expect(await client.register(uri)).toMatchObject({ status: 400, error: "invalid_redirect_uri" });

  const code = await client.code();
  expect((await client.exchange(code, { resource: "https://other.example/mcp" })).error).toBe("invalid_target");
  const tokens = await client.exchange(code, { resource: `${node.url}/mcp` });
  expect((await refusal(node.as(tokens.access_token).call("whoami"))).code).toBe("unauthenticated");
  expect(await (await handClient(await startProject({ config }))).works(tokens)).toBe(false);
  const mcp = await mcpOverHttp(node.as(tokens.access_token));
  for (const name of ["redeem_oauth_grant", "answer_oauth_request", "pause"])
    expect(await mcp.call(name).then(codeOf, () => "unknown_action")).toBe("unknown_action");

  expect(Object.fromEntries(await client.answer())).toEqual({ error: "access_denied", state: "s", iss: node.url });
  const forged = `x${await client.request()}`;
  expect((await refusal(node.operator.call("answer_oauth_request", { request: forged, agent: "coder" }))).code).toBe(
    "invalid_request",
  );
});

test.skipIf(!findProgram("openssl"))(
  "a client ID metadata document is fetched for the operator, through the guard",
  async () => {
    const project = makeProject({ config });
    const [key, cert] = [project.path("key.pem"), project.path("cert.pem")];
    const flags = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1".split(" ");
    execFileSync("openssl", [...flags, "-keyout", key, "-out", cert], { stdio: "ignore" });
    let fetches = 0;
    const server = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, (_, response) => {
      fetches++;
      response.end(JSON.stringify({ client_id: id, client_name: "Published", redirect_uris: [REDIRECT] }));
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => server.close().closeAllConnections());
    const host = `127.0.0.1:${server.address().port}`;
    const id = `https://${host}/client.json`;
    const node = await project.serve([], { env: { NODE_EXTRA_CA_CERTS: cert } });
    const client = await handClient(node, id);
    const review = async (more) => node.operator.call("review_oauth_request", { request: await client.request(more) });

    expect((await refusal(review())).code).toBe("address_refused");
    await node.apply({ ...config, network: { allow: [host] } });
    await client.authorize();
    expect(fetches).toBe(0);
    expect(await review()).toEqual({ name: "Published", publishedBy: host, redirect: REDIRECT });
    expect((await refusal(review({ client_id: `https://${host}/other.json` }))).code).toBe("invalid_client");
    expect((await refusal(review({ redirect_uri: "https://other.example/" }))).code).toBe("invalid_request");
    expect(await client.works(await client.tokens())).toBe(true);
  },
);

test.skipIf(!CHROMIUM)(
  "a page at a listed origin can use OAuth and /mcp but not the API, and no other page can",
  async () => {
    const site = () => serveHttp((_, response) => response.end("a client"));
    const [listed, other] = [new URL((await site()).url).origin, new URL((await site()).url).origin];
    const node = await startProject({ config: { ...config, server: { allowedOrigins: [listed] } }, ...demoFeature() });
    const { access_token } = await (await handClient(node)).tokens();
    const page = await openBrowser();
    const from = async (origin) => {
      await page.goto(origin);
      return page.evaluate(
        ([url, token]) => {
          const headers = { "content-type": "application/json", accept: "application/json, text/event-stream" };
          const post = (body, more) => ({
            method: "POST",
            headers: { ...headers, ...more },
            body: JSON.stringify(body),
          });
          const params = {
            protocolVersion: "2025-11-25",
            capabilities: {},
            clientInfo: { name: "page", version: "1" },
          };
          const hello = { jsonrpc: "2.0", id: 1, method: "initialize", params };
          const read = (path, init, header) =>
            fetch(url + path, init).then(
              (response) => (header ? `${response.status} ${response.headers.has(header)}` : response.status),
              () => "blocked",
            );
          return Promise.all([
            read("/mcp", post(hello), "www-authenticate"),
            read("/.well-known/oauth-authorization-server", { headers: { "mcp-protocol-version": "2025-11-25" } }),
            read("/oauth/register", post({ redirect_uris: ["https://client.example/back"] })),
            read("/oauth/token", { method: "POST", body: new URLSearchParams({ grant_type: "none" }) }),
            read("/mcp", post(hello, { authorization: `Bearer ${token}` }), "mcp-session-id"),
            read("/api/openapi.json"),
          ]);
        },
        [node.url, access_token],
      );
    };
    expect(await from(listed)).toEqual(["401 true", 200, 201, 400, "200 true", "blocked"]);
    expect(await from(other)).toEqual(Array(6).fill("blocked"));
  },
);
