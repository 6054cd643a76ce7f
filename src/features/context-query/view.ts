/** Reads a knowledge node: with the right that its view adds, and without the fields that its filters hide. */
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Call } from "../../kernel/action.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import type { Taint } from "../../kernel/labels.ts";
import { compileFilters } from "../../protocols/gcp/propagation.ts";
import type { JsonObject } from "../../protocols/json.ts";
import {
  firstMatches,
  type RecordQuery,
  type Records,
  type SearchMode,
  type Sources,
  sourceSettings,
} from "../../services/sources/index.ts";
import type { Knowledge } from "./knowledge.ts";

/** How many of a source's latest records a filtered query reads. It reads more only while it has too few matches. */
const SCANS = [500, 10_000, 100_000];
const RECORDS_A_TURN = 500;

function overriding<T extends object>(target: T, changes: Partial<T>): T {
  return new Proxy(target, {
    get(_, key) {
      const value: unknown = Reflect.get(key in changes ? changes : target, key);
      return typeof value === "function" ? value.bind(target) : value;
    },
  });
}

/** The caller, with the one right that the owner's view adds. */
export function viewer(caller: Caller, { source }: Pick<Knowledge, "source">): Caller {
  return overriding(caller, { mayRead: (roles, name) => name === source || caller.mayRead(roles, name) });
}

/** What a call reads through a view is for the view's roles as well. */
function throughView(call: Call, { source, readableByRoles }: Knowledge): Call {
  const { caller } = call;
  const readers = caller.config.read(sourceSettings).sources[source]?.readers ?? [];
  const held = readableByRoles.filter((role) => caller.mayRead([role]));
  const widened = (list: readonly string[]): readonly string[] => (list === readers ? [...list, ...held] : list);
  return overriding(call, {
    caller: viewer(caller, { source }),
    holds: (taint: Taint) => call.holds({ ...taint, readers: taint.readers.map(widened) }),
  });
}

/** A record's `text` may be the raw line that its fields were read from, and so spell out one that is hidden. */
function withoutRawLines(filters: Knowledge["filters"]): (record: JsonObject) => JsonObject {
  const hidden = filters.filter(({ operation }) => operation !== "include");
  const marks = hidden.flatMap(({ field }) => [`${field.split(".").at(-1)}=`, `"${field.split(".").at(-1)}"`]);
  return (record) => {
    const { text, malformed } = record;
    const tells = typeof text === "string" && marks.some((mark) => malformed === true || text.includes(mark));
    return tells ? { ...record, text: undefined } : record;
  };
}

/** A question is matched only against what the filters leave. Otherwise its hits would spell out a hidden field. */
async function scan(
  read: (limit: number) => Promise<Records>,
  show: (record: JsonObject) => JsonObject,
  query: RecordQuery,
): Promise<Records> {
  async function* shown({ records }: Records): AsyncGenerator<JsonObject> {
    for (const [at, record] of records.entries()) {
      if ((at + 1) % RECORDS_A_TURN === 0) await nextTurn();
      yield show(record);
    }
  }
  let found: Records = { records: [] };
  for (const limit of SCANS) {
    const latest = await read(limit);
    found = await firstMatches(shown(latest), query);
    if (found.truncated || !latest.truncated) return found;
  }
  return { ...found, truncated: true };
}

/** Reads a node that the caller has been found to have access to. */
export async function readKnowledge(
  sources: Sources,
  given: Call,
  node: Knowledge,
  mode: SearchMode | "structured",
  query: RecordQuery,
): Promise<Records> {
  const call = node.whole ? given : throughView(given, node);
  const filters = node.whole ? [] : node.filters.filter(({ except }) => !given.caller.mayRead(except));
  const filtered = compileFilters(filters);
  const { text = "", ...conditions } = query;
  const { adapter } = sources.registry.require(call.caller, node.source);
  const showsText = filtered({ text }).text === text;
  if (mode !== "structured" && text !== "" && !adapter?.query && showsText) {
    const limit = conditions.where ? 1000 : query.limit;
    const hits = await sources.search(call, { query: text, mode, limit, source: node.source });
    return firstMatches(
      hits.map((hit) => filtered({ ...hit })),
      conditions,
    );
  }
  if (filters.length === 0) return sources.query(call, node.source, query);
  const screened = withoutRawLines(filters);
  return scan(
    (limit) => sources.query(call, node.source, { limit }),
    (record) => filtered(screened(record)),
    query,
  );
}
