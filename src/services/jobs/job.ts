import type { Step, Tx } from "../../kernel/log/committer.ts";
import type { Cancellation } from "../../platform/cancellation.ts";
import { AmbitError } from "../../protocols/problem.ts";

/** A job as it is stored. */
export interface QueuedJob<Payload> {
  readonly key: string;
  readonly payload: Payload;
  /** From 1. Only failures count: deferrals and crashes do not. */
  readonly attempt: number;
  /** How many processes died while running it. Above zero, its work may be partly done. */
  readonly crashes: number;
}

/** A job that this process is running. */
export interface Job<Payload> extends QueuedJob<Payload> {
  /** Fires when the job is cancelled, taken over or halted, and when the node stops. */
  readonly cancellation: Cancellation;
  /** Saves progress, once the store is there. Rejects with `job_lost`, and writes nothing, if the job is no longer this run's. */
  commit<T>(step: Step<T>): Promise<T>;
}

export interface JobKind<Payload> {
  readonly name: string;
  /** The most that run at once, over all replicas. Ten by default. */
  readonly concurrency?: number | (() => number);
  /** The most that run at once in this process, if it has a limit of its own. */
  slots?(): number;
  /** Five by default. */
  readonly attempts?: number;
  /** The wait after the given failed attempt. By default it doubles from a second up to five minutes. */
  backoffMs?(attempt: number): number;
  /** Runs in spite of a pause or a halt, as clean-up must. */
  readonly whilePaused?: boolean;
  /** Runs in the step that claims the job, so it can hold a rule across replicas. A deferral leaves the job waiting. */
  admit?(tx: Tx, job: QueuedJob<Payload>): Promise<Deferral | undefined>;
  /**
   * Does the work, at least once. A step that it returns commits together with the job's removal, so exactly once,
   * and is dropped if the job was cancelled or taken over. Throw a `Deferral` to wait, or `GiveUp` to stop retrying.
   * The gate's `paused`, `halted` and `budget_exceeded` are deferrals; any other error is retried.
   */
  // biome-ignore lint/suspicious/noConfusingVoidType: most handlers return nothing
  run(job: Job<Payload>): Promise<Step<unknown> | void>;
  /** Runs in the step that removes a job which will not be tried again. */
  failed?(tx: Tx, job: QueuedJob<Payload>, error: unknown): unknown;
}

export interface NewJob<Payload> {
  readonly payload: Payload;
  /** While a job of this kind with this key waits or runs, another is not added. */
  readonly key?: string;
  /** Gives the job with this key the new payload and time instead. If it is running, it runs again afterwards. */
  readonly replace?: boolean;
  /** Epoch milliseconds. Now by default. */
  readonly runAt?: number;
  /** Lets `wakeWaiting` bring it forward. */
  readonly waitsFor?: string;
  /** The job waits while this agent is paused or halted. */
  readonly agent?: string;
}

/** The jobs of one kind. */
export interface Queue<Payload> {
  /** Gives false if the key was taken, and nothing was added. */
  enqueue(tx: Tx, job: NewJob<Payload>): Promise<boolean>;
  /** Removes a job, and cancels its run on whichever replica. Gives false if there was none. */
  cancel(tx: Tx, key: string): Promise<boolean>;
  /** Makes a waiting job due now. If it is running and then defers, it is due at once, so no wake is missed. */
  wake(tx: Tx, key: string): Promise<void>;
  /**
   * Makes the jobs that were deferred with this `waitsFor` due now: all of them, or the first few. With all, a job
   * that is running and then defers with a `waitsFor` is due at once too, so no wake is missed.
   */
  wakeWaiting(tx: Tx, waitsFor: string, limit?: number): Promise<void>;
}

/** Puts a job back without counting an attempt: for `ms`, or until it is woken if that comes first. */
export class Deferral {
  readonly ms: number | undefined;
  readonly waitsFor: string | undefined;

  constructor(until: { ms?: number; waitsFor?: string } = {}) {
    [this.ms, this.waitsFor] = [until.ms, until.waitsFor];
  }
}

/** A failure that another attempt would not mend. */
export class GiveUp extends Error {}

/** What jobs wait for during a pause or a halt. */
export const CONTROLS = "controls";

const RECHECK_MS = 60_000;

export function deferralFor(error: unknown): Deferral | undefined {
  if (error instanceof Deferral) return error;
  if (!(error instanceof AmbitError)) return undefined;
  if (error.code === "paused" || error.code === "halted") return new Deferral({ waitsFor: CONTROLS, ms: RECHECK_MS });
  if (error.code !== "budget_exceeded") return undefined;
  const seconds = error.details.retryAfterSeconds;
  return new Deferral({ waitsFor: CONTROLS, ms: typeof seconds === "number" ? seconds * 1000 : RECHECK_MS });
}
