import { parse as parseJsonc } from "jsonc-parser";
import { parse as parseToml } from "smol-toml";
import { expect, test } from "vitest";
import { fixtureServer } from "../support/mcp.ts";
import { clientProject } from "./support.ts";

const config = {
  mcpServers: { fix: fixtureServer(), gone: { command: "./absent" } },
  roles: { coder: { allow: ["fix__peek", "fix__big"], ask: ["fix__echo", "fix__count"] } },
  agents: { coder: { roles: ["coder"] } },
};

const decisions = (project, actions) =>
  Promise.all(actions.map(async (action) => (await project.ambit("explain", "coder", action)).decision));

test("Claude Code: rules carry over, direct entries go, and disconnect restores every byte with no node", async () => {
  const files = {
    ".mcp.json": `\uFEFF{\r\n\t// Mine.\r\n\t"mcpServers": {\r\n\t\t"fix": { "command": "x" },\r\n\t\t"gone": { "command": "y" }\r\n\t}\r\n}\r\n`,
    ".claude/settings.local.json": {
      permissions: { allow: ["Bash(ls:*)", "mcp__fix__echo"] },
      hooks: { PreToolUse: [{ matcher: "Bash", hooks: [{ type: "command", command: "mine" }] }] },
    },
    "~/.claude/settings.json": { permissions: { deny: ["mcp__fix__big", "mcp__gone"] } },
  };
  const project = clientProject({ config, files });
  const names = [".mcp.json", ".claude/settings.local.json", "AGENTS.md"];
  const before = names.map(project.read);
  const dry = await project.cli(["connect", "claude", "--agent", "coder", "--dry-run"]);
  expect(dry.stdout).toMatch(/^\+.*"ambit": \{/m);
  expect(names.map(project.read)).toEqual(before);

  await project.ambit("connect", "claude", "--agent", "coder");
  expect(project.read(".mcp.json")).toMatch(/^\uFEFF\{\r\n\t\/\/ Mine\.(\r\n[^\n]*)+$/);
  expect(Object.keys(parseJsonc(project.read(".mcp.json").slice(1)).mcpServers)).toEqual(["gone", "ambit"]);
  const { hooks, permissions } = JSON.parse(project.read(".claude/settings.local.json"));
  expect(permissions.allow).toEqual(["Bash(ls:*)", "mcp__fix__echo", "mcp__ambit"]);
  expect(hooks.PreToolUse.map((group) => group.hooks[0])).toMatchObject([
    { command: "mine" },
    { timeout: 135, onFailure: "block" },
  ]);
  expect(project.read("AGENTS.md")).toContain("read_source");
  expect(names.map(project.read).join()).not.toMatch(/ambit_[\w-]{43}/);
  expect(await decisions(project, ["fix__echo", "fix__count", "fix__big", "fix__crash", "host__shell"])).toEqual([
    "allow",
    "ask",
    "deny",
    "deny",
    "allow",
  ]);
  expect((await project.ambit("connect", "claude", "--agent", "coder")).changed).toEqual([]);

  await project.ambit("stop");
  await project.ambit("disconnect");
  expect(names.map(project.read)).toEqual(before);
});

test("Codex: comments stay, and disconnect keeps what was edited since", async () => {
  const toml = `# Mine.
features = { apps = false, unified_exec_tty = true }
note = """
[mcp_servers.fix]
"""

[mcp_servers.fix]
command = "x"
disabled_tools = ["big"]
[mcp_servers.fix.tools.echo]
approval_mode = "approve"

# The other one.
[mcp_servers.other]
command = "y" # Why.
`;
  const project = clientProject({ config, files: { ".codex/config.toml": toml, "AGENTS.md": "# Ours\n" } });
  await project.ambit("connect", "codex", "--agent", "coder");
  const connected = project.read(".codex/config.toml");
  for (const comment of ["# Mine.", "# The other one.", "# Why."]) expect(connected).toContain(comment);
  expect(Object.keys(parseToml(connected).mcp_servers)).toEqual(["other", "ambit"]);
  expect(parseToml(connected).features).toEqual({ apps: false, unified_exec_tty: false });
  expect(await decisions(project, ["fix__echo", "fix__big"])).toEqual(["allow", "deny"]);

  project.write(".codex/config.toml", `model = "later"\n${connected}`);
  project.write("AGENTS.md", `${project.read("AGENTS.md")}More.\n`);
  project.write(
    ".codex/hooks.json",
    JSON.stringify({ ...JSON.parse(project.read(".codex/hooks.json")), description: "mine" }),
  );
  await project.ambit("disconnect", "codex");
  expect(parseToml(project.read(".codex/config.toml"))).toEqual({ model: "later", ...parseToml(toml) });
  expect(project.read("AGENTS.md")).toBe("# Ours\nMore.\n");
  expect(JSON.parse(project.read(".codex/hooks.json"))).toEqual({ hooks: {}, description: "mine" });
});

test.skipIf(process.platform !== "linux")("the other clients get an entry and no grant", async () => {
  const project = clientProject({ config: { agents: { coder: {} } } });
  const places = {
    cursor: [".cursor/mcp.json", "mcpServers"],
    vscode: [".vscode/mcp.json", "servers"],
    "claude-desktop": ["~/.config/Claude/claude_desktop_config.json", "mcpServers"],
  };
  for (const [client, [file, key]] of Object.entries(places)) {
    expect((await project.ambit("connect", client, "--agent", "coder")).changed).not.toContain(project.configFile);
    expect(JSON.parse(project.read(file))[key].ambit.args).toEqual(expect.arrayContaining(["mcp", "coder", client]));
  }
  await project.ambit("disconnect");
  for (const file of ["AGENTS.md", ...Object.values(places).map(([file]) => file)])
    expect(project.read(file)).toBeUndefined();
});

test("a file that does not parse, an unknown agent or an unapplied edit changes nothing", async () => {
  const project = clientProject({
    config: { agents: { coder: {} } },
    files: { ".claude/settings.local.json": '{"hooks": ' },
  });
  const refused = async (args, message) =>
    expect(await project.cli(["connect", ...args])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(message),
    });
  await refused(["claude", "--agent", "coder"], "settings.local.json:1");
  expect([project.read(".claude/settings.local.json"), project.read(".mcp.json")]).toEqual(['{"hooks": ', undefined]);
  await refused(["codex", "--agent", "codr"], 'Did you mean "coder"');
  await project.ambit("serve", "--detach", "--port", "0");
  project.configure({ roles: { all: { allow: ["*"] } }, agents: { coder: { roles: ["all"] } } });
  await refused(["codex", "--agent", "coder"], "ambit apply");
  expect(project.read(".codex/config.toml")).toBeUndefined();
});

test("what the client allowed is not asked anew under a wildcard, and other tools and agents still are", async () => {
  const project = clientProject({
    config: {
      mcpServers: { fix: fixtureServer() },
      roles: { staff: { ask: ["fix__*", "fix__peek", "@host"] } },
      agents: { coder: { roles: ["staff"] }, other: { roles: ["staff"] } },
    },
    files: { ".claude/settings.json": { permissions: { allow: ["mcp__fix__echo", "mcp__fix__peek"] } } },
  });
  const { notes } = await project.ambit("connect", "claude", "--agent", "coder");
  expect(notes).toEqual(["fix__peek is still asked: the role staff names it."]);
  expect(await decisions(project, ["fix__echo", "fix__count", "fix__peek", "host__shell"])).toEqual([
    "allow",
    "ask",
    "ask",
    "ask",
  ]);
  expect((await project.ambit("explain", "other", "fix__echo")).decision).toBe("ask");
});

test("Cursor's rules carry over, also for a server whose name had to change", async () => {
  const project = clientProject({
    config: {
      mcpServers: { my_fix: fixtureServer() },
      roles: { coder: { allow: ["my_fix__big"] } },
      agents: { coder: { roles: ["coder"] } },
    },
    files: {
      ".cursor/mcp.json": { mcpServers: { my__fix: { command: "x" } } },
      ".cursor/cli.json": { permissions: { allow: ["Shell(ls)", "Mcp(my__fix:echo)"] } },
      ".cursor/permissions.json": { mcpAllowlist: ["my__fix:count", "*:big"] },
      "~/.cursor/cli-config.json": { permissions: { deny: ["Mcp(my__fix:b*)"] } },
    },
  });
  await project.ambit("connect", "cursor", "--agent", "coder");
  const tools = ["echo", "count", "big", "peek"].map((tool) => `my_fix__${tool}`);
  expect(await decisions(project, tools)).toEqual(["allow", "allow", "deny", "deny"]);
});

test("after connect, serve --detach finds the node, and open starts it if it was stopped", async () => {
  const project = clientProject({ config: { agents: { coder: {} } } });
  await project.ambit("connect", "vscode", "--agent", "coder");
  const { url } = await project.ambit("serve", "--detach");
  expect((await project.ambit("open")).url).toContain(url);
  await project.ambit("stop");
  expect((await project.ambit("open")).url).toContain("/console/");
});

test("--keep-direct leaves the client's own entries, and only one agent needs no --agent", async () => {
  const project = clientProject({ config, files: { ".mcp.json": { mcpServers: { fix: { command: "x" } } } } });
  const { agent, notes } = await project.ambit("connect", "claude", "--keep-direct");
  expect([agent, notes.join()]).toEqual(["coder", expect.stringContaining("fix can still be called around Ambit")]);
  expect(Object.keys(JSON.parse(project.read(".mcp.json")).mcpServers)).toEqual(["fix", "ambit"]);
  project.configure({ agents: { one: {}, two: {} } });
  expect((await project.cli(["connect", "claude"])).stderr).toContain("which agent the client acts as: one, two");
});

test.each([
  ["CLAUDE.md", { "CLAUDE.md": "\uFEFF# Ours\r\nNo last line end" }],
  [".claude/CLAUDE.md", { ".claude/CLAUDE.md": "# Ours\n", "AGENTS.md": "# Theirs\n" }],
  ["AGENTS.md", { "CLAUDE.md": "@AGENTS.md\n", "AGENTS.md": "# Ours\n" }],
])("the reading guide goes where Claude Code looks: %s", async (expected, files) => {
  const project = clientProject({ config: { agents: { coder: {} } }, files });
  const names = ["CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md"];
  await project.ambit("connect", "claude");
  expect(names.filter((name) => project.read(name)?.includes("read_source"))).toEqual([expected]);
  await project.ambit("disconnect");
  expect(names.map(project.read)).toEqual(names.map((name) => files[name]));
});

test.each([
  [
    "ambit.yaml",
    "name: a # Mine.\nroles:\nmcpServers:\n  off: { command: x, disabled: true, args: [0123, 1.10, 12e3, 12345678901234567890] }\nagents:\n  coder:\n",
    ["# Mine.", "[0123, 1.10, 12e3, 12345678901234567890]"],
  ],
  ["ambit.json", '{\n\t// Mine.\n\t"name": "a",\n\t"agents": { "coder": {} },\n}\n', ["\t// Mine."]],
])("the rest of %s stays as it was typed", async (name, text, kept) => {
  const project = clientProject({ files: { [name]: text } });
  await project.ambit("connect", "claude");
  for (const part of kept) expect(project.read(name)).toContain(part);
  expect(await decisions(project, ["host__shell"])).toEqual(["allow"]);
});

test("a grant never reaches another agent through a YAML anchor", async () => {
  const text = "name: a\nagents:\n  coder: &same { roles: [] }\n  other: *same\n";
  const project = clientProject({ config: text });
  expect((await project.cli(["connect", "claude", "--agent", "coder"])).stderr).toContain("anchor or alias");
  await project.ambit("connect", "claude", "--agent", "other");
  const mayUseShell = async (agent) => (await project.ambit("explain", agent, "host__shell")).decision === "allow";
  expect([await mayUseShell("coder"), await mayUseShell("other")]).toEqual([false, true]);
});
