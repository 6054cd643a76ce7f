import { hostname } from "node:os";
import type { Call } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { issueCredential, newToken, revokeCredential } from "../../kernel/identity/credentials.ts";
import { Cancellation } from "../../platform/cancellation.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { Job } from "../jobs/index.ts";
import { logChore } from "./chores.ts";
import type { Enclaves } from "./enclaves/enclaves.ts";
import { SHARED } from "./enclaves/exchange.ts";
import { removeFolder } from "./enclaves/worktree.ts";
import { describeExit, type Exit, type Launcher, type Program } from "./launch/launcher.ts";
import type { Place } from "./launch/sandbox.ts";
import { witnessedAnswer } from "./launch/witness.ts";
import { Output } from "./output.ts";
import { principalOf } from "./principal.ts";
import { prove, requirePass, shellArguments } from "./proof.ts";
import { Hopeless, type Run, type Runner } from "./runner.ts";
import type { RunnerSettings } from "./settings.ts";
import { makePlace, receiptOf, Site, scratchOf } from "./site.ts";
import { loadTask, saveTask } from "./table.ts";
import type { Origin, Task, TaskState } from "./task.ts";
import { capsWallTime, meterWallTime } from "./wall-time.ts";

export interface Workshop {
  readonly kernel: Kernel;
  readonly enclaves: Enclaves;
  readonly launcher: Launcher;
}

/** A hard stop must leave nothing alive after two seconds, whatever grace a runner asks for. */
const HALT_GRACE_MS = 500;
const CLEANUP_MS = 120_000;

/** One run of a task in this process: its runner, then the proof, then the clean-up step. */
export class Attempt implements Run {
  readonly task: Task;
  readonly settings: RunnerSettings;
  readonly cancellation = new Cancellation();
  trace: string | undefined;
  readonly #shop: Workshop;
  readonly #job: Job<unknown>;
  readonly #runner: Runner;
  readonly #output: Output;
  #site: Site | undefined;
  #place: Promise<Place> | undefined;
  #credential: Promise<{ id: string; token: string }> | undefined;
  #stoppedBy: unknown;

  constructor(shop: Workshop, job: Job<unknown>, task: Task, runner: Runner) {
    [this.#shop, this.#job, this.task, this.#runner] = [shop, job, task, runner];
    this.settings = runner.settings;
    this.#output = new Output(shop.kernel, task.id);
  }

  get feedback(): string | undefined {
    return [this.task.spec.feedback, this.task.error?.message].filter(Boolean).join("\n\n") || undefined;
  }

  get briefing(): string {
    const { prompt } = this.task.spec;
    return this.feedback ? `${prompt}\n\nThe work so far is not accepted:\n${this.feedback}` : prompt;
  }

  folders(): Promise<Place> {
    this.#place ??= makePlace(this.#shop.kernel, this.task, this.#site);
    return this.#place;
  }

  credential(): Promise<{ id: string; token: string }> {
    this.#credential ??= this.#issue();
    return this.#credential;
  }

  write(text: string): void {
    this.#output.write(text);
  }

  exec(program: Program): Promise<Exit> {
    return this.#exec(program, this.cancellation, true);
  }

  /** Ends the run. The first reason given is what `perform` throws. */
  stop(reason: unknown): void {
    this.#stoppedBy ??= reason;
    this.cancellation.cancel();
  }

  /** Resolves once the work is proved, with `task.text` and `task.commit` set. */
  async perform(call: Call, origin: Origin | undefined): Promise<void> {
    this.trace = call.id;
    const seconds = this.task.spec.timeoutSeconds ?? this.settings.timeoutSeconds;
    const timer = setTimeout(
      () => this.stop(new AmbitError("timeout", `It was ended after ${seconds} s.`)),
      seconds * 1000,
    );
    const accounts = call.caller.accounts.filter(capsWallTime);
    let settle: (() => Promise<void>) | undefined;
    try {
      if (accounts.length > 0) settle = await meterWallTime(this.#shop.kernel, accounts, (error) => this.stop(error));
      if (this.task.spec.cleanup) await this.#record({ owesCleanup: true });
      await this.#work(origin);
    } catch (error) {
      throw this.#stoppedBy ?? error;
    } finally {
      clearTimeout(timer);
      if (settle) await settle();
    }
  }

  /** After a crash: a script that had exited unnoticed is not run again. */
  async recover(origin: Origin | undefined): Promise<void> {
    const { kernel } = this.#shop;
    const text = this.task.answered ? undefined : await witnessedAnswer(receiptOf(kernel, this.task));
    if (text !== undefined && !origin?.judge?.(this.task, text))
      await this.#record({ answered: true, text: kernel.secrets.redact(text) });
  }

  /** Runs the declared clean-up step, which no kill switch stops, and removes the run's own folders. */
  async close(): Promise<void> {
    this.cancellation.cancel();
    try {
      if (this.task.owesCleanup && this.task.spec.cleanup) await this.#cleanUp(this.task.spec.cleanup);
    } finally {
      await this.#output.close();
      if (this.#place || this.task.runs) await removeFolder(scratchOf(this.#shop.kernel, this.task));
    }
  }

  async #work(origin: Origin | undefined): Promise<void> {
    const { task } = this;
    const { spec } = task;
    const site = spec.workspace && (await this.#openSite());
    const keepsFiles = task.answered ? !task.committed : this.#runner.kind.resumes && task.runs && !spec.checkOnly;
    if (site && !keepsFiles) await site.rewind();
    if (!task.answered && !spec.checkOnly) await this.#answer(origin);
    const shell = (commands: readonly string[]): Promise<Exit> => this.#shell(commands, this.cancellation);
    if (!site) return spec.checks && requirePass(shell, spec.checks);
    if (site.workspace.lookOnly) return site.moveTo(site.workspace.base);
    if (!task.committed) {
      const commit = spec.checkOnly ? site.workspace.start : await site.commit();
      await this.#record({ commit, committed: true });
    }
    if (!spec.checkOnly) await site.publish(task.commit as string);
    await prove(site, task.commit as string, spec, shell);
  }

  async #answer(origin: Origin | undefined): Promise<void> {
    const { task } = this;
    if (task.attempt > 1) this.write(`\n[Attempt ${task.attempt}]\n`);
    const text = await new Promise<string>((resolve, reject) => {
      const running = this.#runner.kind.run(this);
      // A runner that ignores its cancellation is given up on, once its programs have had time to die.
      const unlink = this.cancellation.onCancel(() => setTimeout(reject, this.#graceMs() + 1000).unref());
      running.then(resolve, reject).finally(unlink);
    });
    const complaint = origin?.judge?.(task, text);
    if (complaint) throw new AmbitError("bad_answer", complaint);
    task.text = this.#shop.kernel.secrets.redact(text);
    // From here a crash costs only the proof. A run with no files and nothing to prove has its last step next.
    if (this.#site || this.#place || task.spec.checks || task.spec.cleanup)
      await this.#record({ answered: true, text: task.text });
  }

  async #openSite(): Promise<Site | undefined> {
    const { kernel, enclaves } = this.#shop;
    const { workspace } = this.task.spec;
    if (this.#site || !workspace) return this.#site;
    const site = await Site.open(kernel, enclaves, this.task, workspace, this.#job.commit);
    const machine = `${hostname()}:${kernel.home}`;
    if (workspace.repository === SHARED && this.task.machine !== machine) {
      // Only what was committed has come along from the last machine, and any files here are older.
      await site.rewind();
      await this.#record({ machine, answered: this.task.answered && this.task.committed });
    }
    this.#site = site;
    return site;
  }

  async #cleanUp({ command, verify }: { command: string; verify?: string }): Promise<void> {
    const cancellation = new Cancellation();
    const timer = setTimeout(() => cancellation.cancel(), CLEANUP_MS);
    const outcome = await this.#openSite()
      .then(() => this.#shell(verify ? [command, verify] : [command], cancellation))
      .then(
        (exit) => exit.code !== 0 && describeExit(exit),
        (error: Error) => `did not finish: ${error.message}`,
      );
    clearTimeout(timer);
    const { kernel } = this.#shop;
    const { id: task, agent, attempt, spec } = this.task;
    const code = outcome ? "cleanup_failed" : undefined;
    const detail = { task, attempt, verified: !outcome && verify !== undefined, afterCrash: !this.trace };
    const chore = { action: "clean_up_task", agent, parent: this.trace ?? spec.cause, detail, code } as const;
    await kernel.commit((tx) => logChore(kernel, tx, chore));
    if (code) throw new Hopeless(code, `The clean-up step ${outcome}`);
    if (this.task.committed) await this.#site?.worktree.restore(this.task.commit as string);
  }

  #shell(commands: readonly string[], cancellation: Cancellation): Promise<Exit> {
    return this.#exec({ command: "sh", args: shellArguments(commands) }, cancellation, false);
  }

  async #exec(program: Program, cancellation: Cancellation, online: boolean): Promise<Exit> {
    const { task, settings } = this;
    const env = { AMBIT_TASK: task.id, AMBIT_ATTEMPT: String(task.attempt), ...task.spec.env, ...program.env };
    const [place, graceMs, write] = [await this.folders(), () => this.#graceMs(), (text: string) => this.write(text)];
    return this.#shop.launcher.exec({ ...program, env }, { place, settings, cancellation, online, graceMs, write });
  }

  #graceMs(): number {
    const halted = this.#stoppedBy instanceof AmbitError && this.#stoppedBy.code === "halted";
    return Math.min(this.settings.killGraceMs, halted ? HALT_GRACE_MS : Number.POSITIVE_INFINITY);
  }

  async #record(changes: Partial<TaskState>): Promise<void> {
    await this.#job.commit(async (tx) => {
      const stored = await loadTask(tx.db, this.task.id);
      // The runner has finished, so nothing that it left behind may still act as it.
      if (changes.answered && this.#credential) await revokeCredential(tx, stored.runs?.at(-1) as string);
      await saveTask(tx, Object.assign(stored, changes));
    });
    Object.assign(this.task, changes);
  }

  async #issue(): Promise<{ id: string; token: string }> {
    const { kernel } = this.#shop;
    const { id: taskId, spec } = this.task;
    const parent = await kernel.identity.authenticate({ credential: spec.parent });
    const principal = principalOf(kernel, this.task, parent);
    const { usesModels } = this.#runner.kind;
    const terms = { ...spec.terms, usesModels, principal, folder: this.#site?.worktree.path, note: `task ${taskId}` };
    const token = newToken();
    return this.#job.commit(async (tx) => {
      const stored = await loadTask(tx.db, taskId);
      const { taint } = stored;
      const id = await issueCredential(tx, { ...terms, parent: spec.parent, token, taint, outlastsPause: true });
      await saveTask(tx, { ...stored, runs: [...(stored.runs ?? []), id] });
      return { id, token };
    });
  }
}
