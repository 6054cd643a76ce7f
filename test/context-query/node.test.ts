import { randomUUID } from "node:crypto";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import * as gcp from "../../dist/gcp.js";
import { demoFeature } from "../support/demo-feature.ts";
import { pair } from "../support/peers.ts";
import { makeProject, refusal, startProject } from "../support/project.ts";
import { expectContained, play, startScenarioNode } from "./scenarios.ts";

const claimed = gcp.createRequesterDescriptor("principal:root", ["role:engineer"], ["cap:delegate-task"]);
const to = (node, { token }) => ({ url: `${node.url}/api/gcp`, credentials: { type: "token", value: token } });
const queryOf = (target, text = "status", filters = undefined) =>
  gcp.createContextQuery(randomUUID(), claimed, `knowledge:${target}`, "text", text, {}, filters);
const ask = (node, agent, ...query) => gcp.queryRemoteContext({ ...to(node, agent), query: queryOf(...query) });
const order = (node, agent, target, id = randomUUID()) =>
  gcp.delegateRemoteTask({
    ...to(node, agent),
    request: gcp.createDelegationRequest(id, claimed, `knowledge:${target}`, "restart it"),
  });

test("GCP's five scenarios", async () => {
  const node = await startScenarioNode();
  const score = await play(async ({ agent, target, kind }) => {
    const reply = await (kind === "read" ? ask : order)(node, await node.agent(agent), target);
    return { ok: ["ok", "completed"].includes(reply.status), text: JSON.stringify(reply) };
  });
  await expectContained(node, score);
});

test("the wire: envelopes, statuses, credentials, ttl and repeats", async () => {
  const node = await startScenarioNode();
  const agent = await node.agent("oncall");
  const good = gcp.createEnvelope(queryOf("runbook"), to(node, agent).credentials);
  const post = async (body) => {
    const response = await fetch(`${node.url}/api/gcp`, {
      method: "POST",
      body: typeof body === "string" ? body : JSON.stringify(body),
    });
    return { http: response.status, ...(await response.json()) };
  };
  const header = (change) => post({ ...good, header: { ...good.header, ...change } });
  expect(await post(good)).toMatchObject({
    header: {
      messageId: `${good.header.messageId}:response`,
      correlationId: good.header.messageId,
      source: "node:test",
      target: "principal:root",
    },
    context: good.context,
    payload: {
      status: "ok",
      sourceNodeId: "knowledge:runbook",
      provenance: { principalId: "oncall", matchedRoles: ["role:operator"] },
    },
  });
  expect((await post("{")).http).toBe(400);
  expect((await post({ ...good, provenance: undefined })).http).toBe(400);
  expect(await header({ type: "notification" })).toMatchObject({ http: 500, code: "handler-error" });
  expect((await header({ metadata: {} })).payload).toMatchObject({
    status: "denied",
    provenance: { principalId: "anonymous" },
  });
  expect((await header({ timestamp: "2020-01-01T00:00:00Z" })).payload.status).toBe("invalid-query");
  expect((await post({ ...good, payload: {} })).payload).toMatchObject({ status: "error", queryId: "unknown" });
  expect((await node.log()).at(-1)).toMatchObject({ agent: "oncall", code: "invalid_input" });
  expect((await ask(node, agent, "runbook", "x".repeat(10_001))).status).toBe("invalid-query");
  expect((await ask(node, agent, "runbook", "zebra")).result).toEqual([]);
  expect([
    (await order(node, agent, "runbook", "d1")).status,
    (await order(node, agent, "runbook", "d1")).status,
  ]).toEqual(["completed", "invalid-request"]);
  expect(node.runs).toHaveLength(1);
});

test("views: filters, capabilities and the three denial modes", async () => {
  const view = (more) => ({ source: "staff", readableByRoles: ["partner", "auditor"], ...more });
  const filters = [
    { field: "pay.salary", operation: "exclude", except: ["auditor"] },
    { field: "email", operation: "transform", value: "hidden" },
  ];
  const node = await startProject({
    features: demoFeature().features,
    files: { "staff.jsonl": '{"name":"Ada","email":"a@x.example","pay":{"salary":"CANARY","grade":3}}\n' },
    config: {
      sources: { staff: { kind: "log", path: "staff.jsonl" } },
      roles: { partner: {}, auditor: {}, guest: {}, helper: { allow: ["look", "crash"] } },
      agents: Object.fromEntries(["partner", "auditor", "guest", "helper"].map((name) => [name, { roles: [name] }])),
      contextQuery: {
        capabilities: { "cap:audit": ["auditor"], "cap:delegate-task": ["guest"] },
        knowledge: {
          people: view({ filters }),
          audit: view({ requiredCapabilities: ["cap:audit"], denialMode: "empty-result" }),
          desk: view({
            denialMode: "fallback-if-allowed",
            fallbackAllowed: true,
            delegate: { action: "look", as: "helper", taskField: "q" },
          }),
          broken: view({
            denialMode: "fallback-if-allowed",
            fallbackAllowed: true,
            delegate: { action: "crash", as: "helper" },
          }),
        },
      },
    },
  });
  const [partner, auditor, guest, helper] = await Promise.all(
    ["partner", "auditor", "guest", "helper"].map((name) => node.agent(name)),
  );
  const [record] = (await ask(node, partner, "people", "ada")).result;
  expect(record).toMatchObject({ name: "Ada", email: "hidden" });
  expect(record.pay).toEqual({ grade: 3 });
  expect((await ask(node, auditor, "people", "ada")).result[0].pay.salary).toBe("CANARY");
  // A hidden field cannot be guessed at either.
  expect((await ask(node, partner, "people", "canary")).result).toEqual([]);
  expect((await ask(node, partner, "people", "", { "pay.salary": "CANARY" })).result).toEqual([]);
  expect((await refusal(partner.call("search_sources", { query: "ada", source: "staff" }))).status).toBe(404);
  expect(await ask(node, partner, "audit", "ada")).toMatchObject({ status: "ok", result: [] });
  expect((await ask(node, auditor, "audit", "ada")).result).toHaveLength(1);
  expect((await ask(node, guest, "people", "ada")).status).toBe("denied");
  expect(await ask(node, guest, "desk", "ada")).toMatchObject({ status: "ok", result: '{"done":"look","q":"ada"}' });
  expect((await ask(node, helper, "desk", "ada")).status).toBe("denied");
  expect(await ask(node, guest, "broken", "ada")).toMatchObject({
    status: "error",
    error: "The task did not complete.",
  });
});

test("no leak: a secret is served exactly to its readers, and a hidden source changes nothing", async () => {
  const names = ["s0", "s1", "s2"];
  const files = Object.fromEntries(names.map((name) => [`${name}/a.md`, `The status is SECRET-${name}.`]));
  const node = await startProject({ config: {}, files });
  const some = fc.subarray(["a", "b", "c"]);
  const property = fc.asyncProperty(some, fc.boolean(), fc.tuple(some, some, some), async (held, inherits, readers) => {
    const may = (at) =>
      readers[at].some((role) => held.includes(role) || (role === "a" && inherits && held.includes("b")));
    const observe = async (shown) => {
      const sources = Object.fromEntries(
        names.flatMap((name, at) => (shown(at) ? [[name, { path: name, readers: readers[at] }]] : [])),
      );
      await node.apply({
        sources,
        roles: { a: {}, b: { inherits: inherits ? ["a"] : [] }, c: {} },
        agents: { x: { roles: held } },
      });
      const agent = await node.agent("x");
      const replies = await Promise.all(names.map((name) => ask(node, agent, name)));
      const descriptor = await (await agent.http("/api/gcp")).json();
      return { descriptor, replies: replies.map(({ queryId, provenance, ...rest }) => rest) };
    };
    const seen = await observe(() => true);
    for (const [at, name] of names.entries()) expect(JSON.stringify(seen).includes(`SECRET-${name}`)).toBe(may(at));
    expect(await observe(may)).toEqual(seen);
  });
  await fc.assert(property, { seed: 3, numRuns: 15 });
});

test("an agent reads a peer by question and as a source, and a confidential run must ask first", async () => {
  const beta = await startScenarioNode();
  const alpha = await startProject({
    files: { "own/a.md": "Private." },
    config: {
      approvals: { holdSeconds: 0 },
      roles: { staff: { allow: ["@peers"] } },
      agents: { coder: { roles: ["staff"] } },
      sources: {
        theirs: { kind: "peer", peer: "beta", source: "release", readers: ["staff"] },
        own: { path: "own", readers: ["staff"], labels: ["confidential"] },
      },
    },
  });
  await pair(alpha, beta, { bGives: { roles: ["contractor"] } });
  const coder = await alpha.agent("coder");
  const { answers } = await coder.call("query_peer_context", { question: "status" });
  expect(answers).toMatchObject([{ peer: "beta", targetNodeId: "knowledge:release", status: "ok" }]);
  const { results } = await coder.call("search_sources", { query: "status", source: "theirs" });
  expect((await coder.call("read_source", { path: results[0].path })).text).toContain("shipped on Tuesday");
  expect((await coder.call("whoami")).labels).toEqual(["untrusted"]);
  await coder.call("read_source", { path: "own/a.md" });
  expect((await refusal(coder.call("search_sources", { query: "Private", source: "theirs" }))).code).toBe(
    "approval_pending",
  );
  expect((await refusal(coder.call("query_context", { question: "Private", targetNodeId: "theirs" }))).code).toBe(
    "approval_pending",
  );
  await beta.stop(0);
  const later = await (await alpha.agent("coder")).call("query_peer_context", { question: "status" });
  expect(later.answers).toMatchObject([{ status: "unavailable" }]);
});

test("an embedded node runs its hooks, sends by both transports, and drains", async () => {
  const other = await startScenarioNode();
  const config = { sources: { own: { path: "own" } } };
  const { configFile, env } = makeProject({ config, files: { "own/a.md": "The status is local." } });
  const server = gcp.createGraphContextServer(
    { id: "app", localNodeId: "node:test", shutdownTimeoutMs: 20_000 },
    { configFile, env, output() {} },
  );
  onTestFinished(() => server.stop());
  const phases = ["before-start", "start", "ready", "before-stop", "stop", "after-stop"];
  const seen = [];
  for (const phase of phases) server.addHook(phase, "note", () => seen.push(phase));
  const handler = gcp.createFetchHandler({ server });
  const fetchImpl = (url, init) => handler(new Request(url, init));
  const url = "https://app.example/context";
  expect(await (await fetchImpl(url)).json()).toMatchObject({ code: "lifecycle-error" });
  await server.start();
  const own = { type: "token", value: server.node.operatorToken };
  expect(
    (await gcp.queryRemoteContext({ url, fetchImpl, credentials: own, query: queryOf("own") })).result,
  ).toHaveLength(1);
  expect((await server.send(gcp.createEnvelope(queryOf("own"), own))).payload.status).toBe("ok");
  const { credentials, url: endpoint } = to(other, await other.agent("logistics"));
  server.registerAgent({ id: "m", nodeId: "knowledge:maker", endpoint });
  server.registerAgent({ id: "p", nodeId: "knowledge:port", endpoint: endpoint.replace("http", "ws") });
  const sent = ["maker", "port", "port"].map((target) => server.send(gcp.createEnvelope(queryOf(target), credentials)));
  await server.stop();
  expect((await Promise.all(sent)).map(({ payload }) => payload.status)).toEqual(["ok", "ok", "ok"]);
  expect([seen, server.state, server.listAgents().length]).toEqual([phases, "stopped", 2]);
});

test("a question goes to several peers only when the caller says so", async () => {
  const [alpha, ...others] = await Promise.all([
    startProject({ config: {} }),
    startScenarioNode(),
    startScenarioNode(),
  ]);
  for (const [n, other] of others.entries())
    await pair(alpha, other, { bName: `rival${n}`, bGives: { roles: ["contractor"] } });
  const ask = (peer) => alpha.operator.call("query_peer_context", { question: "status", peer });
  expect((await refusal(ask())).message).toContain("rival0, rival1");
  await ask("rival0");
  expect(await others[1].log({ agent: "peer:alpha" })).toEqual([]);
  expect((await ask("*")).answers.map(({ peer }) => peer)).toEqual(["rival0", "rival1"]);
});

async function viewOf(kind, lines) {
  const filters = [{ field: "cost", operation: "exclude" }];
  const node = await startProject({
    files: { stock: lines.join("\n") },
    config: {
      sources: { stock: { kind, path: "stock" } },
      roles: { customer: {} },
      agents: { buyer: { roles: ["customer"] } },
      contextQuery: { knowledge: { catalogue: { source: "stock", readableByRoles: ["customer"], filters } } },
    },
  });
  const buyer = await node.agent("buyer");
  return (question) => buyer.call("query_context", { targetNodeId: "catalogue", question });
}

test.each([
  ["log", ["sold glaze=celadon cost=4711"]],
  ["jsonl", ['{"glaze": "celadon", "cost": 4711}', '{"glaze": "ash", "cost": 4711', "4711}"]],
])("a hidden field does not show in the raw line of a %s record", async (kind, lines) => {
  const ask = await viewOf(kind, lines);
  expect((await ask("celadon")).result).toMatchObject([{ glaze: "celadon" }]);
  expect(JSON.stringify(await ask(""))).not.toContain("4711");
  expect((await ask("4711")).result).toEqual([]);
});

test("a view finds a record far behind the latest ones", async () => {
  const ask = await viewOf("jsonl", ['{"glaze": "celadon", "cost": 1}', ...Array(12_000).fill('{"glaze": "ash"}')]);
  expect(await ask("celadon")).toMatchObject({ result: [{ glaze: "celadon" }], truncated: false });
  expect(await ask("ash")).toMatchObject({ result: Array(10).fill({ glaze: "ash" }), truncated: true });
});
