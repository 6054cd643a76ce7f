// The whole product: start-up, commands, and a mixed load that must not grow. The argument is that load's minutes.
import { execFileSync } from "node:child_process";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { AmbitClient } from "../dist/client.js";
import { load, median, report } from "./support/load.js";
import { echoCaller, echoConfig } from "./support/mcp.js";
import { CLI, startAmbit } from "./support/processes.js";

const MINUTES = Number(process.argv[2] ?? 10);

async function startUp() {
  const [ready, memory] = [[], []];
  let node;
  for (let round = 0; round < 5; round++) {
    await node?.stop();
    node = await startAmbit({});
    await sleep(500);
    ready.push(node.readyMs);
    memory.push(node.memory());
  }
  console.log(
    `idle node: ready in ${median(ready).toFixed(0)} ms (target under 1,000), ${median(memory).toFixed(0)} MB (target under 120)`,
  );
  const commands = {
    bare: ["-e", "0"],
    "--help": [CLI, "--help"],
    inbox: [CLI, "inbox"],
    log: [CLI, "log"],
    doctor: [CLI, "doctor"],
  };
  const times = Object.fromEntries(Object.keys(commands).map((name) => [name, []]));
  for (let round = 0; round < 11; round++) {
    for (const [name, args] of Object.entries(commands)) {
      const began = performance.now();
      execFileSync(process.execPath, args, { cwd: node.folder, env: node.env });
      times[name].push(performance.now() - began);
    }
  }
  for (const name of Object.keys(commands).slice(1))
    report(`ambit ${name}`, "ms", median(times[name]), ["node -e 0", median(times.bare)], { atMost: 4 });
  await node.stop();
}

async function mixedLoad() {
  const config = {
    ...echoConfig(),
    sources: { docs: { path: "docs", readers: ["staff"] } },
    roles: { staff: { allow: ["echo__echo", "report"], ask: ["echo__peek"] } },
    approvals: { holdSeconds: 0 },
  };
  const files = Object.fromEntries(
    Array.from({ length: 200 }, (_, n) => [`docs/${n}.md`, `# Page ${n}\n\nAbout topic${n % 20} and invoices.\n`]),
  );
  const node = await startAmbit(config, { files });
  const token = await node.token("bench");
  const agent = new AmbitClient({ url: node.url, token });
  const tool = await echoCaller(node.url, { token });
  const kinds = [
    tool("echo__echo"),
    tool("echo__echo", 20_000),
    (n) => agent.call("search_sources", { query: `topic${n % 20} invoices` }),
    (n) => agent.call("read_source", { path: `docs/${n % 200}.md` }),
    () => agent.call("report", { observationRef: "disk", findings: "Fine." }),
    () => agent.call("absent").catch(() => {}),
    async (n) => {
      const run = await node.operator.call("issue_token", { agent: "bench" });
      const brief = new AmbitClient({ url: node.url, token: run.token });
      const id = await brief.call("echo__peek", { text: `${n}` }).catch(({ details }) => details.approvalId);
      await node.operator.call("approve", { id });
      await brief.call("await_approval", { id });
      await node.operator.call("revoke_token", { id: run.id });
    },
  ];
  const rewriting = setInterval(() => writeFileSync(join(node.folder, "docs/0.md"), `# Page\n\n${Date.now()}\n`), 500);
  const samples = [];
  for (let tenth = 0; tenth < 10; tenth++) {
    const { rate } = await load((n) => kinds[n % kinds.length](n), { connections: 8, seconds: MINUTES * 6 });
    const processes = execFileSync("pgrep", ["-P", String(node.pid)], { encoding: "utf8" })
      .trim()
      .split("\n").length;
    samples.push({
      "steps/s": Math.round(rate),
      MB: Math.round(node.memory()),
      handles: readdirSync(`/proc/${node.pid}/fd`).length,
      processes,
    });
  }
  clearInterval(rewriting);
  console.log(`mixed load for ${MINUTES} minutes, by tenths:`);
  console.table(samples);
  await node.stop();
}

await startUp();
if (MINUTES > 0) await mixedLoad();
process.exit();
