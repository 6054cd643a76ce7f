import { createRequire } from "node:module";
import type * as PriceTable from "@pydantic/genai-prices";
import type { TokenUsage } from "./messages.ts";
import type { ModelConfig } from "./settings.ts";

/** Which price applies. */
export type Priced = Pick<ModelConfig, "provider" | "model" | "price">;

export interface Spend {
  readonly tokens: number;
  readonly usd?: number;
}

/** What providers add to a prompt of their own accord, such as their instructions on tool use. */
export const PROVIDER_OVERHEAD_TOKENS = 1000;

/** For a hosted model that is newer than the table. With no price at all, no dollar cap would bind it. */
const ASSUMED_PRICE = { input: 15, output: 75, cachedInput: 1.5 };

/** Loaded on first use, and not with `import()`: the gate asks for a call's cost synchronously. */
const table = (): typeof PriceTable => createRequire(import.meta.url)("@pydantic/genai-prices");

function dollars({ provider, model = "", price }: Priced, usage: TokenUsage): number | undefined {
  const { input, output, cacheRead = 0, cacheWrite = 0, cacheWriteHour = 0 } = usage;
  if (price) {
    const cached = cacheRead * (price.cachedInput ?? price.input);
    return ((input - cacheRead) * price.input + cached + output * price.output) / 1e6;
  }
  if (provider !== "anthropic" && provider !== "openai") return undefined;
  const counts = {
    input_tokens: input,
    output_tokens: output,
    cache_read_tokens: cacheRead,
    cache_write_tokens: cacheWrite,
    cache_write_1h_tokens: cacheWriteHour,
  };
  const listed = table().calcPrice(counts, model, { providerId: provider })?.total_price;
  return listed ?? dollars({ provider, price: ASSUMED_PRICE }, usage);
}

/** Tokens read from a cache cost dollars but do not count as tokens. An unknown price is absent, never zero. */
export function spendOf(model: Priced, usage: TokenUsage): Spend {
  const usd = dollars(model, usage);
  return { tokens: usage.input - (usage.cacheRead ?? 0) + usage.output, ...(usd !== undefined && { usd }) };
}

/** The most that a request can cost: all of its input may go into the dearest cache. */
export function ceilingOf(model: Priced, mostInput: number, maxOutputTokens: number, hourCache = false): Spend {
  const input = mostInput + PROVIDER_OVERHEAD_TOKENS;
  return spendOf(model, { input, output: maxOutputTokens, cacheWrite: input, cacheWriteHour: hourCache ? input : 0 });
}
