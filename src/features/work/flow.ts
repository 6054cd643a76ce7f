import type { Kernel } from "../../kernel/feature.ts";
import { loadChain } from "../../kernel/identity/credentials.ts";
import { CLEAN, type Taint } from "../../kernel/labels.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import type { Db } from "../../platform/store/store.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { Queue } from "../../services/jobs/index.ts";
import { type Failure, type Submit, type Task, type Tasks, withdrawHeld } from "../../services/tasks/index.ts";
import { budgetKey } from "./budget.ts";
import type { Checkpoint, Checkpoints } from "./checkpoints.ts";
import { mergeKey } from "./merge-queue.ts";
import type { Plan, Vocabulary } from "./plan.ts";
import {
  arbiterPrompt,
  archivistPrompt,
  planIn,
  planJsonSchema,
  plannerPrompt,
  verdictIn,
  verdictJsonSchema,
} from "./roles.ts";
import { isOver } from "./schedule.ts";
import { workflowSettings } from "./settings.ts";
import type { Errand, Steps } from "./steps.ts";
import {
  type Approval,
  insertSteps,
  insertWorkflow,
  isFinished,
  loadSteps,
  saveStep,
  saveWorkflow,
  type Workflow,
} from "./tables.ts";

export const PLAN_DECISION = "plan";
export const FAILURE_DECISION = "workflow-failure";

export interface Alarm {
  readonly workflow: string;
  readonly for: "checkpoint" | "deadline";
}

export interface Machinery {
  readonly kernel: Kernel;
  readonly tasks: Tasks;
  readonly submit: Submit;
  readonly steps: Steps;
  readonly checkpoints: Checkpoints;
  readonly merges: Queue<null>;
  readonly alarms: Queue<Alarm>;
}

/** What its runs have read. */
export async function taintOf(db: Db, workflow: Workflow): Promise<Taint> {
  return (await loadChain(db, workflow.credential))[0]?.taint ?? CLEAN;
}

/** A workflow from Planner to Archivist. Every method is part of a commit step, and `settle` must follow it there. */
export class Flow {
  readonly #with: Machinery;

  constructor(machinery: Machinery) {
    this.#with = machinery;
  }

  vocabulary(runners: readonly string[]): Vocabulary {
    return { runners, types: [...this.#with.kernel.config.agentTypes.keys()] };
  }

  async start(tx: Tx, workflow: Workflow, plan: Plan | undefined, timeoutSeconds: number | undefined): Promise<void> {
    await insertWorkflow(tx, workflow);
    await this.scheduleCheckpoint(tx, workflow);
    if (timeoutSeconds) await this.#alarm(tx, { workflow: workflow.id, for: "deadline" }, timeoutSeconds * 1000);
    await (plan ? this.#propose(tx, workflow, plan) : this.#plan(tx, workflow));
  }

  async helperEnded(tx: Tx, workflow: Workflow, { status, text = "", error, agent }: Task): Promise<void> {
    workflow.helper = undefined;
    if (workflow.status === "archiving")
      return this.#finish(tx, Object.assign(workflow, { summary: text || undefined }));
    if (workflow.status === "planning") {
      if (status !== "succeeded") return this.#finish(tx, workflow, error);
      return this.#propose(tx, workflow, planIn(text, this.vocabulary(workflow.runners)));
    }
    const verdict = status === "succeeded" ? verdictIn(text) : { approve: false, reason: error?.message };
    // What has read labelled content could have been steered by it, so then only a person may approve.
    const labelled = (await taintOf(tx.db, workflow)).labels.length > 0;
    if (verdict.approve && !labelled) return this.approve(tx, workflow, { by: agent, how: "arbiter" });
    return this.#askPerson(tx, workflow, verdict.approve ? "" : ` The Arbiter did not approve it: ${verdict.reason}`);
  }

  async approve(tx: Tx, workflow: Workflow, approval: Omit<Approval, "at">): Promise<void> {
    Object.assign(workflow, { status: "running", approval: { ...approval, at: new Date(tx.now).toISOString() } });
    await this.#with.steps.startReady(tx, workflow);
  }

  /** Ends its runs and revokes their credentials. What is merged stays merged, and unmerged work stays in its enclave. */
  async cancel(
    tx: Tx,
    workflow: Workflow,
    error: Failure,
    status: "cancelled" | "failed" = "cancelled",
  ): Promise<void> {
    const { tasks, merges, kernel } = this.#with;
    if (isFinished(workflow))
      throw new AmbitError("conflict", `The workflow has already ended: it ${workflow.status}.`);
    // Saved first, so that the tasks which end in this very step are seen to belong to a workflow that is over.
    await saveWorkflow(tx, Object.assign(workflow, { status, merging: undefined, helper: undefined }));
    for (const { id } of await tasks.list({ group: workflow.id, status: ["queued", "running"] }, tx.db)) {
      await tasks.cancel(tx, id, error.message);
    }
    for (const step of await loadSteps(tx.db, workflow.id)) {
      if (!isOver(step.status)) await saveStep(tx, workflow.id, { ...step, status: "cancelled" });
    }
    Object.assign(workflow, { undone: workflow.undone + workflow.open, open: 0 });
    await merges.cancel(tx, workflow.id);
    await withdrawHeld(kernel, tx, workflow.held);
    workflow.held = undefined;
    for (const key of [`plan:${workflow.id}`, mergeKey(workflow.id)]) await kernel.inbox.withdraw(tx, key);
    await this.#finish(tx, workflow, error);
  }

  /** Tries again whatever was not done. What is merged is not run again. */
  async reopen(tx: Tx, workflow: Workflow): Promise<void> {
    if (workflow.status !== "failed" && workflow.status !== "cancelled") {
      throw new AmbitError(
        "conflict",
        `Only a failed or cancelled workflow can be tried again. This one is ${workflow.status}.`,
      );
    }
    const steps = await loadSteps(tx.db, workflow.id);
    const done = new Set(steps.filter(({ status }) => status === "done").map(({ id }) => id));
    for (const step of steps.filter(({ id }) => !done.has(id))) {
      const unmet = new Set(step.plan.needs?.filter((need) => !done.has(need))).size;
      const { id, position, plan, dependents, tasks } = step;
      await saveStep(tx, workflow.id, { id, position, plan, dependents, tasks, unmet, status: "waiting" });
    }
    Object.assign(workflow, { open: steps.length - done.size, undone: 0, error: undefined, endedAt: undefined });
    await this.#with.kernel.inbox.withdraw(tx, `failure:${workflow.id}`);
    await this.scheduleCheckpoint(tx, workflow);
    if (steps.length === 0) return this.#plan(tx, workflow);
    if (!workflow.approval) return this.#askPerson(tx, workflow, "");
    workflow.status = "running";
    await this.#with.steps.startReady(tx, workflow);
  }

  /** Saves the workflow, having ended it if no step is left. */
  async settle(tx: Tx, workflow: Workflow): Promise<void> {
    if (workflow.status === "running" && workflow.open === 0) {
      const { archivist } = workflow.roles;
      if (!archivist) await this.#finish(tx, workflow);
      else {
        const tasks = (await loadSteps(tx.db, workflow.id)).map(({ plan, status, commit, error }) => ({
          ...plan,
          status,
          commit,
          error,
        }));
        workflow.status = "archiving";
        await this.#consult(
          tx,
          workflow,
          "archivist",
          archivistPrompt({ goal: workflow.goal, branch: workflow.git?.branch, tasks }),
        );
      }
    }
    await saveWorkflow(tx, workflow);
  }

  async checkpoint(tx: Tx, workflow: Workflow, label?: string): Promise<Checkpoint> {
    const { id, goal, agent, status, git, summary } = workflow;
    const rows = tx.db.selectFrom("workflow_steps").select(["id", "status"]).where("workflow", "=", id);
    const steps = await rows.orderBy("position").execute();
    const ids = (done: boolean): string[] =>
      steps.filter((step) => (step.status === "done") === done).map((step) => step.id);
    return this.#with.checkpoints.add(tx, {
      contextGraphId: id,
      agent,
      label,
      contextSnapshot: { workflow: id, status, branch: git?.branch, head: git?.head, summary },
      agentState: { currentGoal: goal, completedTasks: ids(true), taskQueue: ids(false) },
      taint: await taintOf(tx.db, workflow),
    });
  }

  scheduleCheckpoint(tx: Tx, { id }: Workflow): Promise<unknown> {
    const { checkpointMinutes } = this.#with.kernel.config.read(workflowSettings).workflows;
    return this.#alarm(tx, { workflow: id, for: "checkpoint" }, checkpointMinutes * 60_000);
  }

  #alarm(tx: Tx, alarm: Alarm, ms: number): Promise<unknown> {
    return this.#with.alarms.enqueue(tx, {
      key: `${alarm.for}:${alarm.workflow}`,
      payload: alarm,
      runAt: tx.now + ms,
      replace: true,
    });
  }

  #plan(tx: Tx, workflow: Workflow): Promise<void> {
    workflow.status = "planning";
    return this.#consult(tx, workflow, "planner", plannerPrompt(workflow.goal, workflow.runners));
  }

  async #propose(tx: Tx, workflow: Workflow, plan: Plan): Promise<void> {
    await insertSteps(tx, workflow.id, plan.tasks);
    const checks = [...workflow.checks, ...(plan.check ? [plan.check] : [])];
    Object.assign(workflow, { status: "approving", checks, total: plan.tasks.length, open: plan.tasks.length });
    if (workflow.preapproved) return this.approve(tx, workflow, { by: workflow.agent, how: "in advance" });
    if (!workflow.roles.arbiter) return this.#askPerson(tx, workflow, "");
    return this.#consult(tx, workflow, "arbiter", arbiterPrompt(workflow.goal, { ...plan, check: checks }));
  }

  async #consult(tx: Tx, workflow: Workflow, role: "planner" | "arbiter" | "archivist", prompt: string): Promise<void> {
    const { id: group, credential: parent, cause, git, roles } = workflow;
    workflow.helper = await this.#with.submit(tx, {
      group,
      parent,
      cause,
      prompt,
      title: role,
      type: role,
      runner: roles[role] as string,
      schema: { planner: planJsonSchema, arbiter: verdictJsonSchema, archivist: () => undefined }[role](),
      workspace: git && { repository: git.repository, base: git.head, lookOnly: true },
      data: { role, runners: workflow.runners } satisfies Errand,
    });
  }

  async #askPerson(tx: Tx, workflow: Workflow, note: string): Promise<void> {
    const { id, goal, agent, checks, runners, git } = workflow;
    const tasks = (await loadSteps(tx.db, id)).map(({ plan }) => ({ runner: runners[0], ...plan }));
    workflow.status = "approving";
    await this.#with.kernel.inbox.raise(tx, {
      kind: PLAN_DECISION,
      key: `plan:${id}`,
      agent,
      action: "approve_plan",
      input: { workflow: id, goal, branch: git?.branch, checks, tasks },
      reasons: [
        {
          rule: "workflow:plan",
          message: `Run this plan of ${tasks.length} task${tasks.length === 1 ? "" : "s"}?${note}`,
        },
      ],
      data: { workflow: id },
    });
  }

  async #finish(tx: Tx, workflow: Workflow, given?: Failure): Promise<void> {
    const { alarms, kernel } = this.#with;
    const { id, goal, agent } = workflow;
    const failed = workflow.undone > 0 ? (await loadSteps(tx.db, id)).filter(({ status }) => status === "failed") : [];
    const [first] = failed;
    const error =
      given ?? (first?.error && { code: first.error.code, message: `Task ${first.id}: ${first.error.message}` });
    if (!isFinished(workflow)) workflow.status = error ? "failed" : "succeeded";
    Object.assign(workflow, { error, endedAt: tx.now });
    for (const alarm of ["checkpoint", "deadline"]) await alarms.cancel(tx, `${alarm}:${id}`);
    await kernel.inbox.withdraw(tx, budgetKey(id));
    await this.checkpoint(tx, workflow, workflow.status);
    if (!error || workflow.status !== "failed" || error.code === "merge_denied") return;
    await kernel.inbox.raise(tx, {
      kind: FAILURE_DECISION,
      key: `failure:${id}`,
      agent,
      action: "retry_workflow",
      input: {
        workflow: id,
        goal,
        ...error,
        failed: failed.slice(0, 100).map((step) => ({ task: step.id, ...step.error })),
      },
      reasons: [
        {
          rule: `workflow:${error.code}`,
          message: "The workflow failed. Approve to try what is left again, or deny to let it be.",
        },
      ],
      data: { workflow: id },
    });
  }
}
