import { join } from "node:path";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { onTestFinished } from "vitest";
import { ROOT } from "./programs.ts";
import { CLI } from "./project.ts";

export const ERAS = ["2025", "2026"];

const official = (name, ...args) => ({
  command: process.execPath,
  args: [join(ROOT, `node_modules/@modelcontextprotocol/server-${name}/dist/index.js`), ...args],
});

/** `mcpServers` entries. The fixture's tools are listed in test/support/fixture-server.js. */
export const everythingServer = (...args) => official("everything", ...args);
export const filesystemServer = (folder) => official("filesystem", folder);
export const fixtureServer = (env = {}) => ({
  command: process.execPath,
  args: [join(ROOT, "test/support/fixture-server.js")],
  env,
});

async function connect(transport, { era = "2025", prepare, ...options }) {
  const client = new Client(
    { name: "test", version: "1" },
    { ...options, versionNegotiation: { mode: era === "2026" ? { pin: "2026-07-28" } : "legacy" } },
  );
  prepare?.(client);
  await client.connect(transport);
  onTestFinished(() => client.close());
  return Object.assign(client, {
    names: async () => (await client.listTools(undefined, { cacheMode: "refresh" })).tools.map(({ name }) => name),
    call: (name, input = {}, callOptions = undefined) => client.callTool({ name, arguments: input }, callOptions),
  });
}

/** The official client over HTTP, as a client from `node.agent(…)`. `prepare(client)` runs before it connects. */
export function mcpOverHttp({ url, token }, options = {}) {
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  return connect(new StreamableHTTPClientTransport(new URL(`${url}/mcp`), { requestInit }), options);
}

/** The official client over `ambit mcp`. */
export function mcpOverStdio(project, agent, options = {}) {
  const args = [CLI, "mcp", "--agent", agent];
  return connect(
    new StdioClientTransport({ command: process.execPath, args, cwd: project.folder, env: project.env }),
    options,
  );
}

export const textOf = (result) => result.content.map(({ text }) => text).join("");
/** The code of a refused call. */
export const codeOf = (result) => result._meta?.["ambit/problem"]?.code;
