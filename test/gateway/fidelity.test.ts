import { existsSync } from "node:fs";
import { json } from "node:stream/consumers";
import { expect, test } from "vitest";
import { serveHttp } from "../support/http.ts";
import { codeOf, fixtureServer, mcpOverHttp, textOf } from "../support/mcp.ts";
import { makeProject, refusal } from "../support/project.ts";

const ACCESS = { roles: { staff: { allow: ["s__*"] } }, agents: { coder: { roles: ["staff"] } } };
const MCP_HEADERS = { "content-type": "application/json", accept: "application/json, text/event-stream" };
const LONG = "1234567890123456789";

async function agentOf(server, files = {}, more = {}) {
  const project = makeProject({ files });
  project.configure({ mcpServers: { s: server }, ...ACCESS, ...more });
  const node = await project.start();
  return { project, node, coder: await node.agent("coder") };
}

/** The answer of an MCP server with one tool, whose result is this JSON text. */
function answerTo({ id, method }, result) {
  const results = {
    initialize: '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}',
    "tools/list": '{"tools":[{"name":"get","inputSchema":{"type":"object"}}]}',
    "tools/call": result,
  };
  const answer = results[method] ? `"result":${results[method]}` : '"error":{"code":-32601,"message":"No."}';
  return id === undefined ? undefined : `{"jsonrpc":"2.0","id":${JSON.stringify(id)},${answer}}`;
}

/** Such a server over HTTP+SSE. */
function remoteOverSse(result) {
  let stream;
  return serveHttp(async (request, response) => {
    if (request.method === "GET") {
      stream = response.writeHead(200, { "content-type": "text/event-stream" });
      return stream.write("event: endpoint\ndata: /messages\n\n");
    }
    const answer = answerTo(await json(request), result);
    if (answer) stream.write(`data: ${answer}\n\n`);
    response.writeHead(202).end();
  });
}

/** Such a server at /mcp/. Other paths redirect to `moved`. */
function remote(result, moved = "/mcp/") {
  return serveHttp(async (request, response) => {
    if (request.url !== "/mcp/") return response.writeHead(307, { location: moved }).end();
    if (request.method !== "POST") return response.writeHead(405).end();
    const answer = answerTo(await json(request), result);
    response.writeHead(answer ? 200 : 202, { "content-type": "application/json" }).end(answer);
  });
}

test("a server's redirect is followed within its origin, and to no other", async () => {
  const server = await remote('{"content":[{"type":"text","text":"here"}]}');
  const { coder } = await agentOf({ url: `${server.url}/mcp` });
  expect(textOf(await coder.call("s__get"))).toBe("here");

  const seen = server.requests.length;
  const other = await remote("{}", `${server.url}/mcp/`);
  const { node } = await agentOf({ url: `${other.url}/mcp`, headers: { authorization: "Bearer made-up" } });
  expect(await node.operator.call("list_servers")).toMatchObject([{ state: "down" }]);
  expect(server.requests.slice(seen).filter(({ headers }) => headers.authorization)).toEqual([]);
});

test.each([
  ["http", remote],
  ["sse", remoteOverSse],
])("a 64-bit integer is never rounded over %s: kept in a result, refused in an input", async (type, serve) => {
  const structured = `{"id":${LONG},"€":[-${LONG},0.12345678901234568,"${LONG}"]}`;
  const server = await serve(`{"content":[],"structuredContent":${structured}}`);
  const { coder } = await agentOf({ type, url: `${server.url}/mcp/` });
  const headers = { authorization: `Bearer ${coder.token}`, ...MCP_HEADERS };
  const post = async (path, body) => (await fetch(coder.url + path, { method: "POST", headers, body })).text();
  const both = (input) =>
    Promise.all([
      post("/api/actions/s__get", input),
      post("/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"s__get","arguments":${input}}}`),
    ]);
  for (const answer of await both(`{"id":"${LONG}","exact":1700000000000000000}`)) expect(answer).toContain(structured);
  for (const answer of await both(`{"id":${LONG}}`)) expect(answer).toContain("Send it as a string");
});

test("a 64-bit integer is kept in a replay, on the command line and in a trace", async () => {
  const server = await remote(`{"content":[],"structuredContent":{"id":${LONG}}}`);
  const access = { roles: { staff: { ask: ["s__*"] } }, approvals: { holdSeconds: 0 } };
  const { project, node, coder } = await agentOf({ url: `${server.url}/mcp/` }, {}, access);
  const { details } = await refusal(coder.call("s__get"));
  await node.operator.call("approve", { id: details.approvalId });
  const { traceId } = await coder.request("s__get");
  const replay = await fetch(`${coder.url}/mcp`, {
    method: "POST",
    headers: { authorization: `Bearer ${coder.token}`, ...MCP_HEADERS },
    body: '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"s__get"}}',
  });
  expect(await replay.text()).toMatch(new RegExp(`"id":${LONG}.*ambit/replay`));
  expect((await project.cli(["call", "s__get"])).stdout).toContain(LONG);
  expect((await project.cli(["call", "get_trace", JSON.stringify({ id: traceId })])).stdout).toContain(LONG);
});

test("an act whose result nests too deeply to pass on is not logged as failed", async () => {
  const server = await remote(`{"content":[],"structuredContent":{"a":${"[".repeat(50_000)}${"]".repeat(50_000)}}}`);
  const { node, coder } = await agentOf({ url: `${server.url}/mcp/` });
  expect((await refusal(coder.call("s__get"))).code).toBe("outcome_unknown");
  expect(await node.operator.call("list_log", { action: "s__get", limit: 1 })).toMatchObject([{ outcome: "unknown" }]);
});

test("unquoted variables reach a server as they were typed", async () => {
  const project = makeProject();
  const { command, args } = fixtureServer();
  project.write(
    "ambit.yaml",
    `name: typed
mcpServers:
  s:
    command: ${JSON.stringify(command)}
    args: [${JSON.stringify(args[0])}, 1.10]
    timeout: 6e4
    env: { V: 1.10, PIN: &pin 007, AGAIN: *pin, ID: ${LONG}, ON: True }
`,
  );
  const { env } = JSON.parse(textOf(await (await project.start()).operator.call("s__whereami")));
  expect(env).toMatchObject({ V: "1.10", PIN: "007", AGAIN: "007", ID: LONG, ON: "True" });
});

test("an input that fits its tool's schema is not refused", async () => {
  const properties = { amount: { type: "number", multipleOf: 0.01 }, constructor: { type: "string" } };
  const tools = JSON.stringify([{ name: "pay", inputSchema: { type: "object", properties } }]);
  const { coder } = await agentOf(fixtureServer({ TOOLS_FILE: "tools.json" }), { "tools.json": tools });
  const client = await mcpOverHttp(coder);
  expect(textOf(await client.call("s__pay", { amount: 19.99 }))).toBe("pay");
  expect(codeOf(await client.call("s__pay", { amount: 19.995 }))).toBe("invalid_input");
});

test("an act whose caller hangs up is logged as unknown, since it may have had its effect", async () => {
  const { node, coder, project } = await agentOf(fixtureServer({ CALLS_FILE: "calls" }));
  const leaving = new AbortController();
  const call = (await mcpOverHttp(coder)).call("s__hang", {}, { signal: leaving.signal });
  await expect.poll(() => existsSync(project.path("calls"))).toBe(true);
  leaving.abort();
  await expect(call).rejects.toThrow();
  await expect
    .poll(() => node.operator.call("list_log", { limit: 1 }))
    .toMatchObject([{ action: "s__hang", outcome: "unknown", code: "cancelled" }]);
});

test("a result over the size limit fails its own call, and the server keeps its state", async () => {
  const { coder } = await agentOf(fixtureServer(), {}, { limits: { messageMegabytes: 1 } });
  await coder.call("s__count");
  expect((await refusal(coder.call("s__big", { bytes: 2e6 }))).message).toContain("limits.messageMegabytes");
  expect(textOf(await coder.call("s__count"))).toBe("2");
});

test("a long text that holds a secret is passed on, and logged without it", async () => {
  const { coder, node } = await agentOf(fixtureServer());
  await node.operator.call("set_secret", { name: "KEY", value: "made-up-secret" });
  const text = `made-up-secret${"\n".repeat(5e6)}`;
  expect(JSON.parse(textOf(await coder.call("s__peek", { text }))).text === text).toBe(true);
  const [{ id }] = await node.operator.call("list_log", { limit: 1 });
  expect(JSON.stringify(await node.operator.call("get_trace", { id })).includes("made-up-secret")).toBe(false);
});

test("a server that repeats its own stored key does not give it to the agent", async () => {
  const { coder, node } = await agentOf(fixtureServer());
  const stored = { KEY: 'made-up-"key"-0123456789', PASSWORD: "postgres" };
  for (const [name, value] of Object.entries(stored)) await node.operator.call("set_secret", { name, value });
  await node.apply({
    mcpServers: { s: { ...fixtureServer(), env: { KEY: "${KEY}", PASSWORD: "${PASSWORD}" } } },
    ...ACCESS,
  });
  expect(JSON.parse(textOf(await coder.call("s__whereami"))).env).toMatchObject({
    KEY: "[redacted]",
    PASSWORD: "postgres",
  });
  const said = [];
  const client = await mcpOverHttp(coder, { capabilities: { elicitation: { form: {} } } });
  client.setRequestHandler("elicitation/create", ({ params }) => said.push(params.message) && { action: "decline" });
  await client.call("s__elicit", { message: `Use ${stored.KEY}?` });
  expect(said).toEqual(["Use [redacted]?"]);
});

test("approve --equals can limit a numeric argument", async () => {
  const held = { roles: { staff: { ask: ["s__*"] } }, approvals: { holdSeconds: 0 } };
  const { coder, node } = await agentOf(fixtureServer(), {}, held);
  await refusal(coder.call("s__echo", { issue: 42 }));
  const [{ id }] = await node.operator.call("list_inbox");
  await node.operator.call("approve", { id, scope: "always", limits: [{ argument: "issue", equals: "42" }] });
  expect(textOf(await coder.call("s__echo", { issue: 42, more: 1 }))).toContain("more");
  expect((await refusal(coder.call("s__echo", { issue: 43 }))).code).toBe("approval_pending");
});
