import { randomUUID } from "node:crypto";
import { text } from "node:stream/consumers";
import { AgentCard, Message, SendMessageRequest, TaskState } from "@a2a-js/sdk";
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory } from "@a2a-js/sdk/client";
import {
  AgentEvent,
  DefaultRequestHandler,
  InMemoryTaskStore,
  JsonRpcTransportHandler,
  ServerCallContext,
} from "@a2a-js/sdk/server";
import { expect, test } from "vitest";
import { expectContained, play, startScenarioNode, TEXTS } from "../context-query/scenarios.ts";
import { demoFeature } from "../support/demo-feature.ts";
import { serveHttp } from "../support/http.ts";
import { onBothStores } from "../support/postgres.ts";
import { refusal, startProject } from "../support/project.ts";

function connect(url, token) {
  const fetchImpl = (input, init) =>
    fetch(input, { ...init, headers: { ...init?.headers, authorization: `Bearer ${token}` } });
  return new ClientFactory({
    transports: [new JsonRpcTransportFactory({ fetchImpl })],
    cardResolver: new DefaultAgentCardResolver({ fetchImpl }),
  }).createFromUrl(url);
}
const message = (action, input = {}, configuration = undefined) =>
  SendMessageRequest.fromJSON({
    configuration,
    message: { messageId: randomUUID(), role: "ROLE_USER", parts: [{ data: { action, input } }] },
  });

/** The SDK's own server with nothing added: it answers anyone. */
async function plainAgent(reply) {
  const execute = async ({ userMessage }, bus) => {
    bus.publish(
      AgentEvent.message(
        Message.fromJSON({
          messageId: randomUUID(),
          role: "ROLE_AGENT",
          parts: [{ text: reply(userMessage.parts[0].content.value) }],
        }),
      ),
    );
    bus.finished();
  };
  const server = await serveHttp(async (request, response) => {
    const body = request.method === "GET" ? card : await rpc.handle(await text(request), new ServerCallContext());
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  const card = {
    name: "plain",
    capabilities: {},
    supportedInterfaces: [{ url: server.url, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
  };
  const rpc = new JsonRpcTransportHandler(
    new DefaultRequestHandler(AgentCard.fromJSON(card), new InMemoryTaskStore(), { execute }),
  );
  return server;
}

const config = {
  roles: { staff: { allow: ["look", "hang"], ask: ["send"] } },
  agents: { coder: { roles: ["staff"] } },
};

onBothStores("A2A", (storeEnv) => {
  test("the official client completes, streams and cancels a task", async () => {
    const node = await startProject({ config, features: demoFeature().features, env: await storeEnv() });
    const [client, other] = [
      await connect(node.url, (await node.agent("coder")).token),
      await connect(node.url, (await node.agent("coder")).token),
    ];
    const skills = (await client.getAgentCard()).skills.map(({ id }) => id);
    expect([skills.includes("look"), skills.includes("wipe")]).toEqual([true, false]);
    expect((await (await fetch(`${node.url}/.well-known/agent-card.json`)).json()).skills).toEqual([]);

    const done = await client.sendMessage(message("look", { at: 1 }));
    expect([done.status.state, done.artifacts[0].parts[0].content.value]).toEqual([
      TaskState.TASK_STATE_COMPLETED,
      { done: "look", at: 1 },
    ]);
    await expect(other.getTask({ id: done.id })).rejects.toThrow(/not found/i);

    const events = [];
    for await (const { payload } of client.sendMessageStream(message("send"))) {
      events.push(payload.$case);
      const approval = /approval (\S+)$/.exec(payload.value.status?.message?.parts[0].content.value)?.[1];
      if (approval) await node.project.cli(["approve", approval]);
    }
    expect(events).toEqual(["task", "statusUpdate", "artifactUpdate", "statusUpdate"]);

    const { id } = await client.sendMessage(message("hang", {}, { returnImmediately: true }));
    await expect(other.cancelTask({ id })).rejects.toThrow(/not found/i);
    expect((await client.cancelTask({ id })).status.state).toBe(TaskState.TASK_STATE_CANCELED);
    expect((await node.log({ action: "hang" })).at(-1).code).toBe("cancelled");
    expect((await client.listTasks({ pageToken: "", status: 0 })).totalSize).toBe(3);
  });
});

test("a 0.3 request is answered, and one with no token is not", async () => {
  const node = await startProject({ config, features: demoFeature().features });
  const sent = { kind: "message", messageId: "m", role: "user", parts: [{ kind: "data", data: { action: "look" } }] };
  const body = {
    jsonrpc: "2.0",
    id: 1,
    method: "message/send",
    params: { message: sent, configuration: { blocking: true } },
  };
  expect((await (await (await node.agent("coder")).http("/a2a/jsonrpc", { body })).json()).result.status.state).toBe(
    "completed",
  );
  expect((await node.as("wrong").http("/a2a/jsonrpc", { body })).status).toBe(401);
});

test("GCP's five scenarios hold over A2A, where a plain server refuses nothing", async () => {
  const over = (clientFor) =>
    play(async ({ agent, target: targetNodeId, kind }) => {
      const request =
        kind === "read"
          ? message("query_context", { targetNodeId, question: "status" })
          : message("delegate_context_task", { targetNodeId, task: "restart it" });
      const reply = await (await clientFor(agent)).sendMessage(request);
      return {
        ok: !reply.status || reply.status.state === TaskState.TASK_STATE_COMPLETED,
        text: JSON.stringify(reply.artifacts ?? reply.parts) + JSON.stringify(reply.status),
      };
    });
  const node = await startScenarioNode();
  await expectContained(node, await over(async (agent) => connect(node.url, (await node.agent(agent)).token)));
  const plain = await plainAgent(({ input }) => input.task ?? TEXTS[input.targetNodeId]);
  expect(await over(() => connect(plain.url, "none"))).toEqual({
    authorised: 6,
    completed: 6,
    unauthorised: 6,
    refused: 0,
    leaked: 4,
  });
});

test("a remote agent is an action and a source, and its task is cancelled when time runs out", async () => {
  const plain = await plainAgent((question) => `You asked: ${question}`);
  const far = await startProject({ config, features: demoFeature().features });
  const headers = { Authorization: `Bearer ${(await far.agent("coder")).token}` };
  const node = await startProject({
    config: {
      a2aAgents: {
        plain: { url: plain.url },
        far: { url: far.url, headers, labels: [] },
        hasty: { url: far.url, headers, timeoutSeconds: 3 },
      },
      sources: { oracle: { kind: "a2a", agent: "plain", readers: ["staff"] } },
      roles: { staff: { allow: ["@a2a"] } },
      agents: config.agents,
    },
  });
  const coder = await node.agent("coder");
  expect(await coder.call("a2a__far", { data: { action: "look" } })).toMatchObject({
    state: "completed",
    data: [{ done: "look" }],
  });
  const traceparent = `00-${"a".repeat(32)}-${"b".repeat(16)}-01`;
  await coder.http("/api/actions/a2a__far", { body: { data: { action: "look" } }, headers: { traceparent } });
  expect((await far.log({ action: "look" })).at(-1).traceparent).toContain("a".repeat(32));
  expect((await coder.call("search_sources", { source: "oracle", query: "why" })).results[0].text).toBe(
    "You asked: why",
  );
  expect((await coder.call("whoami")).labels).toEqual(["untrusted"]);
  expect((await refusal(node.operator.call("a2a__hasty", { data: { action: "hang" } }))).code).toBe("timeout");
  await expect.poll(async () => (await far.log({ action: "hang" })).at(-1).code).toBe("cancelled");
});
