// Every feature through every interface, at its usual size and at ten times that. Arguments choose scenarios by name.
//
// A file in scenarios/ exports:
//   usual, unit                    The usual size, and what it counts.
//   project({ size })              Gives { config, files, env }. The configuration has an agent named `bench`.
//   seed({ size, node, agent })    Fills the node. What it gives is the `state` below.
//   actions    [{ name, input(n, state), check(result, state), as }]
//   commands   [{ args(n, state) }]
//   routes     [{ path(n, state), body(n, state), as }]
//   pages      [{ path(n, state), shows(state) }]
// `n` never repeats, `as` is "agent" (the default), "operator" or "anonymous", and any line may have a `title`.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { AmbitClient } from "../dist/client.js";
import { openInterfaces, titleOf } from "./support/interfaces.js";
import { httpClient, median } from "./support/load.js";
import { startAmbit } from "./support/processes.js";

const [LEAST_CALLS, MOST_CALLS, ENOUGH_MS] = [3, 21, 120];
const KINDS = { actions: "action", commands: "command", routes: "route", pages: "page" };

let sequence = 0;
async function timeOnce(call) {
  const began = performance.now();
  await call(sequence++);
  return performance.now() - began;
}

async function medianTime(call) {
  const [times, began] = [[], performance.now()];
  while (times.length < LEAST_CALLS || (times.length < MOST_CALLS && performance.now() - began < ENOUGH_MS))
    times.push(await timeOnce(call));
  return median(times);
}

/** Asks `/live` again and again. What it gives stops that, and tells the longest wait: how long others were held up. */
function watchStalls(url) {
  const request = httpClient(url);
  let [longest, watching] = [0, true];
  const done = (async () => {
    for (; watching; await sleep(10)) {
      const began = performance.now();
      await request("/live");
      longest = Math.max(longest, performance.now() - began);
    }
  })();
  return async () => {
    watching = false;
    await done;
    return longest;
  };
}

async function timeLine(node, calls) {
  const times = {};
  const stopWatching = watchStalls(node.url);
  for (const [name, call] of Object.entries(calls)) {
    if (!call) continue;
    const first = await timeOnce(call);
    times.first ??= first;
    times[name] = await medianTime(call);
  }
  return { ...times, stall: await stopWatching() };
}

async function measure(scenario, size) {
  const { config, ...options } = await scenario.project({ size });
  const node = await startAmbit(config, options);
  const token = await node.token("bench");
  const state = await scenario.seed?.({ size, node, agent: new AmbitClient({ url: node.url, token }) });
  const interfaces = await openInterfaces(node, token, state);
  const lines = [];
  for (const [list, kind] of Object.entries(KINDS))
    for (const line of scenario[list] ?? [])
      lines.push({ title: titleOf(line, state), times: await timeLine(node, await interfaces[kind](line)) });
  const memory = Math.round(node.memory());
  await interfaces.close();
  await node.stop();
  return { lines, memory };
}

const figure = (ms) => (ms === undefined ? "" : ms.toFixed(ms < 10 ? 1 : 0));

function print(name, { usual, unit }, small, large) {
  const columns = ["REST", "client", "MCP HTTP", "MCP stdio", "command", "console", "first", "stall"];
  const row = (title, cells) =>
    console.log(
      title.padEnd(37) +
        cells
          .map((cell) => cell.padEnd(12))
          .join("")
          .trimEnd(),
    );
  console.log(
    `\n${name}: ms at ${usual} / ${usual * 10} ${unit}. The node holds ${small.memory} / ${large.memory} MB.`,
  );
  row("", columns);
  small.lines.forEach(({ title, times }, index) => {
    const pair = (column) => (column in times ? [times, large.lines[index].times].map((at) => figure(at[column])) : []);
    row(
      title,
      columns.map((column) => pair(column).join(" / ")),
    );
  });
}

const folder = join(import.meta.dirname, "scenarios");
const chosen = process.argv.slice(2);
for (const name of chosen.length > 0 ? chosen : readdirSync(folder).map((file) => file.slice(0, -3))) {
  const scenario = (await import(join(folder, `${name}.js`))).default;
  print(name, scenario, await measure(scenario, scenario.usual), await measure(scenario, scenario.usual * 10));
}
process.exit();
