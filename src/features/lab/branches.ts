/** A branch's life. Each function is part of a commit step. */
import type { Tx } from "../../kernel/log/committer.ts";
import type { Db } from "../../platform/store/store.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { tasks } from "../../services/tasks/index.ts";
import { fold, getObject, LAB, listEvents, listObjects } from "./journal.ts";
import type { Lab } from "./lab.ts";
import { type Branch, type Finding, type LabObject, OPEN_BRANCH, type Shapes } from "./objects.ts";
import { labCaller } from "./standing.ts";

type NewBranch = Omit<Shapes["branch"], "thread" | "directions"> & {
  mission: string;
  kind: string;
  key?: string;
  directions?: readonly string[];
};

export async function openBranch(lab: Lab, tx: Tx, wanted: NewBranch, actor = LAB): Promise<Branch> {
  const { id: thread } = await lab.threads.open(tx, labCaller(lab.kernel), { kind: LAB, title: wanted.title });
  const fields = { directions: [], ...wanted, thread, status: "proposed" };
  return lab.journal.create(tx, "branch", fields, `Proposed a branch: ${wanted.title}`, actor);
}

/** How many more branches the lab may propose for a mission by itself. */
export async function roomFor(lab: Lab, db: Db, mission: string): Promise<number> {
  const open = await listObjects(db, "branch", { mission, status: OPEN_BRANCH });
  return (await lab.seams(db)).setting("maxBranches") - open.length;
}

/** Starts a task for it. What it does follows from its `kind`, never from its words. */
export async function activate(lab: Lab, tx: Tx, branch: Branch, actor = LAB): Promise<Branch> {
  if (branch.status === "active" || branch.status === "interpreting")
    throw new AmbitError("conflict", `The branch is already ${branch.status}.`);
  const { mission, id, kind, directions } = branch;
  const active = await lab.journal.change(tx, branch, { status: "active" }, `Activated: ${branch.title}`, actor);
  const fields = { mission, branch: id, kind, directions, status: "active" };
  const task = await lab.journal.create(tx, "task", fields, `Started ${kind} for: ${branch.title}`);
  await lab.order(tx, kind === "code" ? "code" : "research", { mission, branch: id, subject: task.id }, task.id);
  return active;
}

/** Cancels its work, and withdraws the question of what that work meant. */
export async function setAside(lab: Lab, tx: Tx, branch: Branch, status: string, actor: string): Promise<Branch> {
  for (const task of await listObjects(tx.db, "task", { branch: branch.id })) {
    for (const name of ["research", "code", "interpret"] as const) await lab.queues[name].cancel(tx, task.id);
    if (task.status !== "active") continue;
    await lab.journal.change(tx, task, { status: "cancelled" }, "Cancelled its task.", actor);
    if (task.run) await lab.kernel.use(tasks).cancel(tx, task.run, "The branch was set aside.");
  }
  await withdraw(lab, tx, `promote:${branch.id}`);
  return close(lab, tx, branch, status, actor);
}

/** Planning that the cap held back goes on once a slot is free. */
export async function close(lab: Lab, tx: Tx, branch: Branch, status: string, actor: string): Promise<Branch> {
  await lab.queues.plan.wake(tx, branch.mission);
  return lab.journal.change(tx, branch, { status }, `Marked ${status}: ${branch.title}`, actor);
}

export function direct(lab: Lab, tx: Tx, branch: Branch, text: string, actor: string): Promise<Branch> {
  const directions = [...branch.directions, text];
  return lab.journal.change(tx, branch, { directions }, `Noted a direction for: ${branch.title}`, actor);
}

/** Every outcome goes on to be interpreted, and so reaches the inbox. */
export async function endTask(lab: Lab, tx: Tx, id: string, status: string, text: string): Promise<void> {
  const task = await getObject(tx.db, id, "task");
  if (task.status !== "active") return;
  const branch = await getObject(tx.db, task.branch, "branch");
  const place = { mission: task.mission, branch: task.branch };
  await lab.journal.change(tx, task, { status, text }, `The task is ${status}: ${branch.title}`);
  await lab.journal.create(tx, "evaluation", { ...place, kind: "outcome", subject: id, status, text }, text);
  await lab.journal.change(tx, branch, { status: "interpreting" }, `Interpreting: ${branch.title}`);
  await lab.order(tx, "interpret", { ...place, subject: id }, id);
}

export const findingsByIds = (db: Db, ids: readonly string[]): Promise<Finding[]> =>
  Promise.all(ids.map((id) => getObject(db, id, "observation") as Promise<Finding>));

/** Its evidence, oldest first. Claims, notes and interpretations are not evidence. */
export async function findingsOf(db: Db, branch: Branch): Promise<Finding[]> {
  const own = await listObjects(db, "observation", { branch: branch.id, after: 0 });
  const inherited = await findingsByIds(db, branch.inherited ?? []);
  return [...inherited, ...(own.filter(({ kind }) => kind === "finding") as Finding[])];
}

/** A new branch with the question, directions and findings that this one had at an event. */
export async function fork(lab: Lab, tx: Tx, branch: Branch, event: number, actor: string): Promise<Branch> {
  const then = new Map<string, LabObject>();
  for (let after = 0; ; ) {
    const events = await listEvents(tx.db, { branch: branch.id, after, before: event + 1 });
    for (const each of events) then.set(each.object, fold(then.get(each.object), each));
    if (events.length === 0) break;
    after = events.at(-1)?.seq ?? event;
  }
  const past = then.get(branch.id) as Branch | undefined;
  if (!past) throw new AmbitError("invalid_input", `The branch began at event ${branch.seq}. Name one from there on.`);
  const { mission, kind, title, intent, claim, directions } = past;
  const found = [...then.values()].filter((each) => each.kind === "finding").map(({ id }) => id);
  const lineage = { parent: branch.id, forkEvent: event, inherited: [...(past.inherited ?? []), ...found] };
  return openBranch(lab, tx, { mission, kind, title, intent, claim, directions, ...lineage }, actor);
}

/** Takes back the pending decision with this key, if there is one. */
export async function withdraw(lab: Lab, tx: Tx, key: string): Promise<void> {
  await lab.kernel.inbox.withdraw(tx, `lab:${key}`);
  for (const decision of await listObjects(tx.db, "decision", { key, status: "pending" })) {
    await lab.journal.change(tx, decision, { status: "withdrawn" }, `Withdrew: ${decision.title}`);
    const subject = await getObject(tx.db, decision.subject);
    if (subject.type === "artifact") await lab.journal.change(tx, subject, { status: "withdrawn" }, "Superseded.");
  }
}
