// English for scenarios to fill documents and memories with: the sentences of this project's manual, in a seeded order.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "./processes.js";

const SENTENCES = readdirSync(join(ROOT, "docs"))
  .filter((name) => name.endsWith(".md"))
  .flatMap((name) => readFileSync(join(ROOT, "docs", name), "utf8").match(/\b[A-Z][\w ,'-]{40,200}\./g) ?? []);

/** The same `count` sentences for the same `seed`. */
export function prose(seed, count = 1) {
  let state = seed + 1;
  const sentence = () => {
    state = (state * 48_271) % 2_147_483_647;
    return SENTENCES[state % SENTENCES.length];
  };
  return Array.from({ length: count }, sentence).join(" ");
}

/** A few words in a row of `prose(seed)`. */
export const phrase = (seed) => prose(seed).split(" ").slice(1, 6).join(" ");
