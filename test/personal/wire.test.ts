// Requests as a client of Agent Context Graph writes them, with every field that its reference knows.
import { expect, test } from "vitest";
import { openSocket } from "../shared-graphs/support.ts";
import { startProject } from "../support/project.ts";

async function start() {
  const node = await startProject({ config: { network: { allow: ["127.0.0.1"] } } });
  /** Gives the reply, which must have these fields. */
  const http = async (route, body, fields) => {
    const [method, path] = route.split(" ");
    const reply = await (await node.operator.http(path, { method, body })).json();
    expect.soft(Object.keys(reply), `${route}: ${reply.detail}`).toEqual(expect.arrayContaining(fields.split(" ")));
    return reply;
  };
  return { ...node, http };
}

test("the broker's routes, on a node with no model", async () => {
  const { http } = await start();
  await http("GET /broker", undefined, "id ownerDID config createdAt presence stats");
  const conversation = "id brokerId title status startedAt messageCount spawnedWorkflowIds";
  const { id } = await http("POST /broker/conversations", { title: "Trip", channelId: "web" }, conversation);
  const path = `/broker/conversations/${id}`;
  for (const role of ["user", "assistant", "system"]) {
    const message = { content: "Hello", role, attachments: [] };
    await http(`POST ${path}/messages`, message, "id conversationId role content timestamp authorDID");
  }
  expect((await http(`GET ${path}/messages?limit=1&offset=1`, undefined, "messages")).messages).toHaveLength(1);
  await http(`GET ${path}`, undefined, conversation);
  await http("GET /broker/conversations?status=active&limit=5", undefined, "conversations");
  await http(`DELETE ${path}`, undefined, "success");
  const memory = { type: "preference", content: "Likes tea", importance: 0.9, tags: ["drinks"] };
  await http("POST /broker/memory", memory, "id brokerId memoryType content importance tags createdAt");
  const { entries } = await http("GET /broker/memory?type=preference&limit=5&minImportance=0.8", undefined, "entries");
  expect(entries).toHaveLength(1);
  const contact = {
    name: "Ada",
    did: "did:web:example.org",
    channels: [{ platform: "email", handle: "a@example.org" }],
  };
  await http("POST /broker/contacts", contact, "id contactBrokerId displayName status trustLevel");
  for (const list of ["contacts?status=accepted", "channels", "routines", "tools"])
    await http(`GET /broker/${list}`, undefined, list.split("?")[0]);
  const tool = { name: "t", category: "search", description: "", schema: {}, requiredCredentialIds: [], enabled: true };
  await http("POST /broker/tools", tool, "id brokerId name category enabled");
  const presence = { status: "dnd", statusMessage: "Writing", visibleTo: "connections" };
  await http("PUT /broker/presence", presence, "brokerId lastSeen status statusMessage visibleTo");
});

test("the social routes, between two nodes", async () => {
  const [ada, ben] = [await start(), await start()];
  const profile = { displayName: "Ada", bio: "Hello", avatar: "https://example.org/a.png", visibility: "public" };
  const shown = "displayName bio avatar visibility brokerId joinedAt connectionCount supportedProtocols";
  const { webId } = await ada.http("PUT /social/profile", profile, shown);
  const { results } = await ben.http(
    `GET /social/discovery?method=webid&query=${encodeURIComponent(webId)}`,
    undefined,
    "results",
  );
  expect(results).toMatchObject([{ displayName: "Ada" }]);
  const request = "id fromBrokerId fromBrokerEndpoint toBrokerId requestedPermissions expiresAt";
  await ben.http("POST /social/connections/request", { toBrokerId: ada.url, message: "Hi" }, request);
  const { connections } = await ada.http("GET /social/connections?state=requested", undefined, "connections");
  const connection = "id fromBrokerId toBrokerId state grantedPermissions";
  const { fromBrokerId } = await ada.http(
    `POST /social/connections/${connections[0].id}/accept`,
    undefined,
    connection,
  );
  const invite = "id code url createdBy maxUses useCount usedBy expiresAt";
  const { code } = await ada.http("POST /social/invites", { maxUses: 2, expiresInHours: 1 }, invite);
  await (await start()).http(`POST /social/invites/${code}/use`, undefined, connection);
  const group = { name: "Club", description: "Chess", isPublic: true };
  const { id } = await ada.http("POST /social/groups", group, "id name ownerBrokerId memberCount");
  const member = { brokerId: fromBrokerId, role: "moderator" };
  await ada.http(`POST /social/groups/${id}/members`, member, "groupId brokerId role joinedAt");
  const { notifications } = await ada.http(
    "GET /social/notifications?unreadOnly=true&limit=1",
    undefined,
    "notifications",
  );
  await ada.http(`PUT /social/notifications/${notifications[0].id}/read`, undefined, "success");
});

test("the shared contexts' routes and frames", async () => {
  const node = await start();
  const description = {
    name: "Map",
    description: "",
    isPublic: false,
    syncStrategy: "crdt",
    conflictResolution: "auto_merge",
  };
  const fields = "id ownerBrokerId version vectorClock graph replicas accessList";
  const { id: contextId, ownerBrokerId: brokerId } = await node.http("POST /contexts", description, fields);
  const path = `/contexts/${contextId}`;
  const replica = await node.http(
    `POST ${path}/join`,
    undefined,
    "id contextId brokerId localVersion vectorClock status",
  );
  const { id } = await node.http(
    `POST ${path}/nodes`,
    { type: "Idea", data: { a: 1 } },
    "id version createdBy createdAt updatedAt",
  );
  const presence = {
    state: "idle",
    cursor: { nodeId: id, field: "a", offset: 0 },
    selection: { startNodeId: id, endNodeId: id },
  };
  await node.http(`PUT ${path}/presence`, presence, "success");

  const socket = await openSocket(node, node.operator.token);
  expect(socket.frames[0].type).toBe("auth");
  for (const channel of ["context", "presence", "notifications", "federation"]) {
    const { payload } = await socket.ask("subscribe", { channel, contextId });
    expect(payload).toMatchObject({ channel, subscriptionKey: expect.any(String) });
  }
  const stamps = {
    id: "c1",
    contextId,
    replicaId: replica.id,
    brokerId,
    timestamp: new Date().toISOString(),
    vectorClock: {},
  };
  for (const [type, previousValue, newValue] of [
    ["add", null, { id: "n", type: "Task", data: { done: false } }],
    ["update", { done: false }, { done: true }],
  ]) {
    const change = { ...stamps, type, targetType: "node", targetId: "n", previousValue, newValue };
    expect((await socket.ask("context_change", { contextId, change })).type).toBe("ack");
  }
  expect(socket.of("context_change").at(-1).payload).toMatchObject({
    contextId,
    node: { id: "n", data: { done: true } },
  });
  socket.send(JSON.stringify({ type: "presence_update", payload: { contextId, brokerId, presence } }));
  expect((await socket.next(({ type }) => type === "presence_update")).payload).toMatchObject({ contextId, presence });
  const { payload } = await socket.ask("sync_request", { contextId, replicaId: replica.id });
  expect(payload).toMatchObject({ contextId, replicaId: replica.id, payload: { currentVersion: 3 } });
});
