import { request } from "node:http";
import { expect, test } from "vitest";
import { demoFeature } from "../support/demo-feature.ts";
import { mcpOverHttp } from "../support/mcp.ts";
import { startProject } from "../support/project.ts";

const config = {
  roles: { staff: { allow: ["look"] } },
  agents: { coder: { roles: ["staff"] } },
  limits: { messageMegabytes: 1 },
};
const start = async () => {
  const node = await startProject({ config, ...demoFeature() });
  return { node, coder: await node.agent("coder") };
};

test.each(["/api/actions/look", "/mcp"])("%s refuses bad requests with a code", async (path) => {
  const { node, coder } = await start();
  const answer = async (init) => {
    const response = await coder.http(path, init);
    const body = await response.json();
    return `${response.status} ${body.code ?? body.error.data.code}`;
  };
  const large = JSON.stringify({ text: "x".repeat(1_100_000) });
  expect(await answer({ body: "{oops" })).toBe("400 malformed_json");
  expect(await answer({ body: "[".repeat(500_000) })).toBe("400 too_deep");
  expect(await answer({ body: large })).toBe("413 too_large");
  expect(await answer({ body: new Blob([large]).stream(), duplex: "half" })).toBe("413 too_large");
  expect(await answer({ body: {}, headers: { authorization: "" } })).toBe("401 unauthenticated");
  expect(await answer({ body: {}, headers: { origin: "https://other.example" } })).toBe("403 forbidden");
  const headers = { host: "other.example", authorization: `Bearer ${coder.token}` };
  const rebound = await new Promise((resolve) =>
    request(node.url + path, { method: "POST", headers }, resolve).end("{}"),
  );
  expect(rebound.resume().statusCode).toBe(403);
  expect(await coder.call("look", { text: '[\\"['.repeat(500) })).toMatchObject({ done: "look" });
});

test("the OpenAPI document shows a caller only its own actions", async () => {
  const { node, coder } = await start();
  const paths = async (client) => Object.keys((await (await client.http("/api/openapi.json")).json()).paths);
  expect(await paths(coder)).toEqual(expect.arrayContaining(["/api/actions/look", "/api/actions/whoami"]));
  expect(await paths(coder)).not.toContain("/api/actions/approve");
  expect(await paths(node.operator)).toContain("/api/actions/approve");
});

test("an MCP session serves only the run that opened it", async () => {
  const { node, coder } = await start();
  const { transport } = await mcpOverHttp(coder);
  const body = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "look" } };
  const headers = { accept: "application/json, text/event-stream", "mcp-session-id": transport.sessionId };
  expect((await coder.http("/mcp", { body, headers })).status).toBe(200);
  expect((await (await node.agent("coder")).http("/mcp", { body, headers })).status).toBe(404);
});
