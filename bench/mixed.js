// A mixed load on one node, whose memory, open files and processes must not grow. The argument is its minutes.
import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { WebSocket } from "ws";
import { AmbitClient } from "../dist/client.js";
import { httpClient, load } from "./support/load.js";
import { echoCaller, echoConfig } from "./support/mcp.js";
import { CLI, startAmbit } from "./support/processes.js";

const MINUTES = Number(process.argv[2] ?? 10);
const PAGES = 200;

const node = await startAmbit(
  {
    ...echoConfig(),
    sources: { docs: { path: "docs", readers: ["staff"] } },
    roles: { staff: { allow: ["echo__echo", "report", "@memory", "@graphs", "@delegation"], ask: ["echo__peek"] } },
    runners: { shell: { command: "sh", sandbox: false } },
    approvals: { holdSeconds: 0 },
  },
  {
    files: Object.fromEntries(
      Array.from({ length: PAGES }, (_, n) => [`docs/${n}.md`, `# Page ${n}\n\nAbout topic${n % 20} and invoices.\n`]),
    ),
  },
);
const { operator, url } = node;
const place = { cwd: node.folder, env: node.env };
const commit = "git -c user.name=Bench -c user.email=bench@ambit.invalid commit -qm Start";
execFileSync("sh", ["-c", `git init -q -b main && git add -A && ${commit}`], place);

const peer = await startAmbit({
  roles: { partner: { allow: ["list_capabilities"] } },
  delegation: { capabilities: { look: { action: "list_capabilities" } } },
});
const { invitation } = await operator.call("invite_peer", { name: "beta", url: peer.url });
await peer.operator.call("add_peer", { name: "alpha", invitation, roles: ["partner"] });

const { id: graph } = await operator.call("create_graph", { name: "Live" });
await operator.call("share_graph", { id: graph, brokerId: "bench", level: "write" });
await operator.call("edit_graph", { id: graph, edits: [{ op: "add_node", id: "a", type: "Idea", data: {} }] });

/** Works as a new run of the agent, which is revoked afterwards. */
async function asBriefRun(work) {
  const { id, token } = await operator.call("issue_token", { agent: "bench" });
  await work(new AmbitClient({ url, token }), token);
  await operator.call("revoke_token", { id });
}

async function mcpSession(transport) {
  const client = new Client({ name: "bench", version: "1" });
  await client.connect(transport);
  const { isError } = await client.callTool({ name: "echo__echo", arguments: { text: "hello" } });
  if (isError) throw new Error("A call in a new session failed.");
  await client.close();
}

const token = await node.token("bench");
const agent = new AmbitClient({ url, token });
// What a peer answers is untrusted, and would make the echo tool ask.
const delegator = new AmbitClient({ url, token: await node.token("bench") });
const request = httpClient(url, { authorization: `Bearer ${token}` });
const tool = await echoCaller(url, { token });

/** Eight of these are always in flight. */
const FREQUENT = [
  tool("echo__echo"),
  tool("echo__echo", 20_000),
  (n) => agent.call("search_sources", { query: `topic${n % 20} invoices` }),
  (n) => agent.call("read_source", { path: `docs/${n % PAGES}.md` }),
  () => agent.call("absent").catch(() => {}),
  () => delegator.call("delegate", { peer: "beta", capability: "look" }),
  (n) => agent.call("edit_graph", { id: graph, edits: [{ op: "update_node", id: "a", data: { label: `${n}` } }] }),
  async function traverse() {
    const contextId = JSON.parse((await request("/context", {})).text).id;
    const parameters = { observationRef: "disk", findings: "Fine." };
    const { status, text } = await request("/traverse", { contextId, affordanceId: "report", parameters });
    if (status !== 200) throw new Error(text);
  },
  (n) =>
    asBriefRun(async (brief) => {
      const id = await brief.call("echo__peek", { text: `${n}` }).catch(({ details }) => details.approvalId);
      await operator.call("approve", { id });
      await brief.call("await_approval", { id });
    }),
];

/** These take turns beside them. */
const OCCASIONAL = [
  (n) => writeFileSync(join(node.folder, "docs/0.md"), `# Page\n\n${n}\n`),
  () => promisify(execFile)(process.execPath, [CLI, "log", "--limit", "50"], place),
  () =>
    mcpSession(
      new StdioClientTransport({ command: process.execPath, args: [CLI, "mcp", "--agent", "bench"], ...place }),
    ),
  () =>
    asBriefRun((_, token) => {
      const requestInit = { headers: { authorization: `Bearer ${token}` } };
      return mcpSession(new StreamableHTTPClientTransport(new URL("/mcp", url), { requestInit }));
    }),
  async function remember(n) {
    const { id } = await agent.call("remember", { content: `Invoice ${n} is due.` });
    await agent.call("recall", { query: "invoice" });
    await agent.call("forget", { id });
  },
  async function subscribe() {
    const socket = new WebSocket(`${url.replace("http", "ws")}/ws`);
    await once(socket, "message");
    for (const [type, payload] of Object.entries({
      auth: { token },
      subscribe: { channel: "context", contextId: graph },
    })) {
      socket.send(JSON.stringify({ type, payload }));
      await once(socket, "message");
    }
    socket.terminate();
  },
  async function workflow(n) {
    const tasks = [{ id: "touch", runner: "shell", prompt: `touch f${n}`, check: `test -f f${n}` }];
    const { id } = await operator.call("start_workflow", { plan: { tasks }, approve: true });
    while (!(await operator.call("get_workflow", { id })).finished) await sleep(100);
  },
];

const inTurn = (steps) => (n) => steps[n % steps.length](n);
const samples = [];
for (let tenth = 0; tenth < 10; tenth++) {
  const seconds = MINUTES * 6;
  const [frequent, occasional] = await Promise.all([
    load(inTurn(FREQUENT), { connections: 8, seconds }),
    load((n) => sleep(100).then(() => inTurn(OCCASIONAL)(n)), { connections: 1, seconds }),
  ]);
  const children = execFileSync("pgrep", ["-P", String(node.pid)], { encoding: "utf8" });
  samples.push({
    "steps/s": Math.round(frequent.rate + occasional.rate),
    MB: Math.round(node.memory()),
    handles: readdirSync(`/proc/${node.pid}/fd`).length,
    processes: children.trim().split("\n").length,
  });
}
console.log(`Mixed load for ${MINUTES} minutes, by tenths:`);
console.table(samples);
await Promise.all([node.stop(), peer.stop()]);
process.exit();
