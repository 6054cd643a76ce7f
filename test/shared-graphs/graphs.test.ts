import { once } from "node:events";
import { expect, test } from "vitest";
import { onBothStores } from "../support/postgres.ts";
import { makeProject, refusal, startProject } from "../support/project.ts";
import { addEdge, addNode, config, contentOf, edit, files, openSocket, setData } from "./support.ts";

async function setUp({ env, ...description } = {}) {
  const node = await startProject({ config, files, env });
  const { id } = await node.operator.call("create_graph", { name: "Plans", ...description });
  const share = (brokerId, level) => node.operator.call("share_graph", { id, brokerId, level });
  return { node, id, share, operator: node.operator };
}

onBothStores("shared graphs", (storeEnv) => {
  test("ACG's routes make, filter, merge and delete, with authors in the history", async () => {
    const { node, id, operator } = await setUp({ env: await storeEnv() });
    const ann = await node.agent("ann");
    const http = async (client, method, path, body) =>
      (await client.http(`/contexts/${id}${path}`, { method, body })).json();
    await http(operator, "POST", "/access", { brokerId: (await ann.call("whoami")).did, level: "write" });
    const a = await http(ann, "POST", "/nodes", { type: "Idea", data: { label: "a\0\ud800", size: 1 } });
    const b = await http(operator, "POST", "/nodes", { type: "Task" });
    expect(a).toMatchObject({ type: "Idea", version: 1, createdBy: "ann" });
    const edge = await http(ann, "POST", "/edges", { sourceId: a.id, targetId: b.id, type: "needs" });
    expect((await http(ann, "GET", `/edges?sourceId=${a.id}`)).edges).toEqual([edge]);
    expect((await http(ann, "GET", "/nodes?type=Task")).nodes).toEqual([b]);
    const around = async (node) => (await ann.call("read_graph", { id, around: node.id })).graph;
    expect([(await around(b)).nodes.length, (await around(b)).edges]).toEqual([2, [edge]]);
    const merged = await http(operator, "PUT", `/nodes/${a.id}`, { size: null, done: true });
    expect([merged.version, merged.data]).toEqual([2, { label: "a\0\ud800", done: true }]);
    expect(await http(ann, "POST", "/join")).toMatchObject({ contextId: id, localVersion: 4 });
    expect((await http(operator, "GET", "/participants")).participants).toMatchObject([{ name: "ann" }]);
    await http(ann, "POST", "/leave");
    expect((await http(operator, "GET", "/participants")).participants).toEqual([]);
    await http(ann, "DELETE", `/nodes/${b.id}`);
    const [exported] = (await operator.call("export_shared_graphs")).graphs;
    expect(exported.graph).toMatchObject({ nodes: [merged], edges: [] });
    expect(exported.history.map((each) => `${each.author} ${each.type} ${each.targetType}`)).toEqual([
      ...["ann add node", "operator add node", "ann add edge"],
      ...["operator update node", "ann delete edge", "ann delete node"],
    ]);
    expect((await http(ann, "DELETE", "")).code).toBe("forbidden");
    await http(operator, "DELETE", "");
    expect(await (await operator.http("/contexts")).json()).toEqual({ contexts: [] });
  });

  test("updates are compacted, and a restart gives the same graph", async () => {
    const project = makeProject({ config, files, env: await storeEnv() });
    const node = await project.start();
    const { id } = await node.operator.call("create_graph", { name: "Busy" });
    await edit(node.operator, id, addNode("a"));
    for (let n = 0; n < 60; n++) await edit(node.operator, id, setData("a", { text: `${n} `.repeat(2000) }));
    const before = await node.operator.call("read_graph", { id });
    const { db } = node.kernel.store;
    const { seq } = await db.selectFrom("graph_snapshots").select("seq").executeTakeFirstOrThrow();
    const toLoad = await db.selectFrom("graph_updates").select("seq").where("seq", ">=", seq).execute();
    expect(toLoad.length).toBeLessThan(12);
    await node.stop();
    expect(await (await project.start()).operator.call("read_graph", { id })).toEqual(before);
  });
});

test("bad edits are refused by field, and a batch with one changes nothing", async () => {
  const { id, operator } = await setUp();
  await edit(operator, id, addNode("a"));
  const before = await operator.call("read_graph", { id });
  const refused = (bad) => refusal(edit(operator, id, addNode("b"), bad));
  expect((await refused({ op: "add_node" })).details.errors[0].path).toBe("edits.1.type");
  expect((await refused(addEdge("e", "b", "nowhere"))).details.errors[0].path).toBe("edits.1.targetId");
  const deep = JSON.parse(`${"[".repeat(40)}${"]".repeat(40)}`);
  expect((await refused(setData("a", { deep }))).details.errors[0].path).toBe("edits.1.data");
  expect((await refused(setData("a", { text: "x".repeat(300_000) }))).code).toBe("too_large");
  expect((await refused(addNode("a"))).code).toBe("conflict");
  expect((await refused(setData("c", {}))).code).toBe("not_found");
  expect(await operator.call("read_graph", { id })).toEqual(before);
});

test("a non-member learns and changes nothing, and a reader changes nothing", async () => {
  const { node, id, operator, share } = await setUp();
  await edit(operator, id, addNode("a", { label: "private" }));
  const bob = await node.agent("bob");
  const socket = await openSocket(node, bob.token);
  const change = { type: "delete", targetType: "node", targetId: "a" };
  const attempts = async (contextId) => [
    (await socket.ask("subscribe", { channel: "context", contextId })).payload,
    (await socket.ask("subscribe", { channel: "presence", contextId })).payload,
    (await socket.ask("sync_request", { contextId })).payload,
    (await socket.ask("context_change", { contextId, change })).payload,
    (await socket.ask("presence_update", { contextId, presence: {} })).payload,
    (await refusal(bob.call("read_graph", { id: contextId }))).message,
    (await refusal(bob.call("share_graph", { id: contextId, brokerId: "bob", level: "read" }))).message,
  ];
  expect(await attempts(id)).toEqual(await attempts("absent"));
  expect(await bob.call("list_graphs")).toEqual({ contexts: [] });
  await edit(operator, id, setData("a", { label: "still private" }));
  expect((await socket.ask("subscribe", { channel: "notifications" })).type).toBe("error");
  expect(JSON.stringify(socket.frames)).not.toContain("private");

  await share("bob", "read");
  expect((await socket.ask("context_change", { contextId: id, change })).payload.code).toBe("forbidden");
  await share("bob", "admin");
  expect((await refusal(bob.call("share_graph", { id, brokerId: "bob", level: "owner" }))).code).toBe("forbidden");
  expect((await contentOf(bob, id)).nodes).toHaveLength(1);
});

test.each(["removed", "revoked"])("a subscriber that is %s is cut off at once", async (how) => {
  const { node, id, operator, share } = await setUp();
  await share("ann", "write");
  const ann = await node.agent("ann");
  const [socket, witness] = [await openSocket(node, ann.token), await openSocket(node, operator.token)];
  for (const each of [socket, witness]) await each.ask("subscribe", { channel: "context", contextId: id });
  const change = { type: "add", targetType: "node", targetId: "a", newValue: { type: "Idea" } };
  expect((await socket.ask("context_change", { contextId: id, change })).type).toBe("ack");
  await (how === "removed" ? share("ann", "none") : operator.call("revoke_token", { id: ann.id }));
  await edit(operator, id, addNode("after"));
  await witness.next(({ payload }) => payload.node?.id === "after");
  await socket.next(({ type }) => type === "error");
  expect(socket.of("context_change").map(({ payload }) => payload.node.id)).toEqual(["a"]);
});

test("a socket needs a token, and survives junk but not an oversized frame", async () => {
  const { node, id, operator } = await setUp();
  const stranger = await openSocket(node);
  expect((await stranger.ask("auth", { brokerId: "did:example:owner" })).type).toBe("auth_error");
  const early = await openSocket(node);
  expect((await early.ask("sync_request", { contextId: id })).payload.code).toBe("unauthenticated");
  const socket = await openSocket(node, operator.token);
  socket.send("{");
  await socket.next(({ payload }) => payload.code === "malformed_json");
  expect((await socket.ask("context_change", { contextId: id, change: {} })).payload.code).toBe("invalid_input");
  expect((await socket.ask("ping")).type).toBe("pong");
  socket.send("x".repeat(2 ** 21));
  expect((await once(socket, "close"))[0]).toBe(1009);
});

test("in a manual graph, a write that had not seen another is kept beside it until a person chooses", async () => {
  const { node, id, operator, share } = await setUp({ conflictResolution: "manual" });
  await share("ann", "write");
  const { vectorClock } = await edit(operator, id, addNode("a", { label: "first" }));
  await edit(operator, id, setData("a", { label: "mine" }));
  const ann = await node.agent("ann");
  const socket = await openSocket(node, ann.token);
  const change = { type: "update", targetType: "node", targetId: "a", newValue: { label: "hers" }, vectorClock };
  await socket.ask("context_change", { contextId: id, change });
  const { conflict } = (await socket.next(({ type }) => type === "error")).payload;
  expect(conflict.label.map(({ author, value }) => `${author} ${value}`).sort()).toEqual(["ann hers", "operator mine"]);
  expect((await refusal(edit(ann, id, setData("a", { label: "hers" })))).code).toBe("conflict");
  await operator.call("resolve_graph_conflict", {
    id,
    targetType: "node",
    targetId: "a",
    field: "label",
    value: "mine",
  });
  const [chosen] = (await contentOf(ann, id)).nodes;
  expect([chosen.data, chosen.conflicts]).toEqual([{ label: "mine" }, undefined]);
});

test("members search a graph as a source, and what a labelled run writes reaches only that source's readers", async () => {
  const { node, id, operator, share } = await setUp();
  await edit(operator, id, addNode("a", { label: "Lighthouse keeper" }), addNode("b", { label: "Harbour" }));
  const [ann, lead] = [await node.agent("ann"), await node.agent("lead")];
  const search = async (client) => (await client.call("search_sources", { query: "lighthouse" })).results;
  expect((await refusal(search(ann))).code).toBe("unknown_action");
  expect(await search(lead)).toEqual([]);
  for (const name of ["ann", "lead"]) await share(name, "write");
  expect(await search(ann)).toMatchObject([{ path: `graphs/${id}/a` }]);

  const otherLead = await node.agent("lead");
  const [barred, allowed] = [await openSocket(node, ann.token), await openSocket(node, otherLead.token)];
  for (const each of [barred, allowed]) await each.ask("subscribe", { channel: "context", contextId: id });
  await lead.call("read_source", { path: "strategy/plan.md" });
  await edit(lead, id, setData("a", { note: "Buy the rival" }));
  await allowed.next(({ type }) => type === "context_change");
  expect(JSON.stringify(await otherLead.call("whoami"))).toContain("confidential");
  await barred.next(({ type }) => type === "error");
  expect(barred.of("context_change")).toEqual([]);
  expect((await refusal(contentOf(ann, id))).code).toBe("not_found");
  expect((await refusal(lead.call("create_graph", { name: "Open", isPublic: true }))).code).toBe("approval_pending");
});

test("the last of many edits under an old clock is the one that shows", async () => {
  const { id, operator } = await setUp();
  const edits = [addNode("a"), ...Array.from({ length: 12 }, (_, n) => setData("a", { n }))];
  await operator.call("edit_graph", { id, edits, vectorClock: {} });
  expect((await contentOf(operator, id)).nodes[0].data).toEqual({ n: 11 });
});

test("search follows edits, renamed neighbours and deletions, and never shows one caller what another searched", async () => {
  const { id, operator, node } = await setUp();
  await edit(operator, id, addNode("a", { label: "Apple" }), addNode("b", { label: "Birch" }), addEdge("e", "a", "b"));
  const found = async (query, client = operator) =>
    (await client.call("search_sources", { query })).results.map(({ path }) => path.split("/").at(-1)).sort();
  expect(await found("birch")).toEqual(["a", "b"]);
  await edit(operator, id, setData("b", { label: "Cedar" }));
  expect([await found("birch"), await found("cedar")]).toEqual([[], ["a", "b"]]);
  await edit(operator, id, { op: "delete_node", id: "b" });
  expect(await found("cedar")).toEqual([]);

  const bob = await node.agent("bob");
  const own = await bob.call("create_graph", { name: "Own" });
  await edit(bob, own.id, addNode("p", { label: "Apple pie" }));
  await operator.call("share_graph", { id, brokerId: "bob", level: "none" });
  expect([await found("apple"), await found("apple", bob), await found("apple")]).toEqual([
    ["a", "p"],
    ["p"],
    ["a", "p"],
  ]);
  expect((await refusal(bob.call("read_source", { path: `graphs/${id}/a` }))).code).toBe("not_found");
});
