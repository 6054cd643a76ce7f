import { sql } from "kysely";
import type { Tx } from "../../kernel/log/committer.ts";
import type { Migrations } from "../../platform/store/migrate.ts";
import { prepared } from "../../platform/store/prepared.ts";
import type { Db } from "../../platform/store/store.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { Task, TaskSpec, TaskState, TaskStatus } from "./task.ts";

interface TaskRow {
  id: string;
  origin: string;
  grp: string;
  agent: string;
  type: string;
  runner: string;
  status: TaskStatus;
  spec: string;
  state: string;
  created_at: number;
  updated_at: number;
}

declare module "../../platform/store/store.ts" {
  interface Tables {
    tasks: TaskRow;
    task_output: { task: string; seq: number; text: string; at: number };
    enclaves: {
      id: string;
      agent: string;
      status: "active" | "sealed" | "destroyed";
      body: string;
      created_at: number;
    };
  }
}

/** Announced, with the task's id, on each change of status. */
export const TASK_TOPIC = "task";

/** Spelt out in a query, so that it can use the small index of such tasks. */
const UNFINISHED = "status in ('queued', 'running')";

export const taskMigrations: Migrations = {
  async "tasks-1"({ table, index }) {
    const names = { origin: "text", grp: "text", agent: "text", type: "text", runner: "text" } as const;
    await table(
      "tasks",
      { id: "text", ...names, status: "text", spec: "text", state: "text", created_at: "bigint", updated_at: "bigint" },
      ["id"],
    );
    await index("tasks", ["grp"]);
    await index("tasks", ["status"], { where: UNFINISHED });
    await table("task_output", { task: "text", seq: "bigint", text: "text", at: "bigint" }, ["task", "seq"]);
    await table("enclaves", { id: "text", agent: "text", status: "text", body: "text", created_at: "bigint" }, ["id"]);
  },
};

const byId = prepared((db, { id }: { id: string }) => db.selectFrom("tasks").selectAll().where("id", "=", id));

const insert = prepared((db, { id, origin, grp, agent, type, runner, spec, state, created_at }: TaskRow) =>
  db.insertInto("tasks").values({
    id,
    origin,
    grp,
    agent,
    type,
    runner,
    spec,
    state,
    created_at,
    status: "queued",
    updated_at: created_at,
  }),
);

const update = prepared(
  (db, { id, status, state, updated_at }: Pick<TaskRow, "id" | "status" | "state" | "updated_at">) =>
    db.updateTable("tasks").set({ status, state, updated_at }).where("id", "=", id),
);

export const runningTasks = prepared((db) =>
  db
    .selectFrom("tasks")
    .select(["type", "grp as group", "runner"])
    .where(sql.raw<boolean>(UNFINISHED))
    .where("status", "=", "running"),
);

function taskOf({ id, origin, agent, type, status, spec, state, created_at, updated_at }: TaskRow): Task {
  const fixed = { id, origin, agent, type, status, createdAt: created_at, updatedAt: updated_at };
  return Object.assign(fixed, { spec: JSON.parse(spec) as TaskSpec }, JSON.parse(state) as TaskState);
}

function stateOf({ id, origin, spec, agent, type, status, createdAt, updatedAt, ...state }: Task): string {
  return JSON.stringify(state);
}

export async function findTask(db: Db, id: string): Promise<Task | undefined> {
  const [row] = await byId(db, { id });
  return row && taskOf(row);
}

export async function loadTask(db: Db, id: string): Promise<Task> {
  const task = await findTask(db, id);
  if (!task) throw new AmbitError("not_found", `There is no task ${id}.`);
  return task;
}

export async function insertTask(tx: Tx, task: Task): Promise<void> {
  const { id, origin, agent, type, status, spec } = task;
  const names = { id, origin, agent, type, status, grp: spec.group ?? id, runner: spec.runner };
  const times = { created_at: tx.now, updated_at: tx.now };
  await insert(tx.db, { ...names, ...times, spec: JSON.stringify(spec), state: stateOf(task) });
}

/** Call it only with a task that was loaded in the same step. */
export async function saveTask(tx: Tx, task: Task): Promise<void> {
  task.updatedAt = tx.now;
  await update(tx.db, { id: task.id, status: task.status, state: stateOf(task), updated_at: tx.now });
  tx.announce(TASK_TOPIC, task.id);
}

export interface TaskFilter {
  readonly origin?: string;
  readonly group?: string;
  readonly agent?: string;
  readonly status?: readonly TaskStatus[];
  readonly limit?: number;
}

/** Newest first. */
export async function listTasks(db: Db, { origin, group, agent, status, limit }: TaskFilter): Promise<Task[]> {
  let query = db.selectFrom("tasks").selectAll().orderBy("id", "desc");
  if (origin) query = query.where("origin", "=", origin);
  if (group) query = query.where("grp", "=", group);
  if (agent) query = query.where("agent", "=", agent);
  if (status) query = query.where("status", "in", status);
  if (status?.every((each) => each === "queued" || each === "running"))
    query = query.where(sql.raw<boolean>(UNFINISHED));
  return (await (limit ? query.limit(limit) : query).execute()).map(taskOf);
}
