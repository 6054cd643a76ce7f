import type { Call } from "../../../kernel/action.ts";
import type { Kernel } from "../../../kernel/feature.ts";
import type { Caller } from "../../../kernel/identity/caller.ts";
import { CLEAN, type Taint } from "../../../kernel/labels.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import type { Task } from "../../../services/tasks/index.ts";
import { taintOf } from "../flow.ts";
import { findWorkflow, isFinished, type Step, type Workflow } from "../tables.ts";

export const WORKFLOW_READ = { group: "workflows", actionType: "Observe", effect: "read" } as const;

/** Whose things a caller is limited to. A person sees everyone's. */
export const ownerFilter = (caller: Caller): string | undefined => (caller.kind === "person" ? undefined : caller.name);

/** Someone else's thing looks exactly like one that does not exist. The result carries the thing's labels. */
export function own<Thing extends { readonly agent: string }>(
  call: Call,
  what: string,
  thing: Thing | undefined,
  taint: Taint = CLEAN,
): Thing {
  const { caller } = call;
  if (!thing || thing.agent !== (ownerFilter(caller) ?? thing.agent) || !caller.maySee(taint)) {
    throw new AmbitError("not_found", `There is no such ${what}.`);
  }
  call.holds(taint);
  return thing;
}

export async function ownWorkflow({ store }: Kernel, call: Call, id: string): Promise<Workflow> {
  const workflow = await findWorkflow(store.db, id);
  return own(call, "workflow", workflow, workflow && (await taintOf(store.db, workflow)));
}

/** Goals and prompts are stored exactly as given, and may hold a secret. */
export const redacted = <Value>({ secrets }: Kernel, value: Value): Value =>
  JSON.parse(secrets.redactJson(JSON.stringify(value)));

const time = (at: number | undefined): string | undefined =>
  at === undefined ? undefined : new Date(at).toISOString();

export function describeWorkflow(workflow: Workflow) {
  const { id, status, goal, name, agent, git, total, open, undone, error, summary, createdAt, endedAt } = workflow;
  const progress = { total, done: total - open - undone, finished: isFinished(workflow) };
  const where = { branch: git?.branch, base: git?.base, head: git?.head };
  return {
    id,
    status,
    ...where,
    goal,
    name,
    agent,
    ...progress,
    error,
    summary,
    createdAt: time(createdAt),
    endedAt: time(endedAt),
  };
}

export function describeStep({ id, status, plan, tasks, base, commit, repairs = 0, error }: Step) {
  return {
    id,
    status,
    title: plan.title,
    needs: plan.needs ?? [],
    check: plan.check,
    tasks,
    base,
    commit,
    repairs,
    error,
  };
}

export function describeTask({
  id,
  status,
  origin,
  agent,
  type,
  spec,
  attempt,
  waiting,
  error,
  commit,
  createdAt,
  updatedAt,
}: Task) {
  const { runner, group, title } = spec;
  const times = { createdAt: time(createdAt), updatedAt: time(updatedAt) };
  return { id, status, origin, group, title, runner, agent, type, attempt, waiting, error, commit, ...times };
}
