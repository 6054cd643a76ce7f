// A graph of no-op tasks, ten wide, through a node with default settings and through LangGraph.js with its SQLite
// checkpointer. Each layer needs the whole layer before it. The argument is the number of rounds.
import { execFileSync, spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { AmbitClient, startNode, tasks } from "../dist/index.js";
import { report } from "./support/load.js";
import { scratchFolder, startAmbit, startProgram } from "./support/processes.js";

const WIDTH = 10;
const ROUNDS = Number(process.argv[2] ?? 5);
const lanes = Array.from({ length: WIDTH }, (_, lane) => lane);
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

async function ambit() {
  const folder = scratchFolder();
  const configFile = join(folder, "ambit.yaml");
  writeFileSync(configFile, "name: bench");
  let ran = 0;
  const create = (kernel) => {
    kernel
      .use(tasks)
      .runners.addKind({ name: "noop", standalone: true, fileless: true, run: async () => String(++ran) });
    return {};
  };
  const env = { AMBIT_HOME: join(folder, "state") };
  const { url, operatorToken, kernel } = await startNode({
    configFile,
    env,
    port: 0,
    features: [{ name: "noop", create }],
  });
  const client = new AmbitClient({ url, token: operatorToken });
  return async (size) => {
    const plan = {
      tasks: Array.from({ length: size }, (_, at) => {
        const before = at - (at % WIDTH) - WIDTH;
        return { id: `t${at}`, prompt: "-", needs: before < 0 ? [] : lanes.map((lane) => `t${before + lane}`) };
      }),
    };
    ran = 0;
    const began = performance.now();
    // Announcements come after the commit, so this resolves once the last task's result is durable.
    const ended = new Promise((resolve) => {
      const stop = kernel.changes.on("workflow", () => ran >= size && resolve(stop()));
    });
    await client.call("start_workflow", { plan, runner: "noop", approve: true });
    await ended;
    const seconds = (performance.now() - began) / 1000;
    const [{ status, done }] = await client.call("list_workflows", { limit: 1 });
    if (status !== "succeeded" || done !== size || ran !== size)
      throw new Error(`${status}: ${done} done, ${ran} ran.`);
    return size / seconds;
  };
}

/** In its own process, because it turns on async hooks, which slow every promise of the process. */
function langGraph(form) {
  const child = startProgram([
    join(import.meta.dirname, "support/langgraph.js"),
    form,
    join(scratchFolder(), "graph.db"),
  ]);
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  return async () => child.stdin.write("run\n") && Number((await lines.next()).value);
}

/** Real runners on a real repository: what a merged task costs, and how soon a hard stop has ended stubborn processes. */
async function withProcesses() {
  const runners = { plain: { command: "sh", sandbox: false }, sandboxed: { command: "sh" } };
  const { folder, env, operator } = await startAmbit({ runners });
  const commit = "git -c user.name=Bench -c user.email=bench@ambit.invalid commit -qm Start";
  execFileSync("sh", ["-c", `git init -q -b main && git add -A && ${commit}`], { cwd: folder, env });
  const start = (task) => operator.call("start_workflow", { plan: { tasks: lanes.map(task) }, approve: true });
  const msUntil = async (holds, began = performance.now()) => {
    while (!(await holds())) await sleep(10);
    return Math.round(performance.now() - began);
  };
  for (const runner in runners) {
    const { id } = await start((n) => ({ id: `t${n}`, runner, prompt: `touch f${n}`, check: `test -f f${n}` }));
    const ms = await msUntil(async () => (await operator.call("get_workflow", { id })).finished);
    console.log(`Ten ${runner} tasks, each checked, rebased, checked again and merged: ${ms} ms`);
  }
  const sleeper = `sleep 600.${process.pid}`;
  const alive = () => Number(spawnSync("pgrep", ["-cxf", sleeper]).stdout);
  await start((n) => ({
    id: `t${n}`,
    runner: n % 2 ? "plain" : "sandboxed",
    prompt: `trap "" TERM; ${sleeper} & setsid ${sleeper} & wait`,
  }));
  await msUntil(() => alive() === 2 * WIDTH);
  const began = performance.now();
  await operator.call("halt");
  console.log(
    `From a hard stop to the death of 20 processes that ignore SIGTERM: ${await msUntil(() => !alive(), began)} ms`,
  );
}

const [ours, same, looped] = [await ambit(), langGraph("same"), langGraph("looped")];
/** One such workflow is over too soon to time well. */
async function small() {
  const each = [];
  while (each.length < 9) each.push(await ours(100));
  return median(each);
}
const sides = { 1000: () => ours(1000), same, looped, 100: small, 10000: () => ours(10_000) };
const rates = Object.fromEntries(Object.keys(sides).map((name) => [name, []]));
for (let round = 0; round <= ROUNDS; round++) for (const name in sides) rates[name].push(await sides[name]());
// The first round warms up.
const rate = (name) => median(rates[name].slice(1));
report("1,000 tasks, ten wide", "tasks/s", rate(1000), ["LangGraph.js, a node a task", rate("same")], { atLeast: 2 });
report("1,000 tasks, ten wide", "tasks/s", rate(1000), ["LangGraph.js, ten nodes in a loop", rate("looped")], {
  atLeast: 2,
});
report("10,000 tasks", "tasks/s", rate(10000), ["100 tasks", rate(100)], { atLeast: 0.8 });
await withProcesses();
process.exit();
