// Recall and store over MCP, beside @modelcontextprotocol/server-memory. The argument is the number of memories.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { compare, load, report } from "./support/load.js";
import { CLI, ROOT, scratchFolder, startAmbit } from "./support/processes.js";

const SIZE = Number(process.argv[2] ?? 100_000);
const [PEER, PER_ENTITY, VOCABULARY] = ["server-memory", 10, 20_000];

let seed = 1;
function random() {
  seed = (seed * 48_271) % 2_147_483_647;
  return seed / 2_147_483_647;
}
/** Word frequencies follow Zipf's law, so the commonest are in over half of the memories. */
const wordOf = (rank) =>
  `k${[...rank.toString(20)].map((digit) => "bcdfghjklmnpqrtvwxzo"[parseInt(digit, 20)]).join("")}a`;
const sentence = () => Array.from({ length: 12 }, () => wordOf(Math.floor(VOCABULARY ** random()))).join(" ");

const entities = Array.from({ length: SIZE / PER_ENTITY }, (_, n) => ({
  type: "entity",
  name: `topic ${n}`,
  entityType: "note",
  observations: Array.from({ length: PER_ENTITY }, sentence),
}));
const file = join(scratchFolder(), "memory.jsonl");
writeFileSync(file, entities.map((entity) => JSON.stringify(entity)).join("\n"));

async function connect(args, options) {
  const client = new Client({ name: "bench", version: "1" });
  await client.connect(new StdioClientTransport({ command: process.execPath, args, stderr: "ignore", ...options }));
  return async (name, input, expected) => {
    const { isError, content } = await client.callTool({ name, arguments: input });
    if (isError || !content[0].text.includes(expected)) throw new Error(`${name}: ${content[0].text.slice(0, 300)}`);
  };
}

async function timed(what, work) {
  const began = performance.now();
  await work();
  console.log(`${what}: ${Math.round(performance.now() - began)} ms`);
}

const CONFIG = { roles: { staff: { allow: ["@memory"] } }, agents: { bench: { roles: ["staff"] } } };
const importing = await startAmbit(CONFIG);
await timed(`Import of ${SIZE} memories`, () => importing.cli("memory", "import", file, "--agent", "bench"));
await importing.stop();
const node = await startAmbit(CONFIG, { root: importing.root });
const ambit = await connect([CLI, "mcp", "--agent", "bench"], { cwd: node.folder, env: node.env });
const peer = await connect([join(ROOT, "node_modules/@modelcontextprotocol/server-memory/dist/index.js")], {
  env: { HOME: node.root, MEMORY_FILE_PATH: file },
});
await timed("First recall after a restart, which builds the index", () => ambit("recall", {}, "topic"));
console.log(`The node's memory with the index: ${Math.round(node.memory())} MB`);

const known = () => entities[Math.floor(random() * entities.length)].observations[0];
/** The peer matches one substring, so both get four words in a row of a stored memory. */
const search = (call, tool) => () => {
  const text = known();
  const query = text.split(" ").slice(0, 4).join(" ");
  return call(tool, { query }, text.split(" ")[0]);
};
const options = { connections: 1, seconds: 2 };
const recalls = await compare({ ambit: search(ambit, "recall"), peer: search(peer, "search_nodes") }, options);
report("Recall", "calls/s", recalls.ambit.rate, [PEER, recalls.peer.rate], { atLeast: 10 });

const remember = (content = sentence()) => ambit("remember", { content }, content);
const observe = (content = sentence()) =>
  peer("add_observations", { observations: [{ entityName: "topic 0", contents: [content] }] }, content);
const stores = await compare({ ambit: () => remember(), peer: () => observe() }, options);
report("Store", "calls/s", stores.ambit.rate, [PEER, stores.peer.rate], { atLeast: 10 });

const busy = await load(() => remember(), { seconds: 1 });
console.log(`Store, 32 calls at once: ${Math.round(busy.rate)} calls/s`);
const [{ id }] = (await node.operator.call("recall", { query: known() })).memories;
await timed("Forgetting one, after all those calls", () => node.operator.call("forget", { id }));
console.log(`The node's memory after that load: ${Math.round(node.memory())} MB`);
await node.stop();
process.exit();
