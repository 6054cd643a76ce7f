import { join } from "node:path";
import { httpClient } from "./load.js";
import { ROOT, startServer } from "./processes.js";

export const ECHO_SERVER = join(import.meta.dirname, "echo-server.js");

/** The configuration of a node with the echo server behind it, as `echo`, and an agent `bench` that may call it. */
export const echoConfig = (server = { command: process.execPath, args: [ECHO_SERVER] }) => ({
  mcpServers: { echo: server },
  roles: { staff: { allow: ["echo__*"] } },
  agents: { bench: { roles: ["staff"] } },
});

export const startMcpProxy = () =>
  startServer((port) => [
    join(ROOT, "node_modules/mcp-proxy/dist/bin/mcp-proxy.mjs"),
    "--host",
    "127.0.0.1",
    "--port",
    port,
    "--",
    process.execPath,
    ECHO_SERVER,
  ]);

/** Opens an MCP session. Gives `(tool, bytes) => call`, where `call` calls the echo server and checks the reply. */
export async function echoCaller(url, { token, era = "2025" } = {}) {
  const request = httpClient(url, {
    accept: "application/json, text/event-stream",
    ...(token && { authorization: `Bearer ${token}` }),
  });
  const clientInfo = { name: "bench", version: "1" };
  const version = era === "2026" ? "2026-07-28" : "2025-11-25";
  const headers = { "mcp-protocol-version": version };
  let [id, _meta] = [0, undefined];
  if (era === "2026") {
    _meta = {
      "io.modelcontextprotocol/protocolVersion": version,
      "io.modelcontextprotocol/clientInfo": clientInfo,
      "io.modelcontextprotocol/clientCapabilities": {},
    };
  } else {
    const greeting = await request("/mcp", {
      jsonrpc: "2.0",
      id,
      method: "initialize",
      params: { protocolVersion: version, capabilities: {}, clientInfo },
    });
    headers["mcp-session-id"] = greeting.headers["mcp-session-id"];
    await request("/mcp", { jsonrpc: "2.0", method: "notifications/initialized" }, headers);
  }
  return (name, bytes) => {
    const all = _meta ? { ...headers, "mcp-method": "tools/call", "mcp-name": name } : headers;
    return async () => {
      const text = `call ${++id};`;
      const reply = await request(
        "/mcp",
        { jsonrpc: "2.0", id, method: "tools/call", params: { name, arguments: { text, bytes }, _meta } },
        all,
      );
      const echoed = JSON.parse(reply.text.slice(reply.text.indexOf('{"'))).result?.content[0].text;
      if (!echoed?.startsWith(text) || echoed.length !== (bytes ?? text.length))
        throw new Error(`Wrong reply: ${reply.text.slice(0, 300)}`);
    };
  };
}
