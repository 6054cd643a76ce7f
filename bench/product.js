// How soon an idle node is ready, what it holds, and how long the everyday commands take.
import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { median, report } from "./support/load.js";
import { CLI, startAmbit } from "./support/processes.js";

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

await startUp();
process.exit();
