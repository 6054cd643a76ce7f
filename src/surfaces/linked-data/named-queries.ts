/** The protocol's stock questions. They go to the log's own indexes, so they work at any size. */

import { sql } from "kysely";
import { z } from "zod";
import { STATUS, type Trace } from "../../features/broker/prov.ts";
import { settingsOf } from "../../features/broker/settings.ts";
import { entryOf, paging, type Traces, traceFilter } from "../../features/broker/traces.ts";
import { invalidInput } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import type { Entry, EntryOutcome } from "../../kernel/log/entry.ts";
import { RARE_OUTCOMES } from "../../kernel/log/tables.ts";
import type { JsonObject } from "../../protocols/json.ts";

export const NAMED_QUERIES = {
  "traces-by-agent": { description: "One agent's traces.", requiredParams: ["agentDID"] },
  "traces-in-range": { description: "The traces between two times.", requiredParams: ["fromTime", "toTime"] },
  "trace-lineage": {
    description: "Traces with their contexts and causes. With traceId, that call and those that led to it.",
    requiredParams: [],
  },
  "causal-interventions": {
    description: "Calls of the actions that are declared as interventions.",
    requiredParams: [],
  },
  "action-distribution": { description: "How often each action was called.", requiredParams: [] },
  "agent-summary": { description: "Each agent's calls, by how they ended.", requiredParams: [] },
  "failed-actions": { description: "The calls that failed or were refused.", requiredParams: [] },
} as const;

export const namedQueryInput = z.object({
  name: z.enum(Object.keys(NAMED_QUERIES) as (keyof typeof NAMED_QUERIES)[]),
  ...traceFilter,
  ...paging,
  traceId: z.string().max(200).optional(),
});

type Input = z.output<typeof namedQueryInput>;
type Rows = Awaited<ReturnType<Traces["rows"]>>["query"];

/** Entries counted in one statement. SQLite holds the event loop for as long as that takes. */
const CHUNK = 5000;

const rowOf = ({
  id,
  wasAssociatedWith,
  wasInformedBy,
  used,
  generated,
  endedAtTime,
  interventionLabel,
}: Trace): JsonObject => ({
  trace: id,
  agentDID: wasAssociatedWith.agentDID,
  agent: wasAssociatedWith.agentName,
  action: used.affordance.id,
  actionType: used.affordance.actionType,
  status: generated.outcome.status,
  code: generated.outcome.code,
  time: endedAtTime,
  contextId: used.contextSnapshot?.contextId,
  parent: wasInformedBy,
  interventionLabel,
});

async function tally(
  { log }: Kernel,
  rows: Rows,
  by: "agent" | "action",
  nameOf = (name: string): string => name,
): Promise<[string, Record<string, number>][]> {
  const totals = new Map<string, Record<string, number>>();
  for (let [from, { size }] = [0, await log.head()]; from < size; from += CHUNK) {
    const chunk = rows
      .where("idx", ">=", from)
      .where("idx", "<", from + CHUNK)
      .where("outcome", "!=", "pending");
    const counted = await chunk
      .select(({ fn }) => [`${by} as key`, "outcome", fn.countAll<number>().as("count")])
      .groupBy([by, "outcome"])
      .execute();
    for (const { key: logged, outcome, count } of counted) {
      const key = nameOf(logged);
      const total = totals.get(key) ?? { count: 0, success: 0, failure: 0 };
      for (const name of ["count", STATUS[outcome as EntryOutcome]]) total[name] = (total[name] ?? 0) + Number(count);
      totals.set(key, total);
    }
    await new Promise(setImmediate);
  }
  return [...totals].sort(([, a], [, b]) => (b.count ?? 0) - (a.count ?? 0));
}

async function ancestry(traces: Traces, caller: Caller, id: string): Promise<Entry[]> {
  const entries = [await traces.entry(caller, id)];
  for (const { parent } of entries) {
    // A cause that the caller may not see ends the line.
    const cause = parent && (await traces.entry(caller, parent).catch(() => undefined));
    if (cause) entries.push(cause);
  }
  return entries;
}

function narrowed(rows: Rows, { name }: Input, caller: Caller): Rows {
  if (name === "failed-actions")
    return rows.where("outcome", "in", ["failed", "denied", "unknown"]).where(sql.raw<boolean>(RARE_OUTCOMES));
  if (name !== "causal-interventions") return rows;
  return rows.where("action", "in", ["", ...Object.keys(settingsOf(caller.config).causal.interventions)]);
}

export async function runNamedQuery(
  kernel: Kernel,
  traces: Traces,
  caller: Caller,
  input: Input,
): Promise<JsonObject[]> {
  const { name, limit, offset, traceId } = input;
  const missing = NAMED_QUERIES[name].requiredParams.filter((parameter) => input[parameter] === undefined);
  if (missing.length > 0) throw invalidInput(missing.map((path) => ({ path, message: "This query requires it" })));
  const { query } = await traces.rows(caller, input);
  if (name === "agent-summary")
    return (await tally(kernel, query, "agent")).map(([agent, counts]) => ({ agent, ...counts }));
  const known = (action: string): string =>
    caller.kind === "person" || traces.actionTypeOf(caller, action) ? action : "unknown";
  if (name === "action-distribution")
    return (await tally(kernel, query, "action", known)).map(([action, counts]) => ({
      action,
      actionType: traces.actionTypeOf(caller, action),
      ...counts,
    }));
  const entries =
    name === "trace-lineage" && traceId
      ? await ancestry(traces, caller, traceId)
      : (
          await narrowed(query, input, caller)
            .select("body")
            .orderBy("idx", "desc")
            .limit(limit)
            .offset(offset)
            .execute()
        ).map(entryOf);
  return (await traces.documents(caller, entries)).map(rowOf);
}
