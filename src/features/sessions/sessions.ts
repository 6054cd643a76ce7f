/** What can be done to a session, and by whom. Each change is part of a commit step. */
import { OPERATOR } from "../../kernel/config/core.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { issueCredential, loadChain } from "../../kernel/identity/credentials.ts";
import type { InboxItem } from "../../kernel/inbox/inbox.ts";
import { CLEAN } from "../../kernel/labels.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { shortId } from "../../platform/ids.ts";
import type { Db } from "../../platform/store/store.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { type Threads, threads } from "../../services/threads/index.ts";
import { type Dispatch, OVER_BUDGET } from "./dispatch.ts";
import type { Registry } from "./registry.ts";
import { type AgentRole, agentFor, type CARD_STATUSES, ROLES, type Role, route, statusAfter, USER } from "./routing.ts";
import { sessionSettings } from "./settings.ts";
import { loadSession, SESSION, type Session } from "./table.ts";

export interface Card {
  readonly status: (typeof CARD_STATUSES)[number];
  readonly summary: string;
  readonly nextAction?: string;
  readonly blockers?: readonly string[];
  readonly decisionRequest?: string;
  readonly artifactLinks?: readonly string[];
}

export type Opening = Pick<Session, "leadAgent" | "workerAgent" | "workspace"> & { title: string; goal: string };

/** The id of a session's credential is `session.SESSION.RANDOM`. Only the node chooses ids. */
const PREFIX = "session.";

/** The session that launched this run, if one did. */
export const launchedBy = ({ chain }: Caller): string | undefined =>
  chain.find(({ id }) => id.startsWith(PREFIX))?.id.split(".")[1];

const forbidden = (message: string): AmbitError => new AmbitError("forbidden", message);

export class Sessions {
  readonly threads: Threads;
  readonly #kernel: Kernel;
  readonly #registry: Registry;
  readonly #dispatch: Dispatch;

  constructor(kernel: Kernel, registry: Registry, dispatch: Dispatch) {
    [this.#kernel, this.#registry, this.#dispatch, this.threads] = [kernel, registry, dispatch, kernel.use(threads)];
  }

  /** A launched run reaches its own session only. */
  async find(db: Db, caller: Caller, id: string): Promise<Session> {
    if ((launchedBy(caller) ?? id) !== id) throw new AmbitError("not_found", `There is no session ${id}.`);
    await this.threads.get({ caller, holds: () => {} }, id, SESSION, db);
    return loadSession(db, id);
  }

  async open(tx: Tx, caller: Caller, { title, goal, ...opening }: Opening): Promise<Session> {
    if (launchedBy(caller)) throw forbidden("A session's run cannot open another session.");
    this.#requireRole(opening.leadAgent, "lead");
    this.#requireRole(opening.workerAgent, "worker");
    const { id } = await this.threads.open(tx, caller, { kind: SESSION, title, members: ["agent:*"] });
    await this.threads.post(tx, caller, id, { role: "goal", text: goal });
    // A console's credential ends long before a session may.
    const credential = await this.#issue(tx, id, caller.kind === "person" ? OPERATOR : caller.run);
    const fresh = { participants: {}, launches: 0, failures: 0, updatedAt: tx.now };
    const session: Session = { id, status: "active", credential, ...opening, ...fresh };
    await this.#dispatch.advance(tx, session);
    return session;
  }

  async append(tx: Tx, caller: Caller, session: Session, card: Card, wanted?: Role): Promise<Session> {
    const role = this.#roleOf(caller, session, wanted);
    const { summary: text, ...fields } = card;
    // A question that has been put must be answered, whatever status came with it.
    const status = card.decisionRequest && card.status !== "blocked" ? "needs_decision" : card.status;
    if (role !== "coordinator" && session.status !== "active") {
      const state = session.status === "done" || session.status === "archived" ? "is over" : "waits for a person";
      throw new AmbitError("conflict", `The session ${state}, so it takes no card from an agent.`);
    }
    const { seq } = await this.threads.post(tx, caller, session.id, { role: "card", text, data: { ...fields, role } });
    session.latest = { kind: "card", seq, role, status, hasNext: Boolean(card.nextAction) };
    session.status = statusAfter({ role, status });
    return this.#moveOn(tx, caller, session);
  }

  /** `nextOwner` is a role, an agent that holds one, or `user`. By default it is whoever was interrupted. */
  async decide(tx: Tx, caller: Caller, session: Session, text: string, owner?: string): Promise<Session> {
    const { latest } = session;
    const asker = session.status !== "active" && latest?.kind === "card" ? latest.role : undefined;
    const interrupted = route({ ...session, problem: undefined });
    const named = owner ?? asker ?? interrupted.role ?? "lead";
    const byRole = ([...ROLES, USER] as const).find(
      (role) => role === named || (role === "lead" && named === "coordinator"),
    );
    const nextOwner = byRole ?? ROLES.find((role) => agentFor(session, role) === named);
    if (!nextOwner)
      throw new AmbitError("invalid_input", "nextOwner is lead, worker, user, or an agent in one of the roles.");
    const { seq } = await this.threads.post(tx, caller, session.id, { role: "ruling", text, data: { nextOwner } });
    session.latest = {
      kind: "ruling",
      seq,
      nextOwner,
      review: interrupted.intent === "review" && nextOwner === "lead",
    };
    session.status = "active";
    return this.#moveOn(tx, caller, session);
  }

  /** Carries out the inbox's decision. */
  async decided(tx: Tx, { status, reason }: InboxItem, id: string): Promise<void> {
    if (status === "expired") return;
    const session = await loadSession(tx.db, id);
    const approved = status === "approved";
    const parked = !approved && session.status === "active" ? USER : undefined;
    const text = `${approved ? "Approved" : "Denied"}.${reason ? ` ${reason}` : ""}`;
    await this.decide(tx, await this.#kernel.identity.authenticate({ credential: OPERATOR }), session, text, parked);
  }

  async claim(tx: Tx, caller: Caller, session: Session, agent: string, role: AgentRole): Promise<Session> {
    if (caller.kind !== "person" && agent !== caller.name) throw forbidden("An agent claims a role only for itself.");
    if (launchedBy(caller) && session.lock?.role !== role) throw forbidden("A launched run keeps its role.");
    this.#requireRole(agent, role);
    const others = Object.entries(session.participants).filter(([name, held]) => name !== agent && held !== role);
    session.participants = Object.fromEntries([...others, [agent, role]]);
    return this.#moveOn(tx, caller, session);
  }

  async archive(tx: Tx, caller: Caller, session: Session): Promise<Session> {
    if (this.#roleOf(caller, session) === "worker") throw forbidden("Only the lead or a person archives a session.");
    session.status = "archived";
    return this.#moveOn(tx, caller, session);
  }

  /** Ends nothing: a live run finishes first. */
  async clearLock(tx: Tx, caller: Caller, session: Session): Promise<Session> {
    session.lock = session.lock && { ...session.lock, key: "" };
    return this.#moveOn(tx, caller, session);
  }

  async #moveOn(tx: Tx, caller: Caller, session: Session): Promise<Session> {
    const [byPerson, spent] = [caller.kind === "person", session.problem?.code === OVER_BUDGET];
    // An agent that turns up late has mended the session's wait for it. Any other stop is a person's to lift.
    if (byPerson || session.problem?.code === "idle") session.problem = undefined;
    if (byPerson) {
      Object.assign(session, { launches: 0, failures: 0 });
      const chain = await loadChain(tx.db, session.credential);
      const ended = chain.some(
        ({ revokedAt, expiresAt }) => revokedAt !== undefined || (expiresAt ?? Infinity) <= tx.now,
      );
      // The run that opened it is gone, so the person who carries it on answers for it.
      const parent = (!ended && chain[0]?.parent) || OPERATOR;
      if (ended || spent) session.credential = await this.#issue(tx, session.id, parent, chain[0]?.taint);
    }
    await this.#dispatch.advance(tx, session);
    return session;
  }

  #issue(tx: Tx, session: string, parent: string, taint = CLEAN): Promise<string> {
    const { budget } = this.#kernel.config.read(sessionSettings).sessions;
    return issueCredential(tx, {
      id: `${PREFIX}${session}.${shortId()}`,
      parent,
      budget,
      taint,
      note: `session ${session}`,
    });
  }

  #requireRole(agent: string, role: AgentRole): void {
    const fault = this.#registry.inRole(agent, role);
    if (typeof fault === "string") throw new AmbitError("role_refused", fault);
  }

  /** Who is speaking comes from the credential. Saying otherwise is refused. */
  #roleOf(caller: Caller, session: Session, wanted?: Role): Role {
    const held = (): Role[] => {
      if (caller.kind === "person") return ["coordinator"];
      if (launchedBy(caller)) return session.lock?.agent === caller.name ? [session.lock.role] : [];
      return ROLES.filter((role) => caller.kind === "agent" && agentFor(session, role) === caller.name);
    };
    const roles = held();
    const role = wanted ?? roles.find((each) => each === route(session).role) ?? roles[0];
    if (role && roles.includes(role)) return role;
    throw forbidden(
      role ? `You are not this session's ${role}.` : "You have no role here. Take one with session_claim_role.",
    );
  }
}
