import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { movableClock, refusal } from "../support/project.ts";
import { ended, makeRepository, pending, soon, startPlan, statuses } from "../support/work.ts";

const withPolicy = (policy) => makeRepository({ config: { policies: ["p.cedar"] }, files: { "p.cedar": policy } });

/** The runner `asks` runs as an agent whose role asks for these actions. */
const withAsk = (...ask) =>
  makeRepository({
    config: {
      roles: { careful: { ask } },
      agents: { coder: { roles: ["careful"] } },
      runners: { asks: { command: "sh", sandbox: false, agent: "coder" } },
    },
  });

const outcomes = async (node, action) => (await node.log({ action })).map(({ outcome }) => outcome);

test("approving a launch for the run also starts those of its workflow that were already held", async () => {
  const node = await withAsk("run_task").start();
  const plan = (...ids) => ids.map((id) => ({ id, runner: "asks", prompt: `touch ${id}` }));
  const [id, other] = [await startPlan(node, plan("a", "b", "c")), await startPlan(node, plan("d"))];
  const held = () => node.operator.call("list_inbox");
  await soon(held).toHaveLength(4);
  await node.operator.call("approve", { id: (await held()).find(({ input }) => input.group === id).id, scope: "run" });
  expect(await ended(node, id)).toMatchObject({ status: "succeeded", done: 3 });
  expect(await held()).toMatchObject([{ input: { group: other } }]);
});

test("a policy forbids a launch, and neither the runner nor its clean-up step runs", async () => {
  const project = withPolicy(
    '@id("no-deploys") forbid (principal, action == Action::"run_task", resource) when { context.input.prompt like "*deploy*" };',
  );
  const node = await project.start();
  const ran = join(project.root, "ran");
  const tasks = [
    { id: "bad", prompt: `touch ${ran} # deploy`, cleanup: `touch ${ran}` },
    { id: "good", prompt: "touch good" },
  ];
  const workflow = await ended(node, await startPlan(node, tasks));
  expect(statuses(workflow)).toEqual({ bad: "failed", good: "done" });
  expect(existsSync(ran)).toBe(false);
  expect(await node.log({ action: "run_task", outcome: "denied" })).toMatchObject([
    { agent: "runner:sh", kind: "agent", rule: "policy:no-deploys" },
  ]);
  expect((await outcomes(node, "run_task")).sort()).toEqual(["denied", "started", "succeeded"]);
});

test("a policy forbids a merge by its files", async () => {
  const project = withPolicy(
    'forbid (principal, action == Action::"merge_task", resource) when { context.input.files.contains("LICENSE") };',
  );
  const node = await project.start();
  const tasks = ["LICENSE", "notes"].map((id) => ({ id, prompt: `echo x >${id}` }));
  const workflow = await ended(node, await startPlan(node, tasks));
  expect(statuses(workflow)).toEqual({ LICENSE: "failed", notes: "done" });
  expect(project.git("diff", "--name-only", "main", workflow.branch)).toBe("notes");
});

test("an ask holds a launch and a merge through a crash, and each then happens once", async () => {
  const project = withAsk("@tasks");
  let node = await project.serve();
  const id = await startPlan(node, [{ id: "a", runner: "asks", prompt: "echo once >>a" }]);
  for (const action of ["run_task", "merge_task"]) {
    const item = await pending(node, "call");
    expect(item).toMatchObject({ action, agent: "coder" });
    await node.stop("SIGKILL");
    node = await project.serve();
    expect(await outcomes(node, action)).not.toContain("started");
    await node.operator.call("approve", { id: item.id });
  }
  const { status, branch } = await ended(node, id);
  expect([status, project.git("show", `${branch}:a`)]).toEqual(["succeeded", "once"]);
  for (const action of ["run_task", "merge_task"])
    expect((await outcomes(node, action)).filter((each) => each !== "pending")).toEqual(["started", "succeeded"]);
});

test("a crash between a launch's ask and the task noting it does not ask twice", async () => {
  const project = withAsk("run_task");
  // Dies once the ask is durable, before anything else is committed.
  const script = `import { startNode } from ${JSON.stringify(new URL("../../dist/index.js", import.meta.url))};
    const { kernel } = await startNode({ configFile: "ambit.yaml", env: process.env, port: 0 });
    kernel.changes.on("inbox", () => process.kill(process.pid, "SIGKILL"));
    const input = { plan: { tasks: [{ id: "a", runner: "asks", prompt: "true" }] }, approve: true };
    await kernel.gate.call({ as: { credential: "operator" }, action: "start_workflow", input, via: "test" });`;
  project.write("../crash.mjs", script);
  const options = { cwd: project.folder, env: project.env, timeout: 60_000 };
  expect(spawnSync(process.execPath, ["../crash.mjs"], options).signal).toBe("SIGKILL");
  const node = await project.start();
  await soon(async () => (await node.operator.call("list_tasks"))[0].waiting?.code).toBe("approval_pending");
  const items = await node.operator.call("list_inbox");
  expect(items).toMatchObject([{ action: "run_task", input: { launch: 1 } }]);
  await node.operator.call("approve", { id: items[0].id });
  expect((await ended(node, (await node.operator.call("list_workflows"))[0].id)).status).toBe("succeeded");
});

test("a held launch ends with a denial, a cancellation or its expiry", async () => {
  const clock = movableClock();
  const node = await withAsk("run_task").start({ now: clock.now });
  const hold = async () => {
    const id = await startPlan(node, [{ id: "a", runner: "asks", prompt: "true" }]);
    await soon(async () => (await node.operator.call("get_workflow", { id })).active[0].waiting?.code).toBe(
      "approval_pending",
    );
    return id;
  };
  const denied = await hold();
  await node.operator.call("deny", { id: (await pending(node, "call")).id, reason: "Not today" });
  expect((await ended(node, denied)).error.message).toContain("Not today");

  await node.operator.call("cancel_workflow", { id: await hold() });
  expect((await node.operator.call("list_inbox")).filter(({ kind }) => kind === "call")).toEqual([]);

  const forgotten = await hold();
  clock.advance(2 * 3_600_000);
  expect((await ended(node, forgotten)).error.code).toBe("approval_expired");
  expect(await outcomes(node, "run_task")).not.toContain("started");
});

test.each(["sh", "writes"])("after confidential reading, an unconfined launch (%s) asks", async (runner) => {
  const project = makeRepository({
    config: {
      sources: { plans: { path: "plans", readers: ["lead"], labels: ["confidential"] } },
      roles: { lead: {} },
      agents: { reader: { roles: ["lead"] } },
      runners: { reads: { command: "sh", sandbox: false, agent: "reader" }, writes: { command: "sh", write: ["out"] } },
    },
    files: { "plans/next.md": "Secret." },
  });
  const node = await project.start();
  const read = `node -e 'fetch(process.env.AMBIT_URL + "/api/actions/read_source", {method: "POST", body: JSON.stringify({path: "plans/next.md"}), headers: {authorization: "Bearer " + process.env.AMBIT_TOKEN}})'`;
  await startPlan(node, [
    { id: "read", runner: "reads", prompt: read },
    { id: "send", runner, prompt: "true", needs: ["read"] },
  ]);
  expect(await pending(node, "call")).toMatchObject({
    input: { title: "send", confined: false },
    reasons: [{ rule: "label:confidential" }],
  });
});

test("nobody can call a launch or a merge, whatever they are granted", async () => {
  const node = await makeRepository({
    config: { roles: { all: { allow: ["*"] } }, agents: { a: { roles: ["all"] } } },
  }).start();
  const names = { task: "t", title: "", origin: "", group: "", runner: "sh", prompt: "true" };
  const calls = {
    run_task: { ...names, confined: true, commands: [], checkOnly: false, attempt: 1, launch: 1 },
    merge_task: { workflow: "w", task: "t", branch: "main", commit: "HEAD", files: [] },
  };
  for (const caller of [node.operator, await node.agent("a")])
    for (const [action, input] of Object.entries(calls))
      expect((await refusal(caller.call(action, input))).code).toBe("wrong_surface");
});
