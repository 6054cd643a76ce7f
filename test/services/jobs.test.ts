import { expect, test } from "vitest";
import { Deferral, GiveUp, jobs } from "../../dist/index.js";
import { onBothStores } from "../support/postgres.ts";
import { makeProject } from "../support/project.ts";

const soon = (read) => expect.poll(read, { timeout: 15_000 });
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
  return { ...node, commit, left, add: (job) => commit("enqueue", job) };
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
