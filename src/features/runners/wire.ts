/** What the proxy must know of the two APIs that coding clients speak: what a request may cost, and what it did. */
import { z } from "zod";
import { isObject, type JsonObject } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { TokenUsage } from "../../services/models/messages.ts";
import type { Conversation } from "../../services/models/token-bound.ts";

export const API_NAMES = ["messages", "responses"] as const;
export type ApiName = (typeof API_NAMES)[number];

const count = z.number().min(0).catch(0);

const anthropicUsage = z.object({
  input_tokens: count,
  output_tokens: count,
  cache_read_input_tokens: count,
  cache_creation_input_tokens: count,
  cache_creation: z.object({ ephemeral_1h_input_tokens: count }).optional().catch(undefined),
});

export function usageFromAnthropic(value: unknown): TokenUsage {
  const usage = anthropicUsage.parse(isObject(value) ? value : {});
  const { cache_read_input_tokens: cacheRead, cache_creation_input_tokens: cacheWrite } = usage;
  const cacheWriteHour = Math.min(usage.cache_creation?.ephemeral_1h_input_tokens ?? 0, cacheWrite);
  const input = usage.input_tokens + cacheRead + cacheWrite;
  return { input, output: usage.output_tokens, cacheRead, cacheWrite, cacheWriteHour };
}

const openAiUsage = z.object({
  input_tokens: count,
  output_tokens: count,
  /** Codex's own event stream has this in place of the details. */
  cached_input_tokens: count,
  input_tokens_details: z.object({ cached_tokens: count }).optional().catch(undefined),
});

export function usageFromOpenAi(value: unknown): TokenUsage {
  const usage = openAiUsage.parse(isObject(value) ? value : {});
  const cached = usage.input_tokens_details?.cached_tokens ?? usage.cached_input_tokens;
  return { input: usage.input_tokens, output: usage.output_tokens, cacheRead: Math.min(cached, usage.input_tokens) };
}

/** Is given each event of a reply, or a whole unstreamed one, and answers with the usage once it is final. */
type UsageReader = (event: JsonObject) => TokenUsage | undefined;

interface Wire {
  readonly limitField: string;
  authorization(apiKey: string): Record<string, string>;
  reader(): UsageReader;
}

export const WIRES: Readonly<Record<ApiName, Wire>> = {
  messages: {
    limitField: "max_tokens",
    authorization: (apiKey) => ({ "x-api-key": apiKey }),
    reader() {
      const counts: JsonObject = {};
      return ({ type, usage, message }) => {
        const given = isObject(message) ? message.usage : usage;
        if (!isObject(given)) return undefined;
        for (const [name, value] of Object.entries(given)) counts[name] = value ?? counts[name];
        return type === "message_start" ? undefined : usageFromAnthropic(counts);
      };
    },
  },
  responses: {
    limitField: "max_output_tokens",
    authorization: (apiKey) => ({ authorization: `Bearer ${apiKey}` }),
    reader: () => (event) => {
      const { usage } = isObject(event.response) ? event.response : event;
      return isObject(usage) ? usageFromOpenAi(usage) : undefined;
    },
  },
};

/** Tools that the client runs. The provider runs any other itself, at a cost with no ceiling and outside the gate. */
const CLIENT_TOOLS = new Set([undefined, "custom", "function", "namespace", "tool_search", "local_shell"]);
/** Fields that draw on content which is not in the request. */
const UNMETERED_FIELDS = ["mcp_servers", "container", "previous_response_id", "conversation", "prompt", "background"];
/** Matches in JSON text only as structure, since a quote inside a string is escaped. */
const FETCHED_CONTENT = /"source":\{[^{}]*"(url|file_id)":|"(image_url|file_url)":"(?!data:)/;

/**
 * The request as it is sent: for the configured model, with a bound on its output, at the standard price.
 * Throws `not_metered` for one whose cost the node could not bound.
 */
export function boundedRequest(api: ApiName, given: JsonObject, model: string, most: number): Bounded {
  const { service_tier: _tier, speed: _speed, ...body } = given;
  const { limitField } = WIRES[api];
  const asked = Number(body[limitField]);
  const limit = asked > 0 ? Math.min(Math.ceil(asked), most) : most;
  const json = JSON.stringify({ ...body, model, [limitField]: limit });
  const tool = (Array.isArray(body.tools) ? body.tools : []).find((each) => !CLIENT_TOOLS.has(each?.type));
  const fault =
    UNMETERED_FIELDS.find((field) => body[field]) ??
    (tool && `the provider's tool ${tool.type}`) ??
    (FETCHED_CONTENT.test(json) && "content given by address");
  if (fault) throw new AmbitError("not_metered", `The node cannot meter ${fault}, so it does not send this request.`);
  return { json, limit };
}

/** Every field is taken to bear on the cache, except the output limit and the client's notes on the turn. */
export function conversationOf(body: JsonObject, model: string): Conversation {
  const { messages, input, max_tokens: _limit, max_output_tokens: _same, client_metadata: _notes, ...preamble } = body;
  return { preamble: [model, preamble], messages: [messages ?? [], input ?? []].flat() };
}

export interface Bounded {
  readonly json: string;
  readonly limit: number;
}
