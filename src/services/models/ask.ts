/** Asking a model as a caller, with bounded retries. Each attempt is one `model_call` at the gate. */

import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import type { Request } from "../../kernel/gate/request.ts";
import { type AmbitError, messageOf } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";
import { documentIn } from "./answer.ts";
import { modelError, TRANSIENT } from "./failures.ts";
import type { Message, Prompt, Reply } from "./messages.ts";
import type { Meter } from "./meter.ts";
import type { ModelConfig } from "./settings.ts";

/** Who asks, and who is listening. The credential needs the term `usesModels`, or a role that grants `@models`. */
export interface Asker extends Pick<Request, "as" | "via" | "parent" | "detail" | "cancellation"> {
  /** Each piece of text, as it arrives. */
  onText?(text: string): void;
  /** The attempt failed and another follows: forget the text that it streamed. */
  onRetry?(error: AmbitError): void;
}

const FIRST_BACKOFF_MS = 500;
const LONGEST_BACKOFF_MS = 60_000;
const JSON_ATTEMPTS = 3;

function backoff(error: AmbitError, attempt: number): number {
  const asked = Number(error.details.retryAfterSeconds) * 1000;
  return Math.min(asked || FIRST_BACKOFF_MS * 2 ** attempt * (0.5 + Math.random() / 2), LONGEST_BACKOFF_MS);
}

export async function ask(meter: Meter, model: ModelConfig, asker: Asker, given: Prompt): Promise<Reply> {
  const { as, via, parent, detail, cancellation } = asker;
  const link = {
    // The gate's own notices about a held call have a progress below 1.
    progress: ({ progress, message = "" }: { progress: number; message?: string }) =>
      progress >= 1 && asker.onText?.(message),
  };
  const request = { as, via, parent, detail, cancellation, link, action: "model_call" };
  let prompt = given;
  for (let attempt = 0; ; attempt++) {
    const outcome = await meter.pass({ ...request, input: prompt });
    if (!outcome.ok) {
      const { error } = outcome;
      if (!TRANSIENT.has(error.code) || attempt >= model.retries) throw error;
      asker.onRetry?.(error);
      // If it is cancelled meanwhile, the gate says so on the next attempt.
      await sleep(backoff(error, attempt), null, { signal: cancellation?.signal }).catch(() => {});
      continue;
    }
    const reply = outcome.result as Reply;
    if (reply.finish === "done") return reply;
    if (reply.finish === "refused") {
      throw modelError("model_refused", `The model "${model.name}" refused. ${clip(reply.message.text, 300)}`.trim());
    }
    const limit = prompt.maxOutputTokens ?? model.maxOutputTokens;
    const error = modelError(
      "model_truncated",
      `The reply was cut off at ${limit} tokens. Ask for less, or raise models.${model.name}.maxOutputTokens.`,
    );
    if (prompt !== given || model.retries === 0) throw error;
    asker.onRetry?.(error);
    prompt = { ...given, maxOutputTokens: limit * 2 };
  }
}

/** A reply that does not fit `schema` goes back to the model with its faults, twice at most. */
export async function askJson<Value>(
  once: (prompt: Prompt) => Promise<Reply>,
  prompt: Prompt,
  schema: z.ZodType<Value>,
): Promise<Reply & { value: Value }> {
  const shape = z.toJSONSchema(schema, { io: "input", unrepresentable: "any" });
  const brackets = shape.type === "array" ? (["[", "]"] as const) : undefined;
  const system =
    `${prompt.system ?? ""}\n\nAnswer with JSON alone, matching this JSON Schema:\n${JSON.stringify(shape)}`.trim();
  const messages: Message[] = [...prompt.messages];
  for (let attempt = 1; ; attempt++) {
    const reply = await once({ ...prompt, system, messages });
    let fault: string;
    try {
      return { ...reply, value: schema.parse(JSON.parse(documentIn(reply.message.text, brackets))) };
    } catch (error) {
      fault = clip(error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error), 2000);
    }
    if (attempt === JSON_ATTEMPTS) {
      throw modelError(
        "model_malformed",
        `The model's answer was not of the form asked for, ${attempt} times: ${fault}`,
      );
    }
    messages.push(
      { role: "assistant", text: reply.message.text || "(nothing)" },
      { role: "user", text: `That answer cannot be used:\n${fault}\nGive the corrected JSON alone.` },
    );
  }
}
