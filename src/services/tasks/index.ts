import type { Config } from "../../kernel/config/load.ts";
import type { Feature } from "../../kernel/feature.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import type { Db } from "../../platform/store/store.ts";
import { messageOf } from "../../protocols/problem.ts";
import { jobs } from "../jobs/index.ts";
import { commandRunner } from "./command-runner.ts";
import { Dispatcher, TASK_JOB } from "./dispatcher.ts";
import { Enclaves } from "./enclaves/enclaves.ts";
import { Leftovers } from "./enclaves/leftovers.ts";
import { Launcher } from "./launch/launcher.ts";
import { type Chunk, readOutput } from "./output.ts";
import { unconfinedChecks } from "./run-task.ts";
import { Runners } from "./runner.ts";
import { taskSettings } from "./settings.ts";
import { findTask, listTasks, type TaskFilter, taskMigrations } from "./table.ts";
import type { Origin, Task, TaskSpec } from "./task.ts";

export type { Enclave } from "./enclaves/enclaves.ts";
export { Git } from "./enclaves/git.ts";
export { JobAction, Refused, withdrawHeld } from "./job-action.ts";
export { describeExit, type Program } from "./launch/launcher.ts";

export { Hopeless, type Run, type RunnerKind } from "./runner.ts";
export { isConfined, programPath, type RunnerSettings, runnerSchema, taskSettings } from "./settings.ts";
export { enclaveIdOf, TRAILER } from "./site.ts";
export { TASK_TOPIC } from "./table.ts";
export { type Failure, hasEnded, type Origin, type Task, type TaskSpec, type Workspace } from "./task.ts";

/** Queues a task, and gives its id. */
export type Submit = (tx: Tx, spec: TaskSpec) => Promise<string>;

/** Checks no rights: that is the job of the action that uses it. */
export interface Tasks {
  readonly runners: Runners;
  readonly enclaves: Enclaves;
  /** Call it in a feature's `create`. */
  addOrigin(origin: Origin): Submit;
  /** Keeps sandboxed runs from these files, named from the project's folder. Call it in a feature's `create`. */
  hideFromRuns(paths: (config: Config) => readonly string[]): void;
  /** Ends a task's processes and revokes its credential. Gives false if it had already ended. */
  cancel(tx: Tx, id: string, reason: string): Promise<boolean>;
  /** Makes this process run tasks, so many at once, and no other job. Gives the function that interrupts its runs. */
  dedicate(slots: number): () => void;
  get(id: string, db?: Db): Promise<Task | undefined>;
  list(filter: TaskFilter, db?: Db): Promise<Task[]>;
  /** A page of its output, from after the chunk with this number. */
  output(id: string, after?: number): Promise<Chunk[]>;
}

const HOUR_MS = 3_600_000;

/** The one task runner, which workflows, sessions, the lab and delegations share. */
export const tasks: Feature<Tasks> = {
  name: "tasks",
  settings: taskSettings,
  migrations: taskMigrations,
  create(kernel) {
    const queue = kernel.use(jobs);
    const [enclaves, launcher] = [new Enclaves(kernel, queue), new Launcher(kernel)];
    const leftovers = new Leftovers(kernel, enclaves);
    const runners = new Runners(() => kernel.config);
    const dispatcher = new Dispatcher({ kernel, enclaves, launcher }, runners, queue);
    const { lifecycle } = dispatcher;
    runners.addKind(commandRunner(kernel));
    const ageOutOutput = ({ db, now }: Tx): Promise<unknown> =>
      db
        .deleteFrom("task_output")
        .where("at", "<", Math.floor(now - kernel.config.retention.days * 24 * HOUR_MS))
        .execute();
    return {
      api: {
        runners,
        enclaves,
        addOrigin(origin) {
          lifecycle.origins.set(origin.name, origin);
          return (tx, spec) => lifecycle.submit(tx, origin.name, spec);
        },
        hideFromRuns: (paths) => void launcher.hidden.push(paths),
        cancel: (tx, id, reason) => lifecycle.cancel(tx, id, reason),
        dedicate(slots) {
          queue.runOnly(TASK_JOB);
          dispatcher.slots = slots;
          return () => dispatcher.interrupt();
        },
        get: (id, db = kernel.store.db) => findTask(db, id),
        list: (filter, db = kernel.store.db) => listTasks(db, filter),
        output: (id, after) => readOutput(kernel.store.db, id, after),
      },
      actions: [dispatcher.launch.action],
      checks: unconfinedChecks,
      start() {
        dispatcher.start();
        kernel.every(HOUR_MS, "task output", () => kernel.commit(ageOutOutput));
        leftovers.sweep();
      },
      async stop() {
        await Promise.all([leftovers.stop(), launcher.stop()]);
      },
      async health() {
        const confined = Object.values(kernel.config.read(taskSettings).runners).find(({ sandbox }) => sandbox);
        if (!confined) return [];
        const fault = await launcher.requireSandbox(confined).catch(messageOf);
        return [{ subject: "sandbox", status: fault ? "error" : "ok", message: fault || "Runs are confined." }];
      },
    };
  },
};
