import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { startModelServer } from "../support/model-server.ts";
import { onBothStores } from "../support/postgres.ts";
import { ROOT } from "../support/programs.ts";
import { makeProject, refusal } from "../support/project.ts";
import { ended, hasSandbox, makeRepository, pending, SHELLS, soon, startPlan, statuses } from "../support/work.ts";

const lastLine = ({ stdout }) => JSON.parse(stdout.trim().split("\n").at(-1));
const write = (path, text) => ({ calls: [{ name: "work_write", input: { path, text } }] });

describe.skipIf(!hasSandbox)("from a goal", () => {
  test("parallel tasks, one repaired and two in conflict, merge into a branch that passes the repository's tests", async () => {
    const passes = (expression) => `node -e 'assert(${expression})'`;
    const plan = {
      check: "node test.js",
      tasks: [
        { id: "double", prompt: "Export double.", check: passes('require("./index.js").double(2) === 4') },
        { id: "half", prompt: "Export half.", check: passes('require("./index.js").half(2) === 1') },
        { id: "limit", prompt: "Set the limit.", check: passes('require("./limit.js") === 100') },
      ],
    };
    const lines = { double: "exports.double = (n) => n * 2;\n", half: "exports.half = (n) => n / 2;\n" };
    const working = new Set();
    const server = await startModelServer(async ({ prompt, turn, last }) => {
      if (prompt.includes("You are the Planner")) {
        const cyclic = { tasks: [{ id: "a", prompt: "-", needs: ["a"] }] };
        return `Here it is.\n\`\`\`json\n${JSON.stringify(prompt.includes("in a cycle: a -> a") ? plan : cyclic)}\n\`\`\``;
      }
      if (prompt.includes("conflict markers")) {
        if (turn === 0) return { calls: [{ name: "work_read", input: { path: "index.js" } }] };
        return turn === 1 && last.includes("<<<<<<<") ? write("index.js", lines.double + lines.half) : "Resolved.";
      }
      if (turn > 0) return "Done.";
      // None is answered until all three are under way.
      working.add(prompt.slice(0, 12));
      await soon(() => working.size).toBe(3);
      if (prompt.startsWith("Set"))
        return write("limit.js", `module.exports = ${prompt.includes("not accepted") ? 100 : 10};\n`);
      return write("index.js", prompt.includes("double") ? lines.double : lines.half);
    });
    const project = makeRepository({
      config: { models: { default: server.model("anthropic") } },
      files: {
        "index.js": "",
        "test.js": 'for (const f of Object.values(require("./index.js"))) require("assert")(f(0) === 0);\n',
      },
    });
    project.write("index.js", "// Not committed.\n");
    const node = await project.start();

    const result = await project.cli(["run", "Add arithmetic and a limit", "--yes", "--json"]);
    const { id, status, branch } = lastLine(result);
    expect([result.code, status], result.stderr).toEqual([0, "succeeded"]);
    expect(project.git("show", `${branch}:index.js`)).toBe((lines.double + lines.half).trim());
    const runs = await node.operator.call("list_tasks", { group: id });
    expect(
      runs
        .filter(({ attempt }) => attempt === 2)
        .map(({ title }) => title)
        .sort(),
    ).toEqual(["limit", "planner"]);
    expect((await ended(node, id)).tasks.map(({ repairs }) => repairs).sort()).toEqual([0, 0, 1]);
    expect([project.git("status", "--porcelain"), project.git("rev-list", "--count", "HEAD", branch)]).toEqual([
      "M index.js",
      "4",
    ]);
    await soon(() => project.git("branch", "--format=%(refname:short)")).toBe(`${branch}\nmain`);
    expect(project.git("worktree", "list").split("\n")).toHaveLength(1);

    project.git("checkout", "--force", branch);
    execFileSync("sh", ["-ec", [plan.check, ...plan.tasks.map(({ check }) => check)].join("\n")], {
      cwd: project.folder,
    });
  }, 90_000);

  test("the example does the same with no key", () => {
    const { env } = makeProject();
    const output = execFileSync(process.execPath, [join(ROOT, "examples/workflow/demo.js")], {
      env,
      encoding: "utf8",
      stdio: "pipe",
    });
    expect(output).toMatch(/succeeded: 3 of 3[\s\S]*All tests pass[\s\S]*Approved +merge/);
  }, 90_000);
});

onBothStores("a plan", (storeEnv) => {
  test("waits for a person to approve it and each merge, and says why a commit exists", async () => {
    const config = {
      sources: { docs: { path: "docs", readers: ["staff"] } },
      roles: { staff: {} },
      agents: { coder: { roles: ["staff"] } },
      runners: { sh: { ...SHELLS.sh, agent: "coder" } },
    };
    const project = makeRepository({ config, files: { "docs/rules.md": "# Rules\n" }, env: await storeEnv() });
    const node = await project.start();
    const read = `node -e 'fetch(process.env.AMBIT_URL + "/api/actions/read_source", {method: "POST", body: "{\\"path\\":\\"docs/rules.md\\"}", headers: {"content-type": "application/json", authorization: "Bearer " + process.env.AMBIT_TOKEN}})'`;
    const tasks = [
      { id: "first", prompt: `${read}; echo one >a`, check: "test -f a" },
      { id: "second", prompt: "cp a b", needs: "first" },
      { id: "third", prompt: "cp b c", needs: ["second"] },
    ];
    const id = await startPlan(node, tasks, { approve: false, goal: "Copy things" });
    const plan = await pending(node, "plan");
    expect(await node.operator.call("list_tasks")).toEqual([]);
    await node.operator.call("approve", { id: plan.id });
    const merge = await pending(node, "merge");
    expect(merge.input).toMatchObject({ task: "first", files: ["a"], diff: expect.stringContaining("+one") });
    expect(project.git("rev-parse", `ambit/${id}`)).toBe(project.git("rev-parse", "main"));
    await node.operator.call("approve", { id: merge.id });
    await node.operator.call("deny", { id: (await pending(node, "merge")).id, reason: "Not now." });

    const workflow = await ended(node, id);
    expect(statuses(workflow)).toEqual({ first: "done", second: "failed", third: "skipped" });
    expect(workflow.error).toMatchObject({ code: "merge_denied", message: expect.stringContaining("Not now.") });
    expect(project.git("show", `${workflow.tasks[1].commit}:b`)).toBe("one");
    expect((await project.cli(["why", workflow.branch, "--json"])).json()).toMatchObject({
      goal: "Copy things",
      agent: "coder",
      matchesRecord: true,
      checks: ["test -f a"],
      approvals: [
        { of: "plan", item: plan.id },
        { of: "merge", by: "operator", item: merge.id },
      ],
      documents: [{ path: "docs/rules.md", digest: expect.any(String) }],
    });
    project.write("forged", "x");
    project.git("add", "forged");
    project.git("commit", "-C", workflow.branch);
    expect((await project.cli(["why", "HEAD"])).stdout).toContain("NOT the change");
    expect(await node.operator.call("work_stats")).toMatchObject({ workflows: { failed: 1 }, activeAgents: 0 });
  });

  test("that fails is named in the inbox, and a retry runs only what is left", async () => {
    const project = makeRepository({ env: await storeEnv() });
    const node = await project.start();
    const [ready, count] = [join(project.root, "ready"), join(project.root, "count")];
    const id = await startPlan(node, [
      { id: "good", prompt: `echo x >>${count}; touch good` },
      { id: "bad", prompt: "touch bad", check: `test -f ${ready}`, attempts: 2 },
      { id: "after", prompt: "touch after", needs: ["good", "bad"] },
    ]);
    expect(statuses(await ended(node, id))).toEqual({ good: "done", bad: "failed", after: "skipped" });
    const failure = await pending(node, "workflow-failure");
    expect(failure.input).toMatchObject({ code: "check_failed", failed: [{ task: "bad" }] });
    project.write("../ready", "");
    await node.operator.call("approve", { id: failure.id });
    const { status, branch } = await ended(node, id);
    expect([status, readFileSync(count, "utf8")]).toEqual(["succeeded", "x\n"]);
    expect(project.git("diff", "--name-only", "main", branch)).toBe("after\nbad\ngood");
  });
});

test.each([
  ["overwrites it", "unresolved_conflict", (id) => ({ prompt: `echo ${id} >owner` })],
  ["fails together with it", "check_failed", (id) => ({ prompt: `touch ${id}.owner`, check: "test -f *.owner" })],
])("a change does not land beside another if it %s", async (_, code, task) => {
  const project = makeRepository();
  const node = await project.start();
  const workflow = await ended(
    node,
    await startPlan(
      node,
      ["a", "b"].map((id) => ({ id, attempts: 1, ...task(id) })),
    ),
  );
  expect([Object.values(statuses(workflow)).sort(), workflow.error.code]).toEqual([["done", "failed"], code]);
  expect(project.git("rev-list", "--count", `main..${workflow.branch}`)).toBe("1");
});

test("an Arbiter approves the plan, a Reviewer sends a change back, and an Archivist sums up", async () => {
  const answers = (script) => ({ command: "sh", args: ["-c", script], sandbox: false });
  const runners = {
    arbiter: answers(`echo '{"approve": true}'`),
    reviewer: answers(
      `grep -q polite note && echo '{"approve": true}' || echo '{"approve": false, "reason": "polite"}'`,
    ),
    archivist: answers("grep -o ambit/.... | head -1"),
  };
  const project = makeRepository({
    config: { runners, workflows: { arbiter: "arbiter", reviewer: "reviewer", archivist: "archivist" } },
  });
  const node = await project.start();
  const id = await startPlan(node, [{ id: "note", prompt: 'cat "${AMBIT_FEEDBACK_FILE:-README.md}" >note' }], {
    approve: false,
  });
  const merge = await pending(node, "merge");
  expect(merge.input.diff).toContain("polite");
  await node.operator.call("approve", { id: merge.id });
  expect(await ended(node, id)).toMatchObject({
    status: "succeeded",
    summary: `ambit/${id.slice(0, 4)}\n`,
    tasks: [{ repairs: 1 }],
  });
  const { approvals } = await node.operator.call("explain_commit", { commit: `ambit/${id}` });
  expect(approvals.map(({ how }) => how)).toEqual(["arbiter", "review", "inbox"]);
});

test("the branch is not moved under a checkout, and a commit made on it by hand is kept", async () => {
  const project = makeRepository();
  const node = await project.start();
  const id = await startPlan(node, [{ id: "a", prompt: "touch a" }], { approve: false });
  await node.operator.call("approve", { id: (await pending(node, "plan")).id });
  project.git("checkout", `ambit/${id}`);
  project.write("mine", "x");
  project.git("add", "mine");
  project.git("commit", "-m", "By hand");
  for (const _ of ["before the commit was seen", "rebased"])
    await node.operator.call("approve", { id: (await pending(node, "merge")).id });
  await soon(async () => (await node.operator.call("get_workflow", { id })).tasks[0].error?.code).toBe(
    "branch_checked_out",
  );
  expect([project.git("status", "--porcelain"), existsSync(project.path("a"))]).toEqual(["", false]);
  project.git("checkout", "main");
  expect(project.git("diff", "--name-only", "main", (await ended(node, id)).branch)).toBe("a\nmine");
});

test("a Planner that never gives a usable plan ends in a named failure", async () => {
  const node = await makeRepository({ config: { runners: { mute: { command: "true", sandbox: false } } } }).start();
  const { id } = await (
    await node.operator.http("/goals", { body: { goal: "Broken \ud800 text", runner: "mute" } })
  ).json();
  expect(await ended(node, id)).toMatchObject({ status: "failed", error: { code: "bad_answer" } });
  expect((await pending(node, "workflow-failure")).input.message).toContain("tasks: this is required");
  expect(await node.operator.call("list_tasks")).toMatchObject([{ attempt: 3 }]);
});

test("a runner that is not executable is named at once", async () => {
  const config = { runners: { plain: { command: "./plain", sandbox: false } } };
  const node = await makeRepository({ config, files: { plain: "true" } }).start();
  const id = await startPlan(node, [{ id: "a", runner: "plain", prompt: "Work." }]);
  expect((await ended(node, id)).error.code).toBe("runner_missing");
});

test("bad plans and folders get a clear message, and start nothing", async () => {
  const project = makeRepository();
  const node = await project.start();
  const refused = async (text) =>
    (await refusal(node.operator.call("start_workflow", { planFile: { name: "plan.yaml", text } }))).message;
  const task = (id, more = "") => `  - id: ${id}\n    prompt: p\n    runner: sh\n${more && `    ${more}\n`}`;
  expect(await refused(`tasks:\n${task("a", "needs: b")}${task("b", "needs: [a]")}`)).toBe(
    "plan.yaml:5: These tasks need each other in a cycle: a -> b -> a",
  );
  expect(await refused(`tasks:\n${task("build")}${task("b", "needs: biuld")}`)).toMatch(
    /:8: Unknown task "biuld". Did you mean "build"/,
  );
  expect(await refused(`tasks:\n${task("a")}${task("a")}`)).toMatch(/:5: Two tasks/);
  expect(await refused(`tasks:\n${task("a", "chek: x")}`)).toMatch(/Did you mean "check"/);
  expect(await refused("tasks: [{id: a, prompt: p, runner: shh}]")).toMatch(/Did you mean "sh"/);
  expect(await refused("tasks: [{id: a, prompt: p}]")).toMatch(/No runner is chosen/);
  expect([await node.operator.call("list_workflows"), project.git("branch")]).toEqual([[], "* main"]);
  expect((await project.cli(["run"])).code).toBe(2);

  const plain = makeProject({ config: { runners: SHELLS } });
  await plain.start();
  expect(await plain.cli(["run", "Do it"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("is not in a git repository"),
  });
  execFileSync("git", ["init", "-q"], { cwd: plain.folder, env: plain.env, stdio: "ignore" });
  expect(await plain.cli(["run", "Do it"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("has no commits"),
  });
});

test("numbers in a plan stay as they were typed", async () => {
  const node = await makeRepository().start();
  const text =
    "tasks:\n- { id: 1.1, prompt: true }\n- { id: 1.10, title: 2.0, prompt: true, needs: 1.1 }\n- { id: 007, prompt: true, needs: [1.10] }";
  const { id } = await node.operator.call("start_workflow", { planFile: { name: "plan.yaml", text }, runner: "sh" });
  expect((await node.operator.call("get_workflow", { id })).tasks).toMatchObject([
    { id: "1.1" },
    { id: "1.10", title: "2.0", needs: ["1.1"] },
    { id: "007", needs: ["1.10"] },
  ]);
});

test("a plan that YAML or a shell would misread is refused, with the cause", async () => {
  const node = await makeRepository().start();
  for (const [lines, cause] of [
    ["prompt: a\n  check: ! grep TODO api.js", "would drop the !"],
    ["prompt: Fix issue #12 in the parser", "would end this text at the #"],
    ["prompt: Fix: the parser", "put it in quotes"],
    ["prompt: a\n  check: npm\u00a0test", "no-break space"],
  ]) {
    const planFile = { name: "plan.yaml", text: `tasks:\n- id: a\n  ${lines}\n` };
    await expect(node.operator.call("start_workflow", { planFile, runner: "sh" })).rejects.toThrow(cause);
  }
});

test("a long plan is read like a short one", async () => {
  const node = await makeRepository().start();
  const text = `tasks:\n${Array.from({ length: 1500 }, (_, n) => `- { id: t${n}, prompt: "true" }\n`).join("")}`;
  const start = (more) =>
    node.operator.call("start_workflow", { planFile: { name: "plan.yaml", text: text + more }, runner: "sh" });
  expect((await start("")).total).toBe(1500);
  await expect(start("- { id: last }")).rejects.toThrow("plan.yaml:1502: tasks.1500.prompt: this is required");
});
