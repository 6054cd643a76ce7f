import { z } from "zod";
import { coreSettings } from "../../kernel/config/core.ts";
import type { Config } from "../../kernel/config/load.ts";
import { defineSettings, nameSchema } from "../../kernel/config/settings.ts";
import { modelSettings } from "../../services/models/index.ts";

const DEFAULT_AGENT = "assistant";

const accepts = (use: (text: string) => unknown) => (text: string) => {
  try {
    return Boolean(use(text));
  } catch {
    return false;
  }
};

export const personalSettings = defineSettings(
  {
    assistant: z
      .strictObject({
        agent: nameSchema.optional().describe("The agent that answers. By default the one named assistant."),
        model: z.string().optional().describe("A name under `models:`. By default, the default model."),
        instructions: z.string().default("").describe("Added to its system prompt."),
        maxTurns: z.int().min(1).max(500).default(20).describe("Model calls for one reply."),
        displayName: z.string().min(1).optional().describe("The owner's name."),
        timezone: z
          .string()
          .refine(
            accepts((timeZone) => new Intl.DateTimeFormat("en", { timeZone })),
            "Give an IANA time zone, such as Europe/Lisbon",
          )
          .optional()
          .describe("The owner's. By default this machine's."),
        locale: z.string().refine(accepts(Intl.getCanonicalLocales), "Give a language tag, such as pt-PT").optional(),
      })
      .prefault({}),
  },
  {
    validate({ assistant: { agent, model } }, validation) {
      if (agent)
        validation.known(["assistant", "agent"], "agent", agent, Object.keys(validation.read(coreSettings).agents));
      if (model)
        validation.known(["assistant", "model"], "model", model, Object.keys(validation.read(modelSettings).models));
    },
  },
);

export const NO_ASSISTANT =
  "No assistant is configured. Add an agent named assistant to ambit.yaml, with a role that allows @memory, " +
  "and run `ambit apply`.";

/** The name of the agent that answers, if there is one. */
export function assistantOf(config: Config): string | undefined {
  const { agent = DEFAULT_AGENT } = config.read(personalSettings).assistant;
  return Object.hasOwn(config.agents, agent) ? agent : undefined;
}

export const timezoneOf = (config: Config): string =>
  config.read(personalSettings).assistant.timezone ?? new Intl.DateTimeFormat().resolvedOptions().timeZone;
