/** A conversation with a model, as plain JSON that can be stored and taken up again. */
import { z } from "zod";

const toolCall = z.object({ id: z.string(), name: z.string(), input: z.unknown() });
const toolResult = z.object({ id: z.string(), name: z.string(), text: z.string(), failed: z.boolean() });
/** Providers want their signed reasoning back on the next turn. */
const reasoning = z.object({ text: z.string(), provider: z.unknown().optional() });

const message = z.discriminatedUnion("role", [
  z.object({ role: z.literal("user"), text: z.string() }),
  z.object({
    role: z.literal("assistant"),
    text: z.string(),
    toolCalls: z.array(toolCall).optional(),
    reasoning: z.array(reasoning).optional(),
  }),
  z.object({ role: z.literal("tool"), results: z.array(toolResult) }),
]);

const tool = z.object({ name: z.string(), description: z.string(), inputSchema: z.record(z.string(), z.unknown()) });

export const promptSchema = z.object({
  model: z.string().optional().describe("A name under `models:`. By default, the default model."),
  system: z.string().optional(),
  messages: z.array(message).min(1),
  tools: z.array(tool).optional(),
  maxOutputTokens: z.int().positive().optional(),
});

export type Prompt = z.output<typeof promptSchema>;
export type Message = z.output<typeof message>;
export type AssistantMessage = Extract<Message, { role: "assistant" }>;
export type ToolCall = z.output<typeof toolCall>;
export type ToolResult = z.output<typeof toolResult>;

/** `input` includes the tokens read from and written to a cache. */
export interface TokenUsage {
  readonly input: number;
  readonly output: number;
  readonly cacheRead?: number;
  readonly cacheWrite?: number;
  /** The part of `cacheWrite` that is kept for an hour, which costs more. */
  readonly cacheWriteHour?: number;
}

/** What a provider answered. */
export interface Completion {
  readonly message: AssistantMessage;
  readonly finish: "done" | "truncated" | "refused";
  /** Absent if the server did not say. */
  readonly usage?: TokenUsage;
}

export interface Reply extends Completion {
  /** The provider's name for the model, or `scripted`. Show it with the output. */
  readonly model: string;
  /** No real model wrote this. Wherever the output shows, say so. */
  readonly scripted: boolean;
  /** `usd` is absent for a model with no known price. */
  readonly cost: { readonly tokens: number; readonly usd?: number };
}
