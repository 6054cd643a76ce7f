import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { GuardedClient } from "../../src/platform/network/client.ts";
import { didDocument } from "../../src/protocols/did.ts";
import { recheck } from "../../src/services/credentials/claims.ts";
import { Issuer } from "../../src/services/credentials/issuer.ts";
import { Verifier } from "../../src/services/credentials/verifier.ts";
import { onBothStores } from "../support/postgres.ts";
import { movableClock, refusal, startProject } from "../support/project.ts";
import { logIn, party, rolesOf } from "./support.ts";

const [authority, holder] = [party(), party()];
const mapping = { PlannerCapability: ["planning"], ExecutorCapability: ["doing"] };
const CONFIG = {
  roles: { planning: {}, doing: {} },
  agents: { coder: {} },
  issuers: { self: mapping, [authority.did]: mapping },
  approvals: { notify: false },
};
const present = (client, ...credentials) => client.call("present_credentials", { credentials });

onBothStores("credentials", (storeEnv) => {
  test("one is issued, listed, verified and revoked, and its roles go at once", async () => {
    const node = await startProject({ config: CONFIG, env: await storeEnv() });
    const json = async (path, init) => (await node.operator.http(path, init)).json();
    const credential = await json("/credentials", { body: { subject: holder.did, type: "PlannerCapability" } });
    const client = await logIn(node, await holder.presentation(node, [credential]));
    expect(await client.call("whoami")).toMatchObject({ did: holder.did, type: "planner", roles: ["planning"] });
    expect(await json("/credentials/verify", { body: { credential } })).toEqual({
      verified: true,
      roles: ["planning"],
    });
    expect((await (await node.agent("coder")).call("list_credentials")).credentials).toEqual([]);
    expect((await client.http("/credentials", { body: { subject: holder.did, type: "doing" } })).status).toBe(404);
    await json(`/credentials/${credential.id}`, { method: "DELETE" });
    expect(await rolesOf(client)).toEqual([]);
    expect((await json(`/credentials/${credential.id}`)).status).toBe("revoked");
    expect((await present(client, credential)).rejected[0].code).toBe("revoked");
  });

  test("a request waits for a person, and then counts for the run that made it", async () => {
    const node = await startProject({ config: CONFIG, env: await storeEnv() });
    const coder = await node.agent("coder");
    const ask = (credentialType) => coder.call("request_credential", { credentialType });
    const { approvalId } = await ask("doing");
    expect(await ask("doing")).toEqual({ status: "pending", approvalId });
    expect(await rolesOf(coder)).toEqual([]);
    await node.operator.call("approve", { id: approvalId });
    expect([(await ask("doing")).status, await rolesOf(coder)]).toEqual(["issued", ["doing"]]);
    await node.operator.call("deny", { id: (await ask("planning")).approvalId, reason: "Not today" });
    expect((await refusal(ask("planning"))).message).toContain("Not today");
    expect((await refusal(ask("PlannerCapability"))).code).toBe("wrong_type");
    expect((await refusal(ask("nothing"))).code).toBe("no_roles");
  });
});

test("a login needs the holder's signature over a fresh, unused challenge for this node", async () => {
  const clock = movableClock();
  const node = await startProject({ config: CONFIG, now: clock.now });
  const credentials = [authority.issue(holder.did, "PlannerCapability")];
  const signed = (options) => holder.presentation(node, credentials, options);
  const codeOf = async (presentation) => (await logIn(node, presentation)).code;
  const [good, late] = [await signed(), await signed()];
  expect([await codeOf(good), await codeOf(good)]).toEqual([undefined, "bad_challenge"]);
  expect(await codeOf(await signed({ domain: "https://other.example" }))).toBe("bad_challenge");
  expect(await codeOf(await signed({ proofPurpose: "assertionMethod" }))).toBe("bad_proof");
  expect(await codeOf({ ...(await party().presentation(node, credentials)), holder: holder.did })).toBe("bad_proof");
  expect(await codeOf({ ...(await signed()), holder: "bob" })).toBe("invalid_input");
  expect(await codeOf(await holder.presentation(node))).toBe("forbidden");
  clock.advance(121_000);
  expect(await codeOf(late)).toBe("bad_challenge");
});

test("the order of credentials never decides the type", async () => {
  const node = await startProject({ config: CONFIG });
  const both = Object.keys(mapping).map((type) => authority.issue(holder.did, type));
  for (const list of [both, both.toReversed()])
    expect((await logIn(node, await holder.presentation(node, list))).code).toBe("ambiguous_type");
});

test("roles end when the credential expires, or its issuer is no longer trusted", async () => {
  const clock = movableClock();
  const node = await startProject({ config: CONFIG, now: clock.now });
  const logInWith = async (more) =>
    logIn(node, await holder.presentation(node, [authority.issue(holder.did, "PlannerCapability", more)]));
  const [brief, lasting] = [
    await logInWith({ validUntil: new Date(Date.now() + 60_000).toISOString() }),
    await logInWith(),
  ];
  expect(await rolesOf(brief)).toEqual(["planning"]);
  clock.advance(61_000);
  expect([await rolesOf(brief), await rolesOf(lasting)]).toEqual([[], ["planning"]]);
  await node.apply({ ...CONFIG, issuers: {} });
  expect(await rolesOf(lasting)).toEqual([]);
});

test("another node's revocation is learnt from its status list", async () => {
  const other = await startProject({ config: {} });
  const credential = await other.operator.call("issue_credential", { subject: holder.did, type: "PlannerCapability" });
  const config = { ...CONFIG, issuers: { [credential.issuer]: mapping } };
  const node = await startProject({ config });
  const attempt = async () => logIn(node, await holder.presentation(node, [credential]));
  expect((await attempt()).rejected[0].code).toBe("address_refused");
  const allow = [new URL(other.url).host];
  await node.apply({ ...config, network: { allow } });
  const client = await attempt();
  // What the node does every 20 seconds.
  const network = new GuardedClient(() => ({ allow, timeoutMs: 10_000, maxBytes: 1e6 }));
  onTestFinished(() => network.close());
  const poll = () => recheck(node.kernel, new Verifier(node.kernel, network, new Issuer(node.kernel)));
  await poll();
  expect(await rolesOf(client)).toEqual(["planning"]);
  await other.operator.call("revoke_credential", { id: credential.id });
  expect((await attempt()).rejected[0].code).toBe("revoked");
  await poll();
  expect(await rolesOf(client)).toEqual([]);
});

test("a did:web logs in with the key that it publishes", async () => {
  const server = createServer((_, response) => response.end(JSON.stringify(didDocument(owner.did, owner.key))));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const { port } = server.address();
  const owner = party(`did:web:127.0.0.1%3A${port}`);
  const config = { ...CONFIG, network: { allow: [`127.0.0.1:${port}`] } };
  const node = await startProject({ config });
  const credentials = [authority.issue(owner.did, "ExecutorCapability")];
  expect(await rolesOf(await logIn(node, await owner.presentation(node, credentials)))).toEqual(["doing"]);
  expect((await logIn(node, await party(owner.did).presentation(node, credentials))).code).toBe("invalid_did");
});

test("a DID under agents needs no credential, and loses its token when taken off", async () => {
  const node = await startProject({ config: { ...CONFIG, agents: { [holder.did]: { roles: ["doing"] } } } });
  const client = await logIn(node, await holder.presentation(node));
  expect(await rolesOf(client)).toEqual(["doing"]);
  await node.apply(CONFIG);
  expect((await refusal(rolesOf(client))).code).toBe("unauthenticated");
});
