import { hash } from "node:crypto";
import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { onBothStores } from "../support/postgres.ts";
import { findVectors } from "../support/programs.ts";
import { makeProject, refusal } from "../support/project.ts";
import { hookOf } from "./support.ts";

const RULES = "# Rules\n\nBe kind.\nBe brief.\n";
const base = {
  sources: {
    handbook: { path: "docs", readers: ["staff"] },
    plans: { path: "plans", readers: ["staff"], labels: ["confidential"] },
    board: { path: "board", readers: [] },
  },
  roles: { staff: { allow: ["@host"] } },
  agents: { coder: { roles: ["staff"] }, idle: {} },
  approvals: { holdSeconds: 0, notify: false },
};
const files = {
  "a.txt": "hello\n",
  "src/b.txt": "b",
  "docs/rules.md": RULES,
  "plans/q1.md": "Plan.",
  "board/pay.md": "Pay.",
};
const gates = { change: { required: ["handbook/rules.md"], before: ["host__edit"] } };

async function start(more = {}, env = {}) {
  const project = makeProject({ config: { ...base, ...more }, files, env });
  const node = await project.start();
  const agent = await node.agent("coder");
  const ended = async () => (await node.log({ agent: "coder" })).filter(({ outcome }) => outcome !== "started");
  return { project, node, agent, ended, hook: hookOf(agent, project.folder) };
}

const vectors = findVectors("coding-clients");
test.skipIf(!vectors).for([
  ["claude-code", ["shell succeeded", "read succeeded", "edit succeeded", "edit succeeded", "shell failed"]],
  ["codex", ["shell succeeded", "shell succeeded", "edit succeeded", "shell succeeded"]],
])("the recorded payloads of %s are logged with their outcomes", async ([client, expected]) => {
  const { project, hook, ended, node } = await start();
  const recording = readFileSync(join(vectors, client, "hook-payloads.jsonl"), "utf8");
  const lines = recording.replaceAll('"/project', `"${project.folder}`).replaceAll("mcp__node__", "mcp__ambit__");
  for (const line of lines.trim().split("\n")) expect(await hook.send(JSON.parse(line))).toEqual({});
  const entries = await ended();
  expect(entries.map(({ action, outcome }) => `${action.slice(6)} ${outcome}`)).toEqual(expected);
  const edit = await node.operator.call("get_trace", { id: entries[2].id });
  expect(JSON.stringify(edit)).toContain(`"paths":["${project.path("a.txt")}"]`);
});

test("a read is logged as its path and digest, and other tools are logged too", async () => {
  const { project, node, hook, ended } = await start();
  await hook.use("Read", { file_path: "src/../a.txt" }, { file: { content: "hello\n" } });
  await hook.use("Glob", { pattern: "*" });
  const entries = await ended();
  expect(entries).toMatchObject([{ action: "host__read" }, { action: "host__tool", detail: { tool: "Glob" } }]);
  const trace = JSON.stringify(await node.operator.call("get_trace", { id: entries[0].id }));
  expect(trace).toContain(JSON.stringify({ path: project.path("a.txt"), digest: hash("sha256", "hello\n") }));
  expect(trace).not.toContain("hello");
});

test("a denial has exactly the fields that both clients accept, and bad input is refused", async () => {
  const { project, node, hook, agent } = await start();
  const call = { hook_event_name: "PreToolUse", tool_name: "Bash", tool_input: { command: "ls" } };
  expect(await hookOf(await node.agent("idle"), project.folder).send(call)).toEqual({
    hookSpecificOutput: {
      hookEventName: "PreToolUse",
      permissionDecision: "deny",
      permissionDecisionReason: expect.stringContaining("do not grant host__shell"),
    },
  });
  expect(await hook.before("Bash", { command: 3 })).toContain("invalid_input");
  expect(await hook.before("Read", { file_path: "a\0b" })).toContain("invalid_input");
  expect(await hook.before("apply_patch", { command: "nonsense" })).toContain("No file is named");
  expect((await agent.http("/api/hook", { body: {} })).status).toBe(400);
});

test("the state folder, the hook settings and the operator's commands are refused, and ordinary work is not", async () => {
  const { project, hook } = await start({ sources: {} });
  symlinkSync(project.home, project.path("link"));
  symlinkSync(project.path(".codex/hooks.json"), project.path("dangling"));
  const patch = (header) => `*** Begin Patch\n*** Update File: a.txt\n${header}\n*** End Patch`;
  const shell = (command) => ["Bash", { command }];
  const refused = [
    ["Read", { file_path: "link/master.key" }],
    ["Grep", { pattern: "x", path: project.root }],
    ["Write", { file_path: "~/.claude/settings.json" }],
    ["Write", { file_path: "dangling" }],
    ["Edit", { file_path: ".mcp.json" }],
    ["apply_patch", { command: patch("*** Move to: .codex/config.toml") }],
    ...[
      "ambit approve 1",
      "sh <<END\nambit apply\nEND",
      "ls && npx -y ambit@1 --json apply",
      'echo "$(ambit token coder)"',
      "X=1 bash -lc 'ambit token coder'",
    ].map(shell),
    ...[
      'cat "$AMBIT_HOME/master.key"',
      "cd .. ; cat state/master.key",
      "echo {}>.claude/settings.local.json",
      "rm -r .codex",
      "ls > .mcp.json",
      "cat a.json >>.mcp.json",
      "git diff --output=.mcp.json",
      "git checkout .mcp.json",
    ].map(shell),
  ];
  for (const call of refused) expect(await hook.use(...call), JSON.stringify(call)).toContain("[protected]");
  const ordinary = [
    ["Edit", { file_path: "ambit.yaml" }],
    ["Write", { file_path: ".claude/commands/x.md" }],
    ["Read", { file_path: ".mcp.json" }],
    ...[
      "git commit -m 'Explain ambit apply'",
      "grep ambit README.md",
      "cat > notes.md <<'END'\nambit apply\nEND",
      "ambit doctor",
      "ls .claude 2>/dev/null",
      "cat .mcp.json > copy.json",
      "git add ambit.yaml .mcp.json && git commit -m 'Add Ambit'",
      "rg x",
      "echo 'open",
    ].map(shell),
  ];
  for (const call of ordinary) expect(await hook.use(...call), JSON.stringify(call)).toBeUndefined();
});

test("a source's readers hold for reads, searches, edits and the shell", async () => {
  const { project, hook } = await start();
  symlinkSync(project.path("board/pay.md"), project.path("alias.md"));
  const refused = [
    ["Read", { file_path: "alias.md" }],
    ["Grep", { pattern: "Pay" }],
    ["Edit", { file_path: "board/pay.md" }],
    ...["cat board/*.md", "cd board && cat pay.md", "rg Pay", "grep -rn Pay ."].map((command) => ["Bash", { command }]),
  ];
  for (const call of refused) expect(await hook.use(...call), JSON.stringify(call)).toContain("[not_a_reader]");
  expect(await hook.use("Grep", { pattern: "b", path: "src" })).toBeUndefined();
  expect(await hook.use("Bash", { command: "rg b src; ls .; cat a.txt | grep h" })).toBeUndefined();
});

test("a document counts as read once all of it was shown, until the context is compacted", async () => {
  const { hook } = await start({ gates });
  const edit = () => hook.use("Write", { file_path: "new.txt", content: "x" });
  const read = (startLine, numLines) =>
    hook.use("Read", { file_path: "docs/rules.md" }, { file: { startLine, numLines } });
  await hook.before("Read", { file_path: "docs/rules.md" });
  await read(1, 2);
  await hook.use("Bash", { command: "head -1 docs/rules.md" }, "# Rules\n");
  expect(await edit()).toContain("handbook/rules.md");
  expect(
    await hook.use("Bash", { command: "apply_patch <<E\n*** Begin Patch\n*** Add File: n\n*** End Patch\nE" }),
  ).toContain("handbook/rules.md");
  await read(3, 3);
  expect(await edit()).toBeUndefined();
  await hook.send({ hook_event_name: "SessionStart", source: "compact" });
  expect(await edit()).toContain("handbook/rules.md");
  await hook.use("Bash", { command: "cat docs/rules.md" }, RULES);
  expect(await edit()).toBeUndefined();
});

onBothStores("hooks", (storeEnv) => {
  test("a label is in force before the client reads, and a fork inherits it", async () => {
    const { project, node, hook } = await start({}, await storeEnv());
    await hook.before("Bash", { command: "cat plans/q1.md" });
    expect(await hook.use("WebFetch", { url: "https://a.example" })).toContain("pending");
    await hook.send({ hook_event_name: "Stop" });
    const fork = await node.agent("coder");
    await hookOf(fork, project.folder).send({ hook_event_name: "SessionStart", source: "fork" });
    expect((await fork.call("whoami")).labels).toEqual(["confidential"]);
  });

  test("after a web page, a shell command asks, and reading does not", async () => {
    const { hook } = await start({}, await storeEnv());
    expect(await hook.use("Bash", { command: "make" })).toBeUndefined();
    expect(await hook.use("WebFetch", { url: "https://a.example" })).toBeUndefined();
    expect(await hook.use("Read", { file_path: "Makefile" })).toBeUndefined();
    expect(await hook.use("Bash", { command: "make" })).toContain("pending");
  });

  test("an approval clears one call, by the hook alone, and an unreported call ends as unknown", async () => {
    const { node, agent, hook, ended } = await start({ roles: { staff: { ask: ["host__shell"] } } }, await storeEnv());
    const ask = () => hook.before("Bash", { command: "make" });
    expect(await ask()).toContain("pending");
    const [{ id }] = await node.operator.call("list_inbox");
    await node.operator.call("approve", { id });
    expect((await refusal(agent.call("await_approval", { id }))).code).toBe("wrong_surface");
    expect(await ask()).toBeUndefined();
    await hook.send({ hook_event_name: "Stop" });
    await expect.poll(async () => (await ended()).at(-1).outcome).toBe("unknown");
    expect(await ask()).toContain("has been used");
  });
});

test("a server that the client reaches directly cannot take confidential content out unasked", async () => {
  const { hook, ended } = await start();
  expect(await hook.use("mcp__chat__post", { text: "Hello" })).toBeUndefined();
  expect(await ended()).toMatchObject([{ action: "host__mcp", outcome: "succeeded" }]);
  await hook.use("Read", { file_path: "plans/q1.md" });
  expect(await hook.use("mcp__chat__post", { text: "Plan." })).toContain("pending");
  expect(await hook.use("Glob", { pattern: "*" })).toBeUndefined();
});
