// One sweep over the whole catalog and every route, so that a new action or route is covered without anyone adding it.
import { on, once } from "node:events";
import { Hono } from "hono";
import { afterAll, beforeAll, expect, test } from "vitest";
import { WebSocket } from "ws";
import { fixtureServer, mcpOverHttp } from "../support/mcp.ts";
import { makeProject } from "../support/project.ts";

const SECRET = "planted-secret-4f9c";
const HIDDEN = "planted-document-7b2e";
/** Whatever is open is named here. Anything else must refuse, so opening something new is a change to this file. */
const HELPERS =
  `await_approval export_rdf get_prov_trace get_record list_credentials list_traces named_query open_context
  present_credentials request_credential sparql_query traverse verify_credential whoami`.split(/\s+/);
const ANSWER_ANYONE = `/ /.well-known/agent-card.json /.well-known/did.json /.well-known/oauth-authorization-server
  /.well-known/oauth-authorization-server/mcp /.well-known/oauth-protected-resource
  /.well-known/oauth-protected-resource/mcp /console/x /dashboard/x /healthz /login/challenge /orchestrator`.split(
  /\s+/,
);
const ANSWER_ANY_AGENT =
  `/a2a/jsonrpc /aat /api/actions /api/gcp /api/openapi.json /context /credentials /federation /hydra
  /ontology /openapi.json /rdf /rdf/stats /shacl /sparql/queries /traces`.split(/\s+/);
const cleanUps = [];
let [node, actions] = [];

beforeAll(async () => {
  const config = {
    sources: { strategy: { path: "strategy", readers: ["leads"] } },
    // The fixture server's other tools crash or hang on purpose.
    roles: {
      leads: {},
      all: { allow: ["*", "@*"], deny: ["tools__crash", "tools__hang", "tools__until", "tools__stray"] },
    },
    agents: { none: {}, all: { roles: ["all"] } },
    approvals: { holdSeconds: 0 },
  };
  node = await makeProject({
    config,
    files: { "strategy/plan.md": `# Plan\n\n${HIDDEN}\n` },
    cleanUp: (step) => cleanUps.push(step),
  }).start();
  await node.operator.call("set_secret", { name: "PLANTED", value: SECRET });
  await node.apply({ ...config, mcpServers: { tools: { ...fixtureServer(), env: { KEY: "${PLANTED}" } } } });
  actions = node.kernel.catalog.all();
});
afterAll(() => Promise.all(cleanUps.map((step) => step())));

/** A streamed answer is read only as far as it comes at once. */
async function send(path, { token, method = "POST", body = {} } = {}) {
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
  const response = await fetch(node.url + path, {
    method,
    headers,
    redirect: "manual",
    body: method === "GET" ? undefined : JSON.stringify(body),
  });
  const streamed = response.headers.get("content-type")?.includes("event-stream");
  const text = streamed ? String(await response.body.cancel()) : await response.text();
  for (const planted of [SECRET, HIDDEN]) expect(text, `${method} ${path}`).not.toContain(planted);
  expect(text, `${method} ${path}`).not.toMatch(/\n\s+at .*:\d+:\d+|"code":"internal"/);
  return { status: response.status, code: /"code":"(\w+)"/.exec(text)?.[1] };
}

const call = (name, options) => send(`/api/actions/${encodeURIComponent(name)}`, options);

function routesOf(kind) {
  const app = new Hono();
  for (const part of node.kernel.parts) part[kind]?.(app);
  return app.routes.map(({ method, path }) => ({
    method: method === "ALL" ? "GET" : method,
    path: path.replace(/:\w+(\{[^}]*\})?\??|\*/g, "x"),
  }));
}

/** The paths of the routes that do not refuse this caller. */
async function answering(routes, token) {
  const paths = new Set();
  for (const { method, path } of routes) if ((await send(path, { token, method })).status < 400) paths.add(path);
  return [...paths].sort();
}

/** A value for every field that fits its type, so that the call reaches the handler. */
function plausible(schema, text) {
  const choice = schema.anyOf?.[0] ?? schema.oneOf?.[0];
  if (choice || schema.enum || "const" in schema)
    return choice ? plausible(choice, text) : (schema.enum?.[0] ?? schema.const);
  if (schema.type === "object")
    return Object.fromEntries(
      (schema.required ?? []).map((key) => [key, plausible(schema.properties?.[key] ?? {}, text)]),
    );
  return (
    { array: () => [plausible(schema.items ?? {}, text)], integer: () => 1, number: () => 1, boolean: () => true }[
      schema.type
    ]?.() ?? text
  );
}

test("with no token, every action and private route is refused", async () => {
  const publicPaths = new Set(routesOf("publicRoutes").map(({ method, path }) => `${method} ${path}`));
  const routes = routesOf("routes").filter(({ method, path }) => !publicPaths.has(`${method} ${path}`));
  expect(Math.min(actions.length, routes.length)).toBeGreaterThan(20);
  for (const { name } of actions) expect((await call(name)).status, name).toBe(401);
  for (const { method, path } of routes) expect((await send(path, { method })).status, path).toBe(401);
  for (const path of node.kernel.parts.flatMap(({ endpoints = {} }) => Object.keys(endpoints)))
    expect((await send(path)).status, path).toBe(401);
  expect(await answering(routesOf("publicRoutes"))).toEqual(ANSWER_ANYONE);
});

test("an agent with no role is shown only the helpers, and is refused all that needs a grant", async () => {
  const agent = await node.agent("none");
  expect(await (await mcpOverHttp(agent)).names()).toEqual(["await_approval", "whoami"]);
  for (const { name } of actions.filter(({ name }) => !HELPERS.includes(name)))
    expect((await call(name, agent)).code, name).toBe("unknown_action");
  expect(await answering(routesOf("routes"), agent.token)).toEqual(ANSWER_ANY_AGENT);
});

test("no grant gives an agent an action that is for people, directly or by way of another", async () => {
  const agent = await node.agent("all");
  const client = await mcpOverHttp(agent);
  const { id: contextId } = await agent.call("open_context");
  for (const { name } of actions.filter(({ humanOnly }) => humanOnly)) {
    expect((await call(name, agent)).code, name).toBe("unknown_action");
    expect((await client.call(name))._meta["ambit/problem"].code, name).toBe("unknown_action");
    const body = { contextId, affordanceId: name, parameters: {} };
    expect((await send("/traverse", { token: agent.token, body })).code, name).toBe("affordance_not_found");
  }
});

test("junk gets a coded refusal from every action", async () => {
  for (const { name } of actions) {
    for (const body of [[], "text", 7])
      expect(await call(name, { token: node.operator.token, body }), name).toEqual({
        status: 400,
        code: "invalid_input",
      });
  }
});

test("no route fails inside or gives away what is planted, whoever calls and whatever the body", async () => {
  const routes = [...routesOf("publicRoutes"), ...routesOf("routes")];
  for (const token of [undefined, (await node.agent("none")).token, (await node.agent("all")).token]) {
    for (const { method, path } of routes) {
      for (const body of method === "GET" ? [{}] : [{}, null, [], "text"])
        expect((await send(path, { token, method, body })).status, path).not.toBe(500);
    }
  }
});

test("every socket refuses junk, and a request without a token", async () => {
  const paths = node.kernel.parts.flatMap(({ upgrades = {} }) => Object.keys(upgrades));
  expect(paths.length).toBeGreaterThan(1);
  const subscribe = JSON.stringify({ type: "subscribe", payload: { channel: "context", contextId: "x" } });
  for (const path of paths) {
    for (const frame of ["{", "null", "[]", "{}", subscribe]) {
      const socket = new WebSocket(node.url.replace("http", "ws") + path);
      const replies = on(socket, "message");
      await once(socket, "open");
      socket.send(frame);
      for await (const [reply] of replies) {
        // A greeting may come first.
        if (JSON.parse(reply).type === "auth") continue;
        expect(String(reply), `${path} ${frame}`).toContain('"error"');
        expect(String(reply), `${path} ${frame}`).not.toContain('"internal"');
        break;
      }
      socket.terminate();
    }
  }
});

test("no read gives the secret back to the operator either", async () => {
  await (await node.agent("all")).call("tools__echo", { text: SECRET });
  for (const { name, input } of actions.filter(({ effect }) => effect === "read")) {
    const reply = await node.operator.http(`/api/actions/${name}`, { body: plausible(input.jsonSchema(), "PLANTED") });
    expect(reply.status, name).not.toBe(500);
    expect(await reply.text(), name).not.toContain(SECRET);
  }
});

test.each(["PLANTED", "strategy/plan.md", "plan", "a\0'\"<b>../\ud800"])(
  "no action that an agent can reach fails inside or gives away what is planted, given %j",
  async (text) => {
    const agent = await node.agent("all");
    // Reads come first, so that nothing planted has been overwritten yet.
    const reachable = actions
      .filter(({ humanOnly }) => !humanOnly)
      .sort((a, b) => Number(b.effect === "read") - Number(a.effect === "read"));
    for (const { name, input } of reachable)
      expect(
        (await call(name, { token: agent.token, body: plausible(input.jsonSchema(), text) })).status,
        name,
      ).not.toBe(500);
  },
);
