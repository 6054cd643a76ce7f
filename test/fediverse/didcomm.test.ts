import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { didKeyOf } from "../../src/protocols/did-key.ts";
import { encryptLayer } from "../../src/protocols/didcomm/jwe.ts";
import { signLayer } from "../../src/protocols/didcomm/jws.ts";
import { publicKeysOf, secretKeysOf } from "../../src/protocols/didcomm/keys.ts";
import { pack } from "../../src/protocols/didcomm/message.ts";
import { privateKeyFromSeed } from "../../src/protocols/ed25519.ts";
import { demoFeature } from "../support/demo-feature.ts";
import { pair, peersOf } from "../support/peers.ts";
import { onBothStores } from "../support/postgres.ts";
import { makeProject, refusal, startProject } from "../support/project.ts";
import { transportContract } from "../support/transport-contract.ts";
import { soon } from "../support/work.ts";
import { conversations, finding, startRelay } from "./support.ts";

const CONFIG = {
  approvals: { holdSeconds: 0 },
  sources: { kiln: { path: "kiln", readers: ["staff"], labels: ["confidential"] } },
  roles: { staff: { allow: ["@federation", "@didcomm", "@delegation", "@demo"] } },
  agents: { coder: { roles: ["staff"] } },
};
const FILES = { "kiln/log.md": "The last firing was on Tuesday." };
const TERMS = { trust: "FullTrust", roles: ["staff"], protocols: ["DIDComm"] };
const BASIC = "https://didcomm.org/basicmessage/2.0/message";

/** Two paired nodes. Alpha reaches beta through a relay, which shows what is on the wire. */
async function two({ storeEnv = () => ({}), more, features } = {}) {
  const start = async () =>
    startProject({ config: { ...CONFIG, ...more }, files: FILES, env: await storeEnv(), features });
  const [alpha, beta, relay] = [await start(), await start(), await startRelay()];
  relay.target = beta.url;
  await pair(alpha, { ...beta, url: relay.url }, { aGives: TERMS, bGives: TERMS });
  relay.seen.length = 0;
  return { alpha, beta, relay };
}

async function post(node, body, type = "application/didcomm-encrypted+json") {
  const response = await fetch(`${node.url}/didcomm`, { method: "POST", body, headers: { "content-type": type } });
  return response.ok ? response.status : (await response.json()).code;
}

const texts = async (node) => (await conversations(node)).map(({ text }) => text);
const outboxOf = (node) => node.kernel.parts.find(({ api }) => api?.receivers).api;

transportContract("DIDComm", async (receive) => {
  const { alpha, beta } = await two();
  outboxOf(beta).receivers.set("faw", receive);
  return { transport: outboxOf(alpha).transport("faw-didcomm"), to: "beta" };
});

onBothStores("DIDComm", (storeEnv) => {
  test("a ping is answered, and a message arrives once, unread on the way, as a stranger's", async () => {
    const { alpha, beta, relay } = await two({ storeEnv });
    expect((await finding(alpha, "didcomm beta")).message).toContain("Not tried");
    expect(await alpha.operator.call("ping_didcomm", { peer: "beta" })).toMatchObject({ did: peersOf(beta).did });
    expect(await finding(alpha, "didcomm beta")).toMatchObject({
      status: "ok",
      message: expect.stringContaining("arrived"),
    });

    const [coder, text] = [await alpha.agent("coder"), "Firing at <b>noon</b> 😀\0"];
    await coder.call("send_didcomm_message", { peer: "beta", text });
    await soon(() => texts(beta)).toEqual([text]);
    for (const { body } of relay.seen) expect(await post(beta, body)).toBe(202);
    expect(await conversations(beta)).toMatchObject([
      { title: "DIDComm: alpha", author: "peer:alpha", role: "stranger", taint: { labels: ["untrusted"] } },
    ]);
    expect(JSON.stringify(relay.seen)).not.toMatch(new RegExp(`noon|${peersOf(alpha).did}`));

    await coder.call("read_source", { path: "kiln/log.md" });
    expect((await refusal(coder.call("send_didcomm_message", { peer: "beta", text }))).code).toBe("approval_pending");
  });
});

test("only a fresh, encrypted message that an active peer signed is taken", async () => {
  const [friend, stranger] = [1, 2].map((byte) => {
    const key = privateKeyFromSeed(Buffer.alloc(32, byte));
    return { did: didKeyOf(key), signer: secretKeysOf(didKeyOf(key), key).authentication };
  });
  const home = await startRelay();
  home.down = true;
  const node = await startProject({ config: { peers: { friend: { did: friend.did, url: home.url } } } });
  const { did } = peersOf(node);
  const [now, recipient] = [Math.floor(Date.now() / 1000), publicKeysOf(did).keyAgreement];
  const plain = (more) => ({
    ...{ id: randomUUID(), type: BASIC, from: friend.did, to: [did], created_time: now, body: { content: "Hello" } },
    ...more,
  });
  const packed = (more, { signer } = friend) => pack(plain(more), signer, recipient);
  const refused = [
    ["didcomm_unverified", JSON.stringify(plain())],
    ["didcomm_unverified", signLayer(JSON.stringify(plain()), friend.signer)],
    ["didcomm_unverified", encryptLayer(JSON.stringify(plain()), recipient)],
    ["didcomm_unverified", packed({ from: stranger.did }, stranger)],
    ["didcomm_unverified", packed({}, { signer: { ...stranger.signer, kid: friend.signer.kid } })],
    ["didcomm_unverified", packed({}, { signer: { ...friend.signer, kid: "friend#key" } })],
    ["didcomm_malformed", packed({ from: stranger.did })],
    ["didcomm_malformed", packed({ to: [stranger.did] })],
    ["didcomm_malformed", packed({ to: undefined })],
    ["didcomm_malformed", "[]"],
    ["didcomm_malformed", '{"ciphertext":7}'],
    ["didcomm_stale", packed({ created_time: now - 3600 })],
    ["didcomm_stale", packed({ created_time: now + 3600 })],
    ["didcomm_stale", packed({ created_time: undefined })],
    ["didcomm_stale", packed({ expires_time: now - 1 })],
    ["didcomm_unsupported", packed({ type: "https://didcomm.org/routing/2.0/forward" })],
    ["invalid_input", packed({ body: { content: 7 } })],
  ];
  for (const [at, [code, body]] of refused.entries()) expect(await post(node, body), `case ${at}`).toBe(code);
  expect(await post(node, packed(), "application/json")).toBe("unsupported_type");
  expect(await texts(node)).toEqual([]);
  expect(await post(node, packed())).toBe(202);
  expect(await texts(node)).toEqual(["Hello"]);

  // An answer is never answered. A ping with no return route is, by a post of its own.
  const ping = "https://didcomm.org/trust-ping/2.0/ping";
  await post(node, packed({ type: `${ping}-response` }));
  await post(node, packed({ type: ping, body: { response_requested: false } }));
  expect(await node.operator.call("list_outbox")).toEqual([]);
  await post(node, packed({ type: ping }));
  await soon(() => finding(node, "didcomm friend")).toMatchObject({
    status: "warning",
    message: expect.stringContaining("answered 503"),
  });

  await node.operator.call("revoke_trust", { partnerBrokerDID: "friend", reason: "Done" });
  expect(await post(node, packed())).toBe("didcomm_unverified");
});

test("a delegation and FederateContext travel by DIDComm", async () => {
  const { runs, features } = demoFeature();
  const more = { delegation: { capabilities: { look: { action: "look" } } } };
  const { alpha, beta, relay } = await two({ more, features });
  expect((await alpha.project.cli(["delegation", "pin", "beta", "--transport", "didcomm"])).code).toBe(0);
  const coder = await alpha.agent("coder");
  const outcome = await coder.call("delegate", { peer: "beta", capability: "look", input: { q: "é" } });
  expect(outcome).toMatchObject({ status: "succeeded", result: { done: "look", q: "é" } });
  expect([...new Set(relay.seen.map(({ path }) => path))]).toEqual(["/didcomm"]);

  const wanted = { targetBrokerDID: "beta", resourceURNs: ["knowledge:kiln"], federationProtocol: "DIDComm" };
  expect((await coder.call("federate_context", wanted)).federationPath).toMatchObject([{ protocol: "DIDComm" }]);
  for (const { body } of relay.seen.filter(({ path }) => path === "/didcomm")) await post(beta, body);
  expect(runs).toHaveLength(1);
  expect((await beta.operator.call("list_notifications")).notifications).toMatchObject([
    { sender: "peer:alpha", notification: { type: "Announce", object: ["knowledge:kiln"] } },
  ]);
});

test("kill -9 loses neither a message that waits to go nor one that was taken", async () => {
  const [ours, theirs, relay] = [makeProject({ config: {} }), makeProject({ config: {} }), await startRelay()];
  const [alpha, beta] = await Promise.all([ours.serve(), theirs.serve()]);
  relay.target = beta.url;
  await pair(alpha, { ...beta, url: relay.url });
  relay.down = true;
  await alpha.operator.call("send_didcomm_message", { peer: "beta", text: "Precious" });
  await alpha.stop("SIGKILL");
  relay.down = false;
  const again = await ours.serve();
  await soon(() => again.operator.call("list_outbox")).toEqual([]);
  await beta.stop("SIGKILL");
  expect(await texts(await theirs.serve())).toEqual(["Precious"]);
});
