import { once } from "node:events";
import { cpSync, existsSync, readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { initdb, ON_SQLITE, startPostgres } from "../support/postgres.ts";
import { makeProject, refusal } from "../support/project.ts";
import { ended, hasSandbox, linesOf, makeRepository, pending, SHELLS, soon, startPlan } from "../support/work.ts";

/** In a prompt: the name of the machine that runs it. */
const MACHINE = '$(cat "$HOME/name")';

describe.skipIf(!initdb)("workers", { timeout: 120_000 }, () => {
  let postgres;
  beforeAll(async () => {
    postgres = await startPostgres();
  });
  afterAll(() => postgres?.remove());

  /** A node that runs no task itself, and a bare repository. Each machine has its own clone, state folder and process. */
  async function startCluster(runners = {}) {
    const env = { AMBIT_DATABASE_URL: await postgres.newDatabase() };
    const config = { runners, tasks: { remote: "origin", workersOnly: true } };
    const project = makeRepository({ config, env, files: { shared: "" } });
    const remote = join(project.root, "remote.git");
    project.git("clone", "--bare", ".", remote);
    project.git("remote", "add", "origin", remote);
    const node = await project.start();
    const machine = (name) => {
      const clone = makeProject({ env });
      project.git("clone", remote, clone.folder);
      clone.write("../home/name", name);
      cpSync(join(project.home, "master.key"), join(clone.home, "master.key"));
      return clone;
    };
    const worker = async (clone, slots = 4) => {
      const child = clone.spawn(["worker", "--slots", String(slots)]);
      child.stderr.resume();
      onTestFinished(() => void child.kill("SIGCONT"));
      const [line] = await Promise.race([once(createInterface(child.stdout), "line"), child.exited]);
      expect(line).toContain("taking tasks");
      return child;
    };
    const refs = (pattern) => project.git("--git-dir", remote, "for-each-ref", "--format=%(refname)", pattern);
    return { project, node, remote, machine, worker, refs, file: (name) => join(project.root, name) };
  }

  test("share a plan's tasks under one set of rules, and the merged branch reaches the user's repository", async () => {
    const { project, node, remote, machine, worker, refs, file } = await startCluster({
      single: { ...SHELLS.sh, concurrency: 1 },
    });
    const machines = [machine("a"), machine("b")];
    await Promise.all(machines.map((each) => worker(each, 1)));
    project.write("unpushed", "local");
    project.git("add", "unpushed");
    project.git("commit", "-m", "Not pushed");
    expect((await refusal(startPlan(node, [{ id: "t", prompt: "true" }]))).code).toBe("unpushed");
    expect(refs("refs/ambit")).toBe("");
    // It is pushed now, and a colleague has built on it, so no branch there is at a commit that this clone has.
    project.git("push", "origin", "HEAD:refs/heads/topic");
    const later = project.git(
      "--git-dir",
      remote,
      "-c",
      "user.name=t",
      "-c",
      "user.email=t@example.org",
      "commit-tree",
      "-p",
      "topic",
      "-m",
      "Later",
      "topic^{tree}",
    );
    project.git("--git-dir", remote, "update-ref", "refs/heads/topic", later);
    project.write("README.md", "Not committed.");
    const meet = (id) => ({
      id,
      prompt: `echo ${MACHINE} >>${file("met")}; until [ $(wc -l <${file("met")}) -ge 2 ]; do sleep 0.02; done; echo ${id} >>shared`,
      check: `grep -q ${id} shared`,
    });
    const alone = (id) => ({
      id,
      runner: "single",
      needs: ["x", "y"],
      prompt: `echo in >>${file("turns")}; sleep 0.3; touch ${id}; echo out >>${file("turns")}`,
      check: `test -f ${id}`,
    });
    const last = { id: "last", runner: hasSandbox ? "boxed" : "sh", needs: ["p", "q"], prompt: "cat unpushed >last" };
    const workflow = await ended(node, await startPlan(node, [meet("x"), meet("y"), alone("p"), alone("q"), last]));
    const { branch, error } = workflow;
    expect(error).toBeUndefined();
    expect(linesOf(file("met")).slice(0, 2).sort()).toEqual(["a", "b"]);
    expect(linesOf(file("turns"))).toEqual(["in", "out", "in", "out"]);
    expect(project.git("show", `${branch}:shared`).split("\n").sort()).toEqual(["x", "y"]);
    expect(project.git("show", `${branch}:last`)).toBe("local");
    expect(project.git("ls-remote", "origin", branch)).toContain(project.git("rev-parse", branch));
    expect(project.git("status", "--short")).toBe("M README.md");
    expect((await project.cli(["why", branch, "--json"])).json()).toMatchObject({ task: "last", matchesRecord: true });
    expect(existsSync(join(project.home, "enclaves"))).toBe(false);
    await soon(() => machines.flatMap(({ home }) => readdirSync(join(home, "enclaves")))).toEqual([]);
    expect(refs("refs/heads/ambit")).toBe(`refs/heads/${branch}`);
    expect(refs("refs/ambit").split("\n")).toEqual([`refs/ambit/commits/base/${workflow.base}`]);
  });

  test("a killed worker's tasks are taken over, and one that had finished is only checked again", async () => {
    const { project, node, machine, worker, file } = await startCluster();
    const first = await worker(machine("a"));
    const [note, hangOnA] = [
      (what) => `echo ${what} ${MACHINE} >>${file("events")}`,
      `[ ${MACHINE} = b ] || sleep 600`,
    ];
    const id = await startPlan(node, [
      { id: "half", prompt: `echo ${MACHINE} >>half; ${note("half")}; ${hangOnA}` },
      { id: "whole", prompt: `echo ${MACHINE} >>whole`, check: `${note("check")}; ${hangOnA}; test -f whole` },
    ]);
    await soon(() => linesOf(file("events")).sort()).toEqual(["check a", "half a"]);
    await worker(machine("b"));
    await first.stop("SIGKILL");
    const { branch, status } = await ended(node, id);
    expect(status).toBe("succeeded");
    expect(["half", "whole"].map((name) => project.git("show", `${branch}:${name}`))).toEqual(["b", "a"]);
    expect(await node.log({ action: "run_task", outcome: "unknown" })).toHaveLength(2);
  });

  test("the late result of a worker that was given up for dead is refused", async () => {
    const { project, node, machine, worker, file } = await startCluster();
    const a = machine("a");
    const frozen = await worker(a);
    const prompt = `echo $AMBIT_TOKEN >${file("token")}-${MACHINE}; until test -f ${file("go")}; do sleep 0.02; done; echo ${MACHINE} >result`;
    const id = await startPlan(node, [{ id: "t", prompt }], { approve: false });
    await node.operator.call("approve", { id: (await pending(node, "plan")).id });
    await soon(() => linesOf(file("token-a"))).toHaveLength(1);
    await worker(machine("b"));
    // Frozen between two of its transactions, so that the test need not wait for PostgreSQL to end one.
    const busy = "select 1 from pg_stat_activity where xact_start is not null and pid <> pg_backend_pid()";
    await soon(async () => {
      frozen.kill("SIGSTOP");
      const free = (await postgres.query(busy)).rowCount === 0;
      if (!free) frozen.kill("SIGCONT");
      return free;
    }).toBe(true);
    // Stands for thirty seconds of silence.
    await node.kernel.commit(({ db }) =>
      db.updateTable("processes").set({ seen_at: 0 }).where("pid", "=", frozen.pid).execute(),
    );
    await soon(() => linesOf(file("token-b"))).toHaveLength(1);
    expect((await node.as(linesOf(file("token-a"))[0]).http("/api/actions/whoami", { body: {} })).status).toBe(401);
    project.write("../go", "");
    const merge = await pending(node, "merge");
    const [task] = readdirSync(join(a.home, "runs"));
    await soon(() => readdirSync(join(a.home, "runs", task))).toContain("1-1.done");
    frozen.kill("SIGCONT");
    await soon(() => readdirSync(join(a.home, "runs"))).toEqual([]);
    expect(project.git("ls-remote", "origin", `ambit/enclave/${task}`)).toContain(merge.input.commit);
    await node.operator.call("approve", { id: merge.id });
    const { branch } = await ended(node, id);
    expect(project.git("show", `${branch}:result`)).toBe("b");
    expect(await node.log({ action: "run_task", outcome: "succeeded" })).toHaveLength(1);
    await soon(() => readdirSync(join(a.home, "enclaves"))).toEqual([]);
    expect(project.git("-C", a.folder, "log", "--format=%s", "--glob=refs/ambit/kept")).toContain("Keep the files");
  });

  test("a task outwaits a remote that is away without running again, and failed work stays on the remote", async () => {
    const { project, node, remote, machine, worker, refs, file } = await startCluster();
    await worker(machine("a"));
    const prompt = `echo run >>${file("runs")}; touch made; mv ${remote} ${file("away")}`;
    const id = await startPlan(node, [{ id: "t", prompt, check: "false", attempts: 1 }]);
    await soon(async () => (await node.operator.call("list_tasks"))[0].waiting?.code).toBe("remote_unavailable");
    renameSync(file("away"), remote);
    expect((await ended(node, id)).error.code).toBe("check_failed");
    expect(linesOf(file("runs"))).toEqual(["run"]);
    expect(project.git("--git-dir", remote, "ls-tree", "--name-only", refs("refs/heads/ambit/enclave"))).toContain(
      "made",
    );
    expect((await node.operator.call("workflow_diff", { id, task: "t" })).diff).toContain("made");
  });

  test("a worker names what it lacks", async () => {
    const { node, remote, machine } = await startCluster();
    const clone = machine("a");
    const complaint = async (env) => (await clone.cli(["worker"], { env })).stderr;
    expect(await complaint(ON_SQLITE)).toContain("[no_database]");
    expect(await complaint({ AMBIT_HOME: join(clone.root, "empty") })).toContain("Copy master.key");
    rmSync(remote, { recursive: true });
    expect(await complaint()).toContain("[remote_unavailable]");
    await node.apply({});
    expect(await complaint()).toContain("[no_remote]");
  });
});
