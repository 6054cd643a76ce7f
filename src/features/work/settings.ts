import { z } from "zod";
import { budgetSchema } from "../../kernel/budget.ts";
import { defineSettings } from "../../kernel/config/settings.ts";

const runner = z.string().min(1).optional();

export const workflowSettings = defineSettings({
  workflows: z
    .strictObject({
      runner: runner.describe("Does the tasks that name no runner, and plans unless there is a planner."),
      planner: runner,
      arbiter: runner.describe("May approve a plan in a person's place."),
      reviewer: runner.describe("Reviews each change before a person is asked to merge it."),
      archivist: runner.describe("Is given each outcome, to summarise and store."),
      check: z
        .string()
        .min(1)
        .optional()
        .describe("A shell command that must pass for every change, such as npm test."),
      budget: budgetSchema.optional().describe("For each workflow, over its whole tree of work."),
      checkpointMinutes: z.number().positive().default(5),
    })
    .prefault({}),
});
