import { spawnSync } from "node:child_process";
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { hookOf } from "../host/support.ts";
import { makeProject, refusal } from "../support/project.ts";
import { attempt, BASE, example, withPolicy } from "./support.ts";

const forbid = (condition, annotations = "") =>
  `${annotations} forbid (principal, action, resource) when { ${condition} };`;

test("paths are judged where they lead, however they are written", async () => {
  const { node, tried } = await withPolicy(example("paths"));
  mkdirSync(node.project.path("src"));
  symlinkSync(node.project.root, node.project.path("src/out"));
  symlinkSync("../not-yet", node.project.path("src/dangling"));
  const write = (path) => tried("files__write_file", { path });
  for (const path of ["src/a.ts", "./src//b/../a.ts", node.project.path("test/a.ts")])
    expect(await write(path)).toBe("ran");
  for (const path of [
    "src/../ambit.yaml",
    "src\\..\\x",
    "src/out/x",
    "src/dangling",
    "src/no/../out/x",
    "a://../../x",
    "file:///tmp/x",
    "src/out/../x",
    "/tmp/src/x",
    "src/.env",
    "~/x",
  ])
    expect(await write(path), path).toBe("policy_denied");
  expect(await tried("files__write_file", { paths: ["src/a.ts", "docs/b.md"] })).toBe("policy_denied");
  expect(await tried("files__write_file", { edits: [{ filePath: "src/../../x" }] })).toBe("policy_denied");
});

test("a coding client's own tools are covered", async () => {
  const config = { roles: { staff: { allow: ["host__*"] }, leads: {} } };
  const { node, coder } = await withPolicy(example("paths") + example("shell"), { config });
  const { before } = hookOf(coder, node.project.folder);
  expect(await before("Bash", { command: "ls && git push --force" })).toContain("no-force-push");
  expect(await before("Read", { file_path: "src/../.env" })).toContain("no-env-files");
  expect(await before("Write", { file_path: "README.md", content: "" })).toContain("write-inside-src");
  expect(await before("Write", { file_path: "src/a.ts", content: "" })).toBeUndefined();
});

test("a rule on the input's own field sees the path without its dots", async () => {
  const { tried } = await withPolicy(forbid('!(context.input.where like "docs/*")'));
  expect(await tried("shell__run", { where: "docs/a" })).toBe("ran");
  expect(await tried("shell__run", { where: "docs/../secret" })).toBe("policy_denied");
});

test("every command of a shell line is judged", async () => {
  const { tried } = await withPolicy(example("shell"));
  const run = (command) => tried("shell__run", { command });
  expect(await run("git   status && npm test 2>&1")).toBe("ran");
  for (const line of ["ls; make", "ls $(make)", "ls `make`", "ls\nmake", "X=1 ls"])
    expect(await run(line), line).toBe("approval_pending");
  for (const line of [
    "ls && git push --force",
    "sudo /usr/bin/git 'push' -f",
    "bash -c 'git push --force'",
    ["git", "push", "-f"],
  ])
    expect(await run(line), line).toBe("policy_denied");
  expect(await tried("db__drop")).toBe("ran");
});

test("amounts: fractions count, and what is no number is refused", async () => {
  const { tried } = await withPolicy(example("amounts"));
  const refund = (amount, fee) => tried("payments__refund", { amount, fee });
  expect([await refund(19.99), await refund(100), await refund(100.0000001), await refund(1000.01)]).toEqual([
    "ran",
    "ran",
    "approval_pending",
    "policy_denied",
  ]);
  for (const odd of [null, "5000", undefined, 1e300, [5000], { __extn: { fn: "decimal", arg: "1.0" } }])
    expect(await refund(odd)).toBe("check_failed");
  expect(await refund(1, 5.25)).toBe("ran");
  expect(await refund(2)).toBe("approval_pending");
});

test("comparisons, sums and products agree with arithmetic", async () => {
  const { node } = await withPolicy(
    forbid("context.input.a * context.input.b - 3 > context.input.c || context.input.a < -7"),
  );
  const quarter = fc.integer({ min: -40, max: 40 }).map((n) => n / 4);
  const agrees = fc.asyncProperty(quarter, quarter, quarter, async (a, b, c) => {
    const { decision } = await node.operator.call("explain", {
      agent: "coder",
      action: "shell__run",
      input: { a, b, c },
    });
    return decision === (a * b - 3 > c || a < -7 ? "deny" : "allow");
  });
  await fc.assert(agrees, { seed: 5, numRuns: 150 });
});

test("a null does not pass for an absent field", async () => {
  const { tried } = await withPolicy(example("branches") + forbid("context.input has n && context.input.n > 1"));
  expect(await tried("github__push_files", { branch: "feature/x" })).toBe("ran");
  expect(await tried("github__push_files", {})).toBe("policy_denied");
  expect(await tried("github__push_files", { branch: null })).toBe("check_failed");
  expect(await tried("shell__run", { n: null })).toBe("check_failed");
  await tried("web__fetch");
  expect(await tried("github__push_files", { branch: "feature/x" })).toBe("policy_denied");
});

test("office hours are local, and an audit-only rule only marks the entry", async () => {
  let now = Date.parse("2027-01-08T08:30:00Z");
  const { node, tried } = await withPolicy(example("office-hours"), {
    config: { policyTimeZone: "Europe/Paris" },
    now: () => now,
  });
  expect(await tried("db__drop")).toBe("ran");
  expect((await node.log({ action: "db__drop" })).at(-1).detail.notes).toEqual(["policy:friday-changes:audit-only"]);
  now = Date.parse("2027-01-08T16:00:00Z");
  expect(await tried("db__drop")).toBe("approval_pending");
});

test("a rule on an agent or role also holds for the agents that it starts", async () => {
  const { node, coder } = await withPolicy(`permit (principal, action, resource);
    forbid (principal == Agent::"coder", action == Action::"db__drop", resource);
    forbid (principal in Role::"leads", action, resource) when { action in Action::"shell__*" };`);
  const [lead, child] = [await node.agent("lead"), await node.agent("lead", { parent: coder.id })];
  expect([await attempt(lead, "db__drop"), await attempt(child, "db__drop")]).toEqual(["ran", "policy_denied"]);
  expect([await attempt(coder, "shell__run"), await attempt(lead, "shell__run")]).toEqual(["ran", "policy_denied"]);
});

test("a mistake is reported with its line, and changes nothing", async () => {
  const { node, tried } = await withPolicy(forbid('context.action == "db__drop"'));
  const mistakes = {
    [forbid("context.inptu.a")]: 'Did you mean "input"',
    [forbid("context.time.hours > 1")]: 'Did you mean "hour"',
    [forbid('principal in Role::"staf"')]: 'Did you mean "staff"',
    [forbid("true", '@level("advisry")')]: 'Did you mean "advisory"',
    [forbid("context.input.a > 0.5")]: "no fractions",
    "permit (principal, action, resource) when { false };": "cannot permit",
    "forbid (principal, action": "unexpected end",
  };
  for (const [text, hint] of Object.entries(mistakes)) {
    node.project.write("policy.cedar", `// é\r\n${text}`);
    const { message } = await refusal(node.operator.call("apply_config"));
    expect(message).toContain("policy.cedar:2:");
    expect(message).toContain(hint);
  }
  expect(await tried("db__drop")).toBe("policy_denied");
});

test("a path that climbs is caught in a field of any name, and other text is still seen as written", async () => {
  const { tried } = await withPolicy(`
    forbid (principal, action == Action::"files__write_file", resource) unless { context.input.job.target like "src/*" };
    forbid (principal, action == Action::"web__fetch", resource) unless { context.input.url like "https://a.example/open/*" };
    forbid (principal, action == Action::"db__drop", resource) when { context.input.sql like "*DROP*" };`);
  const write = (target) => tried("files__write_file", { job: { target } });
  expect(await write("src/my notes/../b.ts")).toBe("ran");
  expect(await write("src/my notes/../../.env")).toBe("policy_denied");
  expect(await tried("db__drop", { sql: "DROP/**/TABLE/**/t--/../../../../../x" })).toBe("policy_denied");
  expect(await tried("web__fetch", { url: "https://a.example/open/a%2eb" })).toBeNull();
  expect(await tried("web__fetch", { url: "https://a.example/open/%2E%2e/admin" })).toBe("policy_denied");
});

test("the examples bind a coding client's own tools, and text that is edited is not a path", async () => {
  const roles = { ...BASE.roles, staff: { allow: ["@host"] } };
  const { node } = await withPolicy(example("paths") + example("shell"), { config: { roles } });
  const at = (path) => `${node.kernel.config.folder}/${path}`;
  const rule = async (action, input) => (await node.operator.call("explain", { agent: "coder", action, input })).rule;
  const edit = (path) => rule("host__edit", { paths: [at(path)], old_string: "../util", new_string: "../lib/util" });
  expect(await edit("src/a.ts")).toBe("role:staff:allow:@host");
  expect(await edit("src/../package.json")).toBe("policy:write-inside-src");
  expect(await rule("host__read", { path: at("src/../.env") })).toBe("policy:no-env-files");
  expect(await rule("host__shell", { command: "ls && git  push -f" })).toBe("policy:no-force-push");
  expect(await rule("host__shell", { command: "cat .env" })).toBe("policy:unfamiliar-command");
});

test("the node lives on when V8 discards optimised code during a decision", () => {
  const { folder, env } = makeProject({ config: { policies: ["p.cedar"] }, files: { "p.cedar": forbid("false") } });
  const args = ["--allow-natives-syntax", join(import.meta.dirname, "discard-during-cedar.js")];
  expect(spawnSync(process.execPath, args, { cwd: folder, env })).toMatchObject({ status: 0, signal: null });
});

test("a rule on paths sees them under the names that servers give them", async () => {
  const { tried } = await withPolicy(forbid('context.path like "*.env"'));
  for (const name of ["filepath", "fileName", "file_name", "Path", "FILE_PATH", "workdir", "pathname", "dst"])
    expect(await tried("files__write_file", { [name]: "prod.env" }), name).toBe("policy_denied");
  expect(await tried("files__write_file", { uri: "file:///srv/prod.env" })).toBe("policy_denied");
  expect(await tried("files__write_file", { profile: "prod.env", content: "file:///srv/prod.env" })).toBe("ran");
});

test("a file that a failed save left empty does not lift its rules", async () => {
  const { node, tried } = await withPolicy(forbid("true"));
  node.project.write("policy.cedar", "");
  expect((await refusal(node.operator.call("apply_config"))).message).toContain("policy.cedar:1: The file is empty");
  expect(await tried("db__drop")).toBe("policy_denied");
});

test("a node starts on a policy file that has no rules yet", async () => {
  const { tried } = await withPolicy("");
  expect(await tried("db__drop")).toBe("ran");
});

test("curly quotes and another encoding are named, with their line", async () => {
  const { node } = await withPolicy(forbid("false"));
  const mistakeIn = async (content) => {
    node.project.write("policy.cedar", content);
    return (await refusal(node.operator.call("apply_config"))).message;
  };
  expect(await mistakeIn(`// é\n${forbid("context.action == “x”")}`)).toContain(":2: Cedar cannot read the “ here");
  expect(await mistakeIn(Buffer.from(forbid('context.path == "café"'), "latin1"))).toContain("not UTF-8");
});
