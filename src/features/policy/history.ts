import type { Kernel } from "../../kernel/feature.ts";
import { callOf, type Entry } from "../../kernel/log/entry.ts";

/** Which part of the log to read. */
export interface Span {
  readonly agent?: string;
  readonly since?: string;
  /** Only this many of the latest entries. */
  readonly last?: number;
}

export async function boundsOf({ log }: Kernel, { since, last }: Span): Promise<[from: number, to: number]> {
  const { size } = await log.head();
  return [Math.max(since ? await log.indexAt(Date.parse(since)) : 0, size - (last ?? size)), size];
}

/** The entries of agents and peers, a page at a time. Calls are served between pages. */
export async function* agentEntries(kernel: Kernel, span: Span): AsyncGenerator<Entry[]> {
  for await (const page of kernel.log.pages(...(await boundsOf(kernel, span)))) {
    yield page
      .filter(({ agent }) => span.agent === undefined || agent === span.agent)
      .map(({ body }) => JSON.parse(body) as Entry)
      .filter(({ kind }) => kind === "agent" || kind === "peer");
    await new Promise(setImmediate);
  }
}

/** Makes a filter that keeps each call's first entry, which has its input and its first decision. */
export function firstOfEachCall(): (entry: Entry) => boolean {
  const open = new Set<string>();
  return ({ id, outcome }) => {
    const call = callOf(id);
    if (outcome !== "started" && outcome !== "pending") return !open.delete(call);
    return !open.has(call) && Boolean(open.add(call));
  };
}
