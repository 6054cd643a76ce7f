import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { movableClock, refusal } from "../support/project.ts";
import { ended, makeRepository, pending, SHELLS, soon, startPlan } from "../support/work.ts";

const config = {
  roles: { builder: { allow: ["@enclaves", "@checkpoints"] }, boss: { allow: ["@workflows", "@checkpoints"] } },
  agents: {
    one: { type: "executor", roles: ["builder"] },
    two: { type: "executor", roles: ["builder"] },
    lead: { type: "coordinator", roles: ["boss"] },
    rival: { type: "coordinator", roles: ["boss"] },
  },
  runners: { worker: { ...SHELLS.sh, agent: "one" } },
};

test("the enclave and checkpoint actions are traversable affordances", async () => {
  const project = makeRepository({ config });
  const one = await (await project.start()).agent("one");
  const { did } = await one.call("whoami");
  const context = await (await one.http("/context", { body: { agentDID: did } })).json();
  const traverse = async (actionType, parameters) => {
    const affordanceId = context.affordances.find((each) => each.actionType === actionType).id;
    const reply = await (
      await one.http("/traverse", { body: { contextId: context.id, affordanceId, parameters } })
    ).json();
    expect(reply).toMatchObject({ success: true });
    return reply.result;
  };
  const { enclave } = await traverse("CreateEnclave", { enclaveName: "notes", baseBranch: "main" });
  expect(enclave).toMatchObject({ status: "active", boundAgentDID: did, id: expect.stringMatching(/^urn:enclave:/) });
  writeFileSync(join(enclave.worktreePath, "note"), "kept");
  const agentState = { currentGoal: "Write", enclaveId: enclave.id };
  const { checkpoint } = await traverse("Checkpoint", { contextId: context.id, agentState });
  expect(await traverse("Resume", { checkpointId: checkpoint.id })).toMatchObject({
    resumedAgentState: agentState,
    resumedContext: { agentDID: did },
  });
  expect((await traverse("SealEnclave", { enclaveId: enclave.id })).enclave.status).toBe("sealed");
  expect(statSync(join(enclave.worktreePath, "note")).mode & 0o222).toBe(0);
  const { keptOnBranch } = await traverse("DestroyEnclave", { enclaveId: enclave.id, force: true });
  expect([project.git("show", `${keptOnBranch}:note`), existsSync(enclave.worktreePath)]).toEqual(["kept", false]);
});

test("an enclave is its agent's alone, keeps to its scope, and expires without losing work", async () => {
  const [project, clock] = [makeRepository({ config }), movableClock()];
  const node = await project.start({ now: clock.now });
  const [one, two] = [await node.agent("one"), await node.agent("two")];
  const {
    id: enclaveId,
    worktreePath,
    branch,
  } = (await one.call("create_enclave", { scope: ["file:docs/**"], ttlSeconds: 3600 })).enclave;
  expect((await refusal(two.call("destroy_enclave", { enclaveId }))).code).toBe("not_found");
  expect(await two.call("list_enclaves")).toEqual([]);
  writeFileSync(join(worktreePath, "stray"), "first");
  expect(await refusal(one.call("seal_enclave", { enclaveId }))).toMatchObject({
    code: "out_of_scope",
    message: expect.stringContaining("stray"),
  });

  if (process.platform === "linux") {
    const tenant = spawn("sleep", ["600"], { cwd: worktreePath });
    onTestFinished(() => void tenant.kill());
    expect((await refusal(one.call("destroy_enclave", { enclaveId, force: true }))).code).toBe("enclave_busy");
    await (tenant.kill() && once(tenant, "exit"));
  }
  writeFileSync(join(worktreePath, "stray"), "uncommitted");
  clock.advance(3_700_000);
  await soon(() => one.call("list_enclaves")).toEqual([]);
  expect([project.git("show", `${branch}:stray`), existsSync(worktreePath)]).toEqual(["uncommitted", false]);
});

test("only an allowed remote repository is cloned, and a workflow can run on it", async () => {
  const remote = makeRepository({ files: { theirs: "far" } });
  const repository = `file://${remote.folder}`;
  const project = makeRepository({ config });
  const node = await project.start();
  expect((await refusal(node.operator.call("create_enclave", { repository }))).code).toBe("forbidden");
  await node.apply({ runners: SHELLS, tasks: { repositories: [repository] } });
  const made = (await project.cli(["enclave", "create", "--repository", repository, "--json"])).json();
  expect(existsSync(join(made.worktreePath, "theirs"))).toBe(true);
  const { id } = await ended(node, await startPlan(node, [{ id: "a", prompt: "cp theirs ours" }], { repository }));
  expect((await node.operator.call("workflow_diff", { id })).diff).toContain("+far");
  expect(remote.git("branch")).toBe("* main");
});

test("checkpoints are periodic and chained, and an altered link stops a resume", async () => {
  const [project, clock] = [makeRepository({ config }), movableClock()];
  const node = await project.start({ now: clock.now });
  const id = await startPlan(node, [{ id: "a", prompt: "touch a" }], { approve: false });
  const list = () => node.operator.call("list_checkpoints", { contextId: id });
  clock.advance(6 * 60_000);
  await soon(list).toMatchObject([{ label: "periodic" }]);
  const made = (await project.cli(["checkpoint", "create", id, "--label", "by hand", "--json"])).json();
  expect(made.supersedes).toBe((await list()).find(({ label }) => label === "periodic").id);
  await node.operator.call("cancel_workflow", { id });
  expect(await node.operator.call("list_inbox")).toEqual([]);
  expect((await project.cli(["checkpoint", "resume", made.id])).stdout).toContain("is approving");
  expect((await refusal((await node.agent("one")).call("resume_checkpoint", { checkpointId: made.id }))).code).toBe(
    "not_found",
  );

  await node.kernel.commit(({ db }) =>
    db
      .updateTable("work_checkpoints")
      .set(({ fn, val }) => ({ body: fn("replace", ["body", val("periodic"), val("altered")]) }))
      .execute(),
  );
  expect((await refusal(node.operator.call("resume_checkpoint", { checkpointId: made.id }))).code).toBe(
    "checkpoint_invalid",
  );
});

test("a Coordinator starts, delegates and gathers, but cannot approve or claim success", async () => {
  const node = await makeRepository({ config }).start();
  const [lead, rival] = [await node.agent("lead"), await node.agent("rival")];
  const wanted = {
    plan: {
      tasks: [
        { id: "a", prompt: "touch a" },
        { id: "b", prompt: "true", needs: ["a"] },
      ],
    },
    agents: ["one"],
    budget: { runs: 5000 },
  };
  expect((await refusal(lead.call("start_workflow", { ...wanted, approve: true }))).code).toBe("forbidden");
  const { id } = await lead.call("start_workflow", wanted);
  expect((await lead.call("get_workflow", { id })).budget).toMatchObject([{ name: "runs", limit: 200 }]);
  expect((await (await lead.http(`/workflows/${id}/graph`)).json()).edges).toEqual([{ from: "a", to: "b" }]);
  expect([(await rival.http(`/workflows/${id}`)).status, await (await rival.http("/workflows")).json()]).toEqual([
    404,
    { workflows: [] },
  ]);
  expect([(await lead.http("/stats")).status, (await node.operator.http("/logs?level=warn&limit=5")).status]).toEqual([
    404, 200,
  ]);
  expect((await refusal(lead.call("complete_workflow", { workflowId: id, status: "success" }))).code).toBe("conflict");
  for (const kind of ["plan", "merge"]) await node.operator.call("approve", { id: (await pending(node, kind)).id });
  await ended(node, id);
  expect(await lead.call("complete_workflow", { workflowId: id, status: "success", summary: "Fine." })).toMatchObject({
    summary: "Fine.",
  });

  const { did: targetAgentDID } = await (await node.agent("one")).call("whoami");
  const assign = async (taskDescription) =>
    (await lead.call("assign_task", { targetAgentDID, taskDescription })).delegationId;
  const delegationIds = [await assign("echo no"), await assign("echo yes"), await assign("echo yes")];
  await soon(() => lead.call("gather_results", { delegationIds, aggregationStrategy: "all" })).toMatchObject({
    complete: true,
  });
  expect((await lead.call("gather_results", { delegationIds, aggregationStrategy: "best" })).result).toBe("yes");
  expect((await refusal(lead.call("gather_results", { delegationIds, aggregationStrategy: "consensus" }))).code).toBe(
    "conflict",
  );
  const disputed = { delegationIds, aggregationStrategy: "consensus", conflictResolution: "arbitrate" };
  expect((await refusal(lead.call("gather_results", disputed))).code).toBe("no_runner");
  const judge = { command: "grep", args: ["-c", '"answer":"yes"'], sandbox: false };
  await node.apply({ ...config, runners: { ...SHELLS, ...config.runners, judge }, workflows: { arbiter: "judge" } });
  await soon(() => lead.call("gather_results", disputed)).toMatchObject({ complete: true, result: "2" });
  expect((await node.operator.call("list_tasks")).filter(({ runner }) => runner === "judge")).toHaveLength(1);
  expect((await refusal(rival.call("gather_results", { delegationIds }))).code).toBe("not_found");

  const hanging = await assign("sleep 600");
  const status = async () => (await node.operator.call("task_output", { id: hanging })).status;
  await soon(status).toBe("running");
  await node.operator.call("revoke_token", { id: lead.id });
  await soon(status).toBe("cancelled");
});
