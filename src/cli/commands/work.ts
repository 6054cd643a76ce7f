import { statSync } from "node:fs";
import { type Command, InvalidArgumentError } from "commander";
import type { ResultOf } from "../../client/client.ts";
import { readText } from "../../platform/files.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";
import { ensureNode } from "../detach.ts";
import { followWorkflow } from "../follow.ts";
import { table, warn, wholeNumber } from "../output.ts";
import { inProject, type Project } from "../project.ts";
import { checkpointCommands, enclaveCommands } from "./enclaves.ts";

type Limits = Record<string, number>;

interface RunOptions {
  plan?: string;
  yes?: boolean;
  runner?: string;
  check?: string;
  base?: string;
  repository?: string;
  budget?: Limits;
  timeout?: number;
  detach?: boolean;
}

function limit(text: string, earlier: Limits = {}): Limits {
  const [, name, amount] = /^(\w+)=(\d+(?:\.\d+)?)$/.exec(text) ?? [];
  if (!name) throw new InvalidArgumentError("Write it as LIMIT=AMOUNT, such as usd=5 or runs=20.");
  return { ...earlier, [name]: Number(amount) };
}

function planFile(name: string): { name: string; text: string } {
  if (statSync(name, { throwIfNoEntry: false })?.isDirectory() !== false)
    throw new AmbitError("not_found", `There is no plan file ${name}.`);
  return { name, text: readText(name) };
}

async function follow(project: Project, id: string): Promise<void> {
  const { status, branch, error, done, total, summary } = await followWorkflow(project, id);
  if (error) warn(`${error.message} [${error.code}]`);
  project.print({ id, status, branch, error }, () =>
    [
      `Workflow ${id} ${status}: ${done} of ${total} tasks done.`,
      summary?.trim(),
      branch && done > 0 && `Take the work with: git merge ${branch}`,
    ]
      .filter(Boolean)
      .join("\n"),
  );
  if (status !== "succeeded") process.exitCode = 1;
}

async function run(project: Project, words: string[], options: RunOptions, command: Command): Promise<void> {
  const { plan, yes: approve, runner, check, base: baseBranch, repository, budget, timeout: timeoutSeconds } = options;
  if (words.length === 0 && !plan) command.error("Give a goal, or a plan with --plan FILE.");
  const what = { goal: words.join(" ") || undefined, planFile: plan ? planFile(plan) : undefined };
  await ensureNode(project.configFile, project.home);
  const how = { approve, runner, check, baseBranch, repository, budget, timeoutSeconds };
  const { id, status, branch } = await project.client().call("start_workflow", { ...what, ...how });
  if (options.detach)
    project.print({ id, status, branch }, () => `Started. Follow it with: ambit workflow follow ${id}`);
  else await follow(project, id);
}

function describeWhy(why: ResultOf<"explain_commit">): string {
  return table([
    ["Commit", why.commit + (why.matchesRecord ? "" : " (NOT the change that the node recorded for this task)")],
    ...(why.goal ? [["Goal", `${clip(why.goal, 300)} (workflow ${why.workflow}, started by ${why.startedBy})`]] : []),
    ["Task", `${why.task}, ${why.status}: ${clip(why.prompt, 300)}`],
    ["Agent", `${why.agent} on the runner ${why.runner}, ${why.did}`],
    ...why.checks.map((check) => ["Passed", check]),
    ...why.approvals.map(({ of, by, how, at }) => ["Approved", `${of} by ${by} (${how}) at ${at}`]),
    ...why.documents.map(({ path, digest, as }) => [as === "read" ? "Read" : "Found", `${path} ${digest}`]),
  ]);
}

function describeWorkflow({
  id,
  status,
  goal,
  branch,
  tasks,
  active,
  budget,
  error,
}: ResultOf<"get_workflow">): string {
  const waits = new Map(active.map((task) => [task.id, task.waiting?.message]));
  const rows = tasks.map((task) => [
    task.id,
    task.status,
    task.tasks.at(-1),
    task.error?.code ?? waits.get(task.tasks.at(-1) ?? ""),
  ]);
  const facts = [
    ["Workflow", `${id}, ${status}`],
    ["Goal", clip(goal, 300)],
    ["Branch", branch],
    ...(error ? [["Failure", error.message]] : []),
  ];
  const spent = budget.map(({ name, used, limit }) => ["Budget", `${name}: ${used} of ${limit}`]);
  return `${table([...facts, ...spent])}\n\n${table([["TASK", "STATUS", "LATEST RUN", "NOTE"], ...rows])}`;
}

function workflowCommands(program: Command): void {
  const workflow = program.command("workflow").description("list, follow and end workflows");
  workflow
    .command("list", { isDefault: true })
    .description("list them, newest first")
    .action(
      inProject(async (project) =>
        project.print(await project.client().call("list_workflows"), (all) =>
          table([
            ["ID", "STATUS", "DONE", "GOAL"],
            ...all.map(({ id, status, done, total, goal }) => [id, status, `${done}/${total}`, clip(goal, 70)]),
          ]),
        ),
      ),
    );
  workflow
    .command("show <id>")
    .description("show its tasks, what they wait for, and its budget")
    .action(
      inProject(async (project, id: string) =>
        project.print(await project.client().call("get_workflow", { id }), describeWorkflow),
      ),
    );
  workflow.command("follow <id>").description("show its progress until it ends").action(inProject(follow));
  for (const [verb, description] of [
    ["cancel", "end it and all its runs"],
    ["retry", "try again what was not done"],
  ] as const) {
    workflow
      .command(`${verb} <id>`)
      .description(description)
      .action(
        inProject(async (project, id: string) =>
          project.print(
            await project.client().call(`${verb}_workflow`, { id }),
            ({ status }) => `Workflow ${id} is ${status}.`,
          ),
        ),
      );
  }
  workflow
    .command("budget <id>")
    .description("change its budget")
    .argument("<limit=amount...>", "such as usd=5", limit)
    .action(
      inProject(async (project, id: string, budget: Limits) =>
        project.print(
          await project.client().call("set_workflow_budget", { id, budget }),
          () => "The budget is changed.",
        ),
      ),
    );
}

function taskCommands(program: Command): void {
  const task = program.command("task").description("list runs, read their output and kill them");
  task
    .command("list", { isDefault: true })
    .description("list them, newest first")
    .action(
      inProject(async (project) =>
        project.print(await project.client().call("list_tasks"), (all) =>
          table([
            ["ID", "STATUS", "AGENT", "TITLE", "NOTE"],
            ...all.map(({ id, status, agent, title, error, waiting }) => [
              id,
              status,
              agent,
              title,
              (waiting ?? error)?.code,
            ]),
          ]),
        ),
      ),
    );
  task
    .command("output <id>")
    .description("print what its runs and checks have printed")
    .action(
      inProject(async (project, id: string) => {
        for (let after = 0; ; ) {
          const page = await project.client().call("task_output", { id, after });
          if (page.next === after) return;
          project.print(page, ({ output }) => output.replace(/\n$/, ""));
          after = page.next;
        }
      }),
    );
  task
    .command("kill [id]")
    .description("end its processes, and fail it")
    .option("--agent <name>", "all of this agent's tasks")
    .action(
      inProject(async (project, id: string | undefined, { agent }: { agent?: string }) =>
        project.print(
          await project.client().call("kill_tasks", { id, agent }),
          ({ killed }) => `Killed: ${killed.join(", ") || "nothing was running"}`,
        ),
      ),
    );
}

export function workCommands(program: Command): void {
  program
    .command("run [goal...]")
    .description("plan a goal, work on it in parallel, check it and merge it into a new branch")
    .option("--plan <file>", "a plan in YAML or JSON, in place of a Planner's")
    .option("--yes", "approve the plan and its merges")
    .option("--runner <name>", "the runner that plans, and does the tasks that name none")
    .option("--check <command>", "must pass for every change")
    .option("--base <branch>", "start from this branch or commit (default: HEAD)")
    .option("--repository <url>", "an allowed remote repository")
    .option("--budget <limit=amount>", "such as usd=5; may be repeated", limit)
    .option("--timeout <seconds>", "end it after this long", wholeNumber)
    .option("--detach", "start it and return")
    .action(inProject(run));
  program
    .command("why <commit>")
    .description("show the goal, agent, approvals and documents behind a commit")
    .action(
      inProject(async (project, commit: string) =>
        project.print(await project.client().call("explain_commit", { commit }), describeWhy),
      ),
    );
  for (const register of [workflowCommands, taskCommands, enclaveCommands, checkpointCommands]) register(program);
}
