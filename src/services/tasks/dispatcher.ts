import type { Call } from "../../kernel/action.ts";
import { unauthenticated } from "../../kernel/identity/caller.ts";
import type { Step } from "../../kernel/log/committer.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { Job, Jobs } from "../jobs/index.ts";
import { Attempt, type Workshop } from "./attempt.ts";
import { JobAction } from "./job-action.ts";
import { Interrupted, KILL_TOPIC, Lifecycle, switchOn } from "./lifecycle.ts";
import { type Launch, launchOf, RUN_TASK } from "./run-task.ts";
import type { Runner, Runners } from "./runner.ts";
import { taskSettings } from "./settings.ts";
import { loadTask } from "./table.ts";
import type { Task } from "./task.ts";

export const TASK_JOB = "task";

const EXPIRY_CHECK_MS = 5000;

/** Takes tasks from the job queue, launches them through the gate, and ends them when a kill switch says so. */
export class Dispatcher {
  readonly lifecycle: Lifecycle;
  readonly launch: JobAction<Launch>;
  /** Set in a worker: how many tasks it takes at once. */
  slots: number | undefined;
  readonly #shop: Workshop;
  readonly #runners: Runners;
  /** What this process has claimed and not yet launched. A job that is not here was cut short earlier. */
  readonly #claimed = new Map<string, Task>();
  /** Counts the changes that may have raised a budget. */
  #limitsVersion = 0;
  readonly #live = new Set<Attempt>();

  constructor(shop: Workshop, runners: Runners, jobs: Jobs) {
    const { kernel, enclaves } = shop;
    [this.#shop, this.#runners] = [shop, runners];
    const queue = jobs.register<null>({
      name: TASK_JOB,
      // Admission holds tasks back itself, because the clean-up after a crash must run even during a halt.
      whilePaused: true,
      concurrency: () => kernel.config.read(taskSettings).tasks.maxAgents,
      slots: () => this.slots ?? (kernel.config.read(taskSettings).tasks.workersOnly ? 0 : Number.POSITIVE_INFINITY),
      admit: async (tx, { key }) => {
        const task = await loadTask(tx.db, key);
        this.#claimed.delete(key);
        if (task.status === "running") return undefined;
        const deferral = (await this.launch.wait(tx, task.approval)) ?? (await this.lifecycle.admit(tx, task));
        if (!deferral) this.#claimed.set(key, task);
        return deferral;
      },
      run: (job) => this.#run(job),
      failed: async (tx, { key }, error) => this.lifecycle.conclude(tx, await loadTask(tx.db, key), error),
    });
    this.lifecycle = new Lifecycle(kernel, runners, enclaves, queue);
    this.launch = new JobAction(kernel, queue, RUN_TASK);
    for (const topic of ["controls", "config"]) kernel.changes.on(topic, () => void this.#limitsVersion++);
    kernel.changes.on("config", () => void kernel.commit((tx) => this.lifecycle.wakeLines(tx)).catch(() => {}));
    // A kill can be committed after the claim, before there is a run to end.
    kernel.changes.on(KILL_TOPIC, (id) => void Object.assign(this.#claimed.get(id) ?? {}, { cancelReason: "Killed." }));
    for (const topic of [KILL_TOPIC, "credential", "config"]) kernel.changes.on(topic, () => this.#review());
  }

  start(): void {
    this.#shop.kernel.every(EXPIRY_CHECK_MS, "runs", () => this.#review());
  }

  /** Ends this process's runs. They go back in the queue. */
  interrupt(): void {
    for (const attempt of this.#live) attempt.stop(new Interrupted());
  }

  async #run(job: Job<null>): Promise<Step<unknown>> {
    const claimed = this.#claimed.get(job.key);
    const task = claimed ?? (await loadTask(this.#shop.kernel.store.db, job.key));
    const limitsVersion = this.#limitsVersion;
    let failure: unknown;
    try {
      const runner = this.#runners.get(task.spec.runner);
      await (claimed ? this.#launch(job, task, runner) : this.#tidyUp(job, task, runner));
    } catch (error) {
      failure = error ?? new Interrupted();
    }
    this.#claimed.delete(job.key);
    return (tx) => this.lifecycle.conclude(tx, task, failure, limitsVersion !== this.#limitsVersion);
  }

  #launch(job: Job<null>, task: Task, runner: Runner): Promise<void> {
    const { id, attempt, approval, spec } = task;
    const [input, detail] = [launchOf(task, runner.settings), { attempt, runner: spec.runner, task: id }];
    return this.launch.pass(task, { input, detail, approval, cancellation: job.cancellation }, (call) =>
      this.#perform(new Attempt(this.#shop, job, task, runner), job, call),
    );
  }

  async #perform(attempt: Attempt, job: Job<null>, call: Call): Promise<void> {
    const { kernel } = this.#shop;
    const { task } = attempt;
    if (task.cancelReason) throw new AmbitError("cancelled", task.cancelReason);
    this.#live.add(attempt);
    // The gate cancels a call when the node stops, at a halt, and when a credential above it is revoked.
    call.cancellation.onCancel(() => {
      const halt = switchOn(kernel, task, call.caller);
      if (job.cancellation.cancelled || kernel.gate.closed) attempt.stop(new Interrupted());
      else attempt.stop(halt?.code === "halted" ? halt : unauthenticated(""));
    });
    try {
      await attempt.perform(call, this.lifecycle.origins.get(task.origin));
    } finally {
      this.#live.delete(attempt);
      await attempt.close();
    }
  }

  /** Finishes the launch that a crash cut short, which the gate has logged as `unknown` unless it was only held. */
  async #tidyUp(job: Job<null>, task: Task, runner: Runner): Promise<never> {
    const attempt = new Attempt(this.#shop, job, task, runner);
    await attempt.recover(this.lifecycle.origins.get(task.origin)).finally(() => attempt.close());
    throw (await this.launch.stillHeld(task, launchOf(task, runner.settings))) ?? new Interrupted();
  }

  /** Ends each run that was killed, or whose own credential was revoked or has expired. */
  async #review(): Promise<void> {
    const { store, identity } = this.#shop.kernel;
    for (const attempt of [...this.#live]) {
      const stored = (): Promise<Task> => loadTask(store.db, attempt.task.id);
      try {
        const { cancelReason, runs, answered } = await stored();
        if (cancelReason) throw new AmbitError("cancelled", cancelReason);
        const own = runs?.length !== attempt.task.runs?.length && !answered ? runs?.at(-1) : undefined;
        try {
          await identity.authenticate({ credential: own ?? attempt.task.spec.parent });
        } catch (error) {
          // It may have answered since it was read, which revokes its credential too.
          if (!own || !(await stored()).answered) throw error;
        }
      } catch (error) {
        if (error instanceof AmbitError) attempt.stop(error);
      }
    }
  }
}
