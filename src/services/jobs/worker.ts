import type { Kernel } from "../../kernel/feature.ts";
import type { Step, Tx } from "../../kernel/log/committer.ts";
import { Cancellation } from "../../platform/cancellation.ts";
import { newId } from "../../platform/ids.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { Engine } from "./engine.ts";
import { CONTROLS, Deferral, deferralFor, GiveUp, type JobKind, type QueuedJob } from "./job.ts";
import { JOBS_TOPIC } from "./queue.ts";
import { countRunning, deleteFinished, type JobRow, leasedJob, NEVER, putBack, takeJob, WOKEN } from "./table.ts";

/** A job that has brought down this many processes is taken to be the cause. */
const MAX_CRASHES = 50;
/** How many jobs one claim looks at, so that a long line of deferred ones never holds up other writers. */
const CLAIM_BATCH = 64;
export const STORE_RETRY_MS = 1000;

interface Run {
  readonly row: JobRow;
  readonly job: QueuedJob<unknown>;
  readonly cancellation: Cancellation;
}

const lost = (): AmbitError =>
  new AmbitError("job_lost", "This job was cancelled or taken over, so its result is refused.", { status: 409 });

async function despiteStoreFaults<T>(commit: () => Promise<T>, giveUp: () => boolean): Promise<T> {
  for (;;) {
    try {
      return await commit();
    } catch (error) {
      if (!(error instanceof AmbitError && error.code === "log_unavailable") || giveUp()) throw error;
      await new Promise((resolve) => setTimeout(resolve, STORE_RETRY_MS));
    }
  }
}

/** Admits and runs what the engine hands this process of one kind. It touches the store only when told that there may be work. */
export class Worker {
  readonly #kernel: Kernel;
  readonly #engine: Engine;
  readonly #kind: JobKind<unknown>;
  readonly #runs = new Map<Run, Promise<void>>();
  /** Taken in a claim that was not confirmed. It may have been committed all the same, if only the answer was lost. */
  readonly #unconfirmed = new Set<JobRow>();
  #state: "new" | "started" | "stopped" = "new";
  #claiming: Promise<void> | undefined;
  #lookAgain = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(kernel: Kernel, engine: Engine, kind: JobKind<unknown>) {
    [this.#kernel, this.#engine, this.#kind] = [kernel, engine, kind];
  }

  start(hasJobs: boolean): void {
    if (this.#state === "new") this.#state = "started";
    if (hasJobs || this.#lookAgain) this.look();
  }

  /** Running jobs are cancelled, and go back to the queue without losing an attempt. */
  async stop(): Promise<void> {
    this.#state = "stopped";
    await this.#claiming;
    clearTimeout(this.#timer);
    this.cancel(() => true);
    await Promise.all(this.#runs.values());
  }

  cancel(which: (row: JobRow) => boolean): void {
    for (const run of this.#runs.keys()) if (which(run.row)) run.cancellation.cancel();
  }

  cancelHalted(): void {
    this.cancel((row) => this.#control(row.agent) === "halted");
  }

  /** Cancels the runs whose jobs are no longer theirs. */
  async cancelLost(): Promise<void> {
    for (const { row, cancellation } of [...this.#runs.keys()]) {
      if ((await leasedJob(this.#kernel.store.db, row)).length === 0) cancellation.cancel();
    }
  }

  look(): void {
    this.#lookAgain = true;
    if (this.#claiming || this.#state !== "started") return;
    this.#claiming = this.#claimAndRun().then(() => {
      this.#claiming = undefined;
      if (this.#lookAgain) this.look();
    });
  }

  #slots(): number {
    return this.#kind.slots?.() ?? Number.POSITIVE_INFINITY;
  }

  #control(agent: string | null): string | undefined {
    return this.#kind.whilePaused ? undefined : this.#kernel.controls.stateOf(agent ? [agent] : []);
  }

  async #claimAndRun(): Promise<void> {
    // Runs that end in this turn queue their steps first, so that one transaction both frees slots and fills them.
    await new Promise((resolve) => process.nextTick(resolve));
    try {
      const { runs, dueAt } = await this.#kernel.commit((tx) => this.#claim(tx));
      this.#unconfirmed.clear();
      for (const run of runs) this.#runs.set(run, this.#run(run));
      this.#lookAt(dueAt);
    } catch (err) {
      this.#kernel.logger.error({ err, kind: this.#kind.name }, "Jobs could not be claimed");
      this.#lookAgain = false;
      this.#lookAt(this.#kernel.now() + STORE_RETRY_MS);
    }
  }

  /** Waits in short hops that only read the clock, which jumps when a laptop wakes. */
  #lookAt(dueAt: number): void {
    clearTimeout(this.#timer);
    if (dueAt === NEVER) return;
    const wait = dueAt - this.#kernel.now();
    if (wait <= 0) this.look();
    else this.#timer = setTimeout(() => this.#lookAt(dueAt), Math.min(wait, 1000));
  }

  async #claim(tx: Tx): Promise<{ runs: Run[]; dueAt: number }> {
    this.#lookAgain = false;
    for (const row of this.#unconfirmed) await this.#release(tx, row);
    const runs: Run[] = [];
    if (this.#state !== "started" || this.#control(null)) return { runs, dueAt: NEVER };
    const { name: kind, concurrency = 10 } = this.#kind;
    const [running] = await countRunning(tx.db, { kind });
    const free = Math.min(
      (typeof concurrency === "number" ? concurrency : concurrency()) - (running?.count ?? 0),
      this.#slots() - this.#runs.size,
    );
    // With no slot free, the end of a run is what prompts the next look.
    if (free <= 0) return { runs, dueAt: NEVER };
    const { rows, askAgainAt } = await this.#engine.take(tx, kind, Math.min(free, CLAIM_BATCH));
    for (const row of rows) {
      const job = { key: row.key, payload: JSON.parse(row.payload), attempt: row.failures + 1, crashes: row.crashes };
      const deferral = this.#control(row.agent)
        ? new Deferral({ waitsFor: CONTROLS })
        : await this.#kind.admit?.(tx, job);
      if (deferral) await this.#defer(tx, row, deferral);
      else {
        Object.assign(row, { owner: this.#kernel.recovery.processId, lease: newId() });
        await takeJob(tx.db, row);
        this.#unconfirmed.add(row);
        runs.push({ row, job, cancellation: new Cancellation() });
      }
    }
    const mayBeMore = runs.length < rows.length || rows.length === CLAIM_BATCH;
    return { runs, dueAt: mayBeMore ? tx.now : askAgainAt };
  }

  /** Gives up the lease, if it still stands, on a job that was never started. */
  async #release(tx: Tx, row: JobRow): Promise<void> {
    const [held] = await leasedJob(tx.db, row);
    if (held) await this.#putBack(tx, { ...row, run_at: held.run_at === NEVER ? tx.now : held.run_at });
  }

  async #defer(tx: Tx, row: JobRow, { ms, waitsFor }: Deferral): Promise<void> {
    const run_at = ms === undefined ? NEVER : tx.now + Math.ceil(ms);
    await this.#putBack(tx, { ...row, run_at, waits_for: waitsFor ?? null });
  }

  async #putBack(tx: Tx, row: JobRow): Promise<void> {
    await putBack(tx.db, row);
    await this.#engine.schedule(tx, row);
  }

  async #run(run: Run): Promise<void> {
    const { row, job, cancellation } = run;
    const commit = <T>(step: Step<T>): Promise<T> => this.#saveProgress(run, step);
    if (this.#control(row.agent) === "halted") cancellation.cancel();
    try {
      if (job.crashes >= MAX_CRASHES) throw new GiveUp(`The node stopped ${job.crashes} times while running this.`);
      const last = await this.#kind.run({ ...job, cancellation, commit });
      await this.#end((tx) => this.#finish(tx, row, last || undefined));
    } catch (error) {
      await this.#end((tx) => this.#fail(tx, run, error)).catch(async (err: unknown) => {
        this.#kernel.logger.error({ err, kind: row.kind }, "A job's failure could not be recorded");
        await this.#end((tx) => this.#finish(tx, row)).catch(() => {});
      });
    }
    this.#runs.delete(run);
    if (Number.isFinite(this.#slots())) this.look();
  }

  /** Waits out a fault of the store. A step that has run may have been committed all the same, so it is not repeated. */
  #saveProgress<T>({ row, cancellation }: Run, step: Step<T>): Promise<T> {
    let ran = false;
    const leased: Step<T> = async (tx) => {
      if ((await leasedJob(tx.db, row)).length === 0) throw lost();
      ran = true;
      return step(tx);
    };
    return despiteStoreFaults(
      () => this.#kernel.commit(leased),
      () => ran || cancellation.cancelled,
    );
  }

  /** Commits a run's last step, and claims the next job in the same transaction. Outlasts a fault of the store. */
  #end(step: Step<unknown>): Promise<unknown> {
    const commit = (): Promise<unknown> => {
      const ended = this.#kernel.commit((tx) => {
        // A claim that was queued ahead of this step has found the slot still taken, so another must follow.
        this.look();
        return step(tx);
      });
      this.look();
      return ended;
    };
    return despiteStoreFaults(commit, () => this.#state === "stopped");
  }

  async #finish(tx: Tx, row: JobRow, last?: Step<unknown>): Promise<void> {
    if ((await deleteFinished(tx.db, row)).length > 0) await this.#engine.remove(tx, row);
    else {
      const [replaced] = await leasedJob(tx.db, row);
      if (!replaced) return;
      await this.#putBack(tx, { ...row, run_at: replaced.run_at, waits_for: null, failures: 0 });
    }
    await last?.(tx);
  }

  async #fail(tx: Tx, { row, job, cancellation }: Run, error: unknown): Promise<void> {
    const [held] = await leasedJob(tx.db, row);
    if (!held) return;
    const deferral = deferralFor(error) ?? (cancellation.cancelled ? new Deferral({ ms: 0 }) : undefined);
    const { attempts = 5, backoffMs = (attempt) => Math.min(1000 * 2 ** (attempt - 1), 300_000) } = this.#kind;
    const missedWake = held.woken === WOKEN.byKey || (held.woken === WOKEN.withOthers && deferral?.waitsFor);
    if (held.run_at !== NEVER) await this.#finish(tx, row);
    else if (deferral) await this.#defer(tx, row, missedWake ? new Deferral({ ms: 0 }) : deferral);
    else if (error instanceof GiveUp || job.attempt >= attempts) {
      this.#kernel.logger.warn({ err: error, kind: row.kind, key: row.key }, "A job has failed for good");
      await this.#finish(tx, row, () => this.#kind.failed?.(tx, job, error));
    } else await this.#defer(tx, { ...row, failures: job.attempt }, new Deferral({ ms: backoffMs(job.attempt) }));
    tx.announce(JOBS_TOPIC, row.kind);
  }
}
