import { z } from "zod";
import { AmbitError } from "../../../protocols/problem.ts";
import { textDigest } from "../paths.ts";
import type { Cache } from "./cache.ts";
import { Best, type Ranked } from "./rank.ts";
import type { Indexed, Shard } from "./shard.ts";
import type { Endpoint } from "./types.ts";

const BATCH = 32;
const TIMEOUT_MS = 120_000;

const reply = z.object({
  data: z.array(z.object({ index: z.int().optional(), embedding: z.array(z.number()).min(1) })),
});

function unit(values: readonly number[]): Float32Array {
  const length = Math.hypot(...values) || 1;
  return Float32Array.from(values, (value) => value / length);
}

function dot(a: Float32Array, b: Float32Array): number {
  let sum = 0;
  for (let at = 0; at < a.length; at++) sum += (a[at] as number) * (b[at] as number);
  return sum;
}

/** Ranks passages by meaning, with vectors from an OpenAI-compatible endpoint. Each passage is sent once. */
export class Embeddings {
  readonly #endpoint: Endpoint;
  readonly #cache: Cache;
  readonly #vectors = new WeakMap<Indexed, (Float32Array | undefined)[]>();
  readonly #filling = new WeakMap<Shard, Promise<void>>();
  readonly #filled = new WeakMap<Shard, number>();

  constructor(endpoint: Endpoint, cache: Cache) {
    [this.#endpoint, this.#cache] = [endpoint, cache];
  }

  /** Resolves once every passage that the shard has now has its vector. */
  fill(shard: Shard): Promise<void> {
    const fill = (): Promise<void> => this.#fill(shard);
    const done = (this.#filling.get(shard) ?? Promise.resolve()).then(fill, fill);
    this.#filling.set(shard, done);
    return done;
  }

  async rank(shards: readonly Shard[], query: string, limit: number, only?: string): Promise<Ranked[]> {
    const [[wanted]] = await Promise.all([this.#embed([query]), ...shards.map((shard) => this.fill(shard))]);
    const best = new Best(limit, only);
    for (const { documents, weight } of shards) {
      for (const document of documents.values()) {
        for (const [passage, vector] of (this.#vectors.get(document) ?? []).entries()) {
          const score = wanted && vector?.length === wanted.length ? dot(wanted, vector) : 0;
          // Cosines lie close together, so a lesser source's full discount would bury it.
          if (score > 0) best.offer(document, passage, score * weight ** 0.1);
        }
      }
    }
    return best.result();
  }

  async #fill(shard: Shard): Promise<void> {
    const { version } = shard;
    if (this.#filled.get(shard) === version) return;
    let batch: { key: string; text: string; keep(vector: Float32Array): void }[] = [];
    const send = async (): Promise<void> => {
      for (const [at, vector] of (await this.#embed(batch.map(({ text }) => text))).entries()) {
        this.#cache.putVector(batch[at]?.key ?? "", vector);
        batch[at]?.keep(vector);
      }
      batch = [];
    };
    for (const document of shard.documents.values()) {
      const vectors = this.#vectors.get(document) ?? [];
      this.#vectors.set(document, vectors);
      for (const [passage, { from, to }] of document.passages.entries()) {
        if (vectors[passage] || shard.documents.get(document.path) !== document) continue;
        const text = `${document.title}\n\n${document.slice(from, to)}`;
        const key = textDigest(`${this.#endpoint.url} ${this.#endpoint.model} ${text}`);
        vectors[passage] = this.#cache.vector(key);
        if (!vectors[passage]) batch.push({ key, text, keep: (vector) => void vectors.splice(passage, 1, vector) });
        if (batch.length === BATCH) await send();
      }
    }
    if (batch.length > 0) await send();
    this.#filled.set(shard, version);
  }

  async #embed(input: readonly string[]): Promise<Float32Array[]> {
    const { url, model, apiKey } = this.#endpoint;
    const failed = (why: string): never => {
      throw new AmbitError("embeddings_unavailable", `The embeddings endpoint ${why}. Mode "text" still works.`, {
        status: 503,
      });
    };
    const response = await fetch(`${url.replace(/(\/embeddings)?\/*$/, "")}/embeddings`, {
      method: "POST",
      headers: { "content-type": "application/json", ...(apiKey && { authorization: `Bearer ${apiKey}` }) },
      body: JSON.stringify({ model, input, encoding_format: "float" }),
      redirect: "error",
      signal: AbortSignal.timeout(TIMEOUT_MS),
    }).catch(() => failed("cannot be reached"));
    const data = reply.safeParse(await response.json().catch(() => undefined)).data?.data;
    if (!response.ok || data?.length !== input.length) return failed(`answered ${response.status} without the vectors`);
    return data.sort((a, b) => (a.index ?? 0) - (b.index ?? 0)).map(({ embedding }) => unit(embedding));
  }
}
