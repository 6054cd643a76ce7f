/** Models, for the features that need one. Every request passes the gate as its caller, and spends its budget. */
import type { z } from "zod";
import type { Signatures } from "../../kernel/action.ts";
import type { Feature, Finding, Kernel } from "../../kernel/feature.ts";
import { messageOf } from "../../protocols/problem.ts";
import { modelActions } from "./actions.ts";
import { type Asker, ask, askJson } from "./ask.ts";
import { endpointOf } from "./endpoint.ts";
import { type AgentResult, type AgentRun, runAgent } from "./loop.ts";
import type { Prompt, Reply } from "./messages.ts";
import { Meter } from "./meter.ts";
import { type ModelConfig, modelNamed, modelSettings } from "./settings.ts";

export type { Asker } from "./ask.ts";
export type { AgentResult, AgentRun } from "./loop.ts";
export type { Message, Prompt, Reply } from "./messages.ts";
export { type ModelConfig, modelSettings } from "./settings.ts";

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof modelActions> {}
}

/**
 * The caller's credential needs the term `usesModels: true` (or a role that grants `@models`). Besides the gate's
 * refusals, such as `budget_exceeded` and `paused`, these throw `no_model`, `missing_secret`, `model_key_refused`,
 * `model_rejected`, `model_refused`, and after bounded retries `model_rate_limited`, `model_unavailable`,
 * `model_timeout`, `model_truncated` and `model_malformed`.
 */
export interface Models {
  /** The model of that name, or the default one. Call it early: it throws `no_model` with the remedy. */
  require(name?: string): ModelConfig;
  ask(asker: Asker, prompt: Prompt): Promise<Reply>;
  askJson<Value>(asker: Asker, prompt: Prompt, schema: z.ZodType<Value>): Promise<Reply & { value: Value }>;
  /** Runs the agent loop until the model answers without calling a tool. The caller must not be a person. */
  runAgent(run: AgentRun): Promise<AgentResult>;
  /** For an action of your own that reaches a provider. */
  readonly meter: Meter;
}

function finding(kernel: Kernel, name: string): Finding {
  const [subject, model] = [`model ${name}`, modelNamed(kernel.config, name)];
  if (model.provider === "scripted") return { subject, status: "warning", message: "Scripted: not a real model." };
  try {
    return { subject, status: "ok", message: `${model.model} at ${endpointOf(model, kernel.secrets).url}` };
  } catch (error) {
    return { subject, status: "error", message: messageOf(error) };
  }
}

export const models: Feature<Models> = {
  name: "models",
  settings: modelSettings,
  create(kernel) {
    const meter = new Meter(kernel);
    const api: Models = {
      meter,
      require: (name) => modelNamed(kernel.config, name),
      ask: async (asker, prompt) => ask(meter, api.require(prompt.model), asker, prompt),
      askJson: (asker, prompt, schema) => askJson((each) => api.ask(asker, each), prompt, schema),
      runAgent: (run) => runAgent(kernel, (prompt) => api.ask(run, prompt), run),
    };
    const names = (): string[] => Object.keys(kernel.config.read(modelSettings).models);
    return {
      api,
      actions: modelActions(kernel, meter),
      health: () => names().map((name) => finding(kernel, name)),
    };
  },
};
