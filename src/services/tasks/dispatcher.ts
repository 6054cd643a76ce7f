import { unauthenticated } from "../../kernel/identity/caller.ts";
import type { Step } from "../../kernel/log/committer.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { Job, Jobs } from "../jobs/index.ts";
import { Attempt, type Workshop } from "./attempt.ts";
import { Interrupted, KILL_TOPIC, Lifecycle } from "./lifecycle.ts";
import type { Runners } from "./runner.ts";
import { taskSettings } from "./settings.ts";
import { loadTask } from "./table.ts";
import type { Task } from "./task.ts";

export const TASK_JOB = "task";

const EXPIRY_CHECK_MS = 5000;

/** Runs tasks from the job queue in this process, and ends them when a kill switch says so. */
export class Dispatcher {
  readonly lifecycle: Lifecycle;
  /** Set in a worker: how many tasks it takes at once. */
  slots: number | undefined;
  readonly #shop: Workshop;
  readonly #runners: Runners;
  /** What this process has just started. A job that is not here was cut short earlier, and needs tidying up. */
  readonly #admitted = new Map<string, Task>();
  readonly #live = new Set<Attempt>();
  #expiryTimer: NodeJS.Timeout | undefined;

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
        this.#admitted.delete(key);
        if (task.status === "running") return undefined;
        const deferral = await this.lifecycle.admit(tx, task);
        if (!deferral) this.#admitted.set(key, task);
        return deferral;
      },
      run: (job) => this.#run(job),
      failed: async (tx, { key }, error) => this.lifecycle.conclude(tx, await loadTask(tx.db, key), error),
    });
    this.lifecycle = new Lifecycle(kernel, runners, enclaves, queue);
    // A kill can be committed together with the admission, before there is a run to end.
    kernel.changes.on(
      KILL_TOPIC,
      (id) => void Object.assign(this.#admitted.get(id) ?? {}, { cancelReason: "Killed." }),
    );
    for (const topic of [KILL_TOPIC, "controls", "credential", "config"])
      kernel.changes.on(topic, () => this.#review());
  }

  /** Ends this process's runs. They go back in the queue. */
  interrupt(): void {
    for (const attempt of this.#live) attempt.stop(new Interrupted());
  }

  async #run(job: Job<null>): Promise<Step<unknown>> {
    const admitted = this.#admitted.get(job.key);
    this.#admitted.delete(job.key);
    const task = admitted ?? (await loadTask(this.#shop.kernel.store.db, job.key));
    let failure: unknown;
    try {
      const attempt = new Attempt(this.#shop, job, task, this.#runners.get(task.spec.runner));
      try {
        if (!admitted) {
          await attempt.recover(this.lifecycle.origins.get(task.origin));
          throw new Interrupted();
        }
        await this.#perform(attempt, job);
      } finally {
        await attempt.close();
      }
    } catch (error) {
      failure = error ?? new Interrupted();
    }
    return (tx) => this.lifecycle.conclude(tx, task, failure);
  }

  async #perform(attempt: Attempt, job: Job<null>): Promise<void> {
    this.#live.add(attempt);
    this.#expiryTimer ??= setInterval(() => this.#review().catch(() => {}), EXPIRY_CHECK_MS);
    const unlink = job.cancellation.onCancel(() => attempt.stop(new Interrupted()));
    try {
      if (attempt.task.cancelReason) throw new AmbitError("cancelled", attempt.task.cancelReason);
      const parent = await this.lifecycle.parentOf(attempt.task);
      if (!parent) throw unauthenticated("");
      await attempt.perform(parent, this.lifecycle.origins.get(attempt.task.origin));
    } finally {
      unlink();
      this.#live.delete(attempt);
      if (this.#live.size === 0) {
        clearInterval(this.#expiryTimer);
        this.#expiryTimer = undefined;
      }
    }
  }

  /** Ends each run that was killed or halted, or whose credential or parent no longer stands. A pause lets it finish. */
  async #review(): Promise<void> {
    const { store, identity } = this.#shop.kernel;
    for (const attempt of [...this.#live]) {
      try {
        const { cancelReason, runs, answered } = await loadTask(store.db, attempt.task.id);
        if (cancelReason) throw new AmbitError("cancelled", cancelReason);
        const credential = runs?.length !== attempt.task.runs?.length && !answered ? runs?.at(-1) : undefined;
        await identity.authenticate({ credential: credential ?? attempt.task.spec.parent });
        await this.lifecycle.parentOf(attempt.task);
      } catch (error) {
        if (error instanceof AmbitError && error.code !== "paused") attempt.stop(error);
      }
    }
  }
}
