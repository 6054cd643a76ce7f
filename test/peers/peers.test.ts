import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { peerUrl } from "../../src/services/peers/address.ts";
import { decodeInvitation } from "../../src/services/peers/invitation.ts";
import { demoFeature } from "../support/demo-feature.ts";
import { serveHttp } from "../support/http.ts";
import { pair, peersOf } from "../support/peers.ts";
import { onBothStores } from "../support/postgres.ts";
import { movableClock, refusal, startProject } from "../support/project.ts";

const config = {
  roles: { partner: { allow: ["look", "read_labelled", "send"] }, analyst: { allow: ["notes"] } },
  agents: { scout: { roles: ["analyst"] } },
  approvals: { holdSeconds: 0 },
};
const start = (more = {}) => startProject({ config, features: demoFeature().features, ...more });
const refusedWith = async (call) => (await refusal(call)).details;
const callerOf = async (node, agent) => node.kernel.identity.authenticate({ token: (await node.agent(agent)).token });

onBothStores("peers", (storeEnv) => {
  test("pair from the command line, with one fingerprint and an invitation that works once", async () => {
    const [alpha, beta, gamma] = [await start({ env: await storeEnv() }), await start(), await start()];
    const invited = await alpha.project.cli(["peer", "invite", "beta", "--role", "partner", "--json"]);
    const { invitation } = invited.json();
    const wrapped = ` "${invitation.slice(0, 70)}\r\n${invitation.slice(70)}"\n`;
    const added = await beta.project.cli(["peer", "add", "alpha", wrapped]);
    const [known] = (await alpha.operator.call("list_peers")).peers;
    expect(added.stdout).toContain(known.fingerprint);
    expect(known).toMatchObject({ name: "beta", status: "active", trust: "VerifyAlways", roles: ["partner"] });
    expect((await refusal(gamma.operator.call("add_peer", { name: "alpha", invitation }))).code).toBe("bad_invitation");

    expect(await peersOf(beta).call("alpha", "look", { at: "é" })).toEqual({ done: "look", at: "é" });
    expect(await refusedWith(peersOf(beta).call("alpha", "notes", {}))).toMatchObject({ peerCode: "unknown_action" });
    expect(await alpha.log({ action: "look" })).toMatchObject([{ agent: "peer:beta", kind: "peer" }]);
    // Beta gave its own address, so alpha treats it like any other that came from outside.
    expect((await refusal(peersOf(alpha).call("beta", "whoami", {}))).code).toBe("address_refused");
  });

  test("accept a signed request once, unchanged, in time and at its own node", async () => {
    const clock = movableClock();
    const [alpha, beta, gamma] = [await start({ env: await storeEnv(), now: clock.now }), await start(), await start()];
    const tap = await serveHttp(async (request, response) => {
      request.body = await text(request);
      response.end("{}");
    });
    const { did } = await alpha.operator.call("list_peers");
    const trustBeta = { ...config, peers: { beta: { did: peersOf(beta).did, roles: ["partner"] } } };
    await Promise.all([alpha.apply(trustBeta), gamma.apply(trustBeta)]);
    await beta.apply({ ...config, peers: { alpha: { did, url: tap.url } } });
    const record = async () => {
      await peersOf(beta).send("alpha", "/api/actions/look", { body: '{"n":1}' });
      const { headers, body, url } = tap.requests.at(-1);
      const { host, connection, "content-length": length, ...signed } = headers;
      return async ({ node = alpha, path = url, ...change } = {}) => {
        const response = await fetch(node.url + path, { method: "POST", headers: signed, body, ...change });
        return (await response.json()).reason ?? response.status;
      };
    };
    const deliver = await record();
    expect(await deliver({ body: '{"n":2}' })).toBe("bad_signature");
    expect(await deliver({ path: "/api/actions/send" })).toBe("bad_signature");
    expect(await deliver({ node: gamma })).toBe("wrong_audience");
    expect((await Promise.all([deliver(), deliver(), deliver()])).sort()).toEqual([200, "replayed", "replayed"]);
    const late = await record();
    clock.advance(310_000);
    expect(await late()).toBe("stale");
  });
});

test("a peer configured by URL and token is called with that token", async () => {
  const alpha = await start();
  const env = { ALPHA_TOKEN: (await alpha.agent("scout")).token };
  const beta = await start({
    env,
    config: { peers: { alpha: { url: `${alpha.url}/`, token: "$" + "{ALPHA_TOKEN}" } } },
  });
  expect(await peersOf(beta).call("alpha", "whoami", {})).toMatchObject({ name: "scout" });
  await beta.apply({});
  expect((await refusal(peersOf(beta).call("alpha", "whoami", {}))).code).toBe("unknown_peer");
});

test("trust ends when it expires or the peer is removed", async () => {
  const clock = movableClock();
  const [alpha, beta, gamma] = [await start({ now: clock.now }), await start(), await start()];
  await pair(alpha, beta, { aGives: { expiresAt: new Date(Date.now() + 200_000).toISOString() } });
  await pair(alpha, gamma, { bName: "gamma" });
  for (const node of [beta, gamma]) await peersOf(node).call("alpha", "whoami", {});
  clock.advance(201_000);
  await alpha.operator.call("remove_peer", { name: "gamma" });
  expect(await refusedWith(peersOf(beta).call("alpha", "whoami", {}))).toMatchObject({ reason: "not_trusted" });
  expect(await refusedWith(peersOf(gamma).call("alpha", "whoami", {}))).toMatchObject({ reason: "bad_signature" });
  expect((await refusal(peersOf(alpha).call("beta", "whoami", {}))).code).toBe("peer_not_trusted");
});

test.each([
  ["FullTrust", ["analyst", "partner"]],
  ["LimitedTrust", ["analyst"]],
  ["VerifyAlways", []],
])("%s maps a peer's word to %j", async (trust, roles) => {
  const [alpha, beta] = [await start(), await start()];
  const bridges = [
    { role: "analyst", roles: ["analyst"] },
    { credential: "PartnerCapability", roles: ["partner"] },
  ];
  await pair(alpha, beta, { aGives: { trust, bridges } });
  const said = { caller: await callerOf(beta, "scout"), credentials: [{ types: ["PartnerCapability"], proof: {} }] };
  expect((await peersOf(beta).call("alpha", "whoami", {}, said)).roles).toEqual(roles);
  expect((await peersOf(beta).call("alpha", "whoami", {})).roles).toEqual([]);
});

test("labels travel with a request and with its answer", async () => {
  const [alpha, beta] = [await start(), await start()];
  await pair(alpha, beta, { aGives: { roles: ["partner"] } });
  const caller = { did: "did:example:a", roles: [], claims: [], taint: { labels: ["confidential"] } };
  const held = await refusedWith(peersOf(beta).call("alpha", "send", {}, { caller }));
  expect(held.peerCode).toBe("approval_pending");
  const taints = [];
  const call = { cancellation: {}, holds: (taint) => taints.push(taint.labels) };
  await peersOf(beta).call("alpha", "read_labelled", { label: "confidential" }, { call });
  expect(taints).toEqual([["confidential", "untrusted"]]);
});

test("a feature's document crosses in both directions, and can refuse the pairing", async () => {
  const [alpha, beta] = [await start(), await start()];
  const got = [];
  let greeting = "bad";
  const accept = (_, peer, document) => {
    if (document === "bad") throw new Error("Refused on purpose.");
    got.push([peer.name, document]);
  };
  peersOf(alpha).attach({ name: "greeting", offer: () => "from alpha", accept });
  peersOf(beta).attach({ name: "greeting", offer: () => greeting, accept });
  await refusal(pair(alpha, beta));
  expect((await alpha.operator.call("list_peers")).peers).toEqual([]);
  greeting = "from beta";
  await pair(alpha, beta);
  greeting = "newer";
  await alpha.operator.call("refresh_peer", { name: "beta" });
  expect(got).toEqual([
    ["beta", "from beta"],
    ["alpha", "from alpha"],
    ["beta", "newer"],
  ]);
});

test.each([
  ["http://node.example.org", false],
  ["http://93.184.215.14:8797", false],
  ["http://[2606:2800::1]", false],
  ["http://internal.example.org", false],
  ["https://node.example.org", true],
  ["http://10.0.0.7:8797", true],
  ["http://[::1]:8797", true],
  ["http://beta:8797", true],
  ["http://beta.prod.svc.cluster.local", true],
])("a peer may be at %s: %s", (url, accepted) => {
  expect(peerUrl.safeParse(url).success).toBe(accepted);
});

test("a node whose own address is public and not https does not invite", async () => {
  const node = await start({ config: { server: { publicUrl: "http://node.example.org" } } });
  expect((await refusal(node.operator.call("invite_peer", { name: "beta" }))).message).toMatch(/https.*publicUrl/);
});

test("an invitation is read as mail and chat deliver it, and a damaged one says so", async () => {
  const { invitation } = await (await start()).operator.call("invite_peer", { name: "beta" });
  const lines = invitation.match(/.{1,72}/g);
  for (const form of [
    `\uFEFF\u201C${invitation}\u201D.`,
    `> ${lines.join("\r\n> ")}`,
    lines.join("=\r\n"),
    `Run this:\n\n  ambit peer add NAME \`${invitation}\`\n\nThen compare fingerprints {"by":"phone"}`,
  ]) {
    expect(decodeInvitation(form)).toEqual(decodeInvitation(invitation));
  }
  expect(() => decodeInvitation(lines[0])).toThrow("cut short");
  expect(() => decodeInvitation("beta")).toThrow("not an invitation");
});
