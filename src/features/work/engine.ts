import type { Budget } from "../../kernel/budget.ts";
import type { Kernel, Parts } from "../../kernel/feature.ts";
import { setCredentialBudget } from "../../kernel/identity/credentials.ts";
import type { DecisionHandler, InboxItem } from "../../kernel/inbox/inbox.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import { type Job, jobs } from "../../services/jobs/index.ts";
import { Refused, type Task, type Tasks, tasks } from "../../services/tasks/index.ts";
import { askForBudget, BUDGET_DECISION } from "./budget.ts";
import { Checkpoints } from "./checkpoints.ts";
import { type Alarm, FAILURE_DECISION, Flow, PLAN_DECISION } from "./flow.ts";
import { BranchInUse, MERGE_DECISION, MergeQueue, type Move } from "./merge-queue.ts";
import { planIn, verdictIn } from "./roles.ts";
import { type Errand, Steps } from "./steps.ts";
import { isFinished, loadStep, loadWorkflow, saveStep, type Workflow } from "./tables.ts";

const refusal = ({ status, reason }: InboxItem, what: string): string =>
  status === "expired"
    ? `Nobody decided on the ${what} in time.`
    : `The ${what} was denied.${reason ? ` ${reason}` : ""}`;

/** Connects workflows to what moves them: tasks that end, the merge queue's jobs, alarms and people's decisions. */
export class Engine {
  readonly kernel: Kernel;
  readonly tasks: Tasks;
  readonly flow: Flow;
  readonly checkpoints: Checkpoints;
  readonly decisions: Parts["decisions"];
  readonly #steps: Steps;
  readonly mergeQueue: MergeQueue;

  constructor(kernel: Kernel) {
    [this.kernel, this.tasks, this.checkpoints] = [kernel, kernel.use(tasks), new Checkpoints(kernel)];
    const submit = this.tasks.addOrigin({
      name: "workflow",
      judge: (task, text) => this.#judge(task, text),
      overBudget: async (tx, { spec }, error) =>
        askForBudget(kernel, tx, await loadWorkflow(tx.db, spec.group as string), error),
      ended: (tx, task) => this.#taskEnded(tx, task),
    });
    const merges = kernel.use(jobs).register<null>({
      name: "workflow-merge",
      admit: async (tx, { key }) => this.mergeQueue.merge.wait(tx, (await loadWorkflow(tx.db, key)).held),
      run: (job) => this.#merge(job),
      failed: (tx, { key }, error) => {
        const failure = { code: error instanceof AmbitError ? error.code : "merge_failed", message: messageOf(error) };
        return this.#moveMerging(tx, key, (...all) => this.#steps.advance(...all, "failed", failure));
      },
    });
    const alarms = kernel.use(jobs).register<Alarm>({
      name: "workflow-alarm",
      whilePaused: true,
      run: async (job) => (tx) =>
        this.change(tx, job.payload.workflow, (workflow) => this.#ring(tx, workflow, job.payload)),
    });
    this.#steps = new Steps(this.tasks, submit, merges);
    this.mergeQueue = new MergeQueue(kernel, this.tasks, this.#steps, merges);
    this.flow = new Flow({
      kernel,
      tasks: this.tasks,
      submit,
      steps: this.#steps,
      checkpoints: this.checkpoints,
      merges,
      alarms,
    });
    this.decisions = {
      [PLAN_DECISION]: this.#decision((tx, workflow, item) =>
        item.status === "approved"
          ? this.flow.approve(tx, workflow, { by: item.decidedBy ?? "", how: "inbox", item: item.id })
          : this.flow.cancel(tx, workflow, { code: "plan_denied", message: refusal(item, "plan") }),
      ),
      [FAILURE_DECISION]: this.#decision(
        (tx, workflow, item) => item.status === "approved" && this.flow.reopen(tx, workflow),
      ),
      [BUDGET_DECISION]: this.#decision((tx, workflow, { status }, data) => {
        if (status === "approved")
          return setCredentialBudget(tx, workflow.credential, (data as { budget: Budget }).budget);
        const reason = { code: "budget_exceeded", message: "Its budget was used up, and more was denied." };
        return status === "denied" && this.flow.cancel(tx, workflow, reason);
      }),
      [MERGE_DECISION]: (tx, item, data) => this.#mergeDecided(tx, item, (data as { workflow: string }).workflow),
    };
  }

  /** Loads a workflow, changes it and saves it, within one commit step. */
  async change(tx: Tx, id: string, change: (workflow: Workflow) => unknown): Promise<Workflow> {
    const workflow = await loadWorkflow(tx.db, id);
    await change(workflow);
    await this.flow.settle(tx, workflow);
    return workflow;
  }

  #decision(decide: (tx: Tx, workflow: Workflow, item: InboxItem, data: unknown) => unknown): DecisionHandler {
    return (tx, item, data) =>
      this.change(tx, (data as { workflow: string }).workflow, (workflow) => decide(tx, workflow, item, data));
  }

  #mergeDecided(tx: Tx, item: InboxItem, id: string): Promise<unknown> {
    return this.#moveMerging(tx, id, (_, workflow, step) => {
      if (item.status !== "approved") {
        return this.#steps.advance(tx, workflow, step, "failed", {
          code: "merge_denied",
          message: refusal(item, "merge"),
        });
      }
      const approval = {
        by: item.decidedBy ?? "",
        how: "inbox",
        item: item.id,
        at: new Date(tx.now).toISOString(),
      } as const;
      step.approvals = [...(step.approvals ?? []), approval];
      return this.#steps.advance(tx, workflow, step, "passed");
    });
  }

  #judge({ spec }: Task, text: string): string | undefined {
    const { role, runners = [] } = spec.data as Errand;
    try {
      if (role === "planner") planIn(text, this.flow.vocabulary(runners));
      else if (role === "arbiter" || role === "reviewer") verdictIn(text);
      return undefined;
    } catch (error) {
      return `The ${role}'s answer cannot be used.\n${messageOf(error)}`;
    }
  }

  /** A task that the workflow no longer waits for, as after a cancellation, changes nothing. */
  async #taskEnded(tx: Tx, task: Task): Promise<void> {
    const workflow = await loadWorkflow(tx.db, task.spec.group as string);
    const errand = task.spec.data as Errand;
    if (isFinished(workflow)) return;
    if (errand.step !== undefined) {
      const step = await loadStep(tx.db, workflow.id, errand.step);
      if (step.tasks.at(-1) !== task.id || step.status === "waiting") return;
      await this.#steps.taskEnded(tx, workflow, step, task);
    } else if (workflow.helper === task.id) await this.flow.helperEnded(tx, workflow, task);
    await this.flow.settle(tx, workflow);
  }

  async #merge({ key, commit, cancellation }: Job<null>): Promise<(tx: Tx) => Promise<unknown>> {
    const workflow = await loadWorkflow(this.kernel.store.db, key);
    const step = await loadStep(this.kernel.store.db, key, workflow.merging ?? "");
    try {
      const move = await this.mergeQueue.work(workflow, step, cancellation);
      return (tx) => this.#moveMerging(tx, key, move);
    } catch (error) {
      if (error instanceof Refused) {
        const { held, deferral } = error;
        if (held) await commit((tx) => this.change(tx, key, (now) => Object.assign(now, { held })));
        if (deferral) throw deferral;
        return (tx) => this.#moveMerging(tx, key, (...all) => this.#steps.advance(...all, "failed", error));
      }
      const message = `${workflow.git?.branch} is checked out. Switch that checkout to another branch, and the merge goes on.`;
      const noted = { ...step, error: { code: "branch_checked_out", message } };
      if (error instanceof BranchInUse && !step.error)
        await commit((tx) => this.change(tx, key, () => saveStep(tx, key, noted)));
      throw error;
    }
  }

  #moveMerging(tx: Tx, id: string, move: Move): Promise<unknown> {
    return this.change(
      tx,
      id,
      async (workflow) => workflow.merging && move(tx, workflow, await loadStep(tx.db, id, workflow.merging)),
    );
  }

  async #ring(tx: Tx, workflow: Workflow, alarm: Alarm): Promise<unknown> {
    if (alarm.for === "deadline")
      return this.flow.cancel(tx, workflow, { code: "timeout", message: "Its time ran out." }, "failed");
    const state = `${workflow.status} ${workflow.open}`;
    if (workflow.checkpointed !== state) await this.flow.checkpoint(tx, workflow, "periodic");
    workflow.checkpointed = state;
    return this.flow.scheduleCheckpoint(tx, workflow);
  }
}
