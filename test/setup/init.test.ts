import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { fixtureServer, mcpOverHttp, textOf } from "../support/mcp.ts";
import { clientProject } from "./support.ts";

const configOf = (project) => parse(project.read("ambit.yaml"));

test("writes a file that serves: read-only tools are allowed, the rest ask, and secrets reach their server", async () => {
  const project = clientProject({
    files: {
      ".mcp.json": {
        mcpServers: {
          fix: fixtureServer({ API_TOKEN: "made-up-secret", MODE: "plain" }),
          gone: { command: "./absent" },
        },
      },
    },
  });
  const { notes } = await project.ambit("init");
  expect(notes.join()).toContain("gone did not list its tools");
  expect(project.read("ambit.yaml")).not.toContain("made-up-secret");
  const config = configOf(project);
  expect(config.mcpServers.fix.env).toEqual({ API_TOKEN: "${FIX_API_TOKEN}", MODE: "plain" });
  expect(config.roles.coder.ask).toEqual(expect.arrayContaining(["fix__echo", "gone__*"]));

  const node = await project.start();
  const decision = async (action) => (await node.operator.call("explain", { agent: "coder", action })).decision;
  expect([await decision("fix__peek"), await decision("fix__echo")]).toEqual(["allow", "ask"]);
  expect(textOf(await (await mcpOverHttp(await node.agent("coder"))).call("fix__peek", { a: 1 }))).toBe('{"a":1}');
  expect(node.kernel.secrets.stored("FIX_API_TOKEN")).toBe("made-up-secret");
  await node.stop();
});

test("an empty project gets a working file, which is never overwritten unasked", async () => {
  const project = clientProject();
  await project.ambit("init");
  await (await project.start()).stop();
  project.write("ambit.yaml", "name: mine\n");
  expect(await project.cli(["init"])).toMatchObject({ code: 1, stderr: expect.stringContaining("--force") });
  expect(project.read("ambit.yaml")).toBe("name: mine\n");
});

test("finds the project's documents, and starts some where there are none", async () => {
  const project = clientProject({ files: { "docs/billing.md": "# Billing\n\nRefunds take a week.\n" } });
  await project.ambit("init");
  const node = await project.start();
  const { results } = await (await node.agent("coder")).call("search_sources", { query: "refunds" });
  expect(results).toMatchObject([{ path: "docs/billing.md" }]);
  await node.stop();
  const empty = clientProject();
  await empty.ambit("init");
  expect([project.read("report/README.md"), empty.read("report/README.md")]).toEqual([undefined, expect.any(String)]);
});

test("reads each client's form, and user-level files only on request", async () => {
  const files = {
    ".mcp.json": { mcpServers: { shared: { command: "a" }, clash: { command: "one" }, broken: {} } },
    ".cursor/mcp.json": { mcpServers: { shared: { command: "a" }, clash: { command: "two" } } },
    ".vscode/mcp.json": {
      servers: {
        code: {
          type: "stdio",
          command: "c",
          args: ["${userHome}/x"],
          env: { K: "${input:api-key}" },
          envFile: "${workspaceFolder}/.env",
        },
      },
    },
    ".env": "LEVEL=info\n",
    ".codex/config.toml":
      '[mcp_servers.web]\nurl = "https://web.example/mcp"\nbearer_token_env_var = "WEB"\ntool_timeout_sec = 5\nenabled = false\n',
    "~/.claude.json": { mcpServers: { u1: { type: "sse", url: "https://u.example/sse" } } },
    "~/.codex/config.toml": '[mcp_servers.u2]\ncommand = "u"\n',
    "~/.cursor/mcp.json": { mcpServers: { u3: { command: "u" } } },
    "~/.config/Code/User/mcp.json": { servers: { u4: { command: "u" } } },
    "~/.config/Claude/claude_desktop_config.json": { mcpServers: { host: { command: "u" } } },
  };
  const project = clientProject({ files });
  expect((await project.ambit("init", "--offline")).notes.join()).toContain("broken in");
  const own = {
    shared: { command: "a" },
    clash: { command: "one" },
    web: { url: "https://web.example/mcp", headers: { Authorization: "Bearer ${WEB}" }, timeout: 5000, disabled: true },
    "clash-cursor": { command: "two" },
    code: { command: "c", args: ["${HOME}/x"], env: { LEVEL: "info", K: "${API_KEY}" } },
  };
  expect(configOf(project).mcpServers).toEqual(own);
  await project.ambit("init", "--offline", "--user", "--force");
  if (process.platform === "linux")
    expect(Object.keys(configOf(project).mcpServers)).toEqual([
      ...Object.keys(own),
      "u1",
      "u2",
      "u3",
      "u4",
      "host-server",
    ]);
});

test("comments, a byte-order mark and CRLF change nothing, and a broken file is named with its line", async () => {
  const project = clientProject({
    files: {
      ".vscode/mcp.json": '\uFEFF{\r\n  // Mine.\r\n  "servers": { "a": { "command": "x", /* why */ }, },\r\n}\r\n',
      ".codex/config.toml": '\uFEFF# Mine.\r\n[mcp_servers.b]\r\ncommand = "y"\r\n',
    },
  });
  await project.ambit("init", "--offline");
  expect(configOf(project).mcpServers).toEqual({ a: { command: "x" }, b: { command: "y" } });
  project.write(".mcp.json", '{\n"mcpServers": {\n');
  expect(await project.cli(["init", "--force"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(".mcp.json:3"),
  });
});

test("secrets are found in headers, addresses and arguments, and plain values stay", async () => {
  const plain = [
    "--port",
    "8080",
    "./src",
    "@scope/server-name@2026.8.31",
    "https://a.example/v1?mode=x",
    "-e",
    "TOKEN",
  ];
  const secret = [
    "--api-key",
    "SECRET1",
    "--token=SECRET2",
    "DB_PASSWORD=SECRET3",
    "Authorization: Bearer SECRET4",
    "postgres://me:SECRET5@db/x",
  ];
  const mcpServers = {
    local: {
      command: "x",
      args: [...plain, ...secret],
      env: { ODD: "SECRET6a1b2c3d4e5f6g7h8i9", HEADERS: '{"Authorization": "Bearer SECRET7"}' },
    },
    remote: {
      url: "https://a.example/s/SECRET8a1b2c3d4e5f6g7h8/mcp?apiKey=SECRET9",
      headers: { "X-Api-Key": "SECRET10", Accept: "text/plain" },
    },
  };
  const project = clientProject({ files: { ".mcp.json": { mcpServers } } });
  expect((await project.ambit("init", "--offline")).secrets).toHaveLength(10);
  expect(project.read("ambit.yaml")).not.toMatch(/SECRET\d/);
  const written = configOf(project).mcpServers;
  expect(written.local.args.slice(0, plain.length)).toEqual(plain);
  project.configure({});
  const node = await project.start();
  const expanded = JSON.parse(JSON.stringify(written), (_, value) =>
    typeof value === "string" ? node.kernel.secrets.expand(value) : value,
  );
  expect(expanded).toEqual(mcpServers);
  await node.stop();
});

test("pins a package to the version that the registry gives", async () => {
  const registry = createServer((request, response) => {
    const versions = { "1.2.3": { name: "known", version: "1.2.3" } };
    if (request.url !== "/known") response.writeHead(404).end("{}");
    else
      response
        .setHeader("content-type", "application/json")
        .end(JSON.stringify({ name: "known", "dist-tags": { latest: "1.2.3" }, versions }));
  }).listen(0, "127.0.0.1");
  await once(registry, "listening");
  onTestFinished(() => registry.close().closeAllConnections());
  const url = `http://127.0.0.1:${registry.address().port}`;
  const npx = (spec) => ({ command: "npx", args: ["-y", spec, "."], env: { npm_config_registry: url } });
  const project = clientProject({
    env: { npm_config_registry: url },
    files: { ".mcp.json": { mcpServers: { a: npx("known@latest"), b: npx("unknown") } } },
  });
  expect((await project.ambit("init")).notes.join()).toContain("unknown could not be looked up");
  expect(Object.values(configOf(project).mcpServers).map(({ args }) => args[1])).toEqual(["known@1.2.3", "unknown"]);
});

test.each([
  [".mcp.json", '{\n  "mcpServers": { “a”: {} }\n}', /json:2: .*curly quotes/],
  [".codex/config.toml", '[mcp_servers.a]\ncommand =\u00a0"x"\n', /toml:2: .*no-break space/],
])("what pasting left in %s is named", async (file, text, message) => {
  expect((await clientProject({ files: { [file]: text } }).cli(["init"])).stderr).toMatch(message);
});
