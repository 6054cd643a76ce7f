import { z } from "zod";
import { coreSettings } from "../../kernel/config/core.ts";
import type { Config } from "../../kernel/config/load.ts";
import { defineSettings, named, stringList } from "../../kernel/config/settings.ts";
import { typesFromFiles } from "./aat.ts";
import { causalSchema, validateCausal } from "./causal/settings.ts";

export const brokerSettings = defineSettings(
  {
    agentTypeFiles: stringList.describe("Abstract Agent Type documents, in JSON or YAML."),
    arbiters: named(
      z.strictObject({
        actions: z.array(z.string().min(1)).min(1).describe("Patterns: the held calls that this agent may decide."),
        rules: z
          .array(z.string().min(1))
          .default(["*"])
          .describe("Patterns: the ask rules that its verdict satisfies."),
      }),
    ),
    broker: z
      .strictObject({
        contextSeconds: z.number().positive().max(86_400).default(300),
        auditors: stringList.describe("Roles that may see every agent's traces."),
        sparqlTraces: z
          .int()
          .positive()
          .default(10_000)
          .describe("The most traces under one SPARQL query or RDF export."),
        sparqlSeconds: z.number().positive().max(600).default(10),
        sparqlMegabytes: z.number().min(64).default(1024).describe("Memory that SPARQL queries may take."),
      })
      .prefault({}),
    causal: causalSchema,
  },
  {
    files: ({ agentTypeFiles }) => agentTypeFiles.map((file, at) => ({ file, path: ["agentTypeFiles", at] })),
    agentTypes: ({ agentTypeFiles }, validation) => typesFromFiles(agentTypeFiles, validation),
    validate({ arbiters, broker, causal }, validation) {
      const { agents } = validation.read(coreSettings);
      for (const name of Object.keys(arbiters)) {
        validation.known(["arbiters", name], "agent", name, Object.keys(agents));
        if (agents[name] && agents[name].type !== "arbiter")
          validation.problem(["arbiters", name], `Give the agent "${name}" the type arbiter.`);
      }
      validation.knownRoles(["broker", "auditors"], broker.auditors);
      validateCausal(causal, validation);
    },
  },
);

export const settingsOf = (config: Config): z.output<typeof brokerSettings.schema> => config.read(brokerSettings);
