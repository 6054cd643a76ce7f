/** Acts on the routing table. Every change to a session ends in `advance`, in the same step, so none is missed or launched twice. */
import { OPERATOR } from "../../kernel/config/core.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import type { JsonObject } from "../../protocols/json.ts";
import type { AmbitError } from "../../protocols/problem.ts";
import { jobs, type Queue } from "../../services/jobs/index.ts";
import { enclaveIdOf, type Submit, type Task, type Tasks, tasks } from "../../services/tasks/index.ts";
import { type Threads, threads } from "../../services/threads/index.ts";
import type { Registry } from "./registry.ts";
import { type AgentRole, type Route, route } from "./routing.ts";
import { sessionSettings } from "./settings.ts";
import { loadSession, SESSION, type Session, saveSession } from "./table.ts";

/** Its key is the JSON of one event for the orchestrator's stream. It holds ids and codes only. */
export const EVENT_TOPIC = "session-event";
/** The problem that a change of configuration may mend. */
export const CANNOT_LAUNCH = "cannot_launch";

/** The problem after which a person's go-ahead gives the session a new budget. */
export const OVER_BUDGET = "budget_exceeded";

const ATTEMPTS = 3;
const FIRST_RETRY_MS = 1000;
const RETRIED = new Set([
  "timeout",
  "runner_failed",
  "no_result",
  "model_unavailable",
  "model_rate_limited",
  "model_timeout",
]);

const DUTIES: Readonly<Record<string, string>> = {
  "execute lead": "Plan the next piece of work. Hand it to the worker with status in_progress and a nextAction.",
  "execute worker": "Carry out the newest nextAction. Report with status done and artifactLinks.",
  "review lead":
    "The worker says it is done. A card is only a claim, so inspect the work itself. " +
    "Accept it with status done, or send it back with status in_progress and a nextAction.",
};

/** It names the session but quotes none of it: the run reads it through the gate, and takes on its labels. */
const promptFor = (id: string, { intent, role }: Route): string =>
  `You are the ${role} of the session ${id}. Call session_read to see its goal and cards. ${DUTIES[`${intent} ${role}`]} ` +
  "Finish by posting one card with session_append. If you cannot go on, give it status blocked or needs_decision.";

const announceEvent = (tx: Tx, event: string, data: JsonObject): void =>
  tx.announce(EVENT_TOPIC, JSON.stringify({ event, ...data }));

export class Dispatch {
  readonly #kernel: Kernel;
  readonly #registry: Registry;
  readonly #tasks: Tasks;
  readonly #threads: Threads;
  readonly #submit: Submit;
  /** Looks at a session again later, if it still has the lock with this key. */
  readonly #timers: Queue<{ lockKey: string; idle: boolean }>;

  constructor(kernel: Kernel, registry: Registry) {
    [this.#kernel, this.#registry, this.#tasks, this.#threads] = [
      kernel,
      registry,
      kernel.use(tasks),
      kernel.use(threads),
    ];
    this.#submit = this.#tasks.addOrigin({
      name: SESSION,
      overBudget: (tx, task, refusal) => this.#overBudget(tx, task, refusal),
      ended: (tx, task) => this.#ended(tx, task),
    });
    this.#timers = kernel.use(jobs).register<{ lockKey: string; idle: boolean }>({
      name: "session-timer",
      run:
        async ({ key, payload }) =>
        (tx) =>
          this.#timeIsUp(tx, key, payload.lockKey, payload.idle),
    });
  }

  /** Saves the session, and does what its state calls for: launches a run, asks a person, or nothing. */
  async advance(tx: Tx, session: Session): Promise<void> {
    let next = route(session);
    const live = session.lock?.task && (await this.#tasks.get(session.lock.task, tx.db));
    if (live && session.lock?.key !== next.lockKey && (live.status === "queued" || session.status === "archived")) {
      // Ending a queued task comes back to `advance`, with the state that is saved here.
      await saveSession(tx, session);
      await this.#tasks.cancel(tx, live.id, "The session has moved on.");
      if (live.status === "queued") return void Object.assign(session, await loadSession(tx.db, session.id));
    }
    if (!live && session.lock?.key !== next.lockKey) {
      if (session.lock) announceEvent(tx, "lock-changed", { sessionId: session.id, lockKey: null });
      session.lock = undefined;
      if (next.role && next.target) session.problem = await this.#launch(tx, session, next, next.role, next.target);
      next = route(session);
    }
    if (next.intent === "block" || next.intent === "decision") await this.#ask(tx, session);
    else await this.#kernel.inbox.withdraw(tx, `${SESSION}:${session.id}`);
    await saveSession(tx, session);
  }

  /** Gives the problem, if there can be no launch. */
  async #launch(tx: Tx, session: Session, next: Route, role: AgentRole, name: string): Promise<Session["problem"]> {
    const { maxRuns, idleHours } = this.#kernel.config.read(sessionSettings).sessions;
    const { id } = session;
    const agent = this.#registry.inRole(name, role);
    if (typeof agent === "string") return { code: CANNOT_LAUNCH, message: agent };
    const lock = { key: next.lockKey, agent: name, role, seq: session.latest?.seq ?? 0, since: tx.now };
    if (!agent.runner) {
      session.lock = lock;
      await this.#later(tx, session, idleHours * 3_600_000, true);
    } else if (session.launches >= maxRuns) {
      return {
        code: "too_many_runs",
        message: `It has had ${maxRuns} runs since a person last spoke, and is not done.`,
      };
    } else {
      const task = await this.#submit(tx, {
        runner: agent.runner,
        agent: name,
        prompt: promptFor(id, next),
        title: `${role} of session ${id}`,
        parent: session.credential,
        group: id,
        // A retry must look at the session first: the failed run may have moved it on.
        attempts: 1,
        workspace: session.workspace && { ...session.workspace, message: `Work on session ${id}` },
        env: { AMBIT_SESSION: id, AMBIT_ROLE: role, AMBIT_INTENT: next.intent },
      });
      session.lock = { ...lock, task };
      session.launches++;
    }
    announceEvent(tx, "lock-changed", { sessionId: id, lockKey: next.lockKey });
    return undefined;
  }

  async #ended(tx: Tx, task: Task): Promise<void> {
    const session = await loadSession(tx.db, task.spec.group ?? "");
    const { id: sessionId, lock, workspace } = session;
    if (lock?.task !== task.id) return;
    const { status, error, agent } = task;
    announceEvent(tx, "spawn-finished", {
      sessionId,
      agent,
      role: lock.role,
      task: task.id,
      status,
      code: error?.code,
    });
    announceEvent(tx, "event", { sessionId, agent, type: error ? "dispatch_failed" : "dispatch_succeeded" });
    session.lock = { ...lock, task: undefined };
    session.failures = error ? session.failures + 1 : 0;
    if (workspace && task.commit && task.commit !== workspace.base) {
      workspace.start = task.commit;
      session.branch = (await this.#tasks.enclaves.find(enclaveIdOf(task), tx.db))?.branch;
    }
    const unmoved = route(session).lockKey === lock.key;
    // A card speaks of files that a run which then failed, or was killed, has not handed over.
    const cutShort = error && task.launches > 0 && session.latest?.kind === "card";
    if (unmoved && error && RETRIED.has(error.code) && session.failures < ATTEMPTS) {
      await this.#later(tx, session, FIRST_RETRY_MS * 2 ** (session.failures - 1), false);
    } else if (unmoved || cutShort) {
      session.problem ??= error ?? { code: "no_card", message: `${agent} ended its run without posting a card.` };
    }
    await this.advance(tx, session);
  }

  async #later(tx: Tx, { id, lock }: Session, ms: number, idle: boolean): Promise<void> {
    const payload = { lockKey: lock?.key ?? "", idle };
    await this.#timers.enqueue(tx, { key: id, payload, replace: true, runAt: Math.round(tx.now + ms) });
  }

  async #timeIsUp(tx: Tx, id: string, lockKey: string, idle: boolean): Promise<void> {
    const session = await loadSession(tx.db, id);
    const { lock } = session;
    if (lock?.key !== lockKey || lock.task || session.problem) return;
    if (idle) session.problem = { code: "idle", message: `${lock.agent} has no runner, and has posted no card.` };
    else session.lock = undefined;
    await this.advance(tx, session);
  }

  /** A run that waits for a budget which time does not free might wait for ever, so a person is asked instead. */
  async #overBudget(tx: Tx, task: Task, { message, details }: AmbitError): Promise<void> {
    const session = await loadSession(tx.db, task.spec.group ?? "");
    if (session.lock?.task !== task.id) return;
    session.problem = String(details.rule).startsWith(`budget:credential:${session.credential}:`)
      ? { code: OVER_BUDGET, message: "The session's budget is used up. Going on gives it a new one." }
      : { code: "no_budget", message };
    await this.advance(tx, session);
  }

  async #ask(tx: Tx, session: Session): Promise<void> {
    const { id, problem, status, latest } = session;
    const reader = { caller: await this.#kernel.identity.authenticate({ credential: OPERATOR }), holds: () => {} };
    const { title } = await this.#threads.get(reader, id, SESSION, tx.db);
    const [card] = await this.#threads.messages<JsonObject>(
      reader,
      id,
      { before: (latest?.seq ?? 1) + 1, limit: 1 },
      tx.db,
    );
    const { blockers, decisionRequest } = card?.data ?? {};
    const stopped = status === "active" && problem;
    const outcomes = stopped ? "Approving tries again; denying leaves it with you." : "Your reason goes to the agent.";
    await this.#kernel.inbox.raise(tx, {
      kind: SESSION,
      key: `${SESSION}:${id}`,
      agent: (stopped ? route({ ...session, problem: undefined }).target : card?.author) ?? session.leadAgent,
      action: "session_decide",
      input: { sessionId: id, title, summary: card?.text, blockers, decisionRequest },
      reasons: [
        stopped
          ? { rule: `session:${problem.code}`, message: `${problem.message} ${outcomes}` }
          : { rule: `session:${status}`, message: `The session waits for a person. ${outcomes}` },
      ],
      data: id,
    });
  }
}
