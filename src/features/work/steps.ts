import { sql } from "kysely";
import type { Tx } from "../../kernel/log/committer.ts";
import { clip } from "../../protocols/text.ts";
import type { Queue } from "../../services/jobs/index.ts";
import type { Failure, Submit, Task, TaskSpec, Tasks, Workspace } from "../../services/tasks/index.ts";
import { verdictIn } from "./roles.ts";
import { afterNeed, isOver, nextStatus, type Outcome, type StepStatus } from "./schedule.ts";
import { loadStep, meetNeed, type Step, saveStep, stepOf, stepsOf, type Workflow } from "./tables.ts";

/** What a workflow's task carries, so that its end finds the way back. A helper's has no step. */
export interface Errand {
  readonly step?: string;
  readonly role?: "planner" | "arbiter" | "reviewer" | "archivist";
  /** For a Planner: the runners that it may name. */
  readonly runners?: readonly string[];
}

/** Why a change goes back to its runner, and from what files. */
export type Objection = Failure & Pick<Workspace, "start" | "conflicts" | "conflicted">;

/** A change is also checked against this many of the changes that were merged while it was being made. */
const NEIGHBOURS = 20;

export const runnerOf = (workflow: Workflow, step: Step): string => step.plan.runner ?? (workflow.runners[0] as string);

export const titleOf = ({ plan }: Step): string =>
  plan.title ?? clip(`${plan.id}: ${plan.prompt.trim().split("\n", 1)[0]}`, 72);

/** The step's own check first, then those of its neighbours and of the whole workflow. */
function checksOf(workflow: Workflow, step: Step): string[] {
  const neighbours =
    step.status === "running"
      ? []
      : workflow.merged.slice(workflow.merged.findIndex(({ commit }) => commit === step.firstBase) + 1);
  return [...new Set([step.plan.check, ...neighbours.map(({ check }) => check), ...workflow.checks])].filter(
    (check) => check !== undefined,
  );
}

/** Moves the steps of a workflow along, inside commit steps. The caller saves the workflow. */
export class Steps {
  readonly #tasks: Tasks;
  readonly #submit: Submit;
  readonly #merges: Queue<null>;

  constructor(tasks: Tasks, submit: Submit, merges: Queue<null>) {
    [this.#tasks, this.#submit, this.#merges] = [tasks, submit, merges];
  }

  async startReady(tx: Tx, workflow: Workflow): Promise<void> {
    const ready = stepsOf(tx.db, workflow.id).where("status", "=", "waiting").where("unmet", "=", 0);
    for (const row of await ready.orderBy("position").execute())
      await this.#enter(tx, workflow, stepOf(row), "running");
  }

  async taskEnded(tx: Tx, workflow: Workflow, step: Step, task: Task): Promise<void> {
    const { status, error, commit, spec, text = "", agent } = task;
    if (status !== "succeeded") {
      const broken = step.status === "rechecking" && error?.code === "check_failed";
      const message = `Other work was merged meanwhile, and together with it this fails. ${error?.message}`;
      if (broken) return this.advance(tx, workflow, step, "rejected", { ...error, message, start: step.commit });
      return this.advance(tx, workflow, step, "failed", error);
    }
    if (step.status === "reviewing") {
      const { approve, reason } = verdictIn(text);
      const objection = {
        code: "changes_requested",
        message: `The reviewer asks for changes: ${reason}`,
        start: step.commit,
      };
      if (!approve) return this.advance(tx, workflow, step, "rejected", objection);
      step.approvals = [{ by: agent, how: "review", at: new Date(tx.now).toISOString() }];
    } else Object.assign(step, { base: spec.workspace?.base, commit, spent: undefined });
    return this.advance(tx, workflow, step, step.commit === step.base ? "unchanged" : "passed");
  }

  advance(tx: Tx, workflow: Workflow, step: Step, outcome: Outcome, objection?: Objection): Promise<void> {
    const situation = {
      status: step.status,
      repairs: step.repairs ?? 0,
      hasChecks: step.status === "rebasing" && checksOf(workflow, step).length > 0,
      hasReviewer: workflow.roles.reviewer !== undefined,
      preapproved: workflow.preapproved,
    };
    return this.#enter(tx, workflow, step, nextStatus(situation, outcome), objection);
  }

  /** Adds a task to the step, which the caller then saves. */
  async launch(
    tx: Tx,
    workflow: Workflow,
    step: Step,
    spec: Pick<TaskSpec, "runner" | "prompt"> & Partial<TaskSpec>,
  ): Promise<string> {
    const { id: group, credential: parent, cause } = workflow;
    const id = await this.#submit(tx, {
      title: step.id,
      data: { step: step.id } satisfies Errand,
      ...spec,
      group,
      parent,
      cause,
    });
    step.tasks.push(id);
    return id;
  }

  async #enter(tx: Tx, workflow: Workflow, step: Step, status: StepStatus, objection?: Objection): Promise<void> {
    step.status = status;
    step.error = objection && { code: objection.code, message: objection.message };
    if (status === "running" || status === "repairing" || status === "rechecking")
      await this.#work(tx, workflow, step, objection);
    else if (status !== "proved" && !isOver(status)) {
      await this.#merges.enqueue(tx, { key: workflow.id, payload: null, replace: true, agent: workflow.agent });
    }
    await saveStep(tx, workflow.id, step);
    if (isOver(status)) await this.#close(tx, workflow, step);
    if (workflow.git && !workflow.merging && (status === "proved" || isOver(status)))
      await this.#nextInQueue(tx, workflow);
  }

  async #work(tx: Tx, workflow: Workflow, step: Step, objection: Objection | undefined): Promise<void> {
    const { prompt, type = "executor", failsBefore, cleanup, verifyCleanup, attempts, timeoutSeconds } = step.plan;
    const runner = runnerOf(workflow, step);
    const checkOnly = step.status === "rechecking" || undefined;
    if (step.status === "running") Object.assign(step, { firstBase: workflow.git?.head, enclave: undefined });
    if (step.status === "repairing") step.repairs = (step.repairs ?? 0) + 1;
    const workspace: Workspace | undefined =
      workflow.git && !this.#tasks.runners.find(runner)?.kind.fileless
        ? {
            repository: workflow.git.repository,
            base: workflow.git.head,
            start: checkOnly ? step.commit : objection?.start,
            conflicts: objection?.conflicts,
            conflicted: objection?.conflicted,
            enclave: step.enclave,
            message: titleOf(step),
          }
        : undefined;
    const checks = checksOf(workflow, step);
    const proof = checkOnly ? { checkOnly, attempts: 1 } : { failsBefore, attempts, feedback: objection?.message };
    const rest = {
      checks: checks.length > 0 ? checks : undefined,
      cleanup: cleanup ? { command: cleanup, verify: verifyCleanup } : undefined,
    };
    const id = await this.launch(tx, workflow, step, {
      runner,
      prompt,
      type,
      workspace,
      timeoutSeconds,
      ...proof,
      ...rest,
    });
    if (workspace) step.enclave ??= id;
  }

  /** Frees what a finished step held, and lets those that need it start, or skips them. */
  async #close(tx: Tx, workflow: Workflow, step: Step): Promise<void> {
    if (workflow.merging === step.id) Object.assign(workflow, { merging: undefined, held: undefined });
    if (step.status === "done" && step.enclave)
      await this.#tasks.enclaves.reclaim(tx, step.enclave, step.spent ?? step.commit);
    if (step.status === "done" && step.commit !== step.base) {
      workflow.merged = [...workflow.merged, { commit: step.commit as string, check: step.plan.check }].slice(
        -NEIGHBOURS,
      );
    }
    const over = [step];
    for (const need of over) {
      workflow.open--;
      if (need.status !== "done") workflow.undone++;
      for (const { id, unmet } of await meetNeed(tx.db, workflow.id, need.dependents)) {
        const status = afterNeed(need.status, unmet);
        if (status === "waiting") continue;
        const dependent = await loadStep(tx.db, workflow.id, id);
        if (status === "running") await this.#enter(tx, workflow, dependent, status);
        else {
          over.push(Object.assign(dependent, { status }));
          await saveStep(tx, workflow.id, dependent);
        }
      }
    }
  }

  async #nextInQueue(tx: Tx, workflow: Workflow): Promise<void> {
    const proved = stepsOf(tx.db, workflow.id).where(sql.raw<boolean>("status = 'proved'"));
    const row = await proved.orderBy("updated_at").orderBy("position").limit(1).executeTakeFirst();
    if (!row) return;
    workflow.merging = row.id;
    await this.#enter(tx, workflow, stepOf(row), "rebasing");
  }
}
