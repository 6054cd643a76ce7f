import { z } from "zod";
import { budgetSchema } from "../../kernel/budget.ts";
import { UserDocument } from "../../kernel/config/document.ts";
import { defineSettings, stringList } from "../../kernel/config/settings.ts";
import { isObject } from "../../protocols/json.ts";
import { runnerSchema } from "../../services/tasks/index.ts";

const payload = z.looseObject({ agents: z.record(z.string(), z.unknown()) });

/** The entries of an `agent-registry.json`, unchecked. Its payload may stand under `data`, or bare. */
export function registryEntries(file: string, text: string): Record<string, unknown> {
  const document = new UserDocument(file, text);
  const wrapped = isObject(document.value) && "data" in document.value;
  return (wrapped ? document.parse(z.looseObject({ data: payload })).data : document.parse(payload)).agents;
}

export const sessionSettings = defineSettings(
  {
    sessions: z
      .strictObject({
        registry: z.string().min(1).optional().describe("A ContextForge agent-registry.json."),
        runnerFolders: stringList.describe("Where the registry's runners may be, besides the project."),
        runner: runnerSchema
          .pick({ sandbox: true, network: true, read: true, write: true, env: true, timeoutSeconds: true })
          .prefault({})
          .describe("How the registry's runners are run."),
        maxRuns: z.int().positive().default(20).describe("Launches after which a person must say whether to go on."),
        idleHours: z.number().positive().default(24).describe("How long to wait for an agent that has no runner."),
        budget: budgetSchema.optional().describe("For each session, over all its runs."),
      })
      .prefault({}),
  },
  {
    files: ({ sessions: { registry } }) => (registry ? [{ file: registry, path: ["sessions", "registry"] }] : []),
    validate({ sessions: { registry } }, { files }) {
      if (registry) registryEntries(registry, files[registry] ?? "");
    },
  },
);
