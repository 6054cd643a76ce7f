import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { verifyBundle, writeBundle } from "../../src/features/delegation/folder/bundle.ts";
import { readIdentity, readTrust, writeIdentity } from "../../src/features/delegation/folder/identity.ts";
import { FolderNode } from "../../src/features/delegation/folder/run-once.ts";
import { FilesystemTransport } from "../../src/features/delegation/transports/filesystem.ts";
import { sha256, signDocument, wireText } from "../../src/protocols/faw/documents.ts";
import { draftDelegation } from "../../src/protocols/faw/draft.ts";
import { FawIdentity } from "../../src/protocols/faw/identity.ts";
import { cable } from "../support/cable.ts";
import { demoFeature } from "../support/demo-feature.ts";
import { pair, peersOf } from "../support/peers.ts";
import { onBothStores } from "../support/postgres.ts";
import { makeProject, refusal } from "../support/project.ts";
import { delegationFrom } from "./documents.ts";
import { serveGithub } from "./github.ts";

const PUBLISHED = Object.fromEntries(
  ["look", "send", "wipe", "hang", "spend", "crash", "read_labelled"].map((action) => [action, { action }]),
);
const TERMS = { trust: "FullTrust", roles: ["staff"] };

async function startNode(delegation = {}, { staff, env, files, budget } = {}) {
  const { runs, features } = demoFeature();
  const config = {
    roles: { staff: { allow: ["@demo", "@delegation", "@capabilities"], ...staff } },
    agents: { coder: { roles: ["staff"], budget }, other: { roles: ["staff"] } },
    delegation: { resendSeconds: 0.3, ...delegation },
  };
  const project = makeProject({ config, env, files });
  const start = async () => ({ ...(await project.start({ features })), runs, config, start });
  return start();
}

const link = (a, b, aName = "alpha", bName = "beta") => pair(a, b, { aName, bName, aGives: TERMS, bGives: TERMS });

async function two(capabilities = PUBLISHED, { alpha: ours, ...theirs } = {}) {
  const [alpha, beta] = await Promise.all([startNode({}, ours), startNode({ capabilities }, theirs)]);
  await link(alpha, beta);
  const coder = await alpha.agent("coder");
  return {
    alpha,
    beta,
    coder,
    ask: (capability, more) => coder.call("delegate", { peer: "beta", capability, ...more }),
  };
}

const ACTS = { effects: ["external"] };
const statuses = async (node) => (await node.operator.call("list_delegations", {})).map(({ status }) => status);
const post = (node, body, headers) =>
  fetch(`${node.url}/faw/messages`, { method: "POST", body, headers: { prefer: "wait=2", ...headers } });
const evidence = (node, attemptId) => node.operator.call("delegation_evidence", { attemptId });

onBothStores("Delegation", (storeEnv) => {
  test("an agent's work runs once on a peer, and either node can prove it", async () => {
    const capabilities = { ...PUBLISHED, fixed: { action: "look", with: { scope: "ours" } } };
    const { alpha, beta, coder, ask } = await two(capabilities, {
      env: await storeEnv(),
      alpha: { env: await storeEnv() },
    });
    expect((await coder.call("list_capabilities", {}))[0].capabilities).toContain("fixed");
    expect((await (await fetch(`${beta.url}/.well-known/faw-node.json`)).json()).body.capabilities).toContain("fixed");
    const outcome = await ask("fixed", { input: { q: "é\0", scope: "theirs" } });
    expect(outcome).toMatchObject({ status: "succeeded", result: { done: "look", q: "é\0", scope: "ours" } });
    expect(await beta.log({ action: "look" })).toMatchObject([
      { agent: "peer:alpha", outcome: "succeeded", via: "faw" },
    ]);

    // Whoever else has the delegation gets its receipt again, and never its result.
    const { delegation, attachments, receipt } = await evidence(alpha, outcome.attemptId);
    const parcel = JSON.stringify({ kind: "ambit-parcel", document: JSON.parse(delegation), attachments });
    expect(await (await post(beta, parcel)).text()).toBe(receipt);
    expect((await (await post(beta, delegation)).json()).code).toBe("binding.mismatch");
    expect((await post(alpha, receipt)).status).toBe(202);
    expect(beta.runs).toHaveLength(1);

    const { stdout } = await alpha.project.cli(["evidence", "export", outcome.attemptId, "bundle"]);
    expect(stdout).toMatch(/^evidence: OK.*in the log with the key.*does not prove/s);
    writeBundle(beta.project.path("bundle"), await evidence(beta, outcome.attemptId));
    expect((await verifyBundle(beta.project.path("bundle"))).log.key).toBe(beta.kernel.checkpoints.verifierKey);
    const extras = beta.project.path("bundle/ambit.json");
    writeFileSync(extras, readFileSync(extras, "utf8").replace("peer:alpha", "peer:other"));
    await expect(verifyBundle(beta.project.path("bundle"))).rejects.toThrow("not in the log");
    expect(
      (await refusal((await alpha.agent("other")).call("await_delegation", { attemptId: outcome.attemptId }))).code,
    ).toBe("not_found");
  });

  test("a held delegation outlasts a restart, and runs once a person approves", async () => {
    const alpha = await startNode();
    let beta = await startNode({ capabilities: PUBLISHED }, { staff: { ask: ["send"] }, env: await storeEnv() });
    await link(alpha, { ...beta, url: (await cable(() => beta.url)).url });
    const coder = await alpha.agent("coder");
    const { attemptId } = await coder.call("delegate", { peer: "beta", capability: "send", ...ACTS, waitSeconds: 0 });
    await expect.poll(async () => (await beta.operator.call("list_inbox", {})).length).toBe(1);
    beta.url = undefined;
    await beta.stop();
    beta = await beta.start();
    const [{ id }] = await beta.operator.call("list_inbox", {});
    await beta.operator.call("approve", { id });
    expect(await coder.call("await_delegation", { attemptId })).toMatchObject({
      status: "succeeded",
      result: { done: "send" },
    });
    expect(beta.runs).toHaveLength(1);
  });
});

test("what cannot be allowed or enforced is rejected before it runs, with a receipt", async () => {
  const { alpha, beta, ask } = await two({ ...PUBLISHED, notes: { action: "notes" } }, { staff: { deny: ["notes"] } });
  const refs = [{ digest: sha256(""), location: "a" }];
  for (const [capability, more, code] of [
    ["absent", {}, "authority.action_denied"],
    ["look", { actions: ["absent"] }, "authority.action_denied"],
    ["notes", {}, "unknown_action"],
    ["send", {}, "authority.external_effect_denied"],
    ["wipe", ACTS, "authority.external_effect_denied"],
    ["look", { refs }, "authority.unenforceable"],
    ["spend", { ...ACTS, input: { usd: 2 }, budget: { max_cost_usd: "1" } }, "budget_exceeded"],
  ]) {
    expect(await ask(capability, more)).toMatchObject({ status: "rejected", failure: { code } });
  }
  await beta.operator.call("halt", { agent: "peer:alpha" });
  expect(await ask("look")).toMatchObject({ status: "rejected", failure: { code: "halted" } });
  expect(beta.runs).toEqual([]);
  expect(await statuses(alpha)).toEqual(Array(8).fill("rejected"));
});

test("running work is held to its time, output, cost and actions", async () => {
  const capabilities = { ...PUBLISHED, relay: { action: "relay", uses: ["wipe"] } };
  const { alpha, coder, ask } = await two(capabilities, { alpha: { budget: { usdPerDay: 3 } } });
  expect(await ask("hang", { ...ACTS, timeoutSeconds: 0.3 })).toMatchObject({ status: "timed_out" });
  expect(await ask("look", { budget: { max_output_bytes: 1 } })).toMatchObject({ status: "failed", artifacts: [] });
  expect(JSON.stringify(await ask("crash", ACTS))).not.toContain("internal detail");
  expect((await ask("relay", { ...ACTS, input: { to: "send" } })).failure.code).toBe("unknown_action");
  expect((await ask("relay", { ...ACTS, input: { to: "wipe" } })).failure.code).toBe(
    "authority.external_effect_denied",
  );
  expect((await ask("relay", { ...ACTS, input: { to: "send" }, actions: ["send"] })).status).toBe("succeeded");
  const spend = (actual, max_cost_usd = "1") =>
    ask("spend", { ...ACTS, input: { usd: 0.1, actual }, budget: { max_cost_usd } });
  expect(await spend(0.25)).toMatchObject({ status: "succeeded", usage: { cost_usd: "0.25" } });
  expect(await spend(5)).toMatchObject({ status: "failed", failure: { code: "budget.exceeded" } });
  expect((await coder.call("whoami", {})).budget).toMatchObject([{ used: 1.25 }]);
  expect((await refusal(spend(0, "2"))).code).toBe("budget_exceeded");
  expect(await statuses(alpha)).toHaveLength(8);
});

test("a peer cannot call around a capability's fixed arguments, or call what only its work may use", async () => {
  const capabilities = {
    fixed: { action: "look", with: { scope: "ours" } },
    relay: { action: "relay", uses: ["send"] },
  };
  const { alpha, beta, ask } = await two(capabilities);
  const direct = (action, input) => peersOf(alpha).call("beta", action, input);
  for (const [action, input] of [
    ["look", { scope: "theirs" }],
    ["look", {}],
    ["send", {}],
    ["relay", { to: "send" }],
  ])
    expect((await refusal(direct(action, input))).details.peerCode).toBe("denied");
  expect((await ask("relay", { ...ACTS, input: { to: "look" }, actions: ["fixed"] })).failure.code).toBe("denied");
  expect(await direct("look", { scope: "ours" })).toMatchObject({ done: "look" });
  expect((await ask("fixed")).result.scope).toBe("ours");
  expect((await ask("relay", { ...ACTS, input: { to: "send" } })).status).toBe("succeeded");
  expect((await (await beta.agent("coder")).call("look", { scope: "any" })).scope).toBe("any");
});

test("a result is held to the output schema, whatever that schema is", async () => {
  const { beta, ask } = await two();
  const look = (q, schema) => ask("look", { input: { q }, outputSchema: { properties: { q: schema } } });
  expect(await look(1, { type: "number" })).toMatchObject({ status: "succeeded", result: { q: 1 } });
  const withheld = { status: "failed", failure: { code: "output.mismatch" }, artifacts: [] };
  expect(await look("one", { type: "number" })).toMatchObject(withheld);
  expect(await look(`${"a".repeat(60)}!`, { pattern: "^(a+)+$" })).toMatchObject(withheld);
  expect((await refusal(look(1, { $ref: "#/nowhere" }))).code).toBe("output.unproducible");
  expect(beta.runs).toHaveLength(3);
});

async function receiptFor(node, delegation, headers) {
  await expect.poll(async () => (await post(node, delegation, headers)).status).toBe(200);
  return (await (await post(node, delegation)).json()).body;
}

/** A node that is not Ambit, pinned by `node`. `send` gives the body of the receipt for a delegation of its own. */
async function pinStranger(node) {
  const identity = FawIdentity.create({}, Date.now() - 1000);
  await node.operator.call("pin_manifest", {
    name: "py",
    manifests: identity.chain.manifests,
    address: node.url,
    roles: ["staff"],
  });

  const target = (await node.operator.call("delegation_status", {})).identity.nodeId;
  async function send(expected, headers) {
    const order = { target, capability: "look", input: { kind: "inline", data: {} }, budget: { max_wall_seconds: 60 } };
    const { body } = draftDelegation({ ...order, deadline: Date.now() + 60_000 }, identity.signer, Date.now()).document;
    const expected_output = { ...body.expected_output, ...expected };
    const text = wireText(signDocument("faw-delegation", { ...body, expected_output }, identity.signer, Date.now()));
    return receiptFor(node, text, headers);
  }
  return { send };
}

test("an output that the work cannot give is rejected before it runs", async () => {
  const node = await startNode({ capabilities: PUBLISHED });
  const { send } = await pinStranger(node);
  for (const expected of [
    { media_type: "text/csv" },
    { required_artifacts: ["result.json", "patch.diff"] },
    { expects_repository_mutation: true },
    { schema: { $ref: "#/nowhere" } },
  ])
    expect(await send(expected)).toMatchObject({ status: "rejected", failure: { code: "output.unproducible" } });
  expect(node.runs).toEqual([]);
  expect((await send({ schema: null, expects_repository_mutation: false })).status).toBe("succeeded");
});

/** Makes every pin of a node two hours old, and sets it back to its first `manifests` manifests. */
const age = (node, manifests) =>
  node.kernel.commit(async (tx) => {
    for (const { name, peer } of await tx.db.selectFrom("peers").selectAll().execute()) {
      const aged = JSON.parse(peer);
      const pin = aged.documents["faw-pin"];
      Object.assign(pin, { pinnedAt: pin.pinnedAt - 7_200_000, manifests: pin.manifests.slice(0, manifests) });
      await tx.db
        .updateTable("peers")
        .set({ peer: JSON.stringify(aged) })
        .where("name", "=", name)
        .execute();
    }
    tx.announce("peers");
  });

test("a stale pin is renewed before it is relied on, and refused if that fails", async () => {
  const { alpha, beta, ask } = await two();
  const pinAt = async (node) => (await node.operator.call("delegation_status", {})).peers[0];
  await Promise.all([age(alpha), age(beta)]);
  expect((await ask("look")).status).toBe("succeeded");
  expect([await pinAt(alpha), await pinAt(beta)]).toMatchObject([{ stale: false }, { stale: false }]);

  await alpha.project.cli(["delegation", "export", "stolen", "--keys"]);
  const stolen = readIdentity(alpha.project.path("stolen"));
  const thief = async () => {
    const order = { target: (await pinAt(alpha)).nodeId, capability: "look", input: { kind: "inline", data: {} } };
    const terms = { budget: { max_wall_seconds: 60 }, deadline: Date.now() + 60_000 };
    return wireText(draftDelegation({ ...order, ...terms }, stolen.signer, Date.now()));
  };
  const [first, second] = [await thief(), await thief()];
  await alpha.project.cli(["delegation", "revoke", stolen.signer.kid]);
  await expect.poll(async () => (await pinAt(beta)).keys[0].status).toBe("revoked");
  // As if the revocation had never arrived.
  await age(beta, stolen.chain.manifests.length);
  expect((await (await post(beta, first)).json()).code).toBe("trust.key_not_valid");
  await alpha.stop();
  await age(beta, stolen.chain.manifests.length);
  expect(await receiptFor(beta, second)).toMatchObject({
    status: "rejected",
    failure: { code: "trust.stale" },
  });
  expect(beta.runs).toHaveLength(1);
});

test("a stale pin that cannot be renewed is marked in the log, or refused if the operator says so", async () => {
  const node = await startNode({ capabilities: PUBLISHED });
  const { send } = await pinStranger(node);
  await age(node);
  expect((await send()).status).toBe("succeeded");
  expect(await node.log({ action: "faw_receive" })).toMatchObject([{ detail: { stale: true } }]);
  await node.apply({ ...node.config, delegation: { capabilities: PUBLISHED, rejectStale: true } });
  expect(await send()).toMatchObject({ status: "rejected", failure: { code: "trust.stale" } });
});

test("trace context carries through a delegation, from Ambit and from any other node", async () => {
  const { beta, coder } = await two();
  const headers = (digit) => ({ traceparent: `00-${digit.repeat(32)}-${"b".repeat(16)}-01` });
  await coder.http("/api/actions/delegate", { body: { peer: "beta", capability: "look" }, headers: headers("1") });
  await (await pinStranger(beta)).send({}, headers("2"));
  const traces = (await beta.log({ action: "look" })).map(({ traceparent }) => traceparent?.slice(3, 35));
  expect(traces.sort()).toEqual(["1".repeat(32), "2".repeat(32)]);
});

test("a large result is fetched by its digest, by the issuer alone", async () => {
  const [{ beta, ask }, gamma] = await Promise.all([two(), startNode()]);
  const text = "x".repeat(400_000);
  const { attemptId, result, artifacts } = await ask("look", { input: { text } });
  expect(result.text).toBe(text);
  await link(gamma, beta, "gamma");
  const peers = gamma.kernel.parts.find(({ api }) => api?.cards).api;
  const fetched = peers.call("beta", "fetch_artifact", { attemptId, digest: artifacts[0].digest });
  expect((await refusal(fetched)).details.peerCode).toBe("not_found");
  expect((await refusal(peers.call("beta", "faw_receive", {}))).details.peerCode).toBe("invalid_input");
});

test("rotation and revocation reach a peer unasked", async () => {
  const { alpha, beta, ask } = await two();
  const { delegation, attachments } = await evidence(alpha, (await ask("look")).attemptId);
  await Promise.all([alpha, beta].map((node) => node.operator.call("rotate_faw_key", {})));
  expect((await ask("look")).status).toBe("succeeded");
  await alpha.operator.call("revoke_faw_key", { kid: JSON.parse(delegation).issuer.kid });
  const parcel = JSON.stringify({ kind: "ambit-parcel", document: JSON.parse(delegation), attachments });
  await expect.poll(async () => (await (await post(beta, parcel)).json()).code).toBe("trust.key_not_valid");
});

test("a stranger's messages get codes, and an executor that never answers is a recorded time-out", async () => {
  const [alpha, beta] = await Promise.all([startNode({ graceSeconds: 0 }), startNode()]);
  await link(alpha, beta);
  const stranger = delegationFrom(FawIdentity.create({}, Date.now()), "urn:faw:x");
  const codes = await Promise.all(
    ["", "[]", '{"kind":"ambit-parcel"}', stranger].map(async (body) => (await (await post(beta, body)).json()).code),
  );
  expect(codes).toEqual(["parse.invalid_json", "parse.invalid_json", "schema.invalid", "trust.unknown_key"]);
  await beta.stop();
  const outcome = await alpha.operator.call("delegate", {
    peer: "beta",
    capability: "look",
    timeoutSeconds: 0.2,
    waitSeconds: 0,
  });
  await expect
    .poll(() => alpha.operator.call("await_delegation", { attemptId: outcome.attemptId }))
    .toMatchObject({ status: "timed_out", failure: { code: "no_receipt" } });
});

async function three(alphaSettings) {
  const forward = (peer) => ({
    capabilities: Object.fromEntries(Object.keys(PUBLISHED).map((name) => [name, { forward: peer }])),
  });
  const [alpha, beta, gamma] = await Promise.all([
    startNode(alphaSettings),
    startNode({
      capabilities: {
        ...forward("gamma").capabilities,
        circle: { forward: "gamma" },
        open: { action: "delegate" },
      },
    }),
    startNode({ capabilities: { ...PUBLISHED, circle: { forward: "alpha" } } }),
  ]);
  await Promise.all([link(alpha, beta), link(beta, gamma, "beta", "gamma"), link(alpha, gamma, "alpha", "gamma")]);
  const coder = await alpha.agent("coder");
  return {
    alpha,
    beta,
    gamma,
    coder,
    ask: (capability, more) => coder.call("delegate", { peer: "beta", capability, ...more }),
  };
}

test("work handed on only narrows, carries labels both ways, and leaves a chain of receipts", async () => {
  const { alpha, gamma, coder, ask } = await three();
  await coder.call("read_labelled", { label: "untrusted" });
  const spent = await ask("spend", { ...ACTS, input: { usd: 0.1, actual: 0.2 }, budget: { max_cost_usd: "1" } });
  expect(spent).toMatchObject({ status: "succeeded", usage: { cost_usd: "0.2" } });
  expect((await gamma.log({ action: "spend" }))[0]).toMatchObject({ agent: "peer:beta", labels: ["untrusted"] });
  const found = await evidence(alpha, spent.attemptId);
  writeBundle(alpha.project.path("whole"), found);
  const { hops } = await verifyBundle(alpha.project.path("whole"));
  expect(hops).toMatchObject([{ status: "succeeded" }, { status: "succeeded", issuer: hops[0].executor }]);
  writeBundle(alpha.project.path("cut"), { ...found, attachments: found.attachments.slice(0, 1) });
  await expect(verifyBundle(alpha.project.path("cut"))).rejects.toMatchObject({ code: "binding.mismatch" });

  expect((await ask("circle")).failure.code).toBe("route.loop");
  const open = (input, more) => ask("open", { input: { peer: "gamma", ...input }, ...more });
  expect((await open({ capability: "look" })).failure.code).toBe("authority.widened");
  expect((await open({ capability: "send", ...ACTS }, { actions: ["send"] })).failure.code).toBe("authority.widened");
  expect((await open({ capability: "look" }, { actions: ["look"] })).result.result).toEqual({ done: "look" });
  await ask("read_labelled", { input: { label: "confidential" } });
  expect((await coder.call("whoami", {})).labels).toEqual(["confidential", "untrusted"]);
});

test("the first issuer's hop limit binds the others", async () => {
  const { gamma, ask } = await three({ maxHops: 1 });
  expect((await ask("look")).failure.code).toBe("route.too_long");
  expect(gamma.runs).toEqual([]);
});

test("halting an agent stops its work two nodes away", async () => {
  const { alpha, beta, gamma, ask } = await three();
  await ask("hang", { ...ACTS, waitSeconds: 0 });
  await expect.poll(() => gamma.runs.length).toBe(1);
  await alpha.operator.call("halt", { agent: "coder" });
  await expect.poll(async () => (await gamma.log({ action: "hang" })).at(-1).code).toBe("cancelled");
  await expect
    .poll(() => Promise.all([alpha, beta, gamma].map(statuses)))
    .toEqual([["failed"], ["failed", "failed"], ["failed"]]);
});

test("two nodes work over the relay", async () => {
  const hub = await serveGithub();
  const nadi = (address) => ({ ...hub.settings, address, pollSeconds: 0.1 });
  const [alpha, beta] = await Promise.all([
    startNode({ nadi: nadi("alpha") }),
    startNode({ nadi: nadi("beta"), capabilities: PUBLISHED }),
  ]);
  await link(alpha, beta);
  await alpha.operator.call("pin_manifest", { name: "beta", transport: "nadi-github", address: "beta" });
  await beta.operator.call("pin_manifest", { name: "alpha", transport: "nadi-github", address: "alpha" });
  expect((await alpha.operator.call("delegate", { peer: "beta", capability: "look" })).result).toEqual({
    done: "look",
  });
  for (const [{ payload }] of [...hub.files.values()].map(JSON.parse)) {
    expect(Buffer.from(payload.document, "base64url").toString()).not.toContain("done");
  }
  expect([...hub.files.keys()].sort()).toEqual(["nadi/alpha_to_beta.json", "nadi/beta_to_alpha.json"]);
});

test("a running node imports an identity, and works both ways with a node made of folders", async () => {
  const settings = { filesystem: { root: "shared" }, capabilities: { hash_file: { folders: ["data"] } } };
  const node = await startNode(settings, { files: { "data/in.txt": "hello" } });
  const { path, cli } = node.project;
  const [imported, identity] = ["urn:faw:node", "urn:faw:folder"].map((id) =>
    FawIdentity.create({}, Date.now() - 1000, id),
  );
  writeIdentity(path("old"), imported);
  writeIdentity(path("folder"), identity);
  for (const args of [
    ["import", "old"],
    ["pin", "folder", "folder", "--roles", "staff"],
    ["export", "copy", "--keys"],
  ]) {
    expect(await cli(["delegation", ...args])).toMatchObject({ code: 0, stderr: "" });
  }
  expect(readIdentity(path("copy")).seeds).toEqual(imported.seeds);
  const payloads = await node.kernel.store.db.selectFrom("payloads").selectAll().execute();
  expect(JSON.stringify(payloads)).not.toContain([...imported.seeds.values()][0].toString("base64url"));
  const transport = new FilesystemTransport(path("shared"), "urn:faw:folder");
  const folder = new FolderNode({
    identity,
    transport,
    trust: [readTrust(path("old"))],
    stateDir: path("state"),
    readRoots: [path("data")],
  });
  const refs = [{ digest: sha256("hello"), location: path("data/in.txt") }];
  const next = async () => {
    await expect.poll(() => transport.poll()).not.toEqual([]);
    return (await folder.runOnce()).receipts[0];
  };

  const order = {
    target: "urn:faw:node",
    capability: "hash_file",
    budget: { max_wall_seconds: 60 },
    deadline: Date.now() + 60_000,
  };
  await folder.issue({ ...order, input: { kind: "refs", refs } });
  const [artifact] = (await next()).artifacts;
  expect(sha256(readFileSync(artifact.location))).toBe(artifact.digest);
  const outcome = node.operator.call("delegate", { peer: "folder", capability: "hash_file", refs });
  await next();
  expect((await outcome).status).toBe("succeeded");
});
