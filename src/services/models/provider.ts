/** One request to a provider, through the AI SDK. This file is loaded on first use. */
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import {
  APICallError,
  jsonSchema,
  type LanguageModel,
  type ModelMessage,
  type ProviderMetadata,
  streamText,
  type ToolSet,
} from "ai";
import type { Secrets } from "../../platform/secrets.ts";
import { isObject } from "../../protocols/json.ts";
import { messageOf } from "../../protocols/problem.ts";
import { endpointOf } from "./endpoint.ts";
import { modelError, neverSent, statusError } from "./failures.ts";
import type { Completion, Message, Prompt } from "./messages.ts";
import type { Flight } from "./meter.ts";
import type { ModelConfig } from "./settings.ts";

function languageModel(config: ModelConfig, secrets: Secrets): LanguageModel {
  const { url: baseURL, apiKey } = endpointOf(config, secrets);
  const { provider, model = "" } = config;
  if (provider === "anthropic") return createAnthropic({ baseURL, apiKey })(model);
  return createOpenAICompatible({
    name: provider,
    baseURL,
    apiKey,
    includeUsage: true,
    // OpenAI's reasoning models refuse `max_tokens`, which is the only name that many local servers know.
    transformRequestBody:
      provider === "openai" ? ({ max_tokens, ...body }) => ({ ...body, max_completion_tokens: max_tokens }) : undefined,
  })(model);
}

function modelMessage(message: Message): ModelMessage {
  if (message.role === "user") return { role: "user", content: message.text };
  if (message.role === "tool") {
    return {
      role: "tool",
      content: message.results.map(({ id, name, text, failed }) => ({
        type: "tool-result",
        toolCallId: id,
        toolName: name,
        output: { type: failed ? "error-text" : "text", value: text },
      })),
    };
  }
  const { text, reasoning = [], toolCalls = [] } = message;
  return {
    role: "assistant",
    content: [
      ...reasoning.map(({ text, provider }) => ({
        type: "reasoning" as const,
        text,
        providerOptions: provider as ProviderMetadata | undefined,
      })),
      ...(text ? [{ type: "text" as const, text }] : []),
      ...toolCalls.map(({ id, name, input }) => ({
        type: "tool-call" as const,
        toolCallId: id,
        toolName: name,
        input: isObject(input) ? input : {},
      })),
    ],
  };
}

/** Without this mark, Anthropic bills and counts the whole conversation again on each turn. */
const CACHE_UP_TO_HERE = { anthropic: { cacheControl: { type: "ephemeral" } } };

async function stream(model: LanguageModel, prompt: Prompt, signal: AbortSignal, onText: Emit): Promise<Completion> {
  const { system, tools = [], maxOutputTokens } = prompt;
  const messages = prompt.messages.map(modelMessage);
  const last = messages.at(-1);
  if (last && (tools.length > 0 || messages.length > 1)) last.providerOptions = CACHE_UP_TO_HERE;
  const toolSet: ToolSet = Object.fromEntries(
    tools.map(({ name, description, inputSchema }) => [name, { description, inputSchema: jsonSchema(inputSchema) }]),
  );
  const result = streamText({
    model,
    system,
    messages,
    tools: toolSet,
    maxOutputTokens,
    maxRetries: 0,
    abortSignal: signal,
    onError: () => {},
  });
  for await (const part of result.fullStream) {
    if (part.type === "text-delta") onText(part.text);
    else if (part.type === "error") throw part.error;
    else if (part.type === "abort") throw signal.reason;
  }
  const [step] = await result.steps;
  if (!step?.rawFinishReason) throw new Error("The reply broke off before its end.");
  const { inputTokens: input, outputTokens: output = 0, inputTokenDetails: cache } = step.usage;
  return {
    message: {
      role: "assistant",
      text: step.text,
      toolCalls: step.toolCalls.map(({ toolCallId, toolName, input }) => ({ id: toolCallId, name: toolName, input })),
      reasoning: step.content.flatMap((part) =>
        part.type === "reasoning" ? [{ text: part.text, provider: part.providerMetadata }] : [],
      ),
    },
    finish: step.finishReason === "length" ? "truncated" : step.finishReason === "content-filter" ? "refused" : "done",
    usage: input ? { input, output, cacheRead: cache.cacheReadTokens, cacheWrite: cache.cacheWriteTokens } : undefined,
  };
}

type Emit = (text: string) => void;

/** Makes one attempt, and throws a named failure. */
export async function complete(
  config: ModelConfig,
  prompt: Prompt,
  secrets: Secrets,
  flight: Flight,
  onText: Emit,
): Promise<Completion> {
  // The SDK prints its warnings to the console, where they would break the node's JSON output.
  globalThis.AI_SDK_LOG_WARNINGS = false;
  const model = languageModel(config, secrets);
  flight.billable = true;
  try {
    return await stream(model, prompt, flight.signal, onText);
  } catch (error) {
    const said = secrets.redact(
      isObject(error) && typeof error.message === "string" ? error.message : messageOf(error),
    );
    if (APICallError.isInstance(error) && (error.statusCode ?? 0) >= 400) {
      flight.billable = false;
      throw statusError(config.name, error.statusCode ?? 0, said, error.responseHeaders?.["retry-after"]);
    }
    flight.billable = !neverSent(error);
    throw modelError("model_unavailable", `The model "${config.name}" gave no complete answer: ${said}`);
  }
}
