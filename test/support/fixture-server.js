// A 2025 MCP server on standard streams, written without the SDK so that it can misbehave.
// TOOLS_FILE: JSON of more tool definitions, read at each listing. CALLS_FILE: gets a line for each call and cancellation.
import { spawn } from "node:child_process";
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const { TOOLS_FILE, CALLS_FILE, SILENT, STUBBORN } = process.env;
const send = (message) => process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
const note = (line) => CALLS_FILE && appendFileSync(CALLS_FILE, `${line}\n`);
const answers = new Map();
const ask = (method, params) =>
  new Promise((resolve) => {
    const id = `q${answers.size}`;
    answers.set(id, resolve);
    send({ id, method, params });
  });

let count = 0;
const tools = {
  echo: (input) => input,
  peek: (input) => input,
  count: () => ++count,
  meta: (_, meta) => meta,
  whereami: () => ({ pid: process.pid, cwd: process.cwd(), env: process.env }),
  roots: async () => (await ask("roots/list")).result,
  crash: () => process.exit(3),
  hang: () => new Promise(() => {}),
  wait: ({ ms }) => sleep(ms, "waited"),
  async until({ file }) {
    while (!existsSync(file)) await sleep(10);
    return "released";
  },
  big: ({ bytes }) => "x".repeat(bytes),
  steps({ label, file }, { progressToken }) {
    for (const progress of [1, 2])
      send({ method: "notifications/progress", params: { progressToken, progress, total: 2, message: label } });
    return tools.until({ file });
  },
  async elicit({ message }) {
    const { result, error } = await ask("elicitation/create", {
      message,
      requestedSchema: { type: "object", properties: { name: { type: "string" } } },
    });
    return result ?? error;
  },
  announce: () => send({ method: "notifications/tools/list_changed" }),
  stray: () => spawn("sleep", ["600"], { detached: true, stdio: "ignore" }).pid,
};

const methods = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: { listChanged: true } },
    serverInfo: { name: "fixture", version: "1" },
  }),
  "tools/list": () => ({
    tools: [
      ...Object.keys(tools).map((name) => ({
        name,
        description: `The ${name} tool.`,
        inputSchema: { type: "object" },
        annotations: name === "peek" ? { readOnlyHint: true, openWorldHint: false } : undefined,
      })),
      ...(TOOLS_FILE && existsSync(TOOLS_FILE) ? JSON.parse(readFileSync(TOOLS_FILE, "utf8")) : []),
    ],
  }),
  async "tools/call"({ name, arguments: input, _meta }) {
    note(name);
    const value = await (tools[name] ?? (() => name))(input, _meta ?? {});
    return { content: [{ type: "text", text: typeof value === "string" ? value : JSON.stringify(value) }] };
  },
};

console.log("fixture ready");
if (STUBBORN) {
  process.on("SIGTERM", () => {});
  setInterval(() => {}, 1000);
}
createInterface(process.stdin).on("line", async (line) => {
  const message = JSON.parse(line);
  if (SILENT) return;
  if (message.method === "notifications/cancelled") note("cancelled");
  if (!message.method) answers.get(message.id)?.(message);
  else if (methods[message.method]) send({ id: message.id, result: await methods[message.method](message.params) });
  else if (message.id !== undefined) send({ id: message.id, error: { code: -32601, message: "Method not found" } });
});
