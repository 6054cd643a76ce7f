import { z } from "zod";
import type { LogReader } from "../../../kernel/log/reader.ts";
import type { JsonObject } from "../../../protocols/json.ts";
import type { RecordQuery } from "../adapter.ts";
import { defineSourceKind } from "../kind.ts";
import { firstMatches } from "../records.ts";

const BATCH = 500;

/** Inputs, results and details are left out: they may hold or name what the source's readers may not see. */
async function* entries(log: LogReader, { since, until, where = {} }: RecordQuery): AsyncGenerator<JsonObject> {
  const [agent, action] = [where.agent, where.action].map((value) =>
    typeof value === "string" ? value.replaceAll("\0", "") : undefined,
  );
  const first = since ? await log.indexAt(Date.parse(since)) : 0;
  let before = until ? await log.indexAt(Date.parse(until)) : (await log.head()).size;
  while (before > first) {
    const batch = await log.list({ agent, action, before, limit: BATCH });
    for (const { id, index, at, agent, kind, action, decision, outcome, code, ms, cost } of batch) {
      yield { id, index, at, agent, kind, action, decision, outcome, code, ms, cost };
    }
    before = batch.at(-1)?.index ?? 0;
    // SQLite answers at once, so a long scan would otherwise hold up every other call.
    await new Promise(setImmediate);
  }
}

/** The node's own log. */
export const auditKind = defineSourceKind({
  kind: "audit",
  options: z.object({}),
  open: (_, { log }) => ({ query: (query) => firstMatches(entries(log, query), query) }),
});
