import type { z } from "zod";
import { type Behaviour, type Call, type CallerLink, defineAction, type RunnableAction } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { DISPATCH } from "../../kernel/identity/agent-types.ts";
import { type InboxItem, updateItem } from "../../kernel/inbox/inbox.ts";
import { approvalKey } from "../../kernel/inbox/permits.ts";
import { standingFor } from "../../kernel/inbox/standing.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import type { Cancellation } from "../../platform/cancellation.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { Deferral, deferralFor, type Queue } from "../jobs/index.ts";
import { standInFor, standsInForTasks } from "./principal.ts";
import type { Task } from "./task.ts";

const VIA = "job";
/** A decision wakes its job. This is for an expiry, and for a wake that a crash has lost. */
const HELD_RECHECK_MS = 30_000;
const RETRY_MS = 5000;
/** Refusals that say nothing of the call itself, so it is made again. */
const PASSING = new Set(["unavailable", "log_unavailable", "cancelled", "outcome_unknown"]);

/** The gate did not let the work begin. */
export class Refused extends AmbitError {
  /** The inbox item, if the call waits for a person. Store it, for `wait` and the next `pass`. */
  get held(): string | undefined {
    return this.code === "approval_pending" ? String(this.details.approvalId) : undefined;
  }

  /** Nothing, if the refusal is final. */
  get deferral(): Deferral | undefined {
    if (this.held) return new Deferral({ ms: 0 });
    if (this.code === "too_many_pending") return new Deferral({ ms: HELD_RECHECK_MS });
    return PASSING.has(this.code) ? new Deferral({ ms: RETRY_MS }) : deferralFor(this);
  }
}

/** Carries a job's work to the handler. No surface can make one. */
class Work implements CallerLink {
  readonly perform: (call: Call) => Promise<unknown>;
  readonly progress: undefined;

  constructor(perform: Work["perform"]) {
    this.perform = perform;
  }
}

interface Definition<Input> extends Pick<Behaviour<Input, unknown>, "cost"> {
  readonly name: string;
  readonly description: string;
  readonly input: z.ZodType<Input>;
}

interface Passing<Input> {
  readonly input: Input;
  readonly detail: JsonObject;
  readonly cancellation: Cancellation;
  /** What an earlier refusal's `held` gave. */
  readonly approval: string | undefined;
}

/** Takes back a held call that will not be made after all. */
export async function withdrawHeld({ inbox }: Kernel, tx: Tx, approval: string | undefined): Promise<void> {
  if (approval && (await inbox.get(approval, tx.db))?.status === "pending")
    await updateItem(tx, approval, { status: "withdrawn" });
}

/** A step that a durable job takes for a task. It passes the gate as the task's agent, and nobody else can call it. */
export class JobAction<Input> {
  readonly action: RunnableAction;
  readonly #kernel: Kernel;

  constructor(kernel: Kernel, queue: Queue<null>, definition: Definition<Input>) {
    this.#kernel = kernel;
    this.action = defineAction({
      ...definition,
      group: "tasks",
      actionType: DISPATCH,
      effect: "act",
      unlisted: true,
      onlyVia: VIA,
      offeredTo: standsInForTasks,
      keepResult: () => undefined,
      async run(_, call) {
        if (!(call.link instanceof Work)) throw new AmbitError("wrong_surface", "Only the node makes this call.");
        // A run buys its wall time as it goes, so the gate must not charge for it again.
        call.settle({ seconds: 0 });
        // What a failure says may be labelled, and stays with the task.
        await call.link.perform(call).catch((error: unknown) => {
          const code = error instanceof AmbitError ? error.code : "internal";
          throw new AmbitError(call.cancellation.cancelled ? "cancelled" : code, "See the task for why.");
        });
      },
    });
    kernel.changes.on("inbox", async (id) => {
      const item = await kernel.inbox.get(id);
      if (item?.action !== definition.name || item.status === "pending") return;
      kernel.commit((tx) => queue.wakeWaiting(tx, id)).catch(() => {});
      if (item.status === "approved") this.#withdrawCovered(item).catch(() => {});
    });
  }

  /** For the job's `admit`: keeps it waiting while a person has not decided. */
  async wait(tx: Tx, approval: string | undefined): Promise<Deferral | undefined> {
    const item = approval === undefined ? undefined : await this.#kernel.inbox.get(approval, tx.db);
    return item?.status === "pending" ? new Deferral({ waitsFor: approval, ms: HELD_RECHECK_MS }) : undefined;
  }

  /** After a crash: the refusal that the job did not get to store, if this call was held and its permit is unused. */
  async stillHeld(task: Task, input: Input): Promise<Refused | undefined> {
    const { identity, store } = this.#kernel;
    const caller = await identity.authenticate({ credential: await standInFor(this.#kernel, task) });
    const item = await store.db
      .selectFrom("inbox")
      .select("id")
      .where("key", "=", approvalKey({ caller, action: this.action, input, asks: [] }))
      .where("status", "in", ["pending", "approved", "denied", "expired"])
      .executeTakeFirst();
    return item && new Refused("approval_pending", "It waits for a person.", { details: { approvalId: item.id } });
  }

  /**
   * Does `work` as the action's handler, or throws `Refused`. It settles as soon as the work does, so that the job's
   * last step shares a transaction with the gate's outcome, and no crash can fall between them.
   */
  async pass<T>(task: Task, passing: Passing<Input>, work: (call: Call) => Promise<T>): Promise<T> {
    const { input, detail, cancellation, approval: approvalId } = passing;
    const as = { credential: await standInFor(this.#kernel, task) };
    const begun = await new Promise<{ done: Promise<T> } | AmbitError>((resolve) => {
      const link = new Work((call) => {
        const done = work(call);
        resolve({ done });
        return done;
      });
      const request = { as, action: this.action.name, input, via: VIA, parent: task.spec.cause, detail, link };
      void this.#kernel.gate
        .call({ ...request, cancellation, approvalId, holdSeconds: 0, resumable: true })
        .then((outcome) => resolve(outcome.ok ? REPLAYED : outcome.error));
    });
    if (!(begun instanceof AmbitError)) return begun.done;
    // The call is no longer the one that was shown, as after a new label, so the person is asked anew.
    if (approvalId && begun.code === "approval_expired" && !begun.details.approvalId) {
      await this.#kernel.commit((tx) => withdrawHeld(this.#kernel, tx, approvalId));
      return this.pass(task, { ...passing, approval: undefined }, work);
    }
    if (begun.code !== "unknown_action") throw new Refused(begun.code, begun.message, { details: begun.details });
    throw new Refused(
      "denied",
      `A role or type of ${task.agent}, or of an agent above it, denies ${this.action.name}.`,
    );
  }

  /** An approval for the run, or always, answers other held calls too. Withdrawn, they wake and pass the gate anew. */
  async #withdrawCovered({ agent, action }: InboxItem): Promise<void> {
    const { inbox, store } = this.#kernel;
    const alike = (await inbox.pending()).filter((item) => item.agent === agent && item.action === action);
    for (const { id, kind, run = "", input, reasons } of alike) {
      const standing = await standingFor(store.db, { agent, run, action, input });
      if (kind === "call" && reasons.every((reason) => standing.some(({ rule }) => rule === reason.rule)))
        await this.#kernel.commit((tx) => withdrawHeld(this.#kernel, tx, id));
    }
  }
}

const REPLAYED = new AmbitError("outcome_unknown", "This call has been made once already.");
