import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { Client } from "undici";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { demoFeature } from "../support/demo-feature.ts";
import { fixtureServer } from "../support/mcp.ts";
import { initdb, startPostgres } from "../support/postgres.ts";
import { CLI, makeProject, refusal } from "../support/project.ts";

const config = {
  roles: { staff: { allow: ["@demo"] } },
  agents: { coder: { roles: ["staff"] } },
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
    // With no wake-up, only the check under the log's lock can tell it of a change.
    b.kernel.committer.sync = async () => {};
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
    // An operator's reads take no lock, and ask for changes instead.
    delete b.kernel.committer.sync;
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

  test("a database from a newer version is refused untouched", async () => {
    const project = await newProject();
    await (await project.start()).stop();
    const url = project.env.AMBIT_DATABASE_URL;
    await postgres.query("insert into migrations values ('future-1', 0)", url);
    const contents = async () => (await postgres.query("select database_to_xml(true, false, '')", url)).rows;
    const before = await contents();
    expect((await refusal(project.start())).code).toBe("newer_store");
    expect(await contents()).toEqual(before);
  });

  test("a database that falls silent is given up, and reached again", async () => {
    const database = new URL(await postgres.newDatabase());
    const sockets = [];
    let silent = false;
    const network = createServer((near) => {
      const far = connect(`${database.searchParams.get("host")}/.s.PGSQL.5432`);
      for (const socket of [near, far]) sockets.push(socket.on("error", () => {}));
      if (!silent) near.pipe(far).pipe(near);
    });
    await once(network.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void network.close());
    const AMBIT_DATABASE_URL = `postgresql://ambit@127.0.0.1:${network.address().port}${database.pathname}`;
    const node = await makeProject({ config, env: { AMBIT_DATABASE_URL } }).start(demoFeature());
    const agent = await node.agent("coder");
    const health = async () => (await fetch(`${node.url}/health`)).status;
    await agent.call("send");

    silent = true;
    const lost = sockets.splice(0);
    for (const socket of lost) socket.unpipe();
    expect((await refusal(agent.call("send"))).code).toBe("log_unavailable");
    expect(await health()).toBe(503);
    // The server has ended its side, as after a failover. The node is never told.
    silent = false;
    for (const socket of lost) if (!socket.remotePort) socket.destroy();
    await expect.poll(health).toBe(200);
    expect(await agent.call("send")).toEqual({ done: "send" });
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

  test("a replica that stops refuses new connections, and answers what was sent on those that are open", async () => {
    const project = await newProject();
    project.configure({ ...config, mcpServers: { s: fixtureServer() }, roles: { staff: { allow: ["s__*"] } } });
    const node = await project.start();
    const headers = { authorization: `Bearer ${(await node.agent("coder")).token}` };
    const [idle, busy] = [new Client(node.url), new Client(node.url)];
    const post = async (connection, action, input = {}) => {
      const request = { method: "POST", path: `/api/actions/${action}`, headers, body: JSON.stringify(input) };
      const reply = await connection.request(request);
      await reply.body.dump();
      return [reply.statusCode, reply.headers.connection];
    };
    expect(await post(idle, "s__echo")).toEqual([200, "keep-alive"]);
    const running = post(busy, "s__until", { file: project.path("go") });
    await expect.poll(() => node.log({ action: "s__until" })).toHaveLength(1);
    const stopped = node.stop(30_000);
    expect(await post(idle, "s__echo")).toEqual([200, "close"]);
    expect((await refusal(post(idle, "s__echo"))).code).toBe("ECONNREFUSED");
    await expect.poll(() => node.kernel.gate.closed).toBe(true);
    project.write("go", "");
    expect(await running).toEqual([200, "close"]);
    await stopped;
  });

  test("a console on one replica hears of what happens on another", async () => {
    const project = await newProject();
    const [a, b] = await Promise.all([project.start(), project.start()]);
    const events = (await b.operator.http("/api/events")).body.pipeThrough(new TextDecoderStream());
    await a.operator.call("pause");
    let heard = "";
    for await (const text of events) {
      heard += text;
      if (heard.includes("controls")) break;
    }
    expect(heard).toContain("controls");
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
});
