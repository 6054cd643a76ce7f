import { z } from "zod";
import { defineAction } from "../../../kernel/action.ts";
import { plainText } from "../../../kernel/actions/common.ts";
import { type Budget, budgetSchema, type LimitName } from "../../../kernel/budget.ts";
import type { Caller } from "../../../kernel/identity/caller.ts";
import { issueCredential } from "../../../kernel/identity/credentials.ts";
import type { Tx } from "../../../kernel/log/committer.ts";
import { shortId } from "../../../platform/ids.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { modelSettings } from "../../../services/models/index.ts";
import { taskSettings } from "../../../services/tasks/index.ts";
import type { Engine } from "../engine.ts";
import { checkPlan, loadPlan, type Plan, planSchema, shellCommand } from "../plan.ts";
import { workflowSettings } from "../settings.ts";
import type { Workflow } from "../tables.ts";
import { describeWorkflow } from "./common.ts";

/** An agent's workflow may start workflows of its own, so its number of descendants always has a cap. */
const AGENT_BUDGET = { runs: 200 };

const input = z
  .object({
    goal: z.string().trim().min(1).max(100_000).optional().describe("Without a plan, a Planner makes one for it."),
    plan: planSchema.optional(),
    planFile: z
      .strictObject({ name: z.string().max(1000), text: z.string() })
      .optional()
      .describe("A plan as YAML or JSON."),
    workflowName: z.string().max(200).optional(),
    runner: plainText(100).optional().describe("Plans, and does the tasks that name no runner."),
    agents: z.array(plainText(200)).max(100).optional().describe("The agents that may do its tasks, by name or DID."),
    check: shellCommand.optional(),
    repository: plainText(2000).optional().describe("An allowed remote repository, in place of the project's."),
    baseBranch: plainText(250).optional(),
    budget: budgetSchema.optional(),
    timeoutSeconds: z.number().positive().max(31_536_000).optional(),
    approve: z.boolean().default(false).describe("Approves its plan and its merges in advance. Only a person may."),
  })
  .refine(({ goal, plan, planFile }) => (plan ? !planFile : goal || planFile), "Give a goal, or one plan");

type Input = z.output<typeof input>;

/** The runners that are configured to run as this agent. */
export function runnersOfAgent({ kernel, tasks }: Engine, nameOrDid: string): string[] {
  return tasks.runners.names().filter((name) => {
    const agent = tasks.runners.find(name)?.settings.agent;
    return agent && (agent === nameOrDid || kernel.identity.didOf({ kind: "agent", name: agent }) === nameOrDid);
  });
}

/** A script is chosen to plan or to take free-form tasks only if nothing else could be meant. */
function executors(engine: Engine, { runner, agents }: Pick<Input, "runner" | "agents">): string[] {
  const { runners } = engine.tasks;
  if (agents?.length) {
    const missing = agents.find((agent) => runnersOfAgent(engine, agent).length === 0);
    if (missing) throw new AmbitError("not_found", `No runner is configured to run as ${missing}.`);
    return agents.flatMap((agent) => runnersOfAgent(engine, agent));
  }
  const { config } = engine.kernel;
  const listed = Object.entries(config.read(taskSettings).runners);
  const [only] = listed.length === 1 ? listed.map(([name]) => name) : [];
  const builtIn =
    runners.find("agent") && Object.keys(config.read(modelSettings).models).length > 0 ? "agent" : undefined;
  const chosen =
    runner ??
    config.read(workflowSettings).workflows.runner ??
    listed.find(([, { kind }]) => kind !== "command")?.[0] ??
    builtIn ??
    only;
  return chosen ? [chosen] : [];
}

async function planOf(engine: Engine, given: Input, runners: readonly string[]): Promise<Plan | undefined> {
  const vocabulary = engine.flow.vocabulary(given.agents?.length ? runners : engine.tasks.runners.names());
  const { plan, planFile } = given;
  return planFile ? loadPlan(planFile.name, planFile.text, vocabulary) : plan && checkPlan(plan, vocabulary);
}

/** A person's workflow outlives the session that started it. An agent's can narrow the operator's budget, never widen it. */
function credentialFor(tx: Tx, id: string, caller: Caller, configured?: Budget, asked?: Budget): Promise<string> {
  const note = `workflow ${id}`;
  if (caller.kind === "person")
    return issueCredential(tx, { parent: caller.chain.at(-1)?.id, note, budget: { ...configured, ...asked } });
  const budget: Partial<Record<LimitName, number>> = { ...AGENT_BUDGET, ...configured };
  for (const [name, limit] of Object.entries(asked ?? {}) as [LimitName, number][])
    budget[name] = Math.min(limit, budget[name] ?? limit);
  return issueCredential(tx, { parent: caller.run, note, budget });
}

const NO_RUNNER =
  "No runner is chosen for this. Name one with --runner, under `workflows.runner`, or on each task of a plan. " +
  "If ambit.yaml has none, add one such as `runners: { claude: { kind: claude-code } }`, and run `ambit apply`.";

export function startWorkflow(engine: Engine) {
  const { kernel, tasks, flow } = engine;
  return defineAction({
    name: "start_workflow",
    group: "workflows",
    actionType: "StartWorkflow",
    effect: "act",
    description:
      "Start a workflow from a goal or a plan. Its tasks run in parallel, are checked, and are merged into a new branch.",
    input,
    async run(given, call) {
      const { caller } = call;
      if (given.approve && caller.kind !== "person")
        throw new AmbitError("forbidden", "Only a person can approve in advance.");
      const { planner, arbiter, reviewer, archivist, check, budget } = kernel.config.read(workflowSettings).workflows;
      const runners = executors(engine, given);
      const plan = await planOf(engine, given, runners);
      // A Planner runs before anyone has approved anything, so an agent does not get to choose its runner.
      const [planning] = caller.kind === "person" ? runners : executors(engine, {});
      const roles = { arbiter, reviewer, archivist, planner: plan ? undefined : (planner ?? planning) };
      const used = new Set(plan?.tasks.map((task) => task.runner ?? runners[0]) ?? [runners[0]]);
      const kinds = [...used].map((name) => (name ? tasks.runners.get(name).kind : undefined));
      const fileless = kinds.every((kind) => kind?.fileless);
      const source = fileless ? undefined : await tasks.enclaves.repository(given.baseBranch, given.repository);
      if (used.has(undefined) || !(plan || roles.planner)) throw new AmbitError("no_runner", NO_RUNNER);
      for (const name of Object.values(roles)) if (name) tasks.runners.get(name);

      const id = shortId();
      const git = source && { ...source, branch: `ambit/${id}`, head: source.base };
      if (git) await tasks.enclaves.git(git.repository).setBranch(git.branch, git.base);
      return call.commit(async (tx) => {
        const workflow: Workflow = {
          id,
          name: given.workflowName,
          goal: given.goal ?? plan?.goal ?? given.planFile?.name ?? "A plan",
          agent: caller.name,
          cause: call.id,
          preapproved: given.approve,
          runners,
          roles,
          git,
          createdAt: tx.now,
          credential: await credentialFor(tx, id, caller, budget, given.budget),
          checks: [check, given.check].filter((each) => each !== undefined),
          status: "planning",
          total: 0,
          open: 0,
          undone: 0,
          merged: [],
        };
        await flow.start(tx, workflow, plan, given.timeoutSeconds);
        await flow.settle(tx, workflow);
        call.annotate({ workflow: id });
        return describeWorkflow(workflow);
      });
    },
  });
}
