import { z } from "zod";
import { type Call, defineAction } from "../../../kernel/action.ts";
import { PROTOCOL_READ } from "../../../kernel/actions/common.ts";
import { MEGABYTE } from "../../../kernel/config/core.ts";
import type { Kernel } from "../../../kernel/feature.ts";
import type { Db } from "../../../platform/store/store.ts";
import { idOf, localName, urnOf } from "../../../protocols/acg.ts";
import { isObject, type JsonObject } from "../../../protocols/json.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { clip } from "../../../protocols/text.ts";
import {
  type KeptRecord,
  keep,
  keepIn,
  noRecord,
  type RecordRow,
  recordOf,
  recordsAbout,
  shown,
  storable,
  taintOf,
} from "../records.ts";
import { BROKER, content, fields, instant, reference, references, text } from "./common.ts";

const PAGE = 200;

/** Each text and number in a value, with the path of its field. */
function leaves(value: unknown, path = "", found: [string, unknown][] = []): [string, unknown][] {
  if (Array.isArray(value)) for (const each of value) leaves(each, path, found);
  else if (isObject(value))
    for (const [key, inner] of Object.entries(value)) leaves(inner, path ? `${path}.${key}` : key, found);
  else found.push([path, value]);
  return found;
}

const proseOf = (value: unknown): string =>
  leaves(value)
    .map(([, leaf]) => leaf)
    .join(" ");

const recordFilters = z.strictObject({
  kind: reference.optional(),
  agent: reference.optional(),
  about: reference.optional(),
  tags: z.array(text).optional(),
  contentType: reference.optional(),
});

function passes(
  { kind, agent, about, content: kept }: Omit<KeptRecord, "id" | "createdAt">,
  filters: z.output<typeof recordFilters> = {},
): boolean {
  return (
    localName(filters.kind ?? kind) === kind &&
    (filters.agent ?? agent) === agent &&
    (filters.contentType ?? kept.contentType) === kept.contentType &&
    (!filters.about || idOf(filters.about) === idOf(about ?? "")) &&
    (filters.tags ?? []).every((tag) => [kept.tags].flat().includes(tag))
  );
}

const search = z.object({
  query: z.string().max(2000).describe("A record's id, or words that must all occur in it. * matches every record."),
  filters: recordFilters.optional(),
  limit: z.int().min(1).max(1000).default(20),
  before: reference.optional().describe("The `next` of an earlier reply."),
});

/** Newest first, a page at a time, so that calls are served during a long search. */
async function* candidates(
  db: Db,
  { query, filters = {}, before }: z.output<typeof search>,
): AsyncGenerator<RecordRow> {
  let all = db.selectFrom("broker_records").selectAll().orderBy("id", "desc").limit(PAGE);
  if (query.startsWith("urn:uuid:")) all = all.where("id", "=", storable(idOf(query)));
  if (filters.kind) all = all.where("kind", "=", storable(localName(filters.kind)));
  if (filters.about) all = all.where("ref", "=", storable(idOf(filters.about)));
  for (let last = before && storable(idOf(before)); ; ) {
    const rows = await (last ? all.where("id", "<", last) : all).execute();
    yield* rows;
    if (rows.length < PAGE) return;
    last = rows.at(-1)?.id;
    await new Promise(setImmediate);
  }
}

async function retrieve(
  db: Db,
  input: z.output<typeof search>,
  call: Call,
): Promise<{ records: KeptRecord[]; next?: string }> {
  const { query, filters, limit } = input;
  const words = query === "*" || query.startsWith("urn:uuid:") ? [] : query.toLowerCase().split(/\s+/);
  const records: KeptRecord[] = [];
  let room = call.caller.config.limits.messageMegabytes * MEGABYTE;
  for await (const row of candidates(db, input)) {
    if (call.cancellation.cancelled) break;
    const kept = JSON.parse(row.content) as JsonObject;
    if (!passes({ ...row, about: row.ref ?? undefined, content: kept }, filters)) continue;
    const prose = proseOf(kept).toLowerCase();
    if (!words.every((word) => prose.includes(word)) || !call.caller.maySee(taintOf(row))) continue;
    room -= row.content.length;
    if (records.length === limit || (room < 0 && records.length > 0)) return { records, next: records.at(-1)?.id };
    records.push(shown(call, row));
  }
  return { records };
}

/** What a record is listed under, in each type of index. */
const INDEX_KEYS = {
  keyword: ({ content: kept }: KeptRecord) =>
    proseOf(kept)
      .toLowerCase()
      .match(/[\p{L}\p{N}]{3,}/gu),
  temporal: ({ createdAt }: KeptRecord) => [createdAt.slice(0, 10)],
  graph: ({ about, content: kept }: KeptRecord) => proseOf([about, kept]).match(/urn:uuid:[\da-f-]{36}/g),
};

function indexOf(records: readonly KeptRecord[], type: keyof typeof INDEX_KEYS): Record<string, string[]> {
  const index = new Map<string, string[]>();
  for (const record of records) {
    for (const key of new Set(INDEX_KEYS[type](record))) {
      if (!index.has(key)) index.set(key, []);
      index.get(key)?.push(record.id);
    }
  }
  return Object.fromEntries(index);
}

function statisticsOf(records: readonly KeptRecord[]): Record<string, Record<string, number>> {
  const totals = new Map<string, { count: number; min: number; max: number; sum: number }>();
  for (const [path, value] of records.flatMap((record) => leaves(record.content))) {
    if (typeof value !== "number") continue;
    const { count, min, max, sum } = totals.get(path) ?? { count: 0, min: value, max: value, sum: 0 };
    totals.set(path, { count: count + 1, min: Math.min(min, value), max: Math.max(max, value), sum: sum + value });
  }
  return Object.fromEntries([...totals].map(([path, total]) => [path, { ...total, mean: total.sum / total.count }]));
}

/** Keeps what `work` makes of some records, which must all exist, and gives it back. */
async function derive<T extends JsonObject>(
  db: Db,
  call: Call,
  kind: string,
  refs: readonly string[],
  work: (records: KeptRecord[]) => T,
) {
  const from = await Promise.all([...new Set(refs)].map((ref) => recordOf(db, call, ref)));
  const made = work(from.map((row) => shown(call, row)));
  return keep(call, { kind, from, content: { sources: from.map(({ id }) => urnOf(id)), ...made } }, made);
}

export const archiveActions = ({ store: { db }, catalog }: Kernel) => [
  defineAction({
    ...BROKER,
    name: "store",
    actionType: "Store",
    description: "Keep an item for good. It can be given new versions, but never changed.",
    input: z.object({
      content,
      contentType: z.enum(["trace", "knowledge", "artifact", "index"]),
      tags: z.array(text).max(64).optional(),
      retentionPolicy: text.optional().describe("Kept as a note. Nothing is deleted."),
    }),
    run: (item, call) => keep(call, { kind: "Store", content: item }),
  }),
  defineAction({
    ...BROKER,
    name: "retrieve",
    actionType: "Retrieve",
    effect: "read",
    description: "Find kept plans, reports, items, verdicts and answers, newest first.",
    input: search,
    run: (input, call) => retrieve(db, input, call),
  }),
  defineAction({
    ...PROTOCOL_READ,
    name: "get_record",
    description: "One of your records, with the verdicts, answers and versions that refer to it.",
    input: z.object({ id: reference }),
    async run({ id }, call) {
      const [row, anyone] = [await recordOf(db, call, id), catalog.get("retrieve")];
      if (row.agent !== call.caller.name && !(anyone && call.caller.grant(anyone).decision === "allow"))
        throw noRecord(id);
      return { ...shown(call, row), related: await recordsAbout(db, call, row.id) };
    },
  }),
  defineAction({
    ...BROKER,
    name: "store_version",
    actionType: "Version",
    description: "Add a new version of a stored item. The old one stays.",
    input: z.object({ contentRef: reference, newContent: content, changeDescription: text }),
    run: ({ contentRef, newContent, changeDescription }, call) =>
      call.commit(async (tx) => {
        const earlier = await recordOf(tx.db, call, contentRef);
        if (earlier.kind !== "Store" && earlier.kind !== "Version")
          throw new AmbitError("invalid_input", "Only a stored item has versions.");
        const first = earlier.ref ?? earlier.id;
        const versions = await tx.db
          .selectFrom("broker_records")
          .select("id")
          .where("ref", "=", first)
          .where("kind", "=", "Version")
          .execute();
        const { contentType, tags } = JSON.parse(earlier.content) as JsonObject;
        const next = { content: newContent, contentType, tags, changeDescription, version: versions.length + 2 };
        return {
          ...(await keepIn(tx, call, { kind: "Version", ref: first, from: [earlier], content: next })),
          version: next.version,
        };
      }),
  }),
  defineAction({
    ...BROKER,
    name: "index_records",
    actionType: "Index",
    description: "Build and keep an index of records, by word, by day, or by the ids that they refer to.",
    input: z.object({
      contentRefs: references.optional().describe("By default the latest 100 items that you have stored."),
      indexType: z.enum(["keyword", "temporal", "graph"]).default("keyword"),
    }),
    async run({ contentRefs, indexType }, call) {
      const own = { query: "*", filters: { kind: "Store", agent: call.caller.name }, limit: 100 };
      const refs = contentRefs ?? (await retrieve(db, own, call)).records.map(({ id }) => id);
      return derive(db, call, "Index", refs, (records) => ({ index: indexOf(records, indexType) }));
    },
  }),
  defineAction({
    ...BROKER,
    name: "summarize",
    actionType: "Summarize",
    description: "Keep an outline of some records, made of their opening words, with your own summary if you give one.",
    input: z.object({
      sources: references,
      summary: text.optional(),
      format: z.enum(["brief", "detailed", "structured"]).default("brief"),
    }),
    run: ({ sources, summary, format }, call) =>
      derive(db, call, "Summarize", sources, (records) => ({
        summary,
        outline: records.map(({ id, kind, agent, content: kept }) => ({
          id,
          kind,
          agent,
          opening: clip(proseOf(kept), format === "brief" ? 200 : 2000),
        })),
      })),
  }),
  defineAction({
    ...BROKER,
    name: "analyze",
    actionType: "Analyze",
    description: "Keep the count, range, sum and mean of each numeric field of some records, with your own findings.",
    input: z.object({
      dataSources: references,
      analysisType: text,
      timeRange: z.strictObject({ start: instant.optional(), end: instant.optional() }).optional(),
      filters: recordFilters.optional(),
      findings: fields.optional(),
    }),
    run({ dataSources, ...given }, call) {
      const { start, end } = given.timeRange ?? {};
      const counts = (record: KeptRecord): boolean => {
        const at = Date.parse(record.createdAt);
        return !(start && at < Date.parse(start)) && !(end && at > Date.parse(end)) && passes(record, given.filters);
      };
      return derive(db, call, "Analyze", dataSources, (records) => ({
        ...given,
        statistics: statisticsOf(records.filter(counts)),
      }));
    },
  }),
];
