import type { Tx } from "../../kernel/log/committer.ts";
import type { Migrations } from "../../platform/store/migrate.ts";
import { bulkInsert, prepared } from "../../platform/store/prepared.ts";
import type { Db, Tables } from "../../platform/store/store.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { Failure } from "../../services/tasks/index.ts";
import { dependentsOf, type PlannedTask } from "./plan.ts";
import type { StepStatus } from "./schedule.ts";

export type WorkflowStatus = "planning" | "approving" | "running" | "archiving" | "succeeded" | "failed" | "cancelled";

export interface Approval {
  readonly by: string;
  /** An inbox item, `--yes` when the workflow was started, or an agent's verdict. */
  readonly how: "inbox" | "in advance" | "arbiter" | "review";
  readonly at: string;
  readonly item?: string;
}

export interface Workflow {
  readonly id: string;
  readonly goal: string;
  readonly name?: string;
  /** Who started it. */
  readonly agent: string;
  readonly cause: string;
  readonly preapproved: boolean;
  /** The runners that a Planner may choose from. The first does the tasks that name none. */
  readonly runners: readonly string[];
  readonly roles: {
    readonly planner?: string;
    readonly arbiter?: string;
    readonly reviewer?: string;
    readonly archivist?: string;
  };
  /** Absent if no task works on files. */
  readonly git?: { readonly repository: string; readonly base: string; readonly branch: string; head: string };
  readonly createdAt: number;
  /** The parent of every run, which holds the budget and the labels. */
  credential: string;
  status: WorkflowStatus;
  checks: readonly string[];
  /** The task of the Planner, Arbiter or Archivist, while one works. */
  helper?: string;
  total: number;
  /** How many steps are not over, and how many of the rest were not done. */
  open: number;
  undone: number;
  /** The step that holds the merge queue. */
  merging?: string;
  /** The inbox item that a rule holds its merge for. */
  held?: string;
  /** The checks of the latest merged steps, with the commit that each was merged as. */
  merged: { readonly commit: string; readonly check?: string }[];
  approval?: Approval;
  /** How it stood at its last periodic checkpoint, so that an idle one makes no more. */
  checkpointed?: string;
  summary?: string;
  error?: Failure;
  endedAt?: number;
}

/** One task of a plan. It may take several tasks of the runner to get it merged. */
export interface Step {
  readonly id: string;
  readonly position: number;
  readonly plan: PlannedTask;
  readonly dependents: readonly string[];
  status: StepStatus;
  unmet: number;
  /** Oldest first. */
  tasks: string[];
  /** The task whose enclave it works in. */
  enclave?: string;
  /** The head of the workflow's branch when it first started. */
  firstBase?: string;
  /** The tip of its enclave's branch, if a rebase has left that behind. */
  spent?: string;
  /** Its change, as one commit on `base`. */
  base?: string;
  commit?: string;
  repairs?: number;
  approvals?: Approval[];
  error?: Failure;
}

declare module "../../platform/store/store.ts" {
  interface Tables {
    workflows: { id: string; agent: string; status: WorkflowStatus; body: string; created_at: number };
    workflow_steps: {
      workflow: string;
      id: string;
      position: number;
      status: StepStatus;
      unmet: number;
      plan: string;
      state: string;
      updated_at: number;
    };
    work_checkpoints: { id: string; subject: string; agent: string; seq: number; body: string };
  }
}

const WORKFLOW_TOPIC = "workflow";

export const workMigrations: Migrations = {
  async "work-1"({ table, index }) {
    await table("workflows", { id: "text", agent: "text", status: "text", body: "text", created_at: "bigint" }, ["id"]);
    const counts = { position: "bigint", unmet: "bigint", updated_at: "bigint" } as const;
    await table(
      "workflow_steps",
      { workflow: "text", id: "text", status: "text", plan: "text", state: "text", ...counts },
      ["workflow", "id"],
    );
    await index("workflow_steps", ["workflow", "updated_at", "position"], { where: "status = 'proved'" });
    await table("work_checkpoints", { id: "text", subject: "text", agent: "text", seq: "bigint", body: "text" }, [
      "id",
    ]);
    await index("work_checkpoints", ["agent", "subject", "seq"]);
  },
};

type StepRow = Tables["workflow_steps"];
type StepKey = Pick<StepRow, "workflow" | "id">;

const workflowById = prepared((db, { id }: { id: string }) =>
  db.selectFrom("workflows").select("body").where("id", "=", id),
);

const updateWorkflow = prepared((db, { id, status, body }: Pick<Tables["workflows"], "id" | "status" | "body">) =>
  db.updateTable("workflows").set({ status, body }).where("id", "=", id),
);

const stepById = prepared((db, { workflow, id }: StepKey) =>
  db.selectFrom("workflow_steps").selectAll().where("workflow", "=", workflow).where("id", "=", id),
);

const updateStep = prepared(
  (db, { workflow, id, status, unmet, state, updated_at }: Omit<StepRow, "plan" | "position">) =>
    db
      .updateTable("workflow_steps")
      .set({ status, unmet, state, updated_at })
      .where("workflow", "=", workflow)
      .where("id", "=", id),
);

const IDS_PER_UPDATE = 32;

/** One prepared statement for each number of ids. */
const meetNeedOf = Array.from({ length: IDS_PER_UPDATE + 1 }, (_, count) =>
  prepared((db, args: Record<string, string>) =>
    db
      .updateTable("workflow_steps")
      .set((eb) => ({ unmet: eb("unmet", "-", 1) }))
      .where("workflow", "=", args.workflow as string)
      .where(
        "id",
        "in",
        Array.from({ length: count }, (_, at) => args[at] as string),
      )
      .where("status", "=", "waiting")
      .returning(["id", "unmet"]),
  ),
);

/** Counts one need as over for each of these steps that still waits. Gives how many each has left. */
export async function meetNeed(
  db: Db,
  workflow: string,
  ids: readonly string[],
): Promise<Pick<Step, "id" | "unmet">[]> {
  const left = [];
  for (let at = 0; at < ids.length; at += IDS_PER_UPDATE) {
    const some = ids.slice(at, at + IDS_PER_UPDATE);
    left.push(...((await meetNeedOf[some.length]?.(db, { ...Object.fromEntries(some.entries()), workflow })) ?? []));
  }
  return left;
}

const insertRows = bulkInsert("workflow_steps", [
  "workflow",
  "id",
  "position",
  "status",
  "unmet",
  "plan",
  "state",
  "updated_at",
]);

export function stepOf({ id, position, status, unmet, plan, state }: StepRow): Step {
  return Object.assign({ id, position, status, unmet }, JSON.parse(plan), JSON.parse(state));
}

export async function findWorkflow(db: Db, id: string): Promise<Workflow | undefined> {
  const [row] = await workflowById(db, { id });
  return row && JSON.parse(row.body);
}

export async function loadWorkflow(db: Db, id: string): Promise<Workflow> {
  const workflow = await findWorkflow(db, id);
  if (!workflow) throw new AmbitError("not_found", `There is no workflow ${id}.`);
  return workflow;
}

export async function insertWorkflow(tx: Tx, workflow: Workflow): Promise<void> {
  const { id, agent, status, createdAt } = workflow;
  await tx.db.insertInto("workflows").values({ id, agent, status, body: "", created_at: createdAt }).execute();
}

export async function saveWorkflow(tx: Tx, workflow: Workflow): Promise<void> {
  await updateWorkflow(tx.db, { id: workflow.id, status: workflow.status, body: JSON.stringify(workflow) });
  tx.announce(WORKFLOW_TOPIC, workflow.id);
}

export function insertSteps(tx: Tx, workflow: string, tasks: readonly PlannedTask[]): Promise<void> {
  const dependents = dependentsOf(tasks);
  const rows = tasks.flatMap((plan, position) => {
    const fixed = JSON.stringify({ plan, dependents: dependents.get(plan.id) });
    return [workflow, plan.id, position, "waiting", new Set(plan.needs).size, fixed, '{"tasks":[]}', tx.now];
  });
  return insertRows(tx.db, rows);
}

export async function loadStep(db: Db, workflow: string, id: string): Promise<Step> {
  const [row] = await stepById(db, { workflow, id });
  if (!row) throw new AmbitError("not_found", `The workflow has no task ${id}.`);
  return stepOf(row);
}

export const stepsOf = (db: Db, workflow: string) =>
  db.selectFrom("workflow_steps").selectAll().where("workflow", "=", workflow);

/** In the order of the plan. */
export async function loadSteps(db: Db, workflow: string, changedSince = 0): Promise<Step[]> {
  const rows = await stepsOf(db, workflow).where("updated_at", ">=", changedSince).execute();
  return rows.sort((a, b) => a.position - b.position).map(stepOf);
}

export async function saveStep(tx: Tx, workflow: string, step: Step): Promise<void> {
  const { id, position, plan, dependents, status, unmet, ...state } = step;
  await updateStep(tx.db, { workflow, id, status, unmet, state: JSON.stringify(state), updated_at: tx.now });
}

export const isFinished = ({ status }: Pick<Workflow, "status">): boolean =>
  status === "succeeded" || status === "failed" || status === "cancelled";
