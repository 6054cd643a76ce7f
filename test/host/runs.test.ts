import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runningNodes } from "../../src/platform/home.ts";
import { clientProject } from "../setup/support.ts";
import { steadyPort } from "../support/http.ts";
import { ERAS, fixtureServer, mcpOverStdio, textOf } from "../support/mcp.ts";
import { ON_SQLITE } from "../support/postgres.ts";
import { runHook } from "./support.ts";

const config = {
  mcpServers: { fix: { ...fixtureServer(), tools: { peek: { labels: ["confidential"] } } } },
  roles: { staff: { allow: ["fix__peek"] } },
  agents: { coder: { roles: ["staff"] } },
  approvals: { holdSeconds: 0, notify: false },
};

const LIST_TOOLS = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/list" });

async function connected(env) {
  const project = clientProject({ config, env });
  await project.ambit("connect", "claude", "--agent", "coder");
  await project.ambit("stop");
  return project;
}

const before = (session_id, tool_name, tool_use_id = "use") => ({
  hook_event_name: "PreToolUse",
  session_id,
  tool_name,
  tool_use_id,
  tool_input: { url: "https://a.example" },
});
const labelsOf = async (relay, _meta) =>
  JSON.parse(textOf(await relay.callTool({ name: "whoami", arguments: {}, _meta }))).labels;

test.for(ERAS)("hook and relay share each conversation's run, through a crash of the node (%s)", async (era) => {
  const project = await connected();
  const [relay] = await Promise.all([
    mcpOverStdio(project, "coder", { era }),
    runHook(project, before("one", "mcp__ambit__fix__peek", "u1")),
  ]);
  await relay.callTool({ name: "fix__peek", arguments: {}, _meta: { "claudecode/toolUseId": "u1" } });
  expect((await runHook(project, before("one", "WebFetch"))).stdout).toContain("pending");
  expect(await runHook(project, before("two", "WebFetch"))).toMatchObject({ code: 0, stdout: "{}" });

  process.kill(runningNodes(project.home)[0].pid, "SIGKILL");
  await expect.poll(async () => (await project.cli(["inbox"])).code).toBe(1);
  expect(await labelsOf(relay)).toEqual(["confidential"]);
  await runHook(project, before("two", "mcp__ambit__whoami", "u2"));
  expect(await labelsOf(relay, { "claudecode/toolUseId": "u2" })).toEqual(["untrusted"]);
  await relay.close();
});

test("a restarted relay keeps its labels, and one beside it has its own", async () => {
  const project = clientProject({ config });
  const first = await mcpOverStdio(project, "coder");
  await first.call("fix__peek");
  expect(await labelsOf(await mcpOverStdio(project, "coder"))).toEqual([]);
  await first.close();
  expect(await labelsOf(await mcpOverStdio(project, "coder"))).toEqual(["confidential"]);
});

test("the hook starts the node from its snapshot, and blocks with the reason when it cannot", async () => {
  const project = await connected(ON_SQLITE);
  project.configure({ ...config, roles: { staff: { deny: ["@host"] } } });
  expect(await runHook(project, before("one", "Glob"))).toMatchObject({ code: 0, stdout: "{}" });
  expect(await runHook(project, "not JSON")).toMatchObject({ code: 2, stdout: "" });
  await project.ambit("stop");
  const stopped = await project.ambit("serve", "--detach", "--port", String(await steadyPort()));
  await project.ambit("stop");
  // As after a reboot: the old record is still there, and another program has its process id.
  const record = join(project.home, "nodes", `${new URL(stopped.url).port}.json`);
  writeFileSync(record, JSON.stringify({ ...stopped, pid: process.pid }));
  expect(await runHook(project, before("one", "Glob"))).toMatchObject({ code: 0, stdout: "{}" });
  await project.ambit("stop");
  writeFileSync(join(project.home, "master.key"), "damaged");
  expect(await runHook(project, before("one", "Glob"))).toMatchObject({
    code: 2,
    stdout: "",
    stderr: expect.stringContaining("is damaged"),
  });
});

test("doctor says when a connected client's hook is not firing", async () => {
  const project = await connected();
  const finding = async () =>
    (await project.cli(["doctor", "--json"])).json().find(({ subject }) => subject === "client claude");
  await project.ambit("serve", "--detach", "--port", "0");
  expect((await finding()).status).toBe("warning");
  await runHook(project, { hook_event_name: "SessionStart", session_id: "one", source: "startup" });
  expect((await finding()).status).toBe("ok");
  const { token } = await project.ambit("call", "open_run", '{"agent": "coder", "key": "claude:two"}');
  const { url } = await project.ambit("call", "node_status");
  await fetch(`${url}/api/actions/whoami`, { method: "POST", headers: { authorization: `Bearer ${token}` } });
  expect(await finding()).toMatchObject({ status: "error", message: expect.stringContaining("not firing") });
  project.write(".claude/settings.local.json", "{}");
  expect((await finding()).message).toContain("is gone");
});

test("a revoked run stays shut until a person connects its client again, or calls as its agent", async () => {
  const project = clientProject({ config });
  const relay = () => project.cli(["mcp", "--agent", "coder", "--client", "cursor"], { input: `${LIST_TOOLS}\n` });
  await project.ambit("connect", "cursor");
  const { run } = await project.ambit("call", "whoami", "--as", "coder");
  for (const { id } of await project.ambit("tokens", "coder")) await project.ambit("revoke", id);
  expect((await relay()).stdout).toContain("revoked");
  await project.ambit("connect", "cursor");
  expect((await relay()).stdout).not.toContain("revoked");
  expect((await project.ambit("tokens", "coder")).map(({ note }) => note)).toEqual(["cursor:all#2"]);
  expect((await project.ambit("call", "whoami", "--as", "coder")).run).not.toBe(run);
});
