/** A task's launch, as the gate sees it. */
import { z } from "zod";
import type { Cost } from "../../kernel/budget.ts";
import type { Check } from "../../kernel/gate/checks.ts";
import { labelChecks } from "../../kernel/labels.ts";
import { isConfined, type RunnerSettings } from "./settings.ts";
import type { Task } from "./task.ts";

const input = z.object({
  task: z.string(),
  title: z.string(),
  origin: z.string().describe("The feature that submitted it, such as workflow or session."),
  group: z.string().describe("Its workflow or session."),
  runner: z.string(),
  confined: z.boolean().describe("It is sandboxed, with no other host to reach and no other folder to write in."),
  prompt: z.string(),
  commands: z.array(z.string()).describe("Its checks and its clean-up step."),
  checkOnly: z.boolean().describe("The runner has no more to do, so only the commands run."),
  attempt: z.int(),
  launch: z.int().describe("Above 1 if this attempt was cut short before."),
});

export type Launch = z.output<typeof input>;

export const RUN_TASK = {
  name: "run_task",
  description: "Launch a task's runner, then its checks and its clean-up step. Only the node calls it.",
  input,
  // A zero needs some room left. Checks alone spend no money, and are no new run.
  cost: ({ checkOnly, launch }: Launch): Cost =>
    checkOnly ? {} : { runs: launch === 1 ? 1 : undefined, usd: 0, tokens: 0 },
};

export function launchOf({ id, origin, spec, attempt, launches, answered }: Task, settings: RunnerSettings): Launch {
  const { title = "", group = id, runner, prompt, checks = [], cleanup } = spec;
  return {
    task: id,
    title,
    origin,
    group,
    runner,
    confined: isConfined(settings),
    prompt,
    commands: [...checks, cleanup?.command, cleanup?.verify].filter((command) => command !== undefined),
    checkOnly: Boolean(answered || spec.checkOnly),
    attempt,
    launch: launches,
  };
}

/** A run that is not confined can send data out and destroy things, so labels hold its launch as they would such a call. */
export const unconfinedChecks: readonly Check[] = labelChecks.map((check) => ({
  name: check.name,
  appliesTo: ({ name }) => name === RUN_TASK.name,
  decide: (proposal) => ((proposal.input as Launch).confined ? undefined : check.decide(proposal)),
}));
