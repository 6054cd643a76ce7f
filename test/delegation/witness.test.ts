import { cpSync, rmSync } from "node:fs";
import { expect, test } from "vitest";
import { verifyCosignature } from "../../src/protocols/cosignature.ts";
import { cable } from "../support/cable.ts";
import { pair } from "../support/peers.ts";
import { ON_SQLITE, onBothStores } from "../support/postgres.ts";
import { makeProject, refusal, startProject } from "../support/project.ts";

const grow = async (node, entries) => {
  for (let n = 0; n < entries; n++) await node.operator.call("resume", {});
};

onBothStores("Witnessing", (storeEnv) => {
  test.each([
    ["shorter", 0],
    ["longer", 30],
  ])("a log rewritten with the node's own key, and now %s, is reported", async (_, entries) => {
    const project = makeProject({ config: {}, env: ON_SQLITE });
    const witness = await startProject({ config: {}, env: await storeEnv() });
    let node = await project.start();
    const { url } = await cable(() => node.url);
    await pair(witness, { ...node, url });
    await node.stop();
    cpSync(project.home, project.path("earlier"), { recursive: true });
    node = await project.start();
    const check = () => witness.operator.call("witness_peer", { peer: "beta" });
    await check();
    await grow(node, 10);
    const honest = await check();
    expect(honest.status).toBe("consistent");

    await node.stop();
    rmSync(project.home, { recursive: true });
    cpSync(project.path("earlier"), project.home, { recursive: true });
    node = await project.start();
    await grow(node, entries);
    expect(await check()).toMatchObject({
      status: "rewritten",
      checkpoint: honest.checkpoint,
      alarm: { conflicting: expect.any(String) },
    });
    expect(await witness.operator.call("doctor", {})).toContainEqual(
      expect.objectContaining({ subject: "log of beta", status: "error" }),
    );
    expect((await node.operator.call("witness_status", {})).cosignatures).toEqual([]);
    const [item] = await witness.operator.call("list_inbox", {});
    expect(item.kind).toBe("log_rewritten");
    await witness.operator.call("approve", { id: item.id });
    expect((await check()).status).toBe("consistent");
  });
});

test("a recorded restore is told from a rewrite, and cannot cover for one", async () => {
  const project = makeProject({ config: {}, env: ON_SQLITE });
  const witness = await startProject({ config: {} });
  let node = await project.start();
  const { url } = await cable(() => node.url);
  const check = () => witness.operator.call("witness_peer", { peer: "beta" });
  const backUp = (folder) => project.cli(["backup", `../${folder}`]);
  async function restore(folder) {
    await node.stop();
    expect((await project.cli(["restore", `../${folder}`, "--replace"])).code).toBe(0);
    node = await project.start();
  }
  await pair(witness, { ...node, url });
  await backUp("early");
  await grow(node, 3);
  const first = await check();
  await grow(node, 3);
  await backUp("late");
  await grow(node, 10);
  const last = await check();

  await restore("late");
  const { status, alarm } = await check();
  expect(status).toBe("restored");
  expect(alarm.restore).toMatchObject({ lost: last.size - alarm.restore.size, confirmed: first.size });
  expect(await witness.operator.call("doctor", {})).toContainEqual(
    expect.objectContaining({ subject: "log of beta", status: "warning" }),
  );
  const [item] = await witness.operator.call("list_inbox", {});
  expect(item.kind).toBe("log_restored");
  await witness.operator.call("approve", { id: item.id });
  expect((await check()).status).toBe("consistent");
  await grow(node, 60);
  await check();

  // Another history from an early point, which then records a restore of itself.
  await restore("early");
  await grow(node, 40);
  await backUp("forged");
  await restore("forged");
  expect((await check()).status).toBe("rewritten");
});

test("paired nodes co-sign each other's checkpoints unasked", async () => {
  const [alpha, beta] = await Promise.all(
    [1, 2].map(() => startProject({ config: { witness: { everyMinutes: 0.002 } } })),
  );
  await pair(alpha, beta);
  const cosignatures = async (node) => (await node.operator.call("witness_status", {})).cosignatures;
  await expect
    .poll(() => Promise.all([alpha, beta].map(cosignatures)))
    .toMatchObject([[{ peer: "beta" }], [{ peer: "alpha" }]]);
  const [{ checkpoint, key, signedAt }] = await cosignatures(alpha);
  expect(verifyCosignature(checkpoint, key)).toBe(Date.parse(signedAt));
  expect(() => verifyCosignature(checkpoint.replace(/\n(\d)/, "\n1$1"), key)).toThrow("no valid cosignature");
  alpha.project.write("witnessed.txt", checkpoint.replaceAll("\n", " \r\n"));
  expect((await alpha.project.cli(["log", "verify", "--since", "witnessed.txt"])).code).toBe(0);
  expect((await alpha.project.cli(["witness", "status"])).stdout).toMatch(/beta's log was consistent.*beta co-signed/s);

  await beta.apply({ witness: { peers: [] } });
  expect((await refusal(alpha.operator.call("witness_peer", { peer: "beta" }))).details.peerCode).toBe(
    "unknown_action",
  );
});
