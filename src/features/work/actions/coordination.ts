import { hash } from "node:crypto";
import { z } from "zod";
import { type Call, defineAction } from "../../../kernel/action.ts";
import { idSchema, plainText } from "../../../kernel/actions/common.ts";
import { issueCredential } from "../../../kernel/identity/credentials.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { hasEnded, type Task } from "../../../services/tasks/index.ts";
import type { Engine } from "../engine.ts";
import { disputePrompt } from "../roles.ts";
import { workflowSettings } from "../settings.ts";
import { own } from "./common.ts";
import { runnersOfAgent } from "./start.ts";

const ORIGIN = "assignment";

const gathering = z.object({
  delegationIds: z.array(idSchema).min(1).max(100),
  aggregationStrategy: z.enum(["merge", "consensus", "first", "best", "all"]).default("all"),
  conflictResolution: z.enum(["fail", "arbitrate", "priority", "latest"]).default("fail"),
});

const DISPUTED = Symbol("disputed");

/** One answer from several, by rule and not by a model. `best` is the answer that most runs gave. */
function combine(
  done: readonly Task[],
  { aggregationStrategy: strategy, conflictResolution }: z.output<typeof gathering>,
): string | undefined | typeof DISPUTED {
  const answer = (task: Task | undefined): string | undefined => task?.text?.trim();
  const byTime = done.toSorted((a, b) => a.updatedAt - b.updatedAt);
  if (strategy === "all" || done.length === 0) return undefined;
  if (strategy === "merge") return done.map(answer).join("\n\n");
  if (strategy === "first") return answer(byTime[0]);
  const votes = (task: Task): number => done.filter((other) => answer(other) === answer(task)).length;
  const needed = strategy === "consensus" ? done.length : Math.max(...done.map(votes));
  const winners = new Set(done.filter((task) => votes(task) >= needed).map(answer));
  if (winners.size === 1) return [...winners][0];
  if (conflictResolution === "priority") return answer(done[0]);
  if (conflictResolution === "latest") return answer(byTime.at(-1));
  if (conflictResolution === "arbitrate") return DISPUTED;
  throw new AmbitError("conflict", "The answers disagree. Choose a conflictResolution, or the strategy all.");
}

/** A Coordinator's hand-outs to the agents of this node. */
export function coordinationActions(engine: Engine) {
  const { kernel, tasks } = engine;
  const submit = tasks.addOrigin({ name: ORIGIN });
  const assignment = async (call: Call, id: string): Promise<Task> => {
    const task = await tasks.get(id);
    return own(
      call,
      "delegation",
      task?.origin === ORIGIN ? { agent: task.spec.data as string, task } : undefined,
      task?.taint,
    ).task;
  };
  /** The Arbiter's task for this dispute. The first call starts it, and later ones find it. */
  const arbitration = async (call: Call, done: readonly Task[]): Promise<Task> => {
    const runner = kernel.config.read(workflowSettings).workflows.arbiter;
    if (!runner) throw new AmbitError("no_runner", "The answers disagree, and workflows.arbiter names no runner.");
    const { name, run: parent } = call.caller;
    const group = hash("sha256", JSON.stringify([parent, ...done.map(({ id }) => id).sort()]));
    const prompt = disputePrompt(done.map(({ spec, text }) => ({ task: spec.prompt, answer: text?.trim() })));
    const spec = { runner, prompt, parent, group, type: "arbiter", cause: call.id, data: name };
    const id = await call.commit(async (tx) => (await tasks.list({ group }, tx.db))[0]?.id ?? (await submit(tx, spec)));
    return assignment(call, id);
  };
  return [
    defineAction({
      name: "assign_task",
      group: "workflows",
      actionType: "Delegate",
      effect: "record",
      description:
        "Give a task to another agent of this node. It can do no more than you can, and spends from your budget.",
      input: z.object({
        targetAgentDID: plainText(200).describe("The agent's DID or name."),
        taskDescription: z.string().min(1).max(1_000_000),
        expectedAgentType: plainText(200).optional(),
        deadline: z.iso.datetime({ offset: true }).optional(),
        credentialChain: z
          .array(z.unknown())
          .optional()
          .describe("Not read: the run's credential is a child of yours."),
      }),
      run({ targetAgentDID, taskDescription: prompt, expectedAgentType, deadline }, call) {
        const [runner] = runnersOfAgent(engine, targetAgentDID);
        if (!runner) throw new AmbitError("not_found", "No runner is configured to run as that agent.");
        const type = kernel.config.agents[tasks.runners.get(runner).settings.agent ?? ""]?.type;
        if (expectedAgentType && expectedAgentType.replace(/^aat:|AgentType$/g, "").toLowerCase() !== type) {
          throw new AmbitError("conflict", `That agent's type is ${type}.`);
        }
        const expiresAt = deadline ? Date.parse(deadline) : undefined;
        if (expiresAt !== undefined && expiresAt <= kernel.now())
          throw new AmbitError("invalid_input", "The deadline has passed.");
        const { name, run } = call.caller;
        return call.commit(async (tx) => {
          // The run's credential hangs from this one, and so dies at the deadline.
          const parent = await issueCredential(tx, { parent: run, note: "assignment", expiresAt });
          return { delegationId: await submit(tx, { runner, prompt, parent, group: run, cause: call.id, data: name }) };
        });
      },
    }),
    defineAction({
      name: "gather_results",
      group: "workflows",
      actionType: "Aggregate",
      effect: "act",
      description:
        "The answers to tasks that you assigned, and one answer made from them. Repeat the call until it is complete.",
      input: gathering,
      async run(input, call) {
        const all = await Promise.all(input.delegationIds.map((id) => assignment(call, id)));
        const done = all.filter(({ status }) => status === "succeeded");
        const complete = all.every(hasEnded) || (input.aggregationStrategy === "first" && done.length > 0);
        const results = all.map((task) => ({
          delegationId: task.id,
          agent: task.agent,
          status: task.status,
          // Until a task ends, what it has read is not yet on its record.
          ...(hasEnded(task) && { text: task.text, error: task.error }),
        }));
        const result = complete ? combine(done, input) : undefined;
        if (result !== DISPUTED) return { complete, result, results };
        const ruling = await arbitration(call, done);
        if (!hasEnded(ruling)) return { complete: false, result: undefined, results };
        if (ruling.error) throw new AmbitError("conflict", `The Arbiter gave no answer: ${ruling.error.message}`);
        return { complete, result: ruling.text?.trim(), results };
      },
    }),
  ];
}
