import { z } from "zod";
import { defineAction } from "../../../kernel/action.ts";
import { idSchema, OPERATOR_RECORD, plainText } from "../../../kernel/actions/common.ts";
import { budgetSchema, usageOf } from "../../../kernel/budget.ts";
import { labelRun, loadChain, setCredentialBudget } from "../../../kernel/identity/credentials.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { clip } from "../../../protocols/text.ts";
import { budgetKey } from "../budget.ts";
import type { Engine } from "../engine.ts";
import { taintOf } from "../flow.ts";
import { isFinished, loadStep, loadSteps, type Workflow } from "../tables.ts";
import {
  describeStep,
  describeTask,
  describeWorkflow,
  ownerFilter,
  ownWorkflow,
  redacted,
  WORKFLOW_READ,
} from "./common.ts";
import { startWorkflow } from "./start.ts";

const SHOWN_DIFF = 2_000_000;
const END = { group: "workflows", actionType: "CompleteWorkflow", effect: "record" } as const;

export function workflowActions(engine: Engine) {
  const { kernel, tasks, flow } = engine;
  const { db } = kernel.store;
  return [
    startWorkflow(engine),
    defineAction({
      ...WORKFLOW_READ,
      name: "list_workflows",
      description: "Workflows, newest first. An agent sees its own.",
      input: z.object({ limit: z.int().min(1).max(1000).default(50) }),
      async run({ limit }, call) {
        const agent = ownerFilter(call.caller);
        const all = db.selectFrom("workflows").select("body").orderBy("created_at", "desc").limit(limit);
        const shown = [];
        for (const { body } of await (agent ? all.where("agent", "=", agent) : all).execute()) {
          const workflow: Workflow = JSON.parse(body);
          const taint = await taintOf(db, workflow);
          if (!call.caller.maySee(taint)) continue;
          call.holds(taint);
          shown.push(describeWorkflow(workflow));
        }
        return redacted(kernel, shown);
      },
    }),
    defineAction({
      ...WORKFLOW_READ,
      name: "get_workflow",
      description: "A workflow, its tasks, the runs that are under way or waiting, and its budget.",
      input: z.object({
        id: idSchema,
        changedSince: z.int().optional().describe("An earlier `asOf`, for only the tasks changed since."),
      }),
      whilePaused: true,
      async run({ id, changedSince }, call) {
        // A step that is being committed now is dated a little earlier.
        const asOf = kernel.now() - 2000;
        const workflow = await ownWorkflow(kernel, call, id);
        const [steps, active, [credential]] = await Promise.all([
          loadSteps(db, id, changedSince),
          tasks.list({ group: id, status: ["queued", "running"], limit: 100 }),
          loadChain(db, workflow.credential),
        ]);
        const budget = await usageOf(
          db,
          [{ id: `credential:${workflow.credential}`, budget: credential?.budget ?? {} }],
          kernel.now(),
        );
        return redacted(kernel, {
          ...describeWorkflow(workflow),
          tasks: steps.map(describeStep),
          active: active.map(describeTask),
          budget,
          asOf,
        });
      },
    }),
    defineAction({
      ...WORKFLOW_READ,
      name: "workflow_diff",
      description: "All that a workflow has merged, or the change of one of its tasks.",
      input: z.object({ id: idSchema, task: plainText(100).optional() }),
      async run({ id, task }, call) {
        const { git } = await ownWorkflow(kernel, call, id);
        const step = task === undefined ? undefined : await loadStep(db, id, task);
        const latest = step && !step.commit ? await tasks.get(step.tasks.at(-1) ?? "") : undefined;
        const [from, to] = step
          ? [step.base ?? latest?.spec.workspace?.base, step.commit ?? latest?.commit]
          : [git?.base, git?.head];
        const diff = git && from && to ? await tasks.enclaves.git(git.repository).diff(from, to) : "";
        return { diff: clip(kernel.secrets.redact(diff), SHOWN_DIFF) };
      },
    }),
    defineAction({
      ...END,
      name: "cancel_workflow",
      description: "End a workflow and all its runs. What it has merged stays, and so does its unmerged work.",
      input: z.object({ id: idSchema }),
      async run({ id }, call) {
        await ownWorkflow(kernel, call, id);
        const reason = { code: "cancelled", message: `Cancelled by ${call.caller.name}.` };
        return call.commit(async (tx) =>
          describeWorkflow(await engine.change(tx, id, (workflow) => flow.cancel(tx, workflow, reason))),
        );
      },
    }),
    defineAction({
      ...END,
      name: "complete_workflow",
      description:
        "Close a workflow with a summary. It can be called a success only once the node has proved every task.",
      input: z.object({
        workflowId: idSchema,
        status: z.enum(["success", "partial", "failed", "cancelled"]),
        summary: z.string().max(20_000).optional(),
        results: z.unknown().optional(),
      }),
      async run({ workflowId, status, summary }, call) {
        await ownWorkflow(kernel, call, workflowId);
        return call.commit(async (tx) => {
          const closed = await engine.change(tx, workflowId, async (workflow) => {
            if (status === "success" && workflow.status !== "succeeded") {
              throw new AmbitError("conflict", `The workflow has not succeeded: it is ${workflow.status}.`);
            }
            await labelRun(tx, workflow.credential, call.caller.taint);
            workflow.summary = summary ?? workflow.summary;
            const reason = { code: status, message: `Closed by ${call.caller.name} as ${status}.` };
            await (isFinished(workflow) ? flow.checkpoint(tx, workflow, "closed") : flow.cancel(tx, workflow, reason));
          });
          return describeWorkflow(closed);
        });
      },
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "retry_workflow",
      description: "Try again the tasks of a failed or cancelled workflow that were not done.",
      input: z.object({ id: idSchema }),
      run: ({ id }, call) =>
        call.commit(async (tx) =>
          describeWorkflow(await engine.change(tx, id, (workflow) => flow.reopen(tx, workflow))),
        ),
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "set_workflow_budget",
      description: "Change limits of a workflow's budget. Tasks that were waiting for it go on.",
      input: z.object({ id: idSchema, budget: budgetSchema }),
      run: ({ id, budget }, call) =>
        call.commit(async (tx) => {
          const workflow = await engine.change(tx, id, ({ credential }) => setCredentialBudget(tx, credential, budget));
          await kernel.inbox.withdraw(tx, budgetKey(id));
          return describeWorkflow(workflow);
        }),
    }),
  ];
}
