import { hash } from "node:crypto";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import * as Y from "yjs";
import { cable } from "../support/cable.ts";
import { pair, peersOf } from "../support/peers.ts";
import { initdb, startPostgres } from "../support/postgres.ts";
import { makeProject, refusal, startProject } from "../support/project.ts";
import { addEdge, addNode, config, contentOf, edit, files, PATIENCE, setData } from "./support.ts";

/** A home and its replicas. `connect(n, false)` cuts replica `n` off in both directions. */
async function federation(count, description = {}, start = (project) => project.start()) {
  const nodes = await Promise.all(Array.from({ length: count }, () => start(makeProject({ config, files }))));
  const { id } = await nodes[0].operator.call("create_graph", { name: "Shared", ...description });
  const cables = [[]];
  for (let n = 1; n < count; n++) {
    const [out, back] = [await cable(() => nodes[n].url), await cable(() => nodes[0].url)];
    cables.push([out, back]);
    await pair(nodes[0], nodes[n], {
      aName: "home",
      bName: `n${n}`,
      aGives: { url: out.url },
      bGives: { url: back.url },
    });
    await nodes[0].operator.call("share_graph", { id, brokerId: `n${n}`, level: "write" });
    await nodes[n].operator.call("join_graph", { id, peer: "home" });
  }
  const sync = (n) => nodes[n].operator.call("join_graph", { id });
  const synced = (n) => expect.poll(() => sync(n), PATIENCE).toBeDefined();
  return {
    id,
    nodes,
    sync,
    connect(n, state) {
      for (const each of cables[n]) each.set(state);
    },
    async settle() {
      for (const each of cables.flat()) each.set(true);
      for (let round = 0; round < 2; round++) for (let n = 1; n < count; n++) await synced(n);
    },
  };
}

const step = fc.record({
  kind: fc.constantFrom("add", "add", "set", "set", "set", "link", "link", "link", "delete", "cut", "heal", "sync"),
  at: fc.nat(2),
  one: fc.nat(),
  other: fc.nat(),
});

test.each([1, 2])(
  "three nodes converge through partitions and crashes, losing no edit (seed %i)",
  async (seed) => {
    const { id, nodes, connect, sync, settle } = await federation(3, {}, (project) => project.serve());
    const [expected, deleted, edges] = [new Map(), new Set(), []];
    for (const [n, { kind, at, one, other }] of fc.sample(step, { seed, numRuns: 160, unbiased: true }).entries()) {
      if (n % 50 === 49) {
        const victim = (seed + n) % 3;
        nodes[victim].url = undefined;
        await nodes[victim].stop("SIGKILL");
        nodes[victim] = await nodes[victim].project.serve();
      }
      const { operator } = nodes[at];
      const seen = await contentOf(operator, id);
      const ids = seen.nodes.map((each) => each.id);
      expect(seen.edges.filter(({ sourceId, targetId }) => !ids.includes(sourceId) || !ids.includes(targetId))).toEqual(
        [],
      );
      const [a, b] = [ids[one % ids.length], ids[other % ids.length]];
      // A deletion from another node may arrive between the read and the edit.
      const acknowledged = (change) =>
        edit(operator, id, change).catch((error) => {
          if (!deleted.has(a) && !deleted.has(b)) throw error;
        });
      if (kind === "cut" || kind === "heal") connect(at, kind === "heal");
      else if (kind === "sync") await sync(at).catch(() => {});
      else if (kind === "add" || !a) {
        await edit(operator, id, addNode(`n${n}`));
        expected.set(`n${n}`, {});
      } else if (kind === "set") {
        if (await acknowledged(setData(a, { [`own${n}`]: n, contested: n })))
          Object.assign(expected.get(a), { [`own${n}`]: n, contested: expect.any(Number) });
      } else if (kind === "link") {
        if (await acknowledged(addEdge(`e${n}`, a, b))) edges.push([`e${n}`, a, b]);
      } else if (await acknowledged({ op: "delete_node", id: a })) deleted.add(a);
    }
    await settle();
    const [home, ...replicas] = await Promise.all(nodes.map(({ operator }) => operator.call("read_graph", { id })));
    for (const { graph, vectorClock } of replicas) expect([graph, vectorClock]).toEqual([home.graph, home.vectorClock]);
    expect(Object.keys(home.vectorClock)).toHaveLength(3);
    expect(Object.fromEntries(home.graph.nodes.map((each) => [each.id, each.data]))).toEqual(
      Object.fromEntries([...expected].filter(([node]) => !deleted.has(node))),
    );
    const standing = edges.filter(([, ...ends]) => !ends.some((end) => deleted.has(end)));
    expect(home.graph.edges.map((each) => each.id).sort()).toEqual(standing.map(([edge]) => edge).sort());
  },
  120_000,
);

test("an invitation waits in the inbox; edits then flow by themselves, until the member is removed", async () => {
  const [home, guest] = [await startProject({ config, files }), await startProject({ config, files })];
  await pair(home, guest, { aName: "home", bName: "guest" });
  const { id } = await home.operator.call("create_graph", { name: "Shared" });
  await edit(home.operator, id, addNode("a"));
  const asGuest = async (action, input) => (await refusal(peersOf(guest).call("home", action, input))).message;
  for (const [action, input] of [
    ["pull_graph", {}],
    ["push_graph", { update: "AAA=" }],
  ])
    expect(await asGuest(action, { id, ...input })).toBe(await asGuest(action, { id: "absent", ...input }));

  const share = (level) => home.operator.call("share_graph", { id, brokerId: "guest", level });
  await share("write");
  await expect.poll(() => guest.operator.call("list_inbox"), PATIENCE).toMatchObject([{ input: { name: "Shared" } }]);
  await guest.project.cli(["approve", (await guest.operator.call("list_inbox"))[0].id]);
  const idsOn = async ({ operator }) => (await contentOf(operator, id)).nodes.map((each) => each.id).sort();
  await expect.poll(() => idsOn(guest), PATIENCE).toEqual(["a"]);
  await edit(guest.operator, id, addNode("b"));
  await edit(home.operator, id, addNode("c"));
  for (const node of [home, guest]) await expect.poll(() => idsOn(node), PATIENCE).toEqual(["a", "b", "c"]);
  const { changes } = await home.operator.call("graph_history", { id });
  expect(changes.find(({ targetId }) => targetId === "b").brokerId).toBe(peersOf(guest).did);
  expect((await home.operator.call("read_graph", { id })).labels).toEqual(["untrusted"]);

  await share("none");
  await edit(home.operator, id, addNode("secret"));
  expect(await asGuest("pull_graph", { id })).toContain("no such graph");
  const status = async () => (await guest.operator.call("read_graph", { id })).replica.status;
  await expect.poll(status, PATIENCE).toBe("removed");
  expect((await refusal(edit(guest.operator, id, addNode("late")))).code).toBe("forbidden");
  expect(await idsOn(guest)).toEqual(["a", "b", "c"]);
  await share("read");
  await expect.poll(() => idsOn(guest), PATIENCE).toContain("secret");
  expect(await asGuest("push_graph", { id, update: "AAA=" })).toContain('needs the right "write"');
});

test("apart, one field gets two values and an edge loses its node: the first waits, the second never shows", async () => {
  const { id, nodes, connect, settle } = await federation(2, { conflictResolution: "manual" });
  const [home, away] = nodes.map(({ operator }) => operator);
  await edit(home, id, addNode("a", { label: "start" }), addNode("b"));
  await settle();
  connect(1, false);
  await edit(home, id, setData("a", { label: "here" }), { op: "delete_node", id: "b" });
  await edit(away, id, setData("a", { label: "there" }), setData("b", { label: "late" }), addEdge("e", "a", "b"));
  await settle();
  const merged = await contentOf(home, id);
  expect(await contentOf(away, id)).toEqual(merged);
  expect([merged.nodes.length, merged.edges]).toEqual([1, []]);
  expect(merged.nodes[0].conflicts.label.map(({ value }) => value).sort()).toEqual(["here", "there"]);
  await away.call("resolve_graph_conflict", { id, targetType: "node", targetId: "a", field: "label", value: "here" });
  await settle();
  const [chosen] = (await contentOf(home, id)).nodes;
  expect([chosen.data, chosen.conflicts]).toEqual([{ label: "here" }, undefined]);
});

test("a malformed, forged or oversized update is refused, and the graph is unharmed", async () => {
  const { id, nodes, settle } = await federation(2);
  await edit(nodes[0].operator, id, addNode("a"));
  const before = await nodes[0].operator.call("read_graph", { id });
  const [homeId, ownId] = nodes.map((node) => hash("sha256", peersOf(node).did).slice(0, 8));
  const head = (replica) => JSON.stringify(["node", "x", "head", replica, 0]);
  const cell = (value) => JSON.stringify([1, 0, 1, "someone", value]);
  const update = (replica, key, content, map = "cells") => {
    const doc = new Y.Doc();
    doc.clientID = Number.parseInt(replica, 16) * 2 ** 20;
    doc.getMap(map).set(key, content);
    return Buffer.from(Y.encodeStateAsUpdate(doc));
  };
  const push = (bytes) => peersOf(nodes[1]).call("home", "push_graph", { id, update: bytes.toString("base64") });
  const good = update(ownId, head(ownId), cell({ type: "Idea" }));
  for (const bad of [
    Buffer.from("not an update"),
    good.subarray(0, -5),
    update(homeId, head(homeId), cell({ type: "Idea" })),
    update(ownId, head(homeId), cell({ type: "Idea" })),
    update(ownId, head(ownId), cell({ type: 7 })),
    update(ownId, head(ownId), new Y.Text("text")),
    update(ownId, "key", "value"),
    update(ownId, head(ownId), cell({ type: "Idea" }), "other"),
  ])
    expect((await refusal(push(bad))).details.peerCode).toBe("bad_update");
  expect((await refusal(push(Buffer.alloc(23 * 2 ** 20)))).details.peerCode).toBe("too_large");
  expect(await nodes[0].operator.call("read_graph", { id })).toEqual(before);
  expect([await push(good), await push(good)]).toEqual([{ changes: 1 }, { changes: 0 }]);
  await settle();
  expect((await contentOf(nodes[1].operator, id)).nodes).toHaveLength(2);
});

test("a run that has read a confidential source cannot write to a graph that a node without its role fetches", async () => {
  const { id, nodes } = await federation(2);
  await nodes[0].operator.call("share_graph", { id, brokerId: "lead", level: "write" });
  const lead = await nodes[0].agent("lead");
  await lead.call("read_source", { path: "strategy/plan.md" });
  const { details } = await refusal(edit(lead, id, addNode("plan")));
  await nodes[0].project.cli(["approve", details.approvalId]);
  expect((await refusal(edit(lead, id, addNode("plan")))).code).toBe("forbidden");
});

test("presence reaches every node of a graph, under the name of the node that it came from", async () => {
  const { id, nodes, settle } = await federation(3);
  const [home, one, two] = nodes.map(({ operator }) => operator);
  await edit(home, id, addNode("a"));
  await settle();
  const seenBy = (client) => expect.poll(async () => (await client.call("watch_graph", { id })).participants, PATIENCE);
  await one.call("set_graph_presence", { id, cursor: { nodeId: "a", field: "any words" } });
  const there = { name: "peer:n1", presence: { state: "active", cursor: { nodeId: "a" } } };
  for (const client of [home, two]) await seenBy(client).toEqual([expect.objectContaining(there)]);
  await home.call("set_graph_presence", { id, state: "idle" });
  await one.call("set_graph_presence", { id, state: "offline" });
  for (const client of [home, one, two]) await seenBy(client).toMatchObject([{ presence: { state: "idle" } }]);
});

test("a node that has left keeps a copy to read, and catches up if it joins again", async () => {
  const { id, nodes, settle } = await federation(2, { conflictResolution: "first_write_wins" });
  const [home, away] = nodes.map(({ operator }) => operator);
  await edit(home, id, addNode("a"));
  await settle();
  expect((await refusal(home.call("leave_graph", { id }))).code).toBe("conflict");
  expect((await away.http(`/contexts/${id}/leave`, { method: "POST" })).status).toBe(200);
  await edit(home, id, addNode("b"));
  expect((await refusal(edit(away, id, addNode("c")))).code).toBe("forbidden");
  expect(await away.call("read_graph", { id })).toMatchObject({ replica: { status: "left" }, version: 1 });
  await settle();
  await edit(away, id, addNode("c"));
  await settle();
  expect((await contentOf(home, id)).nodes).toHaveLength(3);
  expect(await contentOf(away, id)).toEqual(await contentOf(home, id));
});

test.each([
  ["first_write_wins", "earlier"],
  ["last_write_wins", "later"],
])("with %s, both nodes show the %s of two values written apart", async (conflictResolution, label) => {
  const { id, nodes, connect, settle } = await federation(2, { conflictResolution });
  const [home, away] = nodes.map(({ operator }) => operator);
  await edit(home, id, addNode("a", { label: "start" }));
  await settle();
  connect(1, false);
  const { items } = await edit(away, id, setData("a", { label: "earlier" }));
  await expect.poll(Date.now).toBeGreaterThan(Date.parse(items[0].updatedAt));
  await edit(home, id, setData("a", { label: "later" }));
  await settle();
  for (const client of [home, away]) expect((await contentOf(client, id)).nodes[0].data).toEqual({ label });
});

test("by the commands, a node with the right admin changes another node's rights, and a writer cannot", async () => {
  const { nodes } = await federation(3);
  const graphs = (n, ...args) => nodes[n].project.cli(["graphs", ...args]);
  const id = (await graphs(0, "create", "Roadmap")).stdout.trim();
  const { did } = peersOf(nodes[2]);
  expect(await graphs(0, "share", id, "n1", "write")).toMatchObject({ code: 0 });
  expect(await graphs(1, "join", id, "home")).toMatchObject({ code: 0 });
  const share = (level) => nodes[1].operator.call("share_graph", { id, brokerId: did, level });
  expect((await refusal(share("read"))).details.peerCode).toBe("forbidden");
  await nodes[0].operator.call("share_graph", { id, brokerId: "n1", level: "admin" });
  expect((await refusal(share("owner"))).details.peerCode).toBe("forbidden");
  await share("read");
  await nodes[2].operator.call("join_graph", { id, peer: "home" });
  expect(await graphs(2, "leave", id)).toMatchObject({ code: 0 });
  expect((await graphs(2)).stdout).toMatch(/Roadmap +left/);
  await share("none");
  expect((await refusal(nodes[2].operator.call("join_graph", { id }))).code).toBe("not_found");
});

test("a large update is merged while other calls commit, and edits made meanwhile and its history are whole", async () => {
  const { id, nodes, connect, settle } = await federation(2);
  const [home, away] = nodes.map(({ operator }) => operator);
  const many = (prefix) => Array.from({ length: 1000 }, (_, n) => addNode(`${prefix}${n}`, { label: `Idea ${n}` }));
  connect(1, false);
  for (const prefix of ["a", "b", "c"]) await edit(home, id, ...many(prefix));
  await edit(away, id, ...many("d"));
  const { kernel } = nodes[1];
  const push = kernel.catalog.get("push_graph");
  const { run } = push;
  let mostCommitsDuring = 0;
  push.run = async (input, call) => {
    let merging = true;
    const merged = run(input, call).finally(() => {
      merging = false;
    });
    for (let commits = 0; merging; commits++) {
      await kernel.commit(() => {});
      mostCommitsDuring = Math.max(mostCommitsDuring, commits);
    }
    return merged;
  };
  await Promise.all([settle(), ...["x", "y", "z"].map((node) => edit(away, id, addNode(node)))]);
  await settle();
  expect(mostCommitsDuring).toBeGreaterThan(4);
  const content = await contentOf(home, id);
  expect([content.nodes.length, await contentOf(away, id)]).toEqual([4003, content]);
  const { changes, currentVersion } = await away.call("graph_history", { id, after: 1150, limit: 1000 });
  expect([currentVersion, changes.map(({ version }) => version)]).toEqual([4003, changes.map((_, at) => 1151 + at)]);
  expect(changes).toHaveLength(1000);
  await nodes[1].stop();
  expect(await contentOf((await nodes[1].project.start()).operator, id)).toEqual(content);
});

test.skipIf(!initdb)("a large update is merged again if another process writes the graph meanwhile", async () => {
  const postgres = await startPostgres();
  onTestFinished(postgres.remove);
  const urls = [await postgres.newDatabase(), await postgres.newDatabase()];
  const { id, nodes, connect, settle } = await federation(2, {}, (project) => {
    project.env.AMBIT_DATABASE_URL = urls.pop();
    return project.start();
  });
  const [home, away] = nodes;
  const twin = await home.project.start();
  connect(1, false);
  await edit(away.operator, id, ...Array.from({ length: 1000 }, (_, n) => addNode(`a${n}`, { label: `Idea ${n}` })));
  const push = home.kernel.catalog.get("push_graph");
  const { run } = push;
  const steps = [];
  let written;
  // The first commit of a large push comes after its merge, so the twin's write falls between the two.
  push.run = (input, call) => {
    const commit = call.commit.bind(call);
    call.commit = async (step) => {
      written ??= edit(twin.operator, id, addNode("meanwhile"));
      await written;
      const committed = commit(step);
      steps.push(
        await committed.then(
          () => "stored",
          (error) => error.constructor.name,
        ),
      );
      return committed;
    };
    return run(input, call);
  };
  await settle();
  expect([steps[0], steps.at(-1)]).toEqual(["Outrun", "stored"]);
  const content = await contentOf(home.operator, id);
  expect(content.nodes).toHaveLength(1001);
  for (const { operator } of [twin, away]) expect(await contentOf(operator, id)).toEqual(content);
  expect((await twin.operator.call("graph_history", { id, limit: 1 })).currentVersion).toBe(1001);
});
