/** What the lab's parts share: its journal, its threads, and one durable queue for each behaviour. */
import type { Kernel } from "../../kernel/feature.ts";
import type { Step, Tx } from "../../kernel/log/committer.ts";
import { newId } from "../../platform/ids.ts";
import type { Db } from "../../platform/store/store.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";
import { deferralFor, GiveUp, type Job, jobs, type Queue } from "../../services/jobs/index.ts";
import { NOBODY } from "../../services/jobs/table.ts";
import type { Submit } from "../../services/tasks/index.ts";
import { type ThreadMessage, type Threads, threads } from "../../services/threads/index.ts";
import { getObject, Journal, LAB, listObjects } from "./journal.ts";
import type { Branch, Place } from "./objects.ts";
import { Seams } from "./seams.ts";
import { type LabSettings, labSettings } from "./settings.ts";
import { Shift } from "./shift.ts";
import { credentialFor, labCaller } from "./standing.ts";

export const BEHAVIOURS = {
  ingest: "Crawls the mission's site or source, notes its claims, and rechecks the evidence of its posts.",
  plan: "Proposes branches for claims whose evidence has a gap.",
  research: "Reads pages for a branch, and keeps the findings whose quotations are in them.",
  code: "Starts a code task in an enclave.",
  interpret: "Says what a task's outcome means, and puts it in the inbox.",
  draft: "Writes a post, checks its citations, and proposes it.",
  publish: "Publishes an approved draft.",
  answer: "Replies in a branch's thread.",
  seam: "Writes a new version of a prompt, the charter or a setting, and proposes it.",
  submit: "Opens a pull request for an approved code change.",
} as const;

export type BehaviourName = keyof typeof BEHAVIOURS;

const jobKind = (name: BehaviourName): string => `lab-${name}`;

/** A person waits for these, so a pause of the lab does not hold them. */
const isVoiced = (name: BehaviourName): boolean => name === "answer" || name === "publish";

/** A job's payload. */
export interface Order {
  readonly id: string;
  readonly mission: string;
  readonly branch?: string;
  /** The task, artifact or seam that it is about. */
  readonly subject?: string;
  readonly text?: string;
  readonly evidence?: readonly string[];
  readonly directions?: readonly string[];
  /** The operator asked for it, so the editorial limits do not apply. */
  readonly requested?: boolean;
}

/** Does the slow work, and gives the step that records its result exactly once. */
export type Behaviour = (shift: Shift) => Promise<Step<unknown>>;

/** Runs in the step that gives up on an order. */
export type Mishap = (tx: Tx, name: BehaviourName, order: Order, reason: string) => unknown;

/** Another attempt may well succeed. The models service has already retried the rest. */
const PASSING = new Set(["log_unavailable", "unavailable", "cancelled", "internal", "job_lost"]);

/** Errors may be read by the public, so they keep no address or path. */
const scrub = (text: string): string =>
  clip(text.replace(/\b\w+:\/\/\S+/g, "[address]").replace(/(?<![\w\]])(?:\/[\w.@-]+){2,}/g, "[path]"), 200);

export class Lab {
  readonly kernel: Kernel;
  readonly journal: Journal;
  readonly threads: Threads;
  readonly queues: Readonly<Record<BehaviourName, Queue<Order>>>;
  readonly submit: Submit;

  constructor(kernel: Kernel, mishap: Mishap, joinTasks: (lab: Lab) => Submit) {
    [this.kernel, this.journal, this.threads] = [kernel, new Journal(kernel.secrets), kernel.use(threads)];
    const queueFor = (name: BehaviourName): Queue<Order> =>
      kernel.use(jobs).register<Order>({
        name: jobKind(name),
        concurrency: name === "research" || name === "answer" ? 2 : 1,
        attempts: 3,
        run: (job) => this.#run(name, job),
        failed: async (tx, { payload }, error) => {
          const { code, message } =
            error instanceof GiveUp && error.cause instanceof AmbitError
              ? error.cause
              : { code: "internal", message: "It failed inside the node. See the node's messages." };
          await this.forget(tx, payload.id);
          await mishap(tx, name, payload, await this.fault(tx, payload, code, `${name}: ${message}`));
        },
      });
    const names = Object.keys(BEHAVIOURS) as BehaviourName[];
    this.queues = Object.fromEntries(names.map((name) => [name, queueFor(name)])) as Lab["queues"];
    this.submit = joinTasks(this);
  }

  get settings(): LabSettings {
    return this.kernel.config.read(labSettings).lab;
  }

  seams(db: Db): Promise<Seams> {
    return Seams.load(db, this.kernel.config);
  }

  /** While an order with this key waits or runs, another is not added. */
  order(tx: Tx, name: BehaviourName, order: Omit<Order, "id">, key?: string): Promise<boolean> {
    const agent = isVoiced(name) ? undefined : LAB;
    return this.queues[name].enqueue(tx, { payload: { ...order, id: newId() }, key, agent });
  }

  /** The behaviours that are running or due. Those that wait for a person, a cap or a retry are not among them. */
  async working(db: Db): Promise<BehaviourName[]> {
    const names = Object.keys(BEHAVIOURS) as BehaviourName[];
    const kinds = await db
      .selectFrom("jobs")
      .select("kind")
      .distinct()
      .where("kind", "in", names.map(jobKind))
      .where((eb) => eb("owner", "!=", NOBODY).or("run_at", "<=", this.kernel.now()))
      .execute();
    return names.filter((name) => kinds.some(({ kind }) => kind === jobKind(name)));
  }

  /** Posts as the lab. The role `notice` is for what the node itself confirms. */
  async say(tx: Tx, branch: Branch, role: "assistant" | "notice", text: string, data?: object): Promise<void> {
    const { labels } = (await getObject(tx.db, branch.mission, "mission")).taint;
    await this.threads.post(tx, labCaller(this.kernel), branch.thread, {
      role,
      text,
      data,
      taint: { labels, readers: [] },
    });
  }

  /** Checks no rights: the caller must have been allowed the branch. */
  messages(db: Db, { thread }: Branch, page: { before?: number; limit?: number }): Promise<ThreadMessage[]> {
    return this.threads.messages({ caller: labCaller(this.kernel), holds() {} }, thread, page, db);
  }

  /** Records an error, and gives its text. */
  async fault(tx: Tx, { mission, branch = "" }: Partial<Place>, kind: string, message: string): Promise<string> {
    const text = scrub(this.kernel.secrets.redact(message));
    await this.journal.create(tx, "error", { mission, branch, kind, text }, `${kind}: ${text}`);
    return text;
  }

  /** Says that a cap holds work back: once a day for each cap, however much work meets it. */
  async capped(tx: Tx, cap: string, text: string): Promise<void> {
    const key = `${cap} ${new Date(tx.now).toISOString().slice(0, 10)}`;
    if ((await listObjects(tx.db, "observation", { key, limit: 1 })).length === 0)
      await this.journal.create(tx, "observation", { kind: "cap", key, text }, text);
  }

  /** Drops the saved steps of a job that has ended. */
  async forget(tx: Tx, job: string): Promise<void> {
    await tx.db.deleteFrom("lab_steps").where("job", "=", job).execute();
  }

  async #run(name: BehaviourName, job: Job<Order>): Promise<Step<unknown>> {
    const { db } = this.kernel.store;
    try {
      const mission = await getObject(db, job.payload.mission, "mission");
      const credential = await job.commit((tx) => credentialFor(tx, mission, isVoiced(name) ? "voice" : "mind"));
      const { behaviours } = await import("./behaviours/index.ts");
      const last = await behaviours[name](new Shift(this, job, mission, await this.seams(db), credential));
      return async (tx) => {
        await this.forget(tx, job.payload.id);
        await last(tx);
      };
    } catch (error) {
      if (!(error instanceof AmbitError) || PASSING.has(error.code)) throw error;
      if (error.code === "budget_exceeded") {
        const rule = String(error.details.rule);
        const limit = `${rule.startsWith("budget:credential:") ? "lab" : "node"}'s ${rule.split(":").at(-1)}`;
        await job.commit((tx) => this.capped(tx, rule, `Work waits: the ${limit} cap is reached.`));
      }
      throw deferralFor(error) ? error : new GiveUp(error.message, { cause: error });
    }
  }
}
