import type { Tx } from "../../kernel/log/committer.ts";
import type { Migrations } from "../../platform/store/migrate.ts";
import type { Db } from "../../platform/store/store.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { AgentRole, Routable, Status } from "./routing.ts";

/** Announced, with the session's id, on each change. */
export const SESSION_TOPIC = "session";
/** The kind of a session's thread, and the origin of its tasks. */
export const SESSION = "session";

export interface Lock {
  /** The route that it was taken for. Empty once cleared. */
  readonly key: string;
  readonly agent: string;
  readonly role: AgentRole;
  /** The newest card or ruling at the launch. */
  readonly seq: number;
  readonly since: number;
  /** Absent for an agent that has no runner, and once the run has ended. */
  readonly task?: string;
}

type Mutable<T> = { -readonly [Key in keyof T]: T[Key] };

/** A session's routing state. Its words are in its thread, which has the same id. */
export interface Session extends Mutable<Routable> {
  readonly id: string;
  /** Each run is a child of this credential, so the session has one budget and one set of labels. */
  credential: string;
  lock?: Lock;
  /** Runs since a person last spoke. */
  launches: number;
  /** Runs that failed in a row. */
  failures: number;
  /** Each run starts from the files that the one before it left. */
  workspace?: { repository: string; base: string; start?: string };
  /** The branch that holds the latest work. */
  branch?: string;
  updatedAt: number;
}

declare module "../../platform/store/store.ts" {
  interface Tables {
    handoff_sessions: { id: string; status: Status; state: string; updated_at: number };
  }
}

export const sessionMigrations: Migrations = {
  async "sessions-1"({ table, index }) {
    await table("handoff_sessions", { id: "text", status: "text", state: "text", updated_at: "bigint" }, ["id"]);
    await index("handoff_sessions", ["status", "updated_at"]);
    await index("handoff_sessions", ["updated_at"]);
  },
};

/** A stop by the node shows as a decision that is needed. */
export const shownStatus = ({ status, problem }: Session): Status =>
  problem && status === "active" ? "needs_decision" : status;

export async function loadSession(db: Db, id: string): Promise<Session> {
  const row = await db.selectFrom("handoff_sessions").select("state").where("id", "=", id).executeTakeFirst();
  if (!row) throw new AmbitError("not_found", `There is no session ${id}.`);
  return JSON.parse(row.state) as Session;
}

export async function saveSession(tx: Tx, session: Session): Promise<void> {
  session.updatedAt = tx.now;
  const row = { status: shownStatus(session), state: JSON.stringify(session), updated_at: tx.now };
  await tx.db
    .insertInto("handoff_sessions")
    .values({ id: session.id, ...row })
    .onConflict((conflict) => conflict.column("id").doUpdateSet(row))
    .execute();
  tx.announce(SESSION_TOPIC, session.id);
}

/** The most recently changed first. */
export async function listSessions(db: Db, statuses: readonly Status[], limit?: number): Promise<Session[]> {
  const query = db
    .selectFrom("handoff_sessions")
    .select("state")
    .where("status", "in", statuses)
    .orderBy("updated_at", "desc");
  return (await (limit ? query.limit(limit) : query).execute()).map(({ state }) => JSON.parse(state) as Session);
}
