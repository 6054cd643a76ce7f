import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { z } from "zod";
import { invalidInput } from "../../kernel/action.ts";
import { invalidFile, UserDocument, unknownName } from "../../kernel/config/document.ts";
import type { Path } from "../../kernel/config/settings.ts";
import { packageFile } from "../../platform/package.ts";
import { AmbitError } from "../../protocols/problem.ts";

const MAX_TASKS = 20_000;
const LONG_PLAN_CHARACTERS = 30_000;

const text = (max: number) => z.string().min(1).max(max);
/** YAML reads `needs: 1` as a number. */
const oneOrMany = <Item extends z.ZodType>(item: Item) =>
  z.preprocess(
    (value: z.input<Item> | z.input<Item>[]) =>
      Array.isArray(value) ? value : [typeof value === "number" ? String(value) : value],
    z.array(item),
  );

const id = text(100).refine((name) => !/\p{C}/u.test(name), "An id is one line of plain text");
export const shellCommand = text(20_000)
  .refine((command) => !command.includes("\0"), "A command cannot hold a NUL")
  .refine(
    (command) => !command.includes("\u00a0"),
    "It has a no-break space, which a shell does not split on. Type a plain one",
  );

const taskSchema = z.strictObject({
  id,
  prompt: text(1_000_000),
  title: text(200).optional().describe("The subject of its commit."),
  runner: text(100).optional(),
  type: text(100).optional().describe("The agent type whose concurrency rules apply. By default executor."),
  needs: oneOrMany(id).optional().describe("Tasks whose work must be merged before this starts."),
  check: shellCommand.optional().describe("A shell command that passes only when the task is done."),
  failsBefore: oneOrMany(shellCommand).optional().describe("Test files. With only these changed, the check must fail."),
  cleanup: shellCommand.optional().describe("A shell command that runs however a run ends."),
  verifyCleanup: shellCommand.optional().describe("A shell command that must pass after the clean-up."),
  attempts: z.int().min(1).max(20).optional(),
  timeoutSeconds: z.number().positive().max(604_800).optional(),
});

export const planSchema = z.strictObject({
  goal: text(100_000).optional(),
  check: shellCommand.optional().describe("A shell command that must pass for every change."),
  tasks: z.array(taskSchema).min(1).max(MAX_TASKS),
});

export type Plan = z.output<typeof planSchema>;
export type PlannedTask = Plan["tasks"][number];

/** What a plan may name. */
export interface Vocabulary {
  readonly runners: readonly string[];
  readonly types: readonly string[];
}

interface Flaw {
  readonly path: Path;
  readonly message: string;
}

/** For each task, the tasks that need it. */
export function dependentsOf(tasks: readonly PlannedTask[]): Map<string, string[]> {
  const dependents = new Map(tasks.map((task): [string, string[]] => [task.id, []]));
  for (const task of tasks) for (const need of new Set(task.needs)) dependents.get(need)?.push(task.id);
  return dependents;
}

/** The ids along one cycle, the first repeated at the end. Nothing if every task can start in time. */
function findCycle(tasks: readonly PlannedTask[]): string[] | undefined {
  const unmet = new Map(tasks.map((task) => [task.id, new Set(task.needs)]));
  const dependents = dependentsOf(tasks);
  const ready = tasks.filter((task) => !task.needs?.length).map((task) => task.id);
  for (const done of ready) {
    unmet.delete(done);
    for (const next of dependents.get(done) ?? [])
      if (unmet.get(next)?.delete(done) && !unmet.get(next)?.size) ready.push(next);
  }
  const trail = new Set<string>();
  let [at] = unmet.keys();
  for (; at !== undefined && !trail.has(at); [at] = unmet.get(at) ?? []) trail.add(at);
  return at === undefined ? undefined : [...[...trail].slice([...trail].indexOf(at)), at];
}

function flawsOf({ tasks }: Plan, { runners, types }: Vocabulary): Flaw[] {
  const [flaws, ids, seen] = [[] as Flaw[], new Set(tasks.map((task) => task.id)), new Set<string>()];
  for (const [at, task] of tasks.entries()) {
    // Finding the nearest name reads every id, so only the first few flaws are worked out.
    if (flaws.length >= 20) break;
    const flaw = (key: string, message: string): number => flaws.push({ path: ["tasks", at, key], message });
    if (seen.has(task.id)) flaw("id", `Two tasks have the id "${task.id}".`);
    seen.add(task.id);
    const missing = task.needs?.find((need) => !ids.has(need));
    if (missing) flaw("needs", unknownName("task", missing, ids));
    if (task.runner && !runners.includes(task.runner)) flaw("runner", unknownName("runner", task.runner, runners));
    if (task.type && !types.includes(task.type)) flaw("type", unknownName("agent type", task.type, types));
    if (task.failsBefore && !task.check) flaw("failsBefore", "failsBefore needs a check to run.");
    if (task.verifyCleanup && !task.cleanup) flaw("verifyCleanup", "verifyCleanup needs a cleanup to verify.");
  }
  const cycle = flaws.length === 0 ? findCycle(tasks) : undefined;
  if (!cycle) return flaws;
  const path = ["tasks", tasks.findIndex((task) => task.id === cycle[0]), "needs"];
  return [{ path, message: `These tasks need each other in a cycle: ${cycle.slice(0, 30).join(" -> ")}` }];
}

/** Throws `invalid_input` unless the plan can be carried out. */
export function checkPlan(plan: Plan, vocabulary: Vocabulary): Plan {
  const flaws = flawsOf(plan, vocabulary);
  if (flaws.length > 0) throw invalidInput(flaws.map(({ path, message }) => ({ path: path.join("."), message })));
  return plan;
}

/** A plan in YAML or JSON. Throws with the line of each mistake. */
export function readPlan(file: string, source: string, vocabulary: Vocabulary): Plan {
  const document = new UserDocument(file, source.replace(/\r\n?/g, "\n"));
  const plan = document.parse(planSchema);
  const flaws = flawsOf(plan, vocabulary);
  if (flaws.length > 0) throw invalidFile(flaws.map(({ path, message }) => document.mistake(path, message)));
  return plan;
}

/** As `readPlan`, but a long one is read in a thread, since YAML takes a millisecond a kilobyte. */
export async function loadPlan(file: string, source: string, vocabulary: Vocabulary): Promise<Plan> {
  if (source.length < LONG_PLAN_CHARACTERS) return readPlan(file, source, vocabulary);
  const worker = new Worker(packageFile("dist/workers/plan.js"), {
    workerData: [file, source, vocabulary],
    execArgv: [],
  });
  const [{ plan, problem }] = await once(worker, "message");
  if (problem) throw AmbitError.fromProblem(problem);
  return plan;
}
