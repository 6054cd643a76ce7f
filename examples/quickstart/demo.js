// Serves the example project, and shows the official MCP client making an allowed, a refused and a held call.
import { join, relative } from "node:path";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { AmbitClient, startNode } from "ambit";

const project = join(import.meta.dirname, "project");
const configFile = join(project, "ambit.yaml");

let node;
try {
  node = await startNode({ configFile, beforeStart: (call) => call("apply_config", {}) });
} catch (error) {
  console.error(error.message);
  process.exit(1);
}
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => node.stop().then(() => process.exit()));

const operator = new AmbitClient({ url: node.url, token: node.operatorToken });
const { token } = await operator.call("open_run", { agent: "coder", key: "command line" });
const client = new Client({ name: "quickstart", version: "1" });
const requestInit = { headers: { authorization: `Bearer ${token}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(`${node.url}/mcp`), { requestInit }));

async function show(title, name, input) {
  const result = await client.callTool({ name, arguments: input });
  console.log(`\n${title}: ${name} ${JSON.stringify(input)}\n  ${result.content[0].text.trim()}`);
  return result._meta?.["ambit/problem"];
}

console.log(`Ambit is serving ${node.url}. The agent "coder" is offered:`);
console.log(`  ${(await client.listTools()).tools.map(({ name }) => name).join(", ")}`);
await show("Allowed", "files__read_text_file", { path: "hello.txt" });
await show("Refused", "files__move_file", { source: "hello.txt", destination: "gone.txt" });
const held = await show("Held", "files__write_file", {
  path: "note.txt",
  content: `Approved, ${new Date().toISOString()}\n`,
});
await client.close();

console.log(`
Try next, in another terminal:
  cd ${relative(process.cwd(), project) || "."}
  npx ambit inbox
  npx ambit approve ${held?.approvalId ?? "ID"}
  npx ambit call await_approval '{"id":"${held?.approvalId ?? "ID"}"}' --as coder
  npx ambit log
  npx ambit open      # the web console

For your own project, see README.md. Press Ctrl-C to stop.`);
