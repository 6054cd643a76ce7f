import { readdirSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { onBothStores } from "../support/postgres.ts";
import { ended, hasSandbox, linesOf, makeRepository, pending, soon, startPlan, statuses } from "../support/work.ts";

/** The live processes whose command line holds `mark`. */
const alive = (mark) =>
  readdirSync("/proc").filter((pid) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, "utf8").includes(mark);
    } catch {
      return false;
    }
  });

onBothStores("kill -9 of the node", (storeEnv) => {
  test("at seeded points loses no work and runs no finished task again", async () => {
    const project = makeRepository({ env: await storeEnv(), files: { shared: "" } });
    const starts = join(project.root, "starts");
    const ids = Array.from({ length: 9 }, (_, at) => `t${at}`);
    const tasks = ids.map((id, at) => ({
      id,
      // Appending shows any attempt that ran on top of another. Every third task conflicts with its like.
      prompt: `echo $AMBIT_TASK >>${starts}; echo begun >>${id}; sleep 0.1; echo ended >>${id}; ${at % 3 ? "" : `echo ${id} >>shared`}`,
      check: `grep -q ended ${id}`,
      needs: at % 3 ? [ids[at - 1]] : [],
    }));
    let node = await project.serve();
    const id = await startPlan(node, tasks);
    await soon(() => linesOf(starts)).not.toEqual([]);
    const startsWhenDone = new Map();
    const startsOf = (task) => linesOf(starts).filter((line) => line === task).length;
    const seed = Number(process.env.AMBIT_TEST_SEED ?? 6);
    for (const wait of fc.sample(fc.noBias(fc.integer({ min: 0, max: 350 })), { seed, numRuns: 6 })) {
      await sleep(wait);
      const finished = await node.operator.call("list_tasks", { status: ["succeeded"] });
      await node.stop("SIGKILL");
      for (const task of finished) if (!startsWhenDone.has(task.id)) startsWhenDone.set(task.id, startsOf(task.id));
      node = await project.serve();
    }
    const workflow = await ended(node, id);
    expect(workflow.error).toBeUndefined();
    for (const each of ids) expect(project.git("show", `${workflow.branch}:${each}`)).toBe("begun\nended");
    expect(project.git("show", `${workflow.branch}:shared`).split("\n").sort()).toEqual(["t0", "t3", "t6"]);
    expect(project.git("rev-list", "--count", `main..${workflow.branch}`)).toBe("9");
    for (const [task, count] of startsWhenDone) expect(startsOf(task)).toBe(count);
    expect((await node.log({ action: "run_task", outcome: "unknown" })).length).toBeGreaterThan(0);
    // An enclave's branch goes after its folder, and fsck takes a ref that vanishes under it for a broken one.
    await soon(() => node.operator.call("list_enclaves")).toEqual([]);
    expect(project.git("worktree", "list").split("\n")).toHaveLength(1);
    project.git("fsck", "--no-dangling");
  }, 120_000);
});

test("a crash during the check does not run the runner again, and clean-up runs for the run that died", async () => {
  const project = makeRepository();
  const [events, go] = [join(project.root, "events"), join(project.root, "go")];
  const first = await project.serve();
  const id = await startPlan(first, [
    {
      id: "a",
      prompt: `echo run >>${events}; touch a`,
      check: `echo check >>${events}; test -f ${go} || sleep 600`,
      cleanup: `echo clean >>${events}`,
    },
  ]);
  await soon(() => linesOf(events)).toEqual(["run", "check"]);
  await first.stop("SIGKILL");
  project.write("../go", "");
  // As a git that died with the machine leaves it.
  project.write(`.git/refs/heads/ambit/${id}.lock`, "");
  const second = await project.serve();
  expect((await ended(second, id)).status).toBe("succeeded");
  expect(linesOf(events)).toEqual(["run", "check", "clean", "check", "clean"]);
  expect(await second.log({ action: "clean_up_task" })).toMatchObject(
    [true, false].map((afterCrash) => ({ agent: "runner:sh", outcome: "succeeded", detail: { afterCrash } })),
  );
  await soon(() => second.log({ action: "remove_enclave" })).toMatchObject([{ detail: { keptOnBranch: null } }]);
});

test.each(hasSandbox ? ["sh", "boxed"] : ["sh"])(
  "a script (%s) that exits just before a crash is not run again",
  async (runner) => {
    const project = makeRepository();
    const go = join(project.root, "go");
    const first = await project.serve();
    const prompt = `echo waiting; until test -f ${go}; do sleep 0.02; done; cat ${go} >a`;
    const id = await startPlan(first, [{ id: "a", runner, prompt }]);
    const [{ id: task }] = await first.operator.call("list_tasks");
    await soon(async () => (await first.operator.call("task_output", { id: task })).output).toContain("waiting");
    process.kill(first.pid, "SIGSTOP");
    try {
      project.write("../draft", "first run");
      renameSync(join(project.root, "draft"), go);
      await soon(() => readdirSync(join(project.home, "runs", task))).toContain("1-1.done");
    } finally {
      await first.stop("SIGKILL");
    }
    project.write("../go", "second run");
    const { branch } = await ended(await project.serve(), id);
    expect(project.git("show", `${branch}:a`)).toBe("first run");
  },
);

test("a Planner that answers just before a crash is not asked again", async () => {
  const project = makeRepository({
    config: { runners: { plans: { command: "./plan.sh", sandbox: false } } },
    files: { "plan.sh": "#!/bin/sh\necho waiting >&2; until test -f ~/go; do sleep 0.02; done; cat ~/go\n" },
  });
  const plan = (file) => JSON.stringify({ tasks: [{ id: file, prompt: "-" }] });
  const first = await project.serve();
  const { id } = await first.operator.call("start_workflow", { goal: "Anything", runner: "plans" });
  const [{ id: task }] = await first.operator.call("list_tasks");
  await soon(async () => (await first.operator.call("task_output", { id: task })).output).toContain("waiting");
  process.kill(first.pid, "SIGSTOP");
  try {
    project.write("../draft", plan("first"));
    renameSync(join(project.root, "draft"), join(project.userHome, "go"));
    await soon(() => readdirSync(join(project.home, "runs", task))).toContain("1-1.done");
  } finally {
    await first.stop("SIGKILL");
  }
  project.write("../home/go", plan("second"));
  expect((await pending(await project.serve(), "plan")).input).toMatchObject({
    workflow: id,
    tasks: [{ id: "first" }],
  });
});

test.skipIf(process.platform !== "linux")(
  "a hard stop ends every process, holds the work, and a resume finishes it",
  async () => {
    const project = makeRepository();
    const node = await project.start();
    const [mark, go] = [`600.${process.pid}`, join(project.root, "go")];
    const stubborn = `sh -c 'trap "" TERM; sleep ${mark}'`;
    const prompt = `test -f ${go} && exec touch $AMBIT_TASK; trap "" TERM; ${stubborn} & (setsid ${stubborn} &); env -i setsid ${stubborn} & wait`;
    const runners = hasSandbox ? ["sh", "boxed"] : ["sh"];
    const id = await startPlan(
      node,
      runners.map((runner) => ({ id: runner, runner, prompt })),
    );
    await soon(() => alive(`sleep\0${mark}`).length).toBe(3 * runners.length);
    const credentials = () =>
      node.kernel.store.db
        .selectFrom("credentials")
        .select("revoked_at")
        .where("agent", "like", "runner:%")
        .where("token_hash", "is not", null)
        .execute();

    await node.operator.call("halt");
    await soon(() => alive(mark)).toEqual([]);
    const waits = async () =>
      (await node.operator.call("get_workflow", { id })).active.map(
        ({ status, waiting }) => `${status} ${waiting?.message}`,
      );
    await soon(waits).toEqual(runners.map(() => expect.stringMatching(/^queued Dry run/)));
    expect(await credentials()).toEqual(runners.map(() => ({ revoked_at: expect.any(Number) })));

    project.write("../go", "");
    await node.operator.call("resume");
    expect(await ended(node, id)).toMatchObject({ status: "succeeded" });
  },
);

test("a pause lets runs finish and starts none; a run, an agent and a workflow can each be killed", async () => {
  const project = makeRepository({ config: { runners: { other: { command: "sh", sandbox: false } } } });
  const node = await project.start();
  const events = join(project.root, "events");
  const hangs = (id, runner) => ({
    id,
    runner,
    prompt: `touch ${id}; echo ${id} >>${events}; sleep 600`,
    cleanup: `echo clean ${id} >>${events}`,
  });
  const id = await startPlan(node, [
    ...[hangs("a", "sh"), hangs("b", "other"), hangs("c", "sh")],
    { id: "slow", prompt: `echo slow >>${events}; until test -f ${join(project.root, "go")}; do sleep 0.02; done` },
    { id: "next", prompt: `echo next >>${events}`, needs: ["slow"] },
  ]);
  const view = () => node.operator.call("get_workflow", { id });
  await soon(() => linesOf(events).sort()).toEqual(["a", "b", "c", "slow"]);
  await node.operator.call("pause");
  project.write("../go", "");
  await soon(async () => (await view()).active.find(({ title }) => title === "next")?.waiting?.code).toBe("paused");

  await node.operator.call("kill_tasks", { id: (await view()).tasks[0].tasks[0] });
  expect((await project.cli(["task", "kill", "--agent", "runner:other", "--json"])).json().killed).toHaveLength(1);
  await soon(async () => statuses(await view())).toEqual({
    a: "failed",
    b: "failed",
    c: "running",
    slow: "done",
    next: "running",
  });
  expect(await (await node.operator.http(`/workflows/${id}/cancel`, { body: {} })).json()).toMatchObject({
    status: "cancelled",
  });
  await soon(async () => (await view()).active).toEqual([]);
  expect(linesOf(events).slice(4).sort()).toEqual(["clean a", "clean b", "clean c"]);
  const { id: enclaveId } = (await node.operator.call("list_enclaves")).find(({ name }) => name === "c");
  expect(
    project.git(
      "ls-tree",
      "--name-only",
      (await node.operator.call("destroy_enclave", { enclaveId })).keptOnBranch,
      "c",
    ),
  ).toBe("c");
});
