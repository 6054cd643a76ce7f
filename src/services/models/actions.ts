import { z } from "zod";
import { defineAction } from "../../kernel/action.ts";
import { OPERATOR_READ } from "../../kernel/actions/common.ts";
import { usageOf } from "../../kernel/budget.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { INFERENCE } from "../../kernel/identity/agent-types.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { type Completion, type Prompt, promptSchema, type Reply } from "./messages.ts";
import type { Flight, FlightPlan, Meter } from "./meter.ts";
import { ceilingOf, spendOf } from "./prices.ts";
import { scriptedCompletion } from "./scripted.ts";
import { type ModelConfig, modelNamed, modelSettings } from "./settings.ts";

/**
 * What every action that reaches a model has in common. A model is the run's own context, like a coding client's,
 * so sending it a prompt is not `egress`.
 */
export const MODEL_ACTION = {
  group: "models",
  actionType: INFERENCE,
  effect: "act",
  unlisted: true,
  offeredTo: (caller: Caller): boolean => caller.chain.some((link) => link.usesModels),
} as const;

export function modelActions(kernel: Kernel, meter: Meter) {
  const plan = (prompt: Prompt): FlightPlan => {
    const { messages, system, tools } = prompt;
    const model = modelNamed(kernel.config, prompt.model);
    const outputLimit = prompt.maxOutputTokens ?? model.maxOutputTokens;
    const conversation = { preamble: [model.name, tools, system], messages };
    const input = meter.mostInput(conversation, Buffer.byteLength(JSON.stringify(prompt)));
    return { ...conversation, model, outputLimit, ceiling: ceilingOf(model, input, outputLimit) };
  };
  const send = async (
    model: ModelConfig,
    prompt: Prompt,
    flight: Flight,
    onText: (text: string) => void,
  ): Promise<Completion> => {
    if (model.provider !== "scripted") {
      return (await import("./provider.ts")).complete(model, prompt, kernel.secrets, flight, onText);
    }
    const { script = "" } = model;
    const completion = scriptedCompletion(script, kernel.config.snapshot.files[script] ?? "", prompt);
    onText(completion.message.text);
    return completion;
  };
  return [
    defineAction({
      ...MODEL_ACTION,
      name: "model_call",
      description: "One request to a configured model. Its text streams as progress.",
      input: promptSchema,
      cost: (prompt) => ({ calls: 1, ...plan(prompt).ceiling }),
      accounts: () => [meter.account()],
      // Each turn repeats the conversation, whose earlier messages the earlier entries hold.
      keepInput: ({ model, system, messages, tools }) => ({
        model,
        system: messages.length === 1 ? system : undefined,
        earlier: messages.length - 1,
        message: messages.at(-1),
        tools: tools?.length,
      }),
      failed: (reply: Reply) => reply.finish !== "done",
      run(prompt, call): Promise<Reply> {
        const planned = plan(prompt);
        const { model, outputLimit, ceiling } = planned;
        const scripted = model.provider === "scripted";
        const label = scripted ? "scripted" : (model.model ?? "");
        let progress = 0;
        call.annotate({ model: label });
        return meter.fly(call, planned, async (flight) => {
          const completion = await send(model, { ...prompt, maxOutputTokens: outputLimit }, flight, (message) =>
            call.link.progress?.({ progress: ++progress, message }),
          );
          Object.assign(flight, { billable: true, usage: completion.usage });
          const cost = completion.usage ? spendOf(model, completion.usage) : ceiling;
          return { ...completion, model: label, scripted, cost };
        });
      },
    }),
    defineAction({
      ...OPERATOR_READ,
      name: "list_models",
      description: "The configured models, and how much of the node's model limits is used.",
      input: z.object({}),
      async run() {
        const models = Object.entries(kernel.config.read(modelSettings).models).map(([name, each]) => ({
          name,
          provider: each.provider,
          model: each.model,
          priced: spendOf(each, { input: 1, output: 1 }).usd !== undefined,
        }));
        return { models, limits: await usageOf(kernel.store.db, [meter.account(), meter.rateAccount()], kernel.now()) };
      },
    }),
  ];
}
