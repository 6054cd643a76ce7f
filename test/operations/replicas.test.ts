import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { sql } from "kysely";
import PgBoss from "pg-boss";
import { Client } from "undici";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { demoFeature } from "../support/demo-feature.ts";
import { steadyPort } from "../support/http.ts";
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
if (!canContain) console.warn("Skipping the test that needs a container: it takes Linux and root.");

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

  test.each([
    "insert into migrations values ('future-1', 0)",
    "update pgboss_public.version set version = version + 1",
  ])("a database from a newer version is refused untouched: %s", async (upgrade) => {
    const project = await newProject();
    await (await project.start()).stop();
    const url = project.env.AMBIT_DATABASE_URL;
    await postgres.query(upgrade, url);
    const contents = async () => (await postgres.query("select database_to_xml(true, false, '')", url)).rows;
    const before = await contents();
    const features = [{ name: "added", migrations: { "added-1": async () => {} }, create: () => ({}) }];
    expect((await refusal(project.start({ features }))).code).toBe("newer_store");
    expect(await contents()).toEqual(before);
  });

  test("an older schema of pg-boss is migrated", async () => {
    const project = await newProject();
    await (await project.start()).stop();
    const url = project.env.AMBIT_DATABASE_URL;
    const version = async () =>
      (await postgres.query("select version from pgboss_public.version", url)).rows[0].version;
    const current = await version();
    await postgres.query(PgBoss.getRollbackPlans("pgboss_public"), url);
    expect(await version()).toBeLessThan(current);
    await project.start();
    expect(await version()).toBe(current);
  });

  test("a replica that waits for pg-boss's migration holds up no other", async () => {
    const project = await newProject();
    const first = await project.start();
    const url = project.env.AMBIT_DATABASE_URL;
    await postgres.query(PgBoss.getRollbackPlans("pgboss_public"), url);
    await postgres.query(
      `create table pgboss_public.hold as select;
      create function wait() returns trigger language plpgsql as $$ begin
        while exists (select from pgboss_public.hold) loop perform pg_sleep(0.02); end loop;
        return new;
      end $$;
      create trigger wait before update on pgboss_public.version for each row execute function wait()`,
      url,
    );
    const second = project.start();
    const migrating = "select from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'";
    await expect.poll(async () => (await postgres.query(migrating, url)).rowCount).toBe(1);
    await first.operator.call("pause");
    await postgres.query("delete from pgboss_public.hold", url);
    expect(await (await second).operator.call("list_log", { action: "pause" })).toHaveLength(1);
  });

  /**
   * A way to the project's database that can fall silent: nothing passes, and neither end is told. A connection is
   * dropped when the node sends bytes for which `drops` holds.
   */
  async function startLink(project, drops = () => false) {
    const database = new URL(project.env.AMBIT_DATABASE_URL);
    const open = [];
    let silent = false;
    const server = createServer((near) => {
      const far = connect(`${database.searchParams.get("host")}/.s.PGSQL.5432`);
      const connection = { near, far };
      open.push(connection);
      for (const socket of [near, far]) socket.on("error", () => {});
      if (silent) return;
      near.on("data", (bytes) => (connection.listens ||= bytes.includes("listen ambit_changes")));
      near.on("data", (bytes) => drops(bytes) && near.destroy() && far.destroy());
      near.pipe(far).pipe(near);
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close());
    return {
      env: {
        ...project.env,
        AMBIT_DATABASE_URL: `postgresql://ambit@127.0.0.1:${server.address().port}${database.pathname}`,
      },
      listener: () => open.findLast(({ listens }) => listens)?.near,
      cut() {
        silent = true;
        for (const { near, far } of open) for (const socket of [near, far]) socket.unpipe();
      },
      /** The server has ended its side, as after a failover. The node is never told. */
      restore() {
        silent = false;
        for (const { far } of open.splice(0)) far.destroy();
      },
    };
  }

  const healthOf = async (node) => (await fetch(`${node.url}/health`)).status;

  test("a replica that is cut off while it holds the log's head refuses actions, and the others go on", async () => {
    const project = await newProject();
    const link = await startLink(project);
    let offset = 0;
    const start = (more) => project.start({ ...demoFeature(), now: () => Date.now() + offset, ...more });
    const [cut, ...others] = await Promise.all([start({ env: link.env }), start(), start()]);
    const agent = await cut.agent("coder");
    const deaths = [];
    for (const { kernel } of others) kernel.changes.on("process", (id) => void deaths.push(id));

    let heartbeats;
    const holding = cut.kernel.commit(() => {
      link.cut();
      // As if the others were held up for longer than a replica may be silent.
      offset = 31_000;
      heartbeats = Promise.all(others.map(({ kernel }) => kernel.recovery.heartbeat()));
    });
    expect((await refusal(holding)).code).toBe("log_unavailable");
    expect((await refusal(agent.call("send"))).code).toBe("log_unavailable");
    expect(await healthOf(cut)).toBe(503);
    await heartbeats;
    for (const other of others) {
      expect(await other.as(agent.token).call("send")).toEqual({ done: "send" });
      expect(deaths).not.toContain(other.kernel.recovery.processId);
    }
    link.restore();
    await expect.poll(() => healthOf(cut)).toBe(200);
    expect(await agent.call("send")).toEqual({ done: "send" });
  }, 120_000);

  test("a database that falls silent just after it has dropped a connection is given up too", async () => {
    const project = await newProject();
    const link = await startLink(project);
    const node = await project.start({ ...demoFeature(), env: link.env });
    const agent = await node.agent("coder");
    await expect.poll(link.listener).toBeDefined();
    link.cut();
    link.listener().destroy();
    expect((await refusal(agent.call("send"))).code).toBe("log_unavailable");
    link.restore();
    await expect.poll(() => healthOf(node)).toBe(200);
  });

  test("connections that are lost while they are being set up do not use up the pool", async () => {
    const project = await newProject();
    let failing = false;
    const link = await startLink(project, (bytes) => failing && !bytes.includes("database\0"));
    const node = await project.start({ ...demoFeature(), env: link.env });
    const agent = await node.agent("coder");
    failing = true;
    for (let n = 0; n < 20; n++) expect((await refusal(agent.call("send"))).code).toBe("log_unavailable");
    failing = false;
    await expect.poll(() => agent.call("send")).toEqual({ done: "send" });
  });

  test("a node asks for no setting at login that a pooler would refuse, and still has its limits", async () => {
    const project = await newProject();
    const link = await startLink(project, (bytes) => bytes.includes("timeout\0"));
    const { kernel } = await project.start({ env: link.env });
    const { rows } = await sql`select current_setting('idle_in_transaction_session_timeout') as idle`.execute(
      kernel.store.db,
    );
    expect(rows).toEqual([{ idle: "15s" }]);
  });

  test("a replica that stops leaves the record of one that has taken its port", async () => {
    const project = await newProject();
    const port = await steadyPort();
    let next;
    const startNext = async () => {
      next = await project.serve(["--port", String(port)]);
    };
    const first = await project.start({ port, features: [{ name: "slow", create: () => ({ stop: startNext }) }] });
    await first.stop();
    expect((await project.cli(["url"])).stdout.trim()).toBe(next.url);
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
