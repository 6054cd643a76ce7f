/** The most uncached tokens that a request can use, from its size and what the provider said of the one before it. */

import { hash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { isObject } from "../../protocols/json.ts";
import type { TokenUsage } from "./messages.ts";
import { PROVIDER_OVERHEAD_TOKENS } from "./prices.ts";

/** A request's input, in the order in which a provider caches it. */
export interface Conversation {
  /** The model, the tools and the instructions. */
  readonly preamble: unknown;
  readonly messages: readonly unknown[];
}

export interface InputBound {
  readonly tokens: number;
  /** The same if the provider has dropped its cache. */
  readonly whole: number;
  /** Call it with the provider's count, so that the conversation's next request has a closer bound. */
  learn(usage: TokenUsage): void;
}

interface Known {
  readonly input: number;
  readonly cached: number;
  readonly sentAt: number;
}

/** Providers keep a cache for five minutes or more. */
const CACHE_MS = 240_000;
/** Each message has a few tokens around it that its bytes may not cover. */
const FRAMING_TOKENS = 10;
const REMEMBERED = 10_000;

/** Clients move their cache marker from turn to turn, and write a message as a list of one block only to carry it. */
function textOf(message: unknown): string {
  if (!isObject(message) || !Array.isArray(message.content)) return JSON.stringify(message) ?? "";
  // Only a block's own marker, which the provider checks. One deeper down could hold any text.
  const blocks = message.content.map((block) => (isObject(block) ? { ...block, cache_control: undefined } : block));
  const text: unknown = blocks[0]?.text;
  const onlyText = isDeepStrictEqual(blocks, [{ type: "text", text, cache_control: undefined }]);
  return JSON.stringify({ ...message, content: onlyText ? text : blocks });
}

export class TokenBounds {
  /** By the digest of a whole request. */
  readonly #known = new Map<string, Known>();

  /** A token for each byte, except in a beginning that was an earlier request: that counts as the provider counted it. */
  of({ preamble, messages }: Conversation, now: number): InputBound {
    let [digest, whole, inCache] = ["", PROVIDER_OVERHEAD_TOKENS, 0];
    for (const part of [preamble, ...messages]) {
      const text = textOf(part);
      digest = hash("sha256", digest + text);
      const known = this.#known.get(digest);
      if (known) [whole, inCache] = [known.input, now - known.sentAt < CACHE_MS ? known.cached : 0];
      else whole += Buffer.byteLength(text) + FRAMING_TOKENS;
    }
    const learn = ({ input, cacheRead = 0, cacheWrite = 0 }: TokenUsage): void => {
      this.#known.set(digest, { input, cached: Math.min(cacheRead + cacheWrite, input), sentAt: now });
      if (this.#known.size > REMEMBERED) this.#known.delete(this.#known.keys().next().value as string);
    };
    return { tokens: whole - inCache, whole, learn };
  }
}
