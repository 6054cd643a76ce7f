import { expect, test } from "vitest";
import { writeBundle } from "../../src/features/delegation/folder/bundle.ts";
import { pruneAttempts } from "../../src/features/delegation/tables.ts";
import { readDocument, signReceipt, unsuccessful, wireText } from "../../src/protocols/faw/documents.ts";
import { FawIdentity } from "../../src/protocols/faw/identity.ts";
import { cable } from "../support/cable.ts";
import { pair } from "../support/peers.ts";
import { startProject } from "../support/project.ts";

const LOOK = { peer: "beta", capability: "look" };

async function two({ aGives, roles = ["partner"] } = {}) {
  const config = {
    roles: { partner: { allow: ["list_capabilities"] } },
    delegation: { capabilities: { look: { action: "list_capabilities" } } },
  };
  const [alpha, beta] = await Promise.all([startProject({ config: {} }), startProject({ config })]);
  await pair(alpha, beta, { aGives, bGives: { roles } });
  return { alpha, beta };
}

const doctor = async (node) => (await node.project.cli(["doctor"])).stdout;

test("a private address that nobody confirmed, and a capability that no role allows, are reported", async () => {
  const { alpha, beta } = await two({ aGives: { url: undefined }, roles: [] });
  expect((await alpha.operator.call("delegate", LOOK)).problem).toContain("not a public address");
  const [ours, theirs] = await Promise.all([doctor(alpha), doctor(beta)]);
  expect(ours).toContain(`ambit federate trust beta --url ${beta.url}`);
  expect(theirs).toContain("No peer's role allows list_capabilities");
});

test("a pending delegation says that its peer cannot be reached, and a result can be shown later", async () => {
  const way = await cable(() => beta.url);
  const { alpha, beta } = await two({ aGives: { url: way.url } });
  const done = await alpha.operator.call("delegate", LOOK);
  expect((await alpha.project.cli(["delegation", "wait", done.attemptId])).stdout).toMatch(/succeeded.*"alpha"/s);
  way.set(false);
  const { attemptId } = await alpha.operator.call("delegate", { ...LOOK, waitSeconds: 0 });
  await expect
    .poll(() => alpha.operator.call("await_delegation", { attemptId, waitSeconds: 0 }))
    .toMatchObject({ status: "pending", problem: expect.stringContaining("could not be reached") });
});

test("evidence fails if it is signed as a peer with a key that is not the peer's, or is revoked", async () => {
  const { alpha, beta } = await two();
  const { attemptId } = await alpha.operator.call("delegate", LOOK);
  const genuine = await alpha.operator.call("delegation_evidence", { attemptId });
  const { nodeId, keys } = (await beta.operator.call("delegation_status", {})).identity;
  const other = FawIdentity.create({}, Date.now() - 60_000, nodeId);
  const ending = unsuccessful("rejected", { code: "no", message: "No." });
  const receipt = signReceipt(readDocument(genuine.delegation, "faw-delegation"), ending, other.signer, Date.now());
  const forged = { ...genuine, executor: other.chain.manifests, receipt: wireText(receipt), result: undefined };
  writeBundle(alpha.project.path("genuine"), genuine);
  writeBundle(alpha.project.path("forged"), forged);
  const verify = async (folder) => (await alpha.project.cli(["evidence", "verify", folder])).stdout;
  expect(await Promise.all([verify("genuine"), verify("forged")])).toEqual([
    expect.stringContaining("beta signed with its pinned key"),
    expect.stringMatching(/^evidence: FAILED\nIt is signed as beta/),
  ]);
  await beta.operator.call("revoke_faw_key", { kid: keys[0].kid });
  await alpha.operator.call("refresh_peer", { name: "beta" });
  expect(await verify("genuine")).toContain("beta has since revoked");
});

test("old attempts are deleted with their receipts, on both sides", async () => {
  const { alpha, beta } = await two();
  await alpha.operator.call("delegate", LOOK);
  for (const { kernel, operator } of [alpha, beta]) {
    const keptAfter = async (before) => {
      await kernel.commit(({ db }) => pruneAttempts(db, before));
      const receipts = await kernel.store.db.selectFrom("faw_receipts").select("attempt").execute();
      return [(await operator.call("list_delegations", {})).length, receipts.length];
    };
    // Its deadline is ten minutes ahead.
    expect(await keptAfter(Date.now() + 1000)).toEqual([1, 1]);
    expect(await keptAfter(Date.now() + 3_600_000)).toEqual([0, 0]);
  }
});
