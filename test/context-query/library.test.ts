import { generateKeyPairSync } from "node:crypto";
import fc from "fast-check";
import { expect, test } from "vitest";
import * as gcp from "../../dist/gcp.js";

const caps = (...ids) => ids.map((id) => gcp.createCapability(id, id, ""));
const role = (id, held = [], rules = [], parent = undefined) =>
  gcp.createRole(id, id, "", caps(...held), rules, parent);
const policy = (readableByRoles, requiredCapabilities = []) => ({
  "gcp.accessPolicy": {
    readableByRoles,
    requiredCapabilities,
    fallbackAllowed: false,
    denialMode: "error",
    metadata: {},
  },
});

test("the gate equals the protocol's predicate", () => {
  const [roles, held] = [fc.subarray(["r1", "r2", "r3", "r4"]), fc.subarray(["c1", "c2", "c3", "c4", "c5"])];
  const property = fc.property(roles, held, held, held, (readers, required, own, inherited) => {
    const node = gcp.createKnowledgeNode("k", role("owner"), policy(readers, required));
    const principal = { id: "p", capabilities: [], role: role("r1", own, [], role("r2", inherited)) };
    const expected =
      (readers.length === 0 || readers.includes("r1")) && required.every((id) => [...own, ...inherited].includes(id));
    expect(gcp.authorizeRead(node, principal).allowed).toBe(expected);
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
  expect(gcp.authorizeRead(gcp.createKnowledgeNode("k", role("owner")), { id: "p", capabilities: [] }).allowed).toBe(
    false,
  );
});

test("a parent named by id is resolved, or is an error", () => {
  const child = role("child", ["a"], [], "parent");
  expect(gcp.resolveRole(child, [role("parent", ["a", "b"])]).capabilities.map(({ id }) => id)).toEqual(["a", "b"]);
  expect(() => gcp.resolveRole(child)).toThrow(/missing/);
  expect(() => gcp.resolveRole(child, [role("parent", [], [], "child")])).toThrow(/cycle/);
});

test("discovery obeys policies, conditions and depth, and neither names nor walks through hidden nodes", () => {
  const seeker = role(
    "seeker",
    ["cap:discover-knowledge"],
    [{ path: "graph.nodes.*", access: "read", conditions: ["stage!=draft"] }],
  );
  const known = { open: {}, far: { tags: ["x"] }, closed: policy(["other"]), behind: {}, draft: { stage: "draft" } };
  const nodes = Object.entries(known).map(([id, metadata]) => gcp.createKnowledgeNode(id, role("o"), metadata));
  const edges = ["me open", "open far", "me closed", "closed behind", "me draft"].map((ends) =>
    gcp.createEdge(ends, ...ends.split(" "), "can-access"),
  );
  const graph = gcp.createGraph("g", [gcp.createAgentNode("me", seeker), ...nodes], edges);
  const found = (filters) => gcp.discoverKnowledge(graph, "me", filters).nodes.map(({ node }) => node.id);
  expect([found(), found({ maxDepth: 1 }), found({ tags: ["x"] })]).toEqual([["open", "far"], ["open"], ["far"]]);
  expect(gcp.discoverNodes(graph, "me").denied).toEqual([]);
  expect(() => gcp.discoverAgents(graph, "open")).toThrow(gcp.DiscoveryError);
});

test("propagation releases only permitted fields, then filters them", () => {
  const rules = [
    { path: "order.card", access: "none" },
    { path: "key", access: "none" },
  ];
  const target = gcp.createNode("t", role("clerk", [], rules, role("base", [], [{ path: "order.*", access: "read" }])));
  const context = gcp.createContext("c", "g", "s", role("s"), {
    order: { id: 1, card: "x", note: "n" },
    key: "k",
    other: 2,
  });
  const data = (filters) => gcp.propagateContext(context, target, filters).propagatedContext.accumulatedData;
  expect(data()).toEqual({ order: { id: 1, note: "n" } });
  expect(data([{ field: "order.id", operation: "include" }])).toEqual({ order: { id: 1 } });
  expect(data([{ field: "order.note", operation: "transform", value: "-" }])).toEqual({ order: { id: 1, note: "-" } });
  const refused = gcp.propagateContext(context, gcp.createNode("u", role("nobody")));
  expect([refused.success, refused.propagatedContext.accumulatedData]).toEqual([false, {}]);
});

test("a descriptor verifies only unchanged, and routes a query to its owner", async () => {
  const queryContract = { modes: ["text"], supportsFilters: false, supportedFilters: [] };
  const open = {
    nodeId: "k",
    kind: "knowledge",
    knowledgeType: "text",
    queryable: true,
    queryContract,
    access: policy([])["gcp.accessPolicy"],
    tags: [],
    contentTypes: [],
    metadata: {},
  };
  const auth = { schemes: ["none"], required: false, metadata: {} };
  const peer = {
    version: gcp.CONTEXT_CONTRACT,
    id: "p",
    peerId: "p",
    endpoint: "e",
    auth,
    exposedKnowledge: [open],
    capabilities: [],
    metadata: {},
  };
  const signed = gcp.signDescriptor(peer, generateKeyPairSync("ed25519").privateKey);
  expect(gcp.verifyDescriptor(signed, signed.proof.did)).toEqual(peer);
  expect(gcp.verifyDescriptor({ ...signed, endpoint: "other" }, signed.proof.did)).toBeUndefined();
  expect(gcp.discoverPeerContextSources([peer], { roleId: "anyone" })).toEqual([peer]);
  const resolve = (target) =>
    gcp.resolveContextQuery(gcp.createContextQuery("q", gcp.createRequesterDescriptor("me"), target, "text", "?"), {
      peers: [peer],
      remote: async (url) => ({ status: url }),
    });
  expect([(await resolve("k")).status, (await resolve("z")).status]).toEqual(["e", "not-found"]);
});
