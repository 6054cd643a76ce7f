import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { fixtureServer } from "../support/mcp.ts";
import { initdb, ON_SQLITE, onBothStores, startPostgres } from "../support/postgres.ts";
import { makeProject, refusal } from "../support/project.ts";

const config = {
  mcpServers: { s: fixtureServer({ KEY: "${KEY:-none}" }) },
  roles: { staff: { allow: ["s__echo", "s__whereami"], ask: ["s__count"] } },
  agents: { coder: { roles: ["staff"] } },
  approvals: { holdSeconds: 0 },
};

onBothStores("backups", (storeEnv) => {
  test("one taken under load restores, verifies and is recorded, and no permit comes back to life", async () => {
    const project = makeProject({ config, env: await storeEnv() });
    await project.cli(["secret", "set", "KEY"], { input: "kept-secret" });
    const node = await project.start();
    const coder = await node.agent("coder");
    const { approvalId: id } = (await refusal(coder.call("s__count"))).details;
    await node.operator.call("approve", { id });
    const before = await coder.request("s__echo", { text: "é\0😀" });
    project.write("checkpoint", (await project.cli(["log", "checkpoint"])).stdout);
    let running = true;
    const load = Promise.all(
      Array.from({ length: 4 }, async () => {
        while (running) await coder.call("s__echo");
      }),
    );
    const backup = await project.cli(["backup", "../backup", "--json"]).finally(() => {
      running = false;
    });
    await load;
    expect(backup).toMatchObject({ code: 0 });

    const other = makeProject({ config, env: await storeEnv() });
    expect(await other.cli(["restore", project.path("../backup")])).toMatchObject({ code: 0 });
    const restored = await other.start();
    expect((await other.cli(["log", "verify", "--since", project.path("checkpoint")])).code).toBe(0);
    const { size, root } = backup.json();
    expect(await restored.log({ action: "restore" })).toMatchObject([{ index: size, detail: { size, root } }]);
    expect((await restored.operator.call("get_trace", { id: before.traceId })).input).toEqual({ text: "é\0😀" });
    const again = restored.as(coder.token);
    expect((await refusal(again.call("s__echo"))).code).toBe("paused");
    await restored.operator.call("resume");
    expect(JSON.stringify(await again.call("s__whereami"))).toContain("kept-secret");
    expect((await refusal(again.call("await_approval", { id }))).code).toBe("approval_expired");

    await restored.stop();
    expect((await other.cli(["restore", project.path("../backup")])).code).toBe(1);
    expect((await other.cli(["log", "verify"])).code).toBe(0);
  });
});

test.skipIf(!initdb)("an application's own tables go through migrate, backup and restore", async () => {
  const postgres = await startPostgres();
  onTestFinished(postgres.remove);
  const module = `export const features = [{
    name: "notes",
    migrations: { "notes-1": ({ table }) => table("notes", { id: "text", body: "bytes" }, ["id"]) },
    create: () => ({}),
  }];`;
  const project = makeProject({ config: {}, files: { "app.mjs": module, "none.mjs": "" }, env: ON_SQLITE });
  const { features } = await import(project.path("app.mjs"));
  const note = { id: "first", body: Buffer.from("kept") };
  const node = await project.start({ features });
  await node.kernel.commit(({ db }) => db.insertInto("notes").values(note).execute());
  await node.stop();
  const withApp = ["--features", project.path("app.mjs")];
  project.env.AMBIT_DATABASE_URL = await postgres.newDatabase();
  expect(await project.cli(["migrate", ...withApp])).toMatchObject({ code: 0 });
  expect((await project.cli(["backup", "../backup"])).stderr).toMatch(/notes-1.*--features/);
  expect((await project.cli(["backup", "../backup", "--features", "none.mjs"])).stderr).toContain("must export");
  expect(await project.cli(["backup", "../backup", ...withApp])).toMatchObject({ code: 0 });
  const other = makeProject({ config: {}, env: ON_SQLITE });
  expect(await other.cli(["restore", project.path("../backup"), ...withApp])).toMatchObject({ code: 0 });
  const { kernel } = await other.start({ features });
  expect(await kernel.store.db.selectFrom("notes").selectAll().execute()).toEqual([note]);
});

test("--replace moves the old state aside", async () => {
  const project = makeProject({ config: {}, env: ON_SQLITE });
  const node = await project.start();
  await project.cli(["backup", "../backup"]);
  expect((await project.cli(["restore", "../backup", "--replace"])).stderr).toContain("Stop the node");
  await node.stop();
  const { replaced } = (await project.cli(["restore", "../backup", "--replace", "--json"])).json();
  expect(existsSync(join(replaced, "ambit.db"))).toBe(true);
  expect(await (await project.start()).log({ action: "restore" })).toHaveLength(1);
});

test("a backup is not put in the project, where agents could read its key", async () => {
  const { project } = await makeProject({ config: {}, env: ON_SQLITE }).start();
  expect((await project.cli(["backup", "backups/monday"])).stderr).toContain("Choose a folder outside");
  expect(existsSync(project.path("backups"))).toBe(false);
});

test("going back to a backup revives no token and clears no label, and a damaged store does not stop it", async () => {
  const sources = { plans: { path: "plans", readers: ["staff"], labels: ["confidential"] } };
  const project = makeProject({ config: { ...config, sources }, files: { "plans/a.md": "A plan." }, env: ON_SQLITE });
  const node = await project.start();
  const [revoked, labelled] = [await node.agent("coder"), await node.agent("coder")];
  await project.cli(["backup", "../backup"]);
  await node.operator.call("revoke_token", { id: revoked.id });
  await labelled.call("read_source", { path: "plans/a.md" });
  await node.stop();
  const restore = async () => (await project.cli(["restore", "../backup", "--replace"])).stdout;
  expect(await restore()).toContain("still hold");
  const restored = await project.start();
  await restored.operator.call("resume");
  expect((await refusal(restored.as(revoked.token).call("whoami"))).status).toBe(401);
  expect((await restored.as(labelled.token).call("whoami")).labels).toEqual(["confidential"]);
  await restored.stop();
  writeFileSync(join(project.home, "ambit.db"), "damaged");
  expect(await restore()).toContain("revoke again");
});

test.skipIf(!initdb)("migrate moves a store to PostgreSQL with the same log root", async () => {
  const postgres = await startPostgres();
  onTestFinished(postgres.remove);
  const project = makeProject({ config, env: ON_SQLITE });
  const node = await project.start();
  const coder = await node.agent("coder");
  await Promise.all(Array.from({ length: 100 }, () => coder.call("s__echo")));
  const { root } = await node.operator.call("log_checkpoint");
  await node.stop();
  const env = { ...project.env, AMBIT_DATABASE_URL: await postgres.newDatabase() };
  expect((await project.cli(["migrate", "--json"], { env })).json()).toMatchObject({ root });
  expect((await refusal(project.start())).message).toContain("AMBIT_DATABASE_URL");
  const moved = await project.start({ env });
  expect((await moved.operator.call("log_checkpoint")).root).toBe(root);
  await moved.as(coder.token).call("s__echo");
});
