import { CompiledQuery } from "kysely";
import type { Logger } from "../../platform/logger.ts";
import { prepared } from "../../platform/store/prepared.ts";
import type { Db, Store } from "../../platform/store/store.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { AUTHORITY_TOPICS, type Change, type Changes } from "../changes.ts";
import { writeBatch } from "./batch.ts";
import type { Draft, Entry } from "./entry.ts";
import type { Head } from "./tables.ts";

/** One step's view of a group commit. Steps run one at a time across all replicas, so a read then a write cannot race. */
export interface Tx {
  readonly db: Db;
  readonly now: number;
  /** Adds a log entry. Features leave this to the gate. */
  append(draft: Draft): void;
  /** Tells `changes.on(topic)` listeners on every replica, once this is committed. */
  announce(topic: string, key?: string): void;
}

/** Database work only: every writer waits while it runs. If it throws, its writes alone are undone. It never awaits a commit. */
export type Step<T> = (tx: Tx) => T | Promise<T>;

/** Whether the decision behind a piece of work still stands. */
export type Guard = () => boolean;

/** The rejection of guarded work that a revocation or another change has overtaken. Nothing was written. */
export class Overtaken extends Error {}

interface Job {
  readonly work: Step<unknown> | Draft;
  readonly guard: Guard | undefined;
  readonly resolve: (value: unknown) => void;
  readonly reject: (error: unknown) => void;
  result?: unknown;
  error?: unknown;
}

/** What the jobs of one transaction have asked for so far. */
interface Pending {
  readonly drafts: Draft[];
  readonly changes: Change[];
  /** Guarded jobs that came after a change of authority. They are judged in the next batch, once it has taken effect. */
  readonly deferred: Set<Job>;
}

const SAVEPOINT = CompiledQuery.raw("savepoint step");
const ROLLBACK = CompiledQuery.raw("rollback to savepoint step");
const RELEASE = CompiledQuery.raw("release savepoint step");
const MAX_BATCH = 512;
const GATHERING_TURNS = 8;
/** A longer wait for the head means that a lost replica held it, and that nobody could commit or show a sign of life. */
const STALL_MS = 5000;
const readHead = prepared((db) => db.selectFrom("log_head").selectAll());
const lockHead = prepared((db) => db.selectFrom("log_head").selectAll().forUpdate());

/** Group commit: the writes that are waiting together share one durable transaction. */
export class Committer {
  readonly #store: Store;
  readonly #changes: Changes;
  readonly #logger: Logger;
  readonly #now: () => number;
  readonly #listeners = new Set<(entries: readonly Entry[]) => void>();
  #queue: Job[] = [];
  #draining = false;
  /** Since when the store has taken every commit, with no stall. Absent while it is failing. */
  workingSince: number | undefined;
  #head: Head;
  /** The latest change that this process's caches reflect. */
  #epoch: number;

  private constructor(store: Store, changes: Changes, logger: Logger, now: () => number, head: Head) {
    [this.#store, this.#changes, this.#logger, this.#now] = [store, changes, logger, now];
    [this.#head, this.#epoch, this.workingSince] = [head, head.epoch, now()];
  }

  static async open(store: Store, changes: Changes, logger: Logger, now: () => number): Promise<Committer> {
    return new Committer(store, changes, logger, now, (await readHead(store.db, {}))[0] as Head);
  }

  /** The latest committed head that this process has seen. */
  get head(): Head {
    return this.#head;
  }

  /** Resolves once the step is durable and its announcements are delivered here. */
  commit<T>(step: Step<T>, guard?: Guard): Promise<T> {
    return this.#submit(step, guard) as Promise<T>;
  }

  /** A commit of one entry and nothing else, which needs no savepoint. */
  append(draft: Draft, guard?: Guard): Promise<unknown> {
    return this.#submit(draft, guard);
  }

  /** Hears of the entries that this process commits. */
  onAppend(listener: (entries: readonly Entry[]) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Catches up with other replicas, if they have announced anything. */
  async sync(): Promise<void> {
    if (!this.#store.shared) return;
    const [head] = await readHead(this.#store.db, {}).catch(() => []);
    // If the store cannot be read, the commit fails too, and says so in the usual way.
    if (head?.epoch !== this.#epoch) await this.commit(() => {});
  }

  #submit(work: Job["work"], guard: Guard | undefined): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.#queue.push({ work, guard, resolve, reject });
      this.#schedule();
    });
  }

  #schedule(): void {
    if (this.#draining || this.#queue.length === 0) return;
    this.#draining = true;
    setImmediate(() => this.#drain(1, GATHERING_TURNS));
  }

  /** A commit costs far more than a turn of the event loop, so it waits for as long as each turn brings more work. */
  async #drain(seen: number, turnsLeft: number): Promise<void> {
    const waiting = this.#queue.length;
    if (waiting > seen && waiting < MAX_BATCH && turnsLeft > 0) {
      setImmediate(() => this.#drain(waiting, turnsLeft - 1));
      return;
    }
    await this.#runBatch(this.#queue.splice(0, MAX_BATCH));
    this.#draining = false;
    this.#schedule();
  }

  async #runBatch(jobs: Job[]): Promise<void> {
    const pending: Pending = { drafts: [], changes: [], deferred: new Set() };
    let written: { head: Head; entries: Entry[] };
    try {
      written = await this.#store.transaction(async (db) => {
        const head = this.#store.shared ? await this.#takeHead(db) : this.#head;
        if (head.epoch !== this.#epoch) await this.#catchUp(db, head.epoch);
        const now = this.#now();
        await this.#runJobs(db, now, jobs, pending);
        if (pending.changes.length > 0) await this.#store.wakeOthers?.(db);
        return writeBatch(db, head, now, pending.drafts, pending.changes);
      });
    } catch (cause) {
      if (this.workingSince !== undefined) this.#logger.error({ err: cause }, "The log cannot be written");
      this.workingSince = undefined;
      const message =
        "The node cannot write its log, so it refuses actions. The operator should check its disk or database.";
      for (const job of jobs) job.reject(new AmbitError("log_unavailable", message, { cause }));
      return;
    }
    this.#head = written.head;
    this.workingSince ??= this.#now();
    if (pending.changes.length > 0) await this.#deliver(pending.changes);
    if (pending.deferred.size > 0) this.#queue = [...pending.deferred, ...this.#queue];
    for (const job of jobs) {
      if (job.error) job.reject(job.error);
      else if (!pending.deferred.has(job)) job.resolve(job.result);
    }
    if (written.entries.length > 0) for (const listener of this.#listeners) listener(written.entries);
  }

  async #takeHead(db: Db): Promise<Head> {
    const asked = performance.now();
    const [head] = await lockHead(db, {});
    if (performance.now() - asked > STALL_MS) this.workingSince &&= this.#now();
    return head as Head;
  }

  async #runJobs(db: Db, now: number, jobs: Job[], { drafts, changes, deferred }: Pending): Promise<void> {
    const tx: Tx = {
      db,
      now,
      append: (draft) => void drafts.push(draft),
      announce: (topic, key = "") => void changes.push({ topic, key }),
    };
    let authorityChanged = false;
    for (const job of jobs) {
      if (job.guard && authorityChanged) deferred.add(job);
      else if (job.guard && !job.guard()) job.error = new Overtaken();
      else if (typeof job.work !== "function") drafts.push(job.work);
      else {
        const [draftCount, changeCount] = [drafts.length, changes.length];
        await db.executeQuery(SAVEPOINT);
        try {
          job.result = await job.work(tx);
        } catch (error) {
          [job.error, drafts.length, changes.length] = [error, draftCount, changeCount];
          await db.executeQuery(ROLLBACK);
        }
        await db.executeQuery(RELEASE);
        authorityChanged ||= changes.slice(changeCount).some(({ topic }) => AUTHORITY_TOPICS.has(topic));
      }
    }
  }

  /** If this fails the epoch stays behind, and no batch runs until a catch-up has succeeded. */
  async #deliver(changes: readonly Change[]): Promise<void> {
    try {
      await this.#changes.deliver(changes);
      this.#epoch = this.#head.epoch;
    } catch (error) {
      this.#logger.error({ err: error }, "A committed change could not be put into force");
    }
  }

  async #catchUp(db: Db, epoch: number): Promise<void> {
    const missed = await db
      .selectFrom("changes")
      .selectAll()
      .where("epoch", ">", this.#epoch)
      .orderBy("epoch")
      .execute();
    await (missed.length === epoch - this.#epoch ? this.#changes.deliver(missed) : this.#changes.deliverEverything());
    this.#epoch = epoch;
  }
}
