import { expect, test } from "vitest";
import { pair, peersOf } from "../support/peers.ts";
import { onBothStores } from "../support/postgres.ts";
import { refusal, startProject } from "../support/project.ts";

const start = (env = {}) =>
  startProject({
    env,
    files: { "kiln/log.md": "The last firing was on Tuesday." },
    config: {
      approvals: { holdSeconds: 0 },
      sources: { kiln: { path: "kiln", readers: ["partner"] } },
      roles: { partner: {}, staff: { allow: ["@federation", "@peers"] } },
      agents: { coder: { roles: ["staff"] } },
    },
  });

test("an agent only proposes trust, and the operator changes and ends it by command", async () => {
  const [alpha, beta] = [await start(), await start()];
  const coder = await alpha.agent("coder");
  const proposal = { partnerBrokerDID: peersOf(beta).did, name: "beta", trustLevel: "LimitedTrust" };
  const held = await refusal(coder.call("establish_trust", proposal));
  expect((await alpha.operator.call("list_peers")).peers).toEqual([]);
  await alpha.project.cli(["approve", held.details.approvalId]);
  await coder.call("establish_trust", proposal);
  await beta.operator.call("establish_trust", {
    partnerBrokerDID: peersOf(alpha).did,
    name: "alpha",
    url: alpha.url,
    mutualTrust: true,
  });
  await alpha.project.cli(["federate", "trust", "beta", "--role", "partner", "--url", beta.url]);
  expect((await peersOf(beta).call("alpha", "whoami", {})).roles).toEqual(["partner"]);
  await alpha.project.cli(["federate", "revoke", "beta", "--reason", "Contract ended", "--notify"]);
  expect((await alpha.project.cli(["federate", "status"])).stdout).toMatch(/beta +revoked +LimitedTrust/);
  expect((await refusal(peersOf(beta).call("alpha", "whoami", {}))).details.reason).toBe("not_trusted");
  expect((await beta.operator.call("list_notifications")).notifications).toMatchObject([
    { sender: "peer:alpha", notification: { type: "Undo" } },
  ]);
});

onBothStores("federated resources", (storeEnv) => {
  test("become affordances, are announced by LDN, and go with the trust", async () => {
    const [alpha, beta] = [await start(await storeEnv()), await start(await storeEnv())];
    await pair(alpha, beta, { aGives: { protocols: ["HTTP", "LDN"] }, bGives: { roles: ["partner"] } });
    const coder = await alpha.agent("coder");
    const federate = (more) =>
      coder.call("federate_context", { targetBrokerDID: peersOf(beta).did, resourceURNs: ["knowledge:kiln"], ...more });
    expect((await refusal(federate({ federationProtocol: "DIDComm" }))).code).toBe("protocol_not_agreed");
    expect((await refusal(federate({ resourceURNs: ["knowledge:other"] }))).code).toBe("not_found");
    const [{ action }] = (await federate({ federationProtocol: "LDN" })).resources;
    const { affordances } = await (await coder.http("/context", { body: {} })).json();
    expect(affordances.find(({ id }) => id === action)).toMatchObject({
      actionType: "Observe",
      target: { type: "Federated", requiresCrossdomainAuth: true },
    });
    expect((await coder.call(action, { question: "firing" })).result[0].text).toContain("Tuesday");
    const { contains } = await (await beta.operator.http("/federation/inbox")).json();
    expect(await (await beta.operator.http(new URL(contains[0]).pathname)).json()).toMatchObject({
      type: "Announce",
      object: ["knowledge:kiln"],
    });
    await alpha.operator.call("revoke_trust", { partnerBrokerDID: "beta", reason: "Done" });
    expect((await refusal(coder.call(action, { question: "firing" }))).code).toBe("unknown_action");
  });
});

test("a resource is reached through a second node, within the hop limit and never in a loop", async () => {
  const [alpha, beta, gamma] = await Promise.all([start(), start(), start()]);
  const trusted = { trust: "FullTrust", roles: ["staff"] };
  await pair(alpha, beta, { aGives: trusted, bGives: trusted });
  await pair(beta, gamma, { aName: "beta", bName: "gamma", bGives: { roles: ["partner"] } });
  const coder = await alpha.agent("coder");
  const federate = (caller, targetBrokerDID, resourceURNs, maxHops) =>
    caller.call("federate_context", { targetBrokerDID, resourceURNs, maxHops });
  const [a, b, c] = [alpha, beta, gamma].map((node) => peersOf(node).did);
  const urn = `${c}/knowledge:kiln`;
  await federate(beta.operator, "gamma", ["*"], 1);
  expect((await refusal(federate(coder, "beta", [urn], 5))).code).toBe("not_found");
  await federate(beta.operator, "gamma", ["*"], 5);
  expect((await refusal(federate(coder, "beta", [urn], 1))).code).toBe("too_many_hops");
  const [{ action, federationPath }] = (await federate(coder, "beta", [urn], 5)).resources;
  expect(federationPath).toMatchObject([
    { brokerDID: b, hopNumber: 1 },
    { brokerDID: c, hopNumber: 2 },
  ]);
  expect((await federate(beta.operator, "alpha", ["*"], 5)).resources).toEqual([]);

  const headers = { traceparent: `00-${"a".repeat(32)}-${"b".repeat(16)}-01` };
  const answer = await coder.http(`/api/actions/${action}`, { body: { question: "firing" }, headers });
  expect(await answer.text()).toContain("Tuesday");
  expect(answer.headers.get("ambit-labels")).toContain("untrusted");
  expect((await gamma.log({ action: "query_context" }))[0].traceparent).toContain("a".repeat(32));

  const contextOf = async (agent) => (await agent.http("/context", { body: {} })).json();
  expect((await contextOf(coder)).federation).toMatchObject({
    originBroker: { brokerDID: a },
    federatedBrokers: [{ brokerDID: b, serviceEndpoint: beta.url, status: "Active" }],
    trustLevel: "FullTrust",
    currentHop: 0,
  });
  await beta.operator.call("revoke_trust", { partnerBrokerDID: "gamma", reason: "Done" });
  expect((await refusal(coder.call(action, { question: "firing" }))).details.peerCode).toBe("unknown_action");
  await alpha.operator.call("revoke_trust", { partnerBrokerDID: "beta", reason: "Done" });
  expect((await contextOf(coder)).federation.federatedBrokers).toEqual([]);
});

test("under VerifyAlways a bridge needs a credential that the peer issued and has not revoked", async () => {
  const [alpha, beta] = [await start(), await start()];
  await alpha.apply({
    sources: { kiln: { path: "kiln", readers: ["partner"] } },
    roles: { partner: {} },
    network: { allow: [new URL(beta.url).host] },
  });
  await pair(alpha, beta, { aGives: { bridges: [{ credential: "partner", roles: ["partner"] }] } });
  const caller = await beta.kernel.identity.authenticate({ token: (await beta.agent("coder")).token });
  const rolesWith = async (proof) =>
    (await peersOf(beta).call("alpha", "whoami", {}, { caller, credentials: [{ types: ["partner"], proof }] })).roles;
  const issue = (subject) => beta.operator.call("issue_credential", { subject, type: "partner" });
  const proof = await issue(caller.did);
  expect(await rolesWith(proof)).toEqual(["partner"]);
  expect(await rolesWith({ ...proof, validUntil: "2099-01-01T00:00:00Z" })).toEqual([]);
  expect(await rolesWith(await issue(peersOf(beta).did))).toEqual([]);
  const coder = await beta.agent("coder");
  const heard = async () => (await coder.call("query_peer_context", { question: "firing" })).answers.length;
  expect(await heard()).toBe(0);
  await coder.call("present_credentials", { credentials: [proof] });
  expect(await heard()).toBe(1);
  await beta.operator.call("revoke_credential", { id: proof.id });
  expect(await rolesWith(proof)).toEqual([]);
});
