import { spawn } from "node:child_process";
import { once } from "node:events";
import { describe, expect, onTestFinished, test } from "vitest";
import { Deferral, GiveUp, jobs } from "../../dist/index.js";
import { initdb, ON_SQLITE, onBothStores, startPostgres } from "../support/postgres.ts";
import { makeProject } from "../support/project.ts";

const soon = (read) => expect.poll(read, { timeout: 45_000 });
const cancelled = (job) => new Promise((resolve) => job.cancellation.onCancel(resolve));

/** A node with one job kind. */
async function start(project, kind) {
  let queue;
  const create = (kernel) => {
    queue = kernel.use(jobs).register({ name: "test", backoffMs: () => 1, ...kind });
    return {};
  };
  const node = await project.start({ features: [{ name: "test", create }] });
  const commit = (method, ...args) => node.kernel.commit((tx) => queue[method](tx, ...args));
  const left = () => node.kernel.store.db.selectFrom("jobs").selectAll().where("kind", "=", "test").execute();
  return { ...node, queue, commit, left, add: (job) => commit("enqueue", job) };
}

/** Leaves a paused, stopped node with one job that is due, and one that is not. */
async function leaveWaiting(project) {
  const node = await start(project, { run: async () => {} });
  await node.operator.call("pause");
  await node.add({ payload: "due" });
  await node.add({ payload: "later", key: "later", runAt: Date.now() + 3_600_000 });
  await node.stop();
}

async function expectCarried(project) {
  const seen = [];
  const node = await start(project, { run: async ({ payload }) => void seen.push(payload) });
  await node.operator.call("resume");
  await soon(node.left).toMatchObject([{ key: "later" }]);
  expect(seen).toEqual(["due"]);
  await node.commit("wake", "later");
  await soon(() => seen).toEqual(["due", "later"]);
}

/** A node in its own process that takes one job, and is killed while it runs it. */
async function dieInAJob(project) {
  const script = `
    import { jobs, startNode } from ${JSON.stringify(new URL("../../dist/index.js", import.meta.url))};
    let queue;
    const run = () => process.kill(process.pid, "SIGKILL");
    const create = (kernel) => ((queue = kernel.use(jobs).register({ name: "test", run })), {});
    const { kernel } = await startNode({ configFile: "ambit.yaml", port: 0, features: [{ name: "test", create }] });
    await kernel.commit((tx) => queue.enqueue(tx, { payload: "orphan" }));`;
  const child = spawn(process.execPath, ["--input-type=module", "-e", script], {
    cwd: project.folder,
    env: project.env,
  });
  onTestFinished(() => child.kill("SIGKILL"));
  expect(await once(child, "exit")).toEqual([null, "SIGKILL"]);
}

onBothStores("the job queue", (storeEnv) => {
  const newProject = async () => makeProject({ config: {}, env: await storeEnv() });

  test("runs each job once, within the concurrency limit, and none before its time", async () => {
    const done = [];
    let [active, most] = [0, 0];
    const node = await start(await newProject(), {
      concurrency: 3,
      async run({ payload }) {
        most = Math.max(most, ++active);
        await soon(() => most).toBeGreaterThanOrEqual(3);
        await new Promise((resolve) => setTimeout(resolve, 2));
        active--;
        return () => done.push(payload);
      },
    });
    await node.add({ payload: "later", key: "later", runAt: Date.now() + 3_600_000 });
    expect(await node.add({ payload: "twice", key: "later" })).toBe(false);
    await Promise.all(Array.from({ length: 30 }, (_, payload) => node.add({ payload })));
    await soon(() => done.length).toBe(30);
    expect([most, new Set(done).size]).toEqual([3, 30]);
    await node.commit("wake", "later");
    await soon(() => done.at(-1)).toBe("later");
  });

  test("a run that ends just behind a claim which found no slot still lets the next job start", async () => {
    const seen = [];
    let release;
    const held = new Promise((resolve) => {
      release = resolve;
    });
    const node = await start(await newProject(), { concurrency: 1, run: ({ payload }) => seen.push(payload) && held });
    await node.add({ payload: "first" });
    await soon(() => seen).toEqual(["first"]);
    await node.add({ payload: "second" });
    await new Promise((resolve) => process.nextTick(resolve));
    release();
    await soon(() => seen).toEqual(["first", "second"]);
  });

  test("a job that is still running when what it is about to wait for comes does not miss it", async () => {
    const runs = [];
    const node = await start(await newProject(), {
      async run({ key, payload }) {
        if (runs.includes(key)) return () => runs.push(`${key} again`);
        runs.push(key);
        await node.commit("wakeWaiting", "room");
        throw new Deferral({ ...payload, ms: 3_600_000 });
      },
    });
    await node.add({ key: "timed", payload: {} });
    await node.add({ key: "waiting", payload: { waitsFor: "room" } });
    await soon(node.left).toMatchObject([{ key: "timed", owner: "" }]);
    expect(runs.toSorted()).toEqual(["timed", "waiting", "waiting again"]);
  });

  test("retries a bounded number of times, and a deferral is no attempt", async () => {
    const [seen, failed] = [[], []];
    const node = await start(await newProject(), {
      attempts: 3,
      async run({ payload, attempt }) {
        if (payload === "hopeless") throw new GiveUp(payload);
        throw seen.push(attempt) === 1 ? new Deferral({ ms: 1 }) : new Error(payload);
      },
      failed: (_tx, job, error) => failed.push(`${error.message} ${job.attempt}`),
    });
    await Promise.all([node.add({ payload: "flaky" }), node.add({ payload: "hopeless" })]);
    await soon(() => failed.toSorted()).toEqual(["flaky 3", "hopeless 1"]);
    expect(seen).toEqual([1, 1, 2, 3]);
  });

  test("holds jobs through a pause and a restart, and a halt puts a running one back", async () => {
    const project = await newProject();
    const events = [];
    const kind = {
      async run(job) {
        if (events.push(`attempt ${job.attempt}`) === 1) await cancelled(job).then(() => Promise.reject(new Error()));
      },
    };
    const first = await start(project, kind);
    await first.add({ payload: 1 });
    await soon(() => events.length).toBe(1);
    await first.operator.call("halt");
    await soon(async () => (await first.left())[0].owner).toBe("");
    await first.stop();
    const second = await start(project, kind);
    expect(events).toHaveLength(1);
    await second.operator.call("resume");
    await soon(second.left).toEqual([]);
    expect(events).toEqual(["attempt 1", "attempt 1"]);
  });

  test("takes over from a dead process and refuses its late result", async () => {
    const results = [];
    const node = await start(await newProject(), {
      async run(job) {
        if (job.crashes > 0) return () => results.push("second");
        await node.kernel.commit(async (tx) => {
          await tx.db.updateTable("jobs").set({ owner: "gone" }).execute();
          tx.announce("process", "gone");
        });
        await cancelled(job);
        await job.commit(() => results.push("late progress")).catch(({ code }) => results.push(code));
        return () => results.push("late result");
      },
    });
    await node.add({ payload: 1 });
    await soon(() => results.toSorted()).toEqual(["job_lost", "second"]);
    await node.stop();
    expect(results).toHaveLength(2);
  });

  test("the job of a killed process runs again, and knows it", async () => {
    const project = await newProject();
    await dieInAJob(project);
    const seen = [];
    await start(project, { run: async ({ payload, attempt, crashes }) => void seen.push([payload, attempt, crashes]) });
    await soon(() => seen).toEqual([["orphan", 1, 1]]);
  });

  test("jobs run in the order of their commit, and one from a step that failed never runs", async () => {
    const seen = [];
    const node = await start(await newProject(), { concurrency: 1, run: async (job) => void seen.push(job.payload) });
    const undone = node.kernel.commit(async (tx) => {
      await node.queue.enqueue(tx, { payload: "undone" });
      throw new Error("undone");
    });
    await expect(undone).rejects.toThrow("undone");
    const payloads = Array.from({ length: 20 }, (_, n) => n);
    await node.kernel.commit(async (tx) => {
      for (const payload of payloads) await node.queue.enqueue(tx, { payload });
    });
    await soon(() => seen).toEqual(payloads);
  });

  test("a job still runs if its claim was committed and the store's answer was lost", async () => {
    const seen = [];
    let claimed = 0;
    const node = await start(await newProject(), {
      admit: async () => void claimed++,
      run: async ({ payload }) => void seen.push(payload),
    });
    const { store } = node.kernel;
    const { transaction } = store;
    store.transaction = async (work) => {
      const result = await transaction(work);
      if (claimed === 0) return result;
      store.transaction = transaction;
      throw new Error("The connection was lost.");
    };
    await node.add({ payload: "claimed" });
    await soon(() => seen).toEqual(["claimed"]);
  });

  test("a resume still wakes the jobs that it held, though the store fails just after it", async () => {
    const seen = [];
    const node = await start(await newProject(), { run: async ({ payload }) => void seen.push(payload) });
    await node.operator.call("pause");
    await node.add({ payload: "held", waitsFor: "controls", runAt: Date.now() + 3_600_000 });
    const { store, changes, controls } = node.kernel;
    const { transaction } = store;
    changes.on("controls", () => {
      if (!controls.stateOf([])) store.transaction = () => Promise.reject(new Error("The connection was lost."));
    });
    await node.operator.call("resume");
    await soon(() => node.messages.map(({ msg }) => msg)).toContain("Jobs could not be reviewed");
    store.transaction = transaction;
    await soon(() => seen).toEqual(["held"]);
  });

  test("a backup carries the jobs that wait, with their times", async () => {
    const [project, other] = [await newProject(), await newProject()];
    await leaveWaiting(project);
    expect((await project.cli(["backup", "../backup"])).code).toBe(0);
    expect((await other.cli(["restore", project.path("../backup")])).code).toBe(0);
    await expectCarried(other);
  });

  test("a job that is replaced while it runs is run again", async () => {
    const seen = [];
    const node = await start(await newProject(), {
      async run({ payload }) {
        if (seen.push(payload) === 1) await node.add({ key: "k", payload: "new", replace: true });
      },
    });
    await node.add({ key: "k", payload: "old" });
    await soon(() => seen).toEqual(["old", "new"]);
  });
});

describe.skipIf(!initdb)("the job queue over replicas", () => {
  async function onPostgres() {
    const postgres = await startPostgres();
    onTestFinished(postgres.remove);
    return { postgres, url: await postgres.newDatabase() };
  }

  test("replicas that start at once share one pg-boss queue, which outlasts a crash of PostgreSQL", async () => {
    const { postgres, url } = await onPostgres();
    const project = makeProject({ config: {}, env: { AMBIT_DATABASE_URL: url } });
    const done = [];
    let release;
    const held = new Promise((resolve) => {
      release = resolve;
    });
    const run = ({ payload }) => held.then(() => () => void done.push(payload));
    const replicas = await Promise.all([1, 2, 3].map(() => start(project, { concurrency: 5, slots: () => 2, run })));
    onTestFinished(release);
    await Promise.all(Array.from({ length: 30 }, (_, payload) => replicas[payload % 3].add({ payload })));
    const inEngine = async () =>
      (await postgres.query("select state, count(*)::int from pgboss_public.job group by 1 order by 1", url)).rows;
    await soon(inEngine).toEqual([
      { state: "created", count: 25 },
      { state: "active", count: 5 },
    ]);
    await postgres.crash();
    release();
    await postgres.start();
    await soon(inEngine).toEqual([]);
    expect(done.toSorted((a, b) => a - b)).toEqual(Array.from({ length: 30 }, (_, payload) => payload));
  });

  test("a job that saves its progress while PostgreSQL is away waits for it, and loses no attempt", async () => {
    const { postgres, url } = await onPostgres();
    const seen = [];
    const node = await start(makeProject({ config: {}, env: { AMBIT_DATABASE_URL: url } }), {
      async run(job) {
        if (job.attempt > 1) return void seen.push("again");
        await postgres.crash();
        await node.kernel.commit(() => {}).catch(() => {});
        const saved = job.commit(() => "saved").catch(({ code }) => code);
        await node.kernel.commit(() => {}).catch(() => {});
        await postgres.start();
        seen.push(await saved);
      },
    });
    await node.add({ payload: 1 });
    await soon(() => seen).toEqual(["saved"]);
  });

  test("a restored job runs, though pg-boss's schema was left in the database and has it as handed out", async () => {
    const { postgres, url } = await onPostgres();
    const project = makeProject({ config: {}, env: { AMBIT_DATABASE_URL: url } });
    await leaveWaiting(project);
    await project.cli(["backup", "../backup"]);
    await postgres.query("update pgboss_public.job set state = 'active'", url);
    await postgres.query("drop schema public cascade; create schema public", url);
    expect((await project.cli(["restore", "../backup"])).code).toBe(0);
    await expectCarried(project);
  });

  test("the move from SQLite carries the jobs that wait", async () => {
    const { url } = await onPostgres();
    const project = makeProject({ config: {}, env: ON_SQLITE });
    await leaveWaiting(project);
    project.env.AMBIT_DATABASE_URL = url;
    expect((await project.cli(["migrate"])).code).toBe(0);
    await expectCarried(project);
  });
});
