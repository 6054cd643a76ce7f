import { z } from "zod";
import { UserDocument, unknownName } from "../../kernel/config/document.ts";
import type { Config } from "../../kernel/config/load.ts";
import { defineSettings, named } from "../../kernel/config/settings.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { scriptSchema } from "./scripted.ts";

const perMillion = z.number().min(0);

const model = z.strictObject({
  provider: z.enum(["anthropic", "openai", "compatible", "scripted"]),
  model: z.string().min(1).optional().describe("The provider's name for it."),
  url: z.string().min(1).optional().describe("The API's base address, such as http://localhost:11434/v1."),
  apiKey: z.string().optional().describe("By default the secret ANTHROPIC_API_KEY or OPENAI_API_KEY."),
  script: z.string().min(1).optional().describe("The file of replies that a scripted model gives."),
  maxOutputTokens: z.int().positive().default(8192),
  clientOutputTokens: z.int().positive().default(32_000).describe("The most in one reply to a coding client."),
  timeoutSeconds: z.number().positive().max(86_400).default(600),
  retries: z.int().min(0).max(10).default(3),
  price: z
    .strictObject({ input: perMillion, output: perMillion, cachedInput: perMillion.optional() })
    .optional()
    .describe("Dollars a million tokens, in place of the bundled price table."),
});

export type ModelConfig = z.output<typeof model> & { readonly name: string };

export const modelSettings = defineSettings(
  {
    models: named(model),
    modelLimits: z
      .strictObject({
        usdPerHour: z.number().min(0).max(9e9).default(10),
        usdPerDay: z.number().min(0).max(9e9).optional(),
        tokensPerMinute: z.int().positive().max(9e9).default(100_000).describe("Tokens not read from a cache."),
        callsAtOnce: z.int().positive().default(10),
      })
      .prefault({}),
  },
  {
    files: ({ models }) =>
      Object.entries(models).flatMap(([name, { script }]) =>
        script ? [{ file: script, path: ["models", name, "script"] }] : [],
      ),
    validate({ models }, validation) {
      for (const [name, { provider, model, url, script }] of Object.entries(models)) {
        const problem = (message: string): void => validation.problem(["models", name], `models.${name}: ${message}`);
        if (provider === "scripted" && !script) problem("a scripted model needs `script`, the file of its replies.");
        if (provider !== "scripted" && !model) problem("`model` is required: the provider's name for the model.");
        if (provider === "compatible" && !url) problem("`url` is required, such as http://localhost:11434/v1.");
        if (url && !/^(https?:\/\/|\$\{)/.test(url)) problem("`url` starts with http:// or https://.");
        if (script) new UserDocument(script, validation.files[script] ?? "").parse(scriptSchema);
      }
    },
  },
);

const NO_MODEL =
  "This needs a model, and none is configured. Add one to ambit.yaml, such as " +
  "`models: { default: { provider: anthropic, model: claude-sonnet-5 } }`, " +
  "store its key with `ambit secret set ANTHROPIC_API_KEY`, and run `ambit apply`.";

/** Without a name: the model called `default`, or else the first one that is not scripted. Throws `no_model`. */
export function modelNamed(config: Config, wanted?: string): ModelConfig {
  const { models } = config.read(modelSettings);
  const names = Object.keys(models);
  const name =
    wanted ?? (names.includes("default") ? "default" : names.find((each) => models[each]?.provider !== "scripted"));
  const found = name !== undefined && names.includes(name) ? models[name] : undefined;
  if (name !== undefined && found) return { ...found, name };
  throw new AmbitError("no_model", wanted && names.length > 0 ? unknownName("model", wanted, names) : NO_MODEL);
}
