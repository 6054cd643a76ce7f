import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import { z } from "zod";
import type { JsonObject } from "../../../protocols/json.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { defineSourceKind } from "../kind.ts";
import { firstMatches } from "../records.ts";

const TIMEOUT_MS = 10_000;
const SAMPLE =
  /^\s*([A-Za-z_:][\w:]*)(?:\s*\{((?:[^"}]|"(?:[^"\\]|\\.)*")*)\})?\s+([-+]?(?:[\d.]+(?:e[-+]?\d+)?|inf(?:inity)?|nan))(?:\s+(-?[\d.]+))?\s*(?:#|$)/i;
const NO_DATA = /^\s*(#|$)/;
const LABEL = /(\w+)\s*=\s*"((?:[^"\\]|\\.)*)"/g;

/** Prometheus's text format. A value that JSON has no number for, such as `+Inf`, stays text. */
function* samples(lines: readonly string[], now: number): Generator<JsonObject> {
  for (const line of lines) {
    const [, name, inner = "", value, time] = SAMPLE.exec(line) ?? [];
    if (!name) continue;
    const labels = [...inner.matchAll(LABEL)].map(([, label, escaped = ""]) => [
      label,
      escaped.replace(/\\(.)/g, (_, character: string) => (character === "n" ? "\n" : character)),
    ]);
    const number = Number(value);
    yield {
      name,
      labels: Object.fromEntries(labels),
      value: Number.isFinite(number) ? number : value,
      time: Number(time ?? now),
    };
  }
}

async function scrape(url: string): Promise<ArrayBuffer> {
  const response = await fetch(url, { redirect: "error", signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error(`Status ${response.status}`);
  return response.arrayBuffer();
}

/** The address is the operator's, and nothing of the query is sent to it. */
export const metricsKind = defineSourceKind({
  kind: "metrics",
  options: z.object({ path: z.string().min(1).optional(), url: z.url({ protocol: /^https?$/ }).optional() }),
  validate({ path, url }, at, validation) {
    if (!path === !url) validation.problem(at, "A metrics source has either a path or a url.");
  },
  open: ({ path = "", url }, kernel) => ({
    async query(query) {
      const bytes = await (url ? scrape(url) : readFile(resolve(kernel.config.folder, path))).catch(
        (cause: unknown) => {
          throw new AmbitError("unavailable", "The metrics cannot be read just now.", { cause });
        },
      );
      const lines = new TextDecoder().decode(bytes).split(/\r\n?|\n/);
      const found = await firstMatches(samples(lines, kernel.now()), query);
      const stray = lines.findIndex((line) => !NO_DATA.test(line) && !SAMPLE.test(line));
      const warning = `Lines that are not UTF-8 samples in Prometheus's text format were left out, from line ${stray + 1}.`;
      return stray < 0 ? found : { ...found, warning };
    },
  }),
});
