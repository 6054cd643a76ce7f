import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { labelRun, loadChain, type Principal, revokeCredential } from "../../kernel/identity/credentials.ts";
import { CLEAN, mergeTaint } from "../../kernel/labels.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { newId } from "../../platform/ids.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";
import { Deferral, deferralFor, type Queue } from "../jobs/index.ts";
import type { Enclaves } from "./enclaves/enclaves.ts";
import { REMOTE_UNAVAILABLE } from "./enclaves/exchange.ts";
import { Refused, withdrawHeld } from "./job-action.ts";
import { obstacleTo, rulesOn, type Slot } from "./rules.ts";
import { Hopeless, type Runners } from "./runner.ts";
import { taskSettings } from "./settings.ts";
import { enclaveIdOf } from "./site.ts";
import { insertTask, listTasks, loadTask, runningTasks, saveTask } from "./table.ts";
import { type Failure, hasEnded, type Origin, type Task, type TaskSpec } from "./task.ts";

/** Announced, with the task's id, when a running task must end. */
export const KILL_TOPIC = "task-kill";

/** A run that the node's own stop or death cut short. It is no fault of the task's. */
export class Interrupted extends Error {}

const MAX_INTERRUPTIONS = 100;
/** A task that waits for a slot is woken by the run that frees it. This is only the safety net. */
const RECHECK_MS = 30_000;
const NO_PARENT = "The credential that it runs under was revoked or has expired.";

const FOR_A_WORKER = { code: "no_worker", message: "It waits for a free worker (ambit worker)." };

const slotOf = ({ id, type, spec }: Task): Slot => ({ type, group: spec.group ?? id, runner: spec.runner });

/** The `paused` or `halted` that holds a task, if a kill switch is on its agent or on one above it. */
export function switchOn({ controls }: Kernel, task: Task, { chain }: Caller): AmbitError | undefined {
  const state = controls.stateOf([task.agent, ...chain.flatMap((link) => link.principal?.name ?? [])]);
  const situation = state === "halted" ? "Dry run after a hard stop: this would launch now." : "Work is paused.";
  return state && new AmbitError(state, `${situation} Carry on with: ambit resume`);
}

/** Every change of a task's status. Each method is part of a commit step, so the rules hold across replicas. */
export class Lifecycle {
  readonly origins = new Map<string, Origin>();
  readonly #kernel: Kernel;
  readonly #runners: Runners;
  readonly #enclaves: Enclaves;
  readonly #queue: Queue<null>;
  /** Tasks come in runs from one parent, and whom a credential acts as never changes. */
  #latestParent: { id: string; principal: Principal | undefined } | undefined;

  constructor(kernel: Kernel, runners: Runners, enclaves: Enclaves, queue: Queue<null>) {
    [this.#kernel, this.#runners, this.#enclaves, this.#queue] = [kernel, runners, enclaves, queue];
  }

  async submit(tx: Tx, origin: string, spec: TaskSpec): Promise<string> {
    const { agents, agentTypes } = this.#kernel.config;
    const agent =
      spec.agent ?? this.#runners.find(spec.runner)?.settings.agent ?? (await this.#inheritedAgent(tx, spec));
    const types = [agents[agent]?.type, spec.type];
    const type = types.find((name) => name && name !== "assistant" && agentTypes.has(name)) ?? "assistant";
    const times = { createdAt: tx.now, updatedAt: tx.now };
    const task: Task = { id: newId(), origin, spec, agent, type, status: "queued", attempt: 1, launches: 0, ...times };
    if (this.#kernel.config.read(taskSettings).tasks.workersOnly) task.waiting = FOR_A_WORKER;
    await insertTask(tx, task);
    await this.#queue.enqueue(tx, { key: task.id, payload: null });
    return task.id;
  }

  /** Gives a queued task its slot, or says what it must wait for. The gate then decides on the launch. */
  async admit(tx: Tx, task: Task): Promise<Deferral | undefined> {
    const held = await this.#heldBy(task);
    if (held) {
      await this.#changeLine(tx, task);
      await this.#wait(tx, task, this.#failureOf(held));
      return deferralFor(held);
    }
    const limit = this.#runners.find(task.spec.runner)?.settings.concurrency;
    const running = this.#rulesOn(task).length > 0 ? await runningTasks(tx.db, {}) : [];
    const obstacle = obstacleTo(slotOf(task), running, this.#kernel.config.agentTypes, limit);
    await this.#changeLine(tx, task, obstacle?.waitsFor);
    if (obstacle) {
      await this.#wait(tx, task, { code: "no_slot", message: obstacle.message });
      return new Deferral({ waitsFor: obstacle.waitsFor, ms: RECHECK_MS });
    }
    await saveTask(tx, Object.assign(task, { status: "running", launches: task.launches + 1, waiting: undefined }));
    return undefined;
  }

  /**
   * Ends a run: the task is done, fails, or goes back in the queue. `error` is absent if its work was proved.
   * `limitsChanged` says that the task has missed a wake while it was out of the queue.
   */
  async conclude(tx: Tx, { id, text, commit }: Task, error?: unknown, limitsChanged = false): Promise<void> {
    const task = await loadTask(tx.db, id);
    const failure = error === undefined ? undefined : this.#failureOf(error);
    await this.#closeRun(tx, task);
    const refusal = error instanceof Refused ? error : undefined;
    if (refusal) Object.assign(task, { launches: task.launches - 1, approval: refusal.held ?? task.approval });
    else Object.assign(task, { approval: undefined, owesCleanup: undefined });
    if (failure?.code === "cleanup_failed") return this.#end(tx, task, "failed", failure);
    if (task.cancelReason) return this.#end(tx, task, "cancelled", { code: "cancelled", message: task.cancelReason });
    if (!failure) return this.#end(tx, Object.assign(task, { text, commit }), "succeeded");
    if (failure.code === "unauthenticated") return this.#end(tx, task, "cancelled", { ...failure, message: NO_PARENT });
    const deferral = refusal ? refusal.deferral : deferralFor(error);
    if (deferral && limitsChanged) return this.#requeue(tx, task);
    if (deferral) {
      // Admission looks at the kill switches, so a resume that has come meanwhile is not missed.
      const ms = failure.code === "paused" || failure.code === "halted" ? 0 : deferral.ms;
      await this.#requeue(tx, Object.assign(task, { waiting: failure }), ms, deferral.waitsFor);
      // Once it is queued, so that its origin can cancel it.
      return this.#tellOrigin(tx, task, error);
    }
    if (error instanceof Interrupted || failure.code === REMOTE_UNAVAILABLE) {
      task.interruptions = (task.interruptions ?? 0) + 1;
      if (task.interruptions > MAX_INTERRUPTIONS) return this.#end(tx, task, "failed", failure);
      if (error instanceof Interrupted) return this.#requeue(tx, task);
      return this.#requeue(tx, { ...task, waiting: failure }, Math.min(task.interruptions * 1000, RECHECK_MS));
    }
    const last = refusal || error instanceof Hopeless || task.attempt >= (task.spec.attempts ?? 3);
    if (last) return this.#end(tx, task, "failed", failure);
    const retry = { attempt: task.attempt + 1, error: failure, answered: false, committed: false, launches: 0 };
    // Wrong work can be mended at once. Anything else may be a fault that needs time to pass.
    const wait = task.answered || failure.code === "bad_answer" ? 0 : 1000 * 2 ** (task.attempt - 1);
    return this.#requeue(tx, Object.assign(task, retry), Math.min(wait, 300_000));
  }

  /** A running task ends once its processes are dead and its clean-up has run. Its credential goes at once. */
  async cancel(tx: Tx, id: string, reason: string): Promise<boolean> {
    const task = await loadTask(tx.db, id);
    if (hasEnded(task)) return false;
    if (task.status === "queued") {
      await this.#queue.cancel(tx, id);
      await this.#changeLine(tx, task);
      await this.#end(tx, task, "cancelled", { code: "cancelled", message: reason });
      return true;
    }
    for (const run of task.runs?.slice(-1) ?? []) await revokeCredential(tx, run);
    await saveTask(tx, { ...task, cancelReason: reason });
    tx.announce(KILL_TOPIC, id);
    return true;
  }

  /** After a change of configuration, which may have raised a limit or dropped a conflict. */
  async wakeLines(tx: Tx): Promise<void> {
    const queued = await listTasks(tx.db, { status: ["queued"] });
    for (const line of new Set(queued.flatMap((task) => task.line ?? []))) await this.#queue.wakeWaiting(tx, line, 1);
  }

  /** The parent may have been issued in this very step, so it is read through the transaction. */
  async #inheritedAgent(tx: Tx, { parent, runner }: TaskSpec): Promise<string> {
    if (this.#latestParent?.id !== parent) {
      this.#latestParent = {
        id: parent,
        principal: (await loadChain(tx.db, parent)).find((link) => link.principal)?.principal,
      };
    }
    const { principal } = this.#latestParent;
    return principal && principal.kind !== "person" ? principal.name : `runner:${runner}`;
  }

  /** A task under a kill switch is not even claimed, so that a long pause does not fill the log with refusals. */
  async #heldBy(task: Task): Promise<AmbitError | undefined> {
    try {
      return switchOn(this.#kernel, task, await this.#kernel.identity.authenticate({ credential: task.spec.parent }));
    } catch (error) {
      // Its launch will be refused for good.
      if (error instanceof AmbitError) return undefined;
      throw error;
    }
  }

  /** A run's end wakes one task in a line. Each that leaves the line wakes the next, up to the first that must stay. */
  async #changeLine(tx: Tx, task: Task, line?: string): Promise<void> {
    if (task.line && task.line !== line) await this.#queue.wakeWaiting(tx, task.line, 1);
    task.line = line;
  }

  async #wait(tx: Tx, task: Task, waiting: Failure): Promise<void> {
    if (task.waiting?.message !== waiting.message) await saveTask(tx, { ...task, waiting });
  }

  async #tellOrigin(tx: Tx, task: Task, error: unknown): Promise<void> {
    if (error instanceof AmbitError && error.code === "budget_exceeded" && !error.details.retryAfterSeconds)
      await this.origins.get(task.origin)?.overBudget?.(tx, task, error);
  }

  async #requeue(tx: Tx, task: Task, ms = 0, waitsFor?: string): Promise<void> {
    await saveTask(tx, { ...task, status: "queued" });
    await this.#queue.enqueue(tx, { key: task.id, payload: null, runAt: tx.now + ms, waitsFor });
  }

  async #end(tx: Tx, task: Task, status: Task["status"], error?: Failure): Promise<void> {
    Object.assign(task, { status, error, waiting: undefined });
    await saveTask(tx, task);
    await withdrawHeld(this.#kernel, tx, task.approval);
    if (task.spec.workspace?.lookOnly) await this.#enclaves.reclaim(tx, enclaveIdOf(task));
    await this.origins.get(task.origin)?.ended?.(tx, task);
  }

  /** Revokes the run's credential, carries its labels up, and wakes what was waiting for its slot. */
  async #closeRun(tx: Tx, task: Task): Promise<void> {
    const [run, ...above] = task.runs ? await loadChain(tx.db, task.runs.at(-1)) : [];
    if (run) {
      await revokeCredential(tx, run.id);
      task.taint = mergeTaint(task.taint ?? CLEAN, run.taint);
      const [parent] = above;
      if (parent && parent.principal?.kind !== "person") await labelRun(tx, parent.id, task.taint);
    }
    for (const key of this.#rulesOn(task)) await this.#queue.wakeWaiting(tx, key, 1);
  }

  #rulesOn(task: Task): string[] {
    const { config } = this.#kernel;
    const limit = this.#runners.find(task.spec.runner)?.settings.concurrency;
    return rulesOn(slotOf(task), config.agentTypes, config.read(taskSettings).tasks.maxAgents, limit);
  }

  #failureOf(error: unknown): Failure {
    const { secrets, logger } = this.#kernel;
    if (error instanceof Interrupted) return { code: "interrupted", message: "The node stopped during the run." };
    if (error instanceof Refused && error.held)
      return { code: error.code, message: `Its launch waits for a person: ambit approve ${error.held}` };
    if (error instanceof AmbitError) return { code: error.code, message: clip(secrets.redact(error.message), 10_000) };
    logger.error({ err: error }, "A run failed unexpectedly");
    return { code: "internal", message: "The run failed inside the node. The operator can see why in its messages." };
  }
}
