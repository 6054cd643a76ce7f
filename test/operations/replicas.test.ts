import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { demoFeature } from "../support/demo-feature.ts";
import { fixtureServer } from "../support/mcp.ts";
import { initdb, startPostgres } from "../support/postgres.ts";
import { CLI, makeProject, refusal } from "../support/project.ts";

const config = {
  roles: { staff: { allow: ["@demo", "s__echo", "s__count"], ask: ["s__peek", "s__wait"] } },
  agents: { coder: { roles: ["staff"] }, metered: { roles: ["staff"], budget: { callsPerDay: 40 } } },
  approvals: { holdSeconds: 0 },
};

/** Gives a program process ids of its own, as a container does. It takes Linux and root. */
const CONTAIN = ["--pid", "--fork", "--kill-child", "--mount-proc"];
const canContain = spawnSync("unshare", [...CONTAIN, "true"]).status === 0;

describe.skipIf(!initdb)("replicas on PostgreSQL", () => {
  let postgres;
  beforeAll(async () => {
    postgres = await startPostgres();
  });
  afterAll(() => postgres?.remove());
  const newProject = async () => makeProject({ config, env: { AMBIT_DATABASE_URL: await postgres.newDatabase() } });

  test("a revocation, halt, label or configuration change binds on another replica before its command returns", async () => {
    const project = await newProject();
    const [a, b] = await Promise.all([project.start(demoFeature()), project.start(demoFeature())]);
    const changes = {
      unauthenticated: ({ id }) => a.operator.call("revoke_token", { id }),
      approval_pending: (agent) => agent.call("read_labelled", { label: "confidential" }),
      halted: () => a.operator.call("halt"),
      unknown_action: () => a.operator.call("resume").then(() => a.apply({ ...config, roles: { staff: {} } })),
    };
    for (const [code, change] of Object.entries(changes)) {
      const agent = await a.agent("coder");
      await b
        .as(agent.token)
        .call("send")
        .catch(() => {});
      await change(agent);
      expect((await refusal(b.as(agent.token).call("send"))).code).toBe(code);
    }
    const { token } = await a.operator.call("add_operator", { name: "second" });
    await b.as(token).call("list_inbox");
    await a.operator.call("remove_operator", { name: "second" });
    expect((await refusal(b.as(token).call("list_inbox"))).status).toBe(401);
  });

  test("a database that cannot be used is refused at the start, with the cause", async () => {
    const url = await postgres.newDatabase();
    await postgres.query("create database latin encoding 'LATIN1' template template0 locale 'C'");
    await postgres.query("create role tables_only login; grant all on schema public to tables_only", url);
    const causes = {
      "does not exist": postgres.urlOf("missing"),
      "encoding is LATIN1": postgres.urlOf("latin"),
      "no quotes": `"${url}"`,
      "Percent-encode": url.replace("ambit@", "ambit:a/b#c@"),
      "right to make the schema": url.replace("ambit@", "tables_only@"),
    };
    for (const [cause, AMBIT_DATABASE_URL] of Object.entries(causes)) {
      const error = await refusal(makeProject({ config: {}, env: { AMBIT_DATABASE_URL } }).start());
      expect(error).toMatchObject({ code: "bad_database", message: expect.stringContaining(cause) });
    }
  });

  test("a call held on one replica is approved on another", async () => {
    const project = await newProject();
    project.configure({ ...config, roles: { staff: { ask: ["send"] } }, approvals: { holdSeconds: 30 } });
    const [a, b] = await Promise.all([project.start(demoFeature()), project.start(demoFeature())]);
    const held = (await a.agent("coder")).call("send");
    await expect.poll(() => b.operator.call("list_inbox")).toHaveLength(1);
    await b.operator.call("approve", { id: (await b.operator.call("list_inbox"))[0].id });
    expect(await held).toEqual({ done: "send" });
  });

  test.skipIf(!canContain)(
    "a replica with the same host name, in a container, takes no live one for dead",
    async () => {
      const project = await newProject();
      const node = await project.start();
      const deaths = [];
      node.kernel.changes.on("process", (id) => void deaths.push(id));
      const serve = [...CONTAIN, process.execPath, CLI, "serve", "--port", "0", "--json"];
      const contained = spawn("unshare", serve, { cwd: project.folder, env: project.env });
      onTestFinished(() => void contained.kill("SIGKILL"));
      await once(contained.stdout, "data");
      await node.kernel.recovery.heartbeat();
      expect(deaths).toEqual([]);
    },
  );

  test("three replicas under load keep every promise while they are killed and PostgreSQL crashes", async () => {
    const project = await newProject();
    project.configure({ ...config, mcpServers: { s: fixtureServer({ CALLS_FILE: project.path("calls") }) } });
    const replicas = await Promise.all([project.serve(), project.serve(), project.serve()]);
    const [coder, metered] = [await replicas[0].agent("coder"), await replicas[0].agent("metered")];
    const approvals = [];
    for (let n = 0; n < 30; n++)
      approvals.push((await refusal(coder.call("s__wait", { ms: 30, n }))).details.approvalId);
    for (const id of approvals) await replicas[1].operator.call("approve", { id });

    let [running, turn] = [true, 0];
    const acknowledged = [];
    const loop = async (token, action, input, pause = 0) => {
      for (let n = 0; running; n++) {
        const reply = await replicas[turn++ % 3]
          .as(token)
          .request(action, input(n))
          .catch(() => undefined);
        if (reply) acknowledged.push(reply.traceId);
        await sleep(reply ? pause : 50);
      }
    };
    const load = Promise.all(
      [0, 1, 2].flatMap(() => [
        loop(coder.token, "s__echo", () => ({})),
        loop(metered.token, "s__count", () => ({}), 100),
        loop(coder.token, "await_approval", (n) => ({ id: approvals[n % approvals.length] }), 50),
      ]),
    );
    const progress = async () => {
      const before = acknowledged.length;
      await expect.poll(() => acknowledged.length).toBeGreaterThan(before + 50);
    };
    const health = async () =>
      (await Promise.all(replicas.map(({ url }) => fetch(`${url}/health`)))).map(({ status }) => status);
    try {
      await progress();
      await replicas[0].stop("SIGKILL");
      replicas[0] = await project.serve();
      await progress();
      await postgres.crash();
      expect((await refusal(replicas[1].as(coder.token).call("s__echo"))).status).toBe(503);
      await expect.poll(health).toEqual([503, 503, 503]);
      expect((await fetch(`${replicas[1].url}/live`)).status).toBe(200);
      await postgres.start();
      await expect.poll(health).toEqual([200, 200, 200]);
      await progress();
      await replicas[2].stop("SIGKILL");
      await progress();
    } finally {
      running = false;
      await load;
    }

    const entries = async () =>
      (await project.cli(["log", "--json"])).stdout
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line));
    const unfinished = (all) => {
      const ids = new Set(all.map(({ id }) => id));
      return all.filter(({ id, outcome }) => outcome === "started" && !ids.has(id.slice(0, 36)));
    };
    await replicas[2].stop();
    replicas[2] = await project.serve();
    await expect.poll(async () => unfinished(await entries())).toEqual([]);
    const all = await entries();
    const outcomes = new Map(all.map(({ id, outcome }) => [id, outcome]));
    expect(outcomes.size).toBe(all.length);
    expect(acknowledged.filter((id) => outcomes.get(id) !== "succeeded")).toEqual([]);
    const permitsUsed = all
      .filter(({ outcome, approval }) => outcome === "started" && approval)
      .map(({ approval }) => approval);
    expect(new Set(permitsUsed).size).toBe(permitsUsed.length);
    const ran = (tool) =>
      readFileSync(project.path("calls"), "utf8")
        .split("\n")
        .filter((line) => line === tool).length;
    expect(ran("wait")).toBeLessThanOrEqual(permitsUsed.length);
    expect(ran("count")).toBeLessThanOrEqual(40);
    expect(Math.min(ran("wait"), ran("count"))).toBeGreaterThan(5);
    expect((await project.cli(["log", "verify"])).code).toBe(0);
  }, 120_000);
});
