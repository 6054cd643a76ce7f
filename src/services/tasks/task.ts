import type { Budget } from "../../kernel/budget.ts";
import type { Taint } from "../../kernel/labels.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import type { JsonObject } from "../../protocols/json.ts";
import type { AmbitError } from "../../protocols/problem.ts";

/** Where in a repository a task works. */
export interface Workspace {
  /** From `enclaves.repository()`. */
  readonly repository: string;
  /** The commit that the result is made on top of. */
  readonly base: string;
  /** A commit whose files to start from, if not the base's: earlier work, or a merge with conflict markers. */
  readonly start?: string;
  /** Files that must have no conflict markers left. */
  readonly conflicts?: readonly string[];
  /** The commit that conflicted. If one of `conflicts` comes out as it was there, the other side was overwritten. */
  readonly conflicted?: string;
  /** The id of an earlier task whose enclave to work in. */
  readonly enclave?: string;
  /** The commit message. The node adds its trailer. */
  readonly message?: string;
  /** The run only looks: what it changes is not kept, and its enclave goes when it ends. */
  readonly lookOnly?: boolean;
}

export interface TaskSpec {
  readonly runner: string;
  readonly prompt: string;
  /** The credential that each run is a child of. Its budget, labels and kill switches bind the task. */
  readonly parent: string;
  /** What it belongs to, such as a workflow or a session. Conflict rules hold within a group. */
  readonly group?: string;
  readonly title?: string;
  /** Who it runs as. By default the runner's agent, then the parent's, then `runner:NAME`, which has no roles. */
  readonly agent?: string;
  /** The agent type whose concurrency and conflict rules apply, if the agent has no type of its own. */
  readonly type?: string;
  /** Narrow each run's credential. */
  readonly terms?: { readonly actions?: readonly string[]; readonly sources?: readonly string[]; budget?: Budget };
  /** Without one, it works in an empty folder that is removed afterwards. */
  readonly workspace?: Workspace;
  /** Shell commands that the node runs on the result. The task is done only when all pass. */
  readonly checks?: readonly string[];
  /** Only runs the checks, on `workspace.start`. */
  readonly checkOnly?: boolean;
  /** Test files. With only these changed, the checks must fail. */
  readonly failsBefore?: readonly string[];
  /** Shell commands that run after each run, however it ended. `verify` must pass. */
  readonly cleanup?: { readonly command: string; readonly verify?: string };
  /** Three by default. */
  readonly attempts?: number;
  readonly timeoutSeconds?: number;
  readonly env?: Readonly<Record<string, string>>;
  /** What was wrong with earlier work. */
  readonly feedback?: string;
  /** The JSON Schema that the answer should meet, for runners that can ask for one. */
  readonly schema?: JsonObject;
  /** The trace id of the call that asked for it. */
  readonly cause?: string;
  /** The origin's own. */
  readonly data?: unknown;
}

export type TaskStatus = "queued" | "running" | "succeeded" | "failed" | "cancelled";

export interface Failure {
  readonly code: string;
  readonly message: string;
}

/** What changes as a task goes along. */
export interface TaskState {
  /** From 1. Crashes, halts and waits for budget do not count. */
  attempt: number;
  /** Why it is queued and not running. */
  waiting?: Failure;
  /** The concurrency or conflict rule that it waits in line for. */
  line?: string;
  /** How many times this attempt has been launched. */
  launches: number;
  /** The inbox item that its launch waits for. */
  approval?: string;
  /** A launch has passed the gate, so the clean-up step is due even after a crash. */
  owesCleanup?: boolean;
  /** The credentials of its runs, oldest first. */
  runs?: string[];
  interruptions?: number;
  /** Where its latest files are, if machines share its repository. */
  machine?: string;
  /** The runner has finished this attempt, so only the proof is left. */
  answered?: boolean;
  /** The runner's answer. */
  text?: string;
  /** The latest commit of its work. The base itself if nothing changed. */
  commit?: string;
  /** Whether `commit` holds this attempt's work. */
  committed?: boolean;
  /** Why the last attempt, or the task, failed. */
  error?: Failure;
  /** Set when someone has asked for it to end. */
  cancelReason?: string;
  /** What its runs have read. Pass it to `call.holds` when showing the text or the output. */
  taint?: Taint;
}

export interface Task extends TaskState {
  readonly id: string;
  readonly origin: string;
  readonly spec: TaskSpec;
  readonly agent: string;
  readonly type: string;
  readonly createdAt: number;
  updatedAt: number;
  status: TaskStatus;
}

/** A feature that submits tasks. */
export interface Origin {
  readonly name: string;
  /** What is wrong with an answer, if anything. A complaint fails the attempt, and goes to the next as feedback. */
  judge?(task: Task, text: string): string | undefined;
  /** Runs in the step that holds a task back for a budget which no wait will free. */
  overBudget?(tx: Tx, task: Task, refusal: AmbitError): unknown;
  /** Runs in the step that ends a task, exactly once. */
  ended?(tx: Tx, task: Task): unknown;
}

export const hasEnded = ({ status }: Task): boolean => status !== "queued" && status !== "running";
