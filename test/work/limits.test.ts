import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { models, tasks } from "../../dist/index.js";
import { startModelServer } from "../support/model-server.ts";
import { onBothStores } from "../support/postgres.ts";
import { makeProject } from "../support/project.ts";
import { ended, makeRepository, pending, soon, startPlan } from "../support/work.ts";

const inProcess = (run) => ({
  name: "in-process",
  create(kernel) {
    kernel.use(tasks).runners.addKind({ name: "inline", standalone: true, fileless: true, usesModels: true, run });
    return {};
  },
});

const MOST = { executor: 20, planner: 3, arbiter: 1, deployer: 2, tester: 5, archivist: 2 };
const ALONE_IN_A_WORKFLOW = ["planner", "arbiter", "deployer", "archivist"];

const arbitraryPlan = fc
  .array(
    fc.record({
      type: fc.constantFrom(...Object.keys(MOST)),
      ms: fc.nat(6),
      needs: fc.array(fc.nat(), { maxLength: 2 }),
    }),
    {
      minLength: 1,
      maxLength: 16,
      size: "max",
    },
  )
  .map((all) =>
    all.map(({ type, ms, needs }, at) => ({
      id: `t${at}`,
      type,
      prompt: String(ms),
      needs: at > 3 ? needs.map((need) => `t${need % at}`) : [],
    })),
  );

onBothStores("limits", (storeEnv) => {
  test("no dependency, concurrency or conflict rule is ever broken, on any replica", async () => {
    const env = await storeEnv();
    const project = makeProject({ config: { tasks: { maxAgents: 7 } }, env });
    const [running, order, broken] = [new Set(), [], []];
    let busiest = 0;
    const feature = inProcess(async ({ task }) => {
      const { type, spec } = task;
      const alike = [...running.add(task)].filter((other) => other.type === type);
      const rivals = alike.filter((other) => other.spec.group === spec.group);
      busiest = Math.max(busiest, running.size);
      if (alike.length > MOST[type] || (ALONE_IN_A_WORKFLOW.includes(type) && rivals.length > 1)) broken.push(type);
      order.push(`${spec.group} start ${spec.title}`);
      await sleep(Number(spec.prompt));
      order.push(`${spec.group} end ${spec.title}`);
      running.delete(task);
      return "";
    });
    const nodes = [await project.start({ features: [feature] })];
    if (env.AMBIT_DATABASE_URL) nodes.push(await project.start({ features: [feature] }));
    const property = fc.asyncProperty(fc.array(arbitraryPlan, { minLength: 2, maxLength: 4 }), async (plans) => {
      const ids = await Promise.all(
        plans.map((plan, at) => startPlan(nodes[at % nodes.length], plan, { runner: "inline" })),
      );
      for (const [at, id] of ids.entries()) {
        expect((await ended(nodes[0], id)).status).toBe("succeeded");
        const events = order.filter((event) => event.startsWith(id));
        expect(events).toHaveLength(2 * plans[at].length);
        for (const task of plans[at]) {
          for (const need of task.needs)
            expect(events.indexOf(`${id} end ${need}`)).toBeLessThan(events.indexOf(`${id} start ${task.id}`));
        }
      }
      expect(broken).toEqual([]);
      expect(busiest).toBeLessThanOrEqual(7);
    });
    await fc.assert(property, { seed: 6, numRuns: 8, endOnFailure: true });
    expect(busiest).toBeGreaterThan(2);
  }, 120_000);

  test("whatever the cap and the costs, twenty runs at once never overspend it, on any replica", async () => {
    let [charged, costs] = [0, []];
    const server = await startModelServer(() => {
      const { output, ms } = costs.pop();
      charged += output;
      return sleep(ms, { text: "Done.", usage: { input: 1, output } });
    });
    // A token of output costs a thousandth of a dollar.
    const model = server.model("compatible", { price: { input: 0, output: 1000 }, maxOutputTokens: 100 });
    const modelLimits = { callsAtOnce: 20, tokensPerMinute: 1e7, usdPerHour: 1000 };
    const env = await storeEnv();
    const project = makeProject({ config: { models: { default: model }, modelLimits, tasks: { maxAgents: 20 } }, env });
    const inline = inProcess(async (run) => {
      const as = { credential: (await run.credential()).id };
      await nodes[Number(run.task.spec.prompt) % nodes.length].kernel
        .use(models)
        .ask({ as, via: "test" }, { messages: [{ role: "user", text: "Think." }] });
      return "";
    });
    const nodes = [await project.start({ features: [inline] })];
    if (env.AMBIT_DATABASE_URL) nodes.push(await project.start({ features: [inline] }));
    const [node] = nodes;
    const plan = Array.from({ length: 20 }, (_, at) => ({ id: `t${at}`, prompt: String(at) }));
    const replies = fc.array(fc.record({ output: fc.integer({ min: 1, max: 100 }), ms: fc.nat(15) }), {
      minLength: 20,
      maxLength: 20,
    });
    const property = fc.asyncProperty(
      fc.noBias(fc.integer({ min: 100, max: 1200 })),
      fc.noBias(replies),
      async (cap, drawn) => {
        [charged, costs] = [0, [...drawn]];
        const id = await startPlan(node, plan, { runner: "inline", budget: { usd: cap / 1000 } });
        const view = () => node.operator.call("get_workflow", { id });
        await soon(async () => (await view()).active.every(({ waiting }) => waiting?.code === "budget_exceeded")).toBe(
          true,
        );
        const { finished, budget } = await view();
        if (!finished) await node.operator.call("cancel_workflow", { id });
        expect(charged).toBeGreaterThan(0);
        expect(charged).toBeLessThanOrEqual(cap);
        expect(budget[0].used).toBeCloseTo(charged / 1000, 5);
      },
    );
    await fc.assert(property, { seed: 6, numRuns: 6, endOnFailure: true });
  }, 120_000);

  test("twenty runs at once never overspend a shared cap, and go on when it is raised", async () => {
    // Each reply costs the most that it can: 100 tokens at $1,000 a million.
    const server = await startModelServer(() => sleep(20, { text: "Done.", usage: { input: 1, output: 100 } }));
    const model = server.model("compatible", { price: { input: 0, output: 1000 }, maxOutputTokens: 100 });
    const config = {
      models: { default: model },
      modelLimits: { callsAtOnce: 20, tokensPerMinute: 1e7 },
      tasks: { maxAgents: 20 },
    };
    const project = makeRepository({ config, env: await storeEnv() });
    const first = await project.start();
    const plan = Array.from({ length: 20 }, (_, at) => ({ id: `t${at}`, prompt: "Think." }));
    const id = await startPlan(first, plan, { runner: "agent", budget: { usd: 0.75 } });
    const waiting = async (node) =>
      (await node.operator.call("get_workflow", { id })).active.map(
        (task) => task.status === "queued" && task.waiting?.code,
      );
    await soon(() => waiting(first)).toEqual(Array(13).fill("budget_exceeded"));
    await first.stop();
    const second = await project.start();
    await soon(() => waiting(second)).toEqual(Array(13).fill("budget_exceeded"));
    expect(server.requests).toHaveLength(7);
    expect((await second.operator.call("get_workflow", { id })).budget).toMatchObject([{ name: "usd", used: 0.7 }]);

    expect((await project.cli(["workflow", "budget", id, "usd=2"])).code).toBe(0);
    expect(await ended(second, id)).toMatchObject({ status: "succeeded", budget: [{ used: 2 }] });
    expect(server.requests).toHaveLength(20);
  }, 120_000);
});

test("when a run ends, every task that it was in conflict with starts", async () => {
  const solo = { id: "aat:Solo", actionSpace: { allowed: [] }, parallelization: { conflictsWith: ["executor"] } };
  const project = makeProject({
    config: { agentTypeFiles: ["solo.json"] },
    files: { "solo.json": JSON.stringify(solo) },
  });
  const finish = new Map();
  const feature = inProcess(({ task }) => new Promise((resolve) => finish.set(task.spec.title, () => resolve(""))));
  // The clock stands still, so no task is looked at again unless it is woken.
  const now = Date.now();
  const node = await project.start({ features: [feature], now: () => now });
  const others = Array.from({ length: 8 }, (_, at) => ({ id: `t${at}`, prompt: "-" }));
  const id = await startPlan(node, [{ id: "solo", type: "solo", prompt: "-" }, ...others], { runner: "inline" });
  await soon(async () => (await node.operator.call("list_tasks")).filter(({ waiting }) => waiting)).toHaveLength(8);
  await soon(() => finish.size).toBe(1);
  finish.get("solo")();
  await soon(() => finish.size).toBe(9);
  for (const end of finish.values()) end();
  expect((await ended(node, id)).status).toBe("succeeded");
});

test("tasks that wait for a slot start when their runner's limit is raised", async () => {
  const taking = (concurrency) => ({ runners: { few: { command: "sh", sandbox: false, concurrency } } });
  // The clock stands still, so no task is looked at again unless it is woken.
  const now = Date.now();
  const node = await makeRepository({ config: taking(1) }).start({ now: () => now });
  const count = async (status) => (await node.operator.call("list_tasks", { status: [status] })).length;
  const plan = ["a", "b", "c", "d"].map((id) => ({ id, prompt: "sleep 600" }));
  await startPlan(node, plan, { runner: "few" });
  await soon(async () => (await node.operator.call("list_tasks")).filter(({ waiting }) => waiting)).toHaveLength(3);
  await node.apply(taking(3));
  await soon(() => count("running")).toBe(3);
  expect(await count("queued")).toBe(1);
});

test("the number of runs and their wall time are capped, and what is over waits", async () => {
  let started = 0;
  const feature = inProcess(async ({ task, cancellation }) => {
    started++;
    return sleep(Number(task.spec.prompt), "", { signal: cancellation.signal });
  });
  const node = await makeProject({ config: {} }).start({ features: [feature] });
  const plan = (ms) => ["a", "b", "c"].map((id) => ({ id, prompt: String(ms) }));
  const view = (id) => node.operator.call("get_workflow", { id });
  const over = { status: "queued", waiting: { code: "budget_exceeded" } };
  const few = await startPlan(node, plan(0), { runner: "inline", budget: { runs: 2 } });
  await soon(() => view(few)).toMatchObject({ done: 2, active: [over] });
  expect(started).toBe(2);
  const more = await pending(node, "budget");
  expect(more.input).toMatchObject({ workflow: few, budget: { runs: 4 } });
  await node.operator.call("approve", { id: more.id });
  expect(await ended(node, few)).toMatchObject({ status: "succeeded", budget: [{ limit: 4, used: 3 }] });

  const brief = await startPlan(node, plan(600_000), { runner: "inline", budget: { seconds: 4 } });
  await soon(() => view(brief)).toMatchObject({ done: 0, active: [over, over, over], budget: [{ used: 4 }] });
  await node.operator.call("deny", { id: (await pending(node, "budget")).id });
  expect(await ended(node, brief)).toMatchObject({ status: "cancelled", error: { code: "budget_exceeded" } });
  const late = await startPlan(node, plan(600_000), { runner: "inline", timeoutSeconds: 0.1 });
  expect(await ended(node, late)).toMatchObject({ status: "failed", error: { code: "timeout" } });
});
