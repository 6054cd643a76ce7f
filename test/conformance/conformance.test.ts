import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { ROOT } from "../support/programs.ts";
import { startProject } from "../support/project.ts";

const SUITE = join(ROOT, "node_modules/@modelcontextprotocol/conformance/dist/index.js");

/** docs/gateway.md gives the reason for each, and for the tasks extension. */
const EXPECTED_TO_FAIL = {
  "2025-11-25": ["json-schema-2020-12"],
  "2026-07-28": [
    "http-custom-header-server-validation",
    "input-required-result-basic-list-roots",
    "input-required-result-multiple-input-requests",
    "json-schema-2020-12",
    "server-stateless",
  ],
};

/** The suite cannot send a token, so this adds one and changes nothing else. */
async function withToken({ url, token }) {
  const server = createServer((incoming, outgoing) => {
    const headers = { ...incoming.headers, authorization: `Bearer ${token}` };
    const forwarded = request(url + incoming.url, { method: incoming.method, headers }, (response) => {
      outgoing.writeHead(response.statusCode, response.headers).flushHeaders();
      response.pipe(outgoing);
    });
    incoming.pipe(forwarded).on("error", () => outgoing.destroy());
    outgoing.on("close", () => outgoing.writableEnded || forwarded.destroy());
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/mcp`;
}

test.each(Object.keys(EXPECTED_TO_FAIL))(
  "the scenarios that revision %s requires pass through the gateway",
  async (revision) => {
    const fixture = {
      command: process.execPath,
      args: [join(import.meta.dirname, "fixture.js")],
      prefix: false,
      protocol: "2026",
    };
    const node = await startProject({
      config: {
        mcpServers: { fixture },
        roles: { all: { allow: ["fixture__*"] } },
        agents: { suite: { roles: ["all"] } },
      },
    });
    const args = [
      "--import",
      join(import.meta.dirname, "node20.js"),
      SUITE,
      "server",
      "--requirements",
      revision,
      "--timeout",
      "8000",
      "-o",
      node.project.path("out"),
      "--url",
      await withToken(await node.agent("suite")),
    ];
    const output = await new Promise((resolve) =>
      execFile(process.execPath, args, { cwd: node.project.folder, env: node.project.env }, (_, stdout, stderr) =>
        resolve(stripVTControlCharacters(stdout + stderr)),
      ),
    );
    const scenarios = [...output.matchAll(/^([✓✗]) ([\w-]+): \d+ passed/gm)];
    expect(scenarios.length, output).toBeGreaterThan(30);
    const failed = scenarios
      .filter(([, mark, name]) => mark === "✗" && !name.startsWith("tasks-"))
      .map(([, , name]) => name);
    expect(failed.sort()).toEqual(EXPECTED_TO_FAIL[revision]);
  },
  120_000,
);
