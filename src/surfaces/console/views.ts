/** Reads that the console's pages need. Each looks at a bounded part of the log, however long it is. */
import { sql } from "kysely";
import { z } from "zod";
import { defineAction } from "../../kernel/action.ts";
import { idSchema, OPERATOR_READ } from "../../kernel/actions/common.ts";
import { spendHistory } from "../../kernel/budget.ts";
import { nameSchema } from "../../kernel/config/settings.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { loadChain } from "../../kernel/identity/credentials.ts";
import { callOf, type Entry } from "../../kernel/log/entry.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";
import type { Sources } from "../../services/sources/sources.ts";

const WINDOW = 2000;
const MAX_SHOWN = 30;
const DAY_MS = 86_400_000;
const SLOTS = 60;
/** Found in JSON text that may be cut short, so that a large input is not fetched to be shown as one line. */
const SUBJECT = /"(?:command|paths?|url|query|tool)":\[?"((?:[^"\\]|\\.)*)/;

export const viewActions = ({ log, store, catalog, identity, now }: Kernel, sources: Sources) => [
  defineAction({
    ...OPERATOR_READ,
    name: "list_run_reads",
    description: `A run's labels, and its latest reads among its agent's last ${WINDOW} log entries.`,
    input: z.object({ run: idSchema }),
    async run({ run }) {
      const chain = await loadChain(store.db, run);
      const agent = chain.find((link) => link.principal)?.principal?.name;
      const entries = agent ? await log.list({ agent, outcome: "succeeded", limit: WINDOW }) : [];
      const reads = entries.filter((each) => each.credential === run && catalog.get(each.action)?.effect === "read");
      const latest = reads.slice(0, MAX_SHOWN);
      const payloads = await log.payloads(latest.map(({ index }) => index));
      return {
        labels: chain[0]?.taint.labels ?? [],
        more: reads.length > MAX_SHOWN || entries.length === WINDOW,
        reads: latest.map(({ id, at, action, index }) => ({
          id,
          at,
          action,
          input: clip(payloads.get(index)?.input ?? "", 200),
        })),
      };
    },
  }),
  defineAction({
    ...OPERATOR_READ,
    name: "list_subjects",
    description: "What each of these calls was about, in a line: its command, path or query, or how its input starts.",
    input: z.object({ ids: z.array(idSchema).min(1).max(100) }),
    async run({ ids }) {
      const rows = await store.db
        .selectFrom("log")
        .innerJoin("payloads", "payloads.idx", "log.idx")
        .select(["log.call", sql<string | null>`substr(payloads.input, 1, 1000)`.as("start")])
        .where("log.call", "in", ids.map(callOf))
        .execute();
      return Object.fromEntries(
        rows.flatMap(({ call, start }) =>
          start && start !== "{}" ? [[call, clip(SUBJECT.exec(start)?.[1] ?? start, 160)]] : [],
        ),
      ) as Record<string, string>;
    },
  }),
  defineAction({
    ...OPERATOR_READ,
    name: "get_lineage",
    description: `The calls that led to a call, outermost first, and those that it caused within ${WINDOW} log entries of its start.`,
    input: z.object({ id: idSchema }),
    async run({ id }) {
      const entries = await log.ofCall(id);
      const [first] = entries;
      if (!first) throw new AmbitError("not_found", `The log has no call ${id}.`);
      const ancestors: Entry[] = [];
      for (let { parent } = first; parent && ancestors.length < MAX_SHOWN; ) {
        const entry = (await log.ofCall(parent)).at(-1);
        if (entry) ancestors.unshift(entry);
        parent = entry?.parent;
      }
      // A read has one entry, written when it ends: after those of the calls that it made.
      const start = first.ms === undefined ? first.index : await log.indexAt(Date.parse(first.at) - first.ms - 50);
      const later = await log.list({ after: start - 1, limit: WINDOW, endedOnly: true });
      return { ancestors, children: later.filter(({ parent }) => parent === callOf(id)).slice(0, MAX_SHOWN) };
    },
  }),
  defineAction({
    ...OPERATOR_READ,
    name: "get_spend",
    description: "For each limit of an agent's budget, what was spent when in its window.",
    input: z.object({ agent: nameSchema }),
    run: ({ agent }) => spendHistory(store.db, identity.preview(agent).accounts, now()),
  }),
  defineAction({
    ...OPERATOR_READ,
    name: "get_logged_spend",
    description: `What an agent spent when, with or without a budget: in the last day, or its last ${WINDOW} calls if they are more recent.`,
    input: z.object({ agent: nameSchema }),
    async run({ agent }) {
      const entries = await log.list({ agent, endedOnly: true, limit: WINDOW });
      const calls = entries.map(({ at, cost }) => ({ ago: now() - Date.parse(at), cost })).reverse();
      const windowMs = Math.min(DAY_MS, calls.length === WINDOW ? Math.max(calls[0]?.ago ?? 0, 1) : DAY_MS);
      return (["calls", "tokens", "usd"] as const).flatMap((meter) => {
        const sums = new Map<number, number>();
        for (const { ago, cost } of calls) {
          const slot = Math.floor((ago / windowMs) * SLOTS);
          if (ago <= windowMs && cost?.[meter]) sums.set(slot, (sums.get(slot) ?? 0) + cost[meter]);
        }
        const slots = [...sums].map(([slot, amount]) => ({ ago: (slot * windowMs) / SLOTS, amount }));
        const used = slots.reduce((sum, { amount }) => sum + amount, 0);
        return used > 0 ? [{ meter, used, windowMs, slots }] : [];
      });
    },
  }),
  defineAction({
    ...OPERATOR_READ,
    name: "list_agent_sources",
    description: "The sources that an agent may read, with their readers and labels.",
    input: z.object({ agent: nameSchema }),
    run: ({ agent }) =>
      sources
        .readable(identity.preview(agent))
        .map(({ name, readers = [], labels = [] }) => ({ name, readers, labels })),
  }),
];
