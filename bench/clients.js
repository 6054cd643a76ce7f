// What a coding client waits for: the hook command beside a bare Node, and a call through `ambit mcp` beside HTTP.
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { compare, report } from "./support/load.js";
import { echoCaller, echoConfig } from "./support/mcp.js";
import { CLI, startAmbit, startProgram } from "./support/processes.js";

const node = await startAmbit(
  { ...echoConfig(), sources: { handbook: { path: "docs", readers: ["staff"] } } },
  { files: { "docs/rules.md": "# Rules\n" } },
);
node.cli("connect", "claude", "--agent", "bench");
const { folder, env } = node;
const ONE_AT_A_TIME = { connections: 1, seconds: 0.2, rounds: 21 };

function shell(command, payload) {
  const input = JSON.stringify({ session_id: "bench", cwd: folder, ...payload });
  const { status, stdout, stderr } = spawnSync("/bin/sh", ["-c", command], { env, input, encoding: "utf8" });
  if (status !== 0 || stdout !== (payload ? "{}" : "")) throw new Error(`Wrong reply: ${stdout}${stderr}`);
}

async function hook() {
  const { command } = JSON.parse(readFileSync(join(folder, ".claude/settings.local.json"), "utf8")).hooks.PreToolUse[0]
    .hooks[0];
  const before = (tool_name, tool_input) => () =>
    shell(command, { hook_event_name: "PreToolUse", tool_name, tool_input });
  const times = await compare(
    {
      bare: () => shell(`'${process.execPath}' -e 0`),
      shell: before("Bash", { command: "git status && npm test" }),
      read: before("Read", { file_path: "docs/rules.md" }),
    },
    { ...ONE_AT_A_TIME, warmUp: 0.3 },
  );
  shell(command, { hook_event_name: "Stop" });
  for (const name of ["shell", "read"])
    report(`hook before a ${name}`, "ms", times[name].p50, ["node -e 0", times.bare.p50], { atMost: 4 });
}

const RELAY = [CLI, "mcp", "--agent", "bench"];

function checked(call) {
  return async (n) => {
    const { content } = await call({ name: "echo__echo", arguments: { text: `call ${n}` } });
    if (content[0].text !== `call ${n}`) throw new Error(`Wrong reply: ${content[0].text}`);
  };
}

async function official(transport) {
  const client = new Client({ name: "bench", version: "1" });
  await client.connect(transport);
  return checked((params) => client.callTool(params));
}

/** The least that a client on standard streams can be, to set beside the least on HTTP. */
async function bareStdio() {
  const relay = startProgram(RELAY, { cwd: folder, env });
  let [id, answer] = [0, undefined];
  createInterface(relay.stdout).on("line", (line) => answer(JSON.parse(line).result));
  const request = (method, params) =>
    new Promise((resolve) => {
      answer = resolve;
      relay.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: ++id, method, params })}\n`);
    });
  await request("initialize", {
    protocolVersion: "2025-11-25",
    capabilities: {},
    clientInfo: { name: "bench", version: "1" },
  });
  return checked((params) => request("tools/call", params));
}

async function relay() {
  const token = await node.token("bench");
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  const times = await compare(
    {
      stdio: await official(new StdioClientTransport({ command: process.execPath, args: RELAY, cwd: folder, env })),
      http: await official(new StreamableHTTPClientTransport(new URL(`${node.url}/mcp`), { requestInit })),
      bareStdio: await bareStdio(),
      bareHttp: (await echoCaller(node.url, { token }))("echo__echo"),
    },
    ONE_AT_A_TIME,
  );
  report("through ambit mcp, official client", "ms", times.stdio.p50, ["over HTTP", times.http.p50], { atMost: 1.5 });
  report("through ambit mcp, minimal client", "ms", times.bareStdio.p50, ["over HTTP", times.bareHttp.p50], {
    atMost: 1.5,
  });
}

// The official HTTP client leaves a listener on its signal for each call, and Node would warn of every one.
process.removeAllListeners("warning");
await hook();
await relay();
process.exit();
