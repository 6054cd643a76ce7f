import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { issueCredential, newToken } from "../../src/kernel/identity/credentials.ts";
import { serveHttp } from "../support/http.ts";
import { onBothStores } from "../support/postgres.ts";
import { makeProject, refusal, startProject } from "../support/project.ts";
import { startAssistant } from "./support.ts";

const config = {
  roles: { staff: { allow: ["@memory", "@personal", "@registered"] } },
  agents: { assistant: { roles: ["staff"] }, other: { roles: ["staff"] } },
  assistant: { displayName: "Owner", timezone: "Europe/Lisbon", locale: "pt-PT" },
  approvals: { holdSeconds: 0 },
};
const DID = "did:web:example.org";

const routesOf = (client) => async (line, body) => {
  const [method, path = ""] = line.split(" ");
  const response = await client.http(`/broker${path}`, { method, body });
  return { http: response.status, ...(await response.json()) };
};

onBothStores("the /broker routes", (storeEnv) => {
  test("keep their records across a restart, and export them all", async () => {
    const project = makeProject({ config, env: await storeEnv() });
    const first = await project.start();
    let ask = routesOf(first.operator);
    const broker = await ask("GET");
    const { id } = await ask("POST /conversations", { title: "Plans" });
    for (const content of ["one", "two", "three"])
      await ask(`POST /conversations/${id}/messages`, { content, role: "agent" });
    expect(await ask("POST /memory", { type: "preference", content: "Likes tea", importance: 0.9 })).toMatchObject({
      brokerId: broker.id,
      memoryType: "preference",
      tags: [],
    });
    await ask("POST /memory", { content: "Moved house" });
    await ask("POST /contacts", { name: "Old", did: DID, channels: [{ platform: "email", handle: "a@example.org" }] });
    await ask("POST /contacts", { name: "Example", did: DID, trustLevel: "close" });
    await ask("PUT /presence", { status: "busy", statusMessage: "Writing" });
    await ask("POST /routines", { name: "Review", schedule: "@weekly", prompt: "Review", enabled: false });
    expect(await ask("POST /tools", { name: "Weather", category: "data" })).toMatchObject({
      http: 201,
      status: "pending",
    });
    await first.stop();

    const node = await project.start();
    ask = routesOf(node.operator);
    expect(await ask("GET")).toMatchObject({
      id: broker.id,
      createdAt: broker.createdAt,
      config: config.assistant,
      presence: { status: "busy" },
      stats: { conversations: 1, memories: 2, contacts: 1, routines: 1, tools: 1 },
    });
    expect((await ask("GET /conversations?status=active")).conversations).toMatchObject([{ id, messageCount: 3 }]);
    expect((await ask("GET /conversations?status=ended")).conversations).toEqual([]);
    expect((await ask(`GET /conversations/${id}/messages?offset=1&limit=1`)).messages).toMatchObject([
      { content: "two", conversationId: id, authorDID: broker.ownerDID },
    ]);
    expect((await ask("GET /memory?minImportance=0.8")).entries).toMatchObject([{ content: "Likes tea" }]);
    expect((await routesOf(await node.agent("assistant"))("GET /memory")).entries).toHaveLength(2);
    const other = routesOf(await node.agent("other"));
    expect((await other("GET /memory")).entries).toEqual([]);
    for (const path of ["/conversations", `/conversations/${id}`, "/export"])
      expect((await other(`GET ${path}`)).http).toBe(404);
    expect(await ask("GET /export")).toMatchObject({
      conversations: [{ title: "Plans", messages: [{ content: "one" }, {}, {}] }],
      memories: [{ content: "Likes tea" }, {}],
      contacts: [{ displayName: "Example", contactBrokerId: DID, trustLevel: "close", channels: [{}] }],
      routines: [{ name: "Review", enabled: false }],
      tools: [{ name: "Weather" }],
      social: expect.any(Object),
      sharedGraphs: expect.anything(),
    });
    expect(await ask("GET /channels")).toEqual({ http: 200, channels: [] });
    expect(await ask(`DELETE /conversations/${id}`)).toMatchObject({ success: true, conversationId: id });
    expect((await ask(`GET /conversations/${id}`)).http).toBe(404);
  });
});

test("invalid records are refused by field", async () => {
  const node = await startProject({ config });
  const ask = routesOf(node.operator);
  const { id } = await ask("POST /conversations", {});
  for (const [line, body, field] of [
    ["POST /memory", { type: "dream", content: "x" }, "type"],
    ["POST /memory", {}, "content"],
    ["GET /memory?limit=many", undefined, "limit"],
    [`POST /conversations/${id}/messages`, { content: " " }, "content"],
    [`POST /conversations/${id}/messages`, { content: "x", role: "routine" }, "role"],
    ["POST /contacts", { name: "x", did: "bob" }, "did"],
    ["PUT /presence", { status: "asleep" }, "status"],
    ["POST /tools", { name: "x" }, "category"],
    ["POST /tools", { name: "x", category: "x", endpoint: "not a url" }, "endpoint"],
    ["POST /tools", { name: "x", category: "x", schema: { type: "string" } }, "schema"],
  ])
    expect(await ask(line, body), line).toMatchObject({ http: 400, errors: [{ path: field }] });
  expect((await ask("GET")).stats).toMatchObject({ memories: 0, contacts: 0, tools: 0 });
  expect((await refusal(node.apply({ ...config, assistant: { timezone: "Lisbon" } }))).message).toContain("IANA");
});

test("a registered tool can be used only between its approval and its removal", async () => {
  const server = await serveHttp(async (request, response) => response.end(`got ${await text(request)}`));
  const node = await startProject({ config });
  const agent = await node.agent("other");
  const schema = { type: "object", properties: { city: { type: "string" } }, required: ["city"] };
  const register = (name, more) =>
    agent.call("register_tool", { name, category: "data", endpoint: server.url, schema, ...more });
  const [tool, refused, guarded] = [
    await register("Weather now"),
    await register("Refused"),
    await register("Guarded", { requiredCredentialIds: ["Pilot"] }),
  ];
  const codeOf = async ({ action }, input = { city: "Porto" }) => (await refusal(agent.call(action, input))).code;
  expect(await codeOf(tool)).toBe("unknown_action");
  expect((await refusal(register("weather-now"))).code).toBe("conflict");
  for (const { approvalId: id } of [tool, guarded]) await node.operator.call("approve", { id });
  await node.operator.call("deny", { id: refused.approvalId });
  expect([await codeOf(refused), await codeOf(guarded), await codeOf(tool, {}), await codeOf(tool)]).toEqual([
    "unknown_action",
    "forbidden",
    "invalid_input",
    "address_refused",
  ]);
  expect(server.requests).toEqual([]);

  await node.apply({ ...config, network: { allow: [server.host] } });
  expect(await agent.call("registered_weather_now", { city: "Porto" })).toEqual({
    status: 200,
    body: 'got {"city":"Porto"}',
  });
  expect((await agent.call("whoami")).labels).toEqual(["untrusted"]);
  await node.operator.call("unregister_tool", { id: tool.id });
  expect(await codeOf(tool)).toBe("unknown_action");
});

test("a peer sees the owner's presence only as far as its contact allows", async () => {
  const { operator, kernel, as } = await startProject({ config });
  const [token, principal] = [newToken(), { kind: "peer", name: "example", roles: ["staff"], did: DID }];
  await kernel.commit((tx) => issueCredential(tx, { principal, token }));
  const seenAfter = async (action, input) => {
    await operator.call(action, input);
    return (await as(token).call("get_presence")).status;
  };
  expect(await seenAfter("set_presence", { status: "busy" })).toBe("offline");
  expect(await seenAfter("save_contact", { name: "Example", did: DID })).toBe("busy");
  expect(await seenAfter("set_presence", { visibleTo: "close" })).toBe("offline");
  expect(await seenAfter("save_contact", { name: "Example", did: DID, trustLevel: "family" })).toBe("busy");
  expect(await seenAfter("set_presence", { status: "invisible" })).toBe("offline");
});

test("a schedule is read however it is spaced or cased, and a refusal names what is wrong in it", async () => {
  const { operator } = await startAssistant([]);
  const save = (schedule) => operator.call("save_routine", { name: "Briefing", prompt: "What is due?", schedule });
  const { nextRunAt } = await save("30 7 1 1 *");
  for (const form of ["\ufeff30\t7\t1\t1\t*\r\n", "30\u00a007  1 jan *", "30 7 1 JAN ?"])
    expect((await save(form)).nextRunAt).toBe(nextRunAt);
  expect((await save("@Yearly")).nextRunAt).toMatch(/-01-01T00:00/);
  for (const [schedule, cause] of [
    ["30 7 * * 1–5", "1–5"],
    ["0 9am * * *", "9am"],
    ["0 24 * * *", "hour: 24"],
  ])
    expect((await refusal(save(schedule))).message).toContain(cause);
});
