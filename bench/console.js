// The console's reads over HTTP, on a long log: `npm run bench -- console [ENTRIES]`.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { AmbitClient, startNode } from "../dist/index.js";
import { median } from "./support/load.js";
import { scratchFolder } from "./support/processes.js";

const size = Number(process.argv[2] ?? 1_000_000);
const folder = scratchFolder();
const configFile = join(folder, "ambit.yaml");
writeFileSync(configFile, "name: bench\nagents: { coder: { budget: { callsPerDay: 100 } } }\n");
const node = await startNode({ configFile, env: { HOME: folder, AMBIT_HOME: join(folder, "state") }, port: 0 });
const client = new AmbitClient({ url: node.url, token: node.operatorToken });
const { id: run } = await client.call("issue_token", { agent: "coder" });

// Entries go straight to the committer, which is several times quicker than a million calls.
const idOf = (n) => `00000000-0000-7000-8000-${String(n).padStart(12, "0")}`;
const common = { kind: "agent", credential: run, decision: "allow", config: 1, via: "mcp", ms: 2 };
for (let from = 0; from < size; from += 10_000) {
  await node.kernel.commit((tx) => {
    for (let n = from; n < Math.min(size, from + 10_000); n++) {
      const [agent, action] = n % 2 ? ["coder", "files__read_file"] : ["writer", "files__write_file"];
      tx.append({ ...common, id: idOf(n), agent, action, outcome: n % 5000 === 1 ? "denied" : "succeeded" });
    }
  });
}

const page = (filter) => ["list_log", { endedOnly: true, limit: 100, ...filter }];
const reads = {
  "newest page": page(),
  "oldest page": page({ before: 100 }),
  "by agent": page({ agent: "coder" }),
  "by a rare outcome": page({ outcome: "denied" }),
  "by agent and a rare outcome": page({ agent: "writer", outcome: "denied" }),
  "by an agent and an action that never meet": page({ agent: "coder", action: "files__write_file" }),
  "by an outcome that never occurs": page({ outcome: "unknown" }),
  "one call": ["get_trace", { id: idOf(size >> 1) }],
  "its lineage": ["get_lineage", { id: idOf(size >> 1) }],
  "its proof": ["prove_inclusion", { index: size >> 1 }],
  "what a run has read": ["list_run_reads", { run }],
};
console.log(`${size.toLocaleString("en")} entries; median of 7`);
for (const [name, [action, input]] of Object.entries(reads)) {
  const times = [];
  while (times.length < 7) {
    const began = performance.now();
    await client.call(action, input);
    times.push(performance.now() - began);
  }
  console.log(`${name.padEnd(44)}${median(times).toFixed(1).padStart(8)} ms`);
}
await node.stop(0);
process.exit();
