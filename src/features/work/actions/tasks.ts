import { z } from "zod";
import { defineAction } from "../../../kernel/action.ts";
import { idSchema, OPERATOR_READ, OPERATOR_RECORD, plainText } from "../../../kernel/actions/common.ts";
import { nameSchema } from "../../../kernel/config/settings.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { taskSettings } from "../../../services/tasks/index.ts";
import type { Engine } from "../engine.ts";
import { explainCommit } from "../why.ts";
import { describeTask, redacted } from "./common.ts";

const status = z.enum(["queued", "running", "succeeded", "failed", "cancelled"]);

/** The operator's view of every run on the node, whichever feature started it. */
export function taskActions(engine: Engine) {
  const { kernel, tasks } = engine;
  const existing = async (id: string) =>
    (await tasks.get(id)) ?? Promise.reject(new AmbitError("not_found", `There is no task ${id}.`));
  return [
    defineAction({
      ...OPERATOR_READ,
      name: "list_tasks",
      description: "The tasks of workflows, sessions and delegations, newest first.",
      input: z.object({
        group: plainText(200).optional(),
        agent: plainText(200).optional(),
        status: z.array(status).min(1).optional(),
        limit: z.int().min(1).max(1000).default(100),
      }),
      run: async (filter) => redacted(kernel, (await tasks.list(filter)).map(describeTask)),
    }),
    defineAction({
      ...OPERATOR_READ,
      name: "task_output",
      description: "A page of what a task's runs and checks have printed. Pass `next` as `after` for more.",
      input: z.object({ id: idSchema, after: z.int().min(0).default(0) }),
      async run({ id, after }) {
        const task = await existing(id);
        const chunks = await tasks.output(id, after);
        const output = chunks.map(({ text }) => text).join("");
        return redacted(kernel, {
          ...describeTask(task),
          prompt: task.spec.prompt,
          output,
          next: chunks.at(-1)?.seq ?? after,
        });
      },
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "kill_tasks",
      description: "End one task, or all of an agent's. Their processes are killed and their credentials revoked.",
      input: z
        .object({ id: idSchema.optional(), agent: nameSchema.optional() })
        .refine(({ id, agent }) => !id !== !agent, "Give an id or an agent"),
      run: ({ id, agent }, call) =>
        call.commit(async (tx) => {
          const ids = id
            ? [id]
            : (await tasks.list({ agent, status: ["queued", "running"] }, tx.db)).map((task) => task.id);
          const killed = [];
          for (const each of ids) if (await tasks.cancel(tx, each, `Killed by ${call.caller.name}.`)) killed.push(each);
          return { killed };
        }),
    }),
    defineAction({
      ...OPERATOR_READ,
      name: "work_stats",
      description: "How many runs of each agent type are going, their limits, and the types that may not overlap.",
      input: z.object({}),
      async run() {
        const types = [...kernel.config.agentTypes.values()];
        const running = await tasks.list({ status: ["running"] });
        const byStatus = async (table: "tasks" | "workflows"): Promise<Record<string, number>> => {
          const counts = kernel.store.db
            .selectFrom(table)
            .select(({ fn }) => ["status", fn.countAll<number>().as("count")]);
          return Object.fromEntries((await counts.groupBy("status").execute()).map((row) => [row.status, row.count]));
        };
        return {
          workflows: await byStatus("workflows"),
          tasks: await byStatus("tasks"),
          activeAgents: running.length,
          maxTotalAgents: kernel.config.read(taskSettings).tasks.maxAgents,
          activeAgentsByType: Object.fromEntries(
            types.map(({ name }) => [name, running.filter(({ type }) => type === name).length]),
          ),
          maxByType: Object.fromEntries(types.map(({ name, maxConcurrent }) => [name, maxConcurrent])),
          conflicts: Object.fromEntries(types.map(({ name, conflictsWith }) => [name, conflictsWith])),
        };
      },
    }),
    defineAction({
      ...OPERATOR_READ,
      name: "explain_commit",
      description: "The goal, agent, checks, approvals and document versions behind a commit that a task made.",
      input: z.object({ commit: plainText(250).min(1), repository: plainText(2000).optional() }),
      run: async ({ commit, repository }) => redacted(kernel, await explainCommit(engine, commit, repository)),
    }),
  ];
}
