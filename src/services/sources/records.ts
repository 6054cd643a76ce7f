import { isObject, type JsonObject } from "../../protocols/json.ts";
import type { RecordQuery, Records } from "./adapter.ts";
import { folded } from "./folding.ts";

const TIME_FIELDS = ["time", "timestamp", "at", "ts", "@timestamp", "date"];
/** Smaller numbers are seconds: as milliseconds they would be before 1974. */
const FIRST_MILLISECOND_TIME = 1.3e11;

/** Logs count seconds, milliseconds, microseconds or nanoseconds, and the size of the number tells which. */
function fromEpoch(count: number): number {
  const unit = [1e6, 1e3, 1].find((each) => count >= FIRST_MILLISECOND_TIME * each);
  return unit ? count / unit : count * 1000;
}

function fieldOf(record: JsonObject, name: string): unknown {
  if (Object.hasOwn(record, name)) return record[name];
  return name.split(".").reduce<unknown>((value, key) => (isObject(value) ? value[key] : undefined), record);
}

/** Epoch milliseconds, or NaN for a record with no time. A time with no offset is UTC. */
function timeOf(record: JsonObject, field?: string): number {
  const value = field ? fieldOf(record, field) : TIME_FIELDS.map((name) => record[name]).find((each) => each != null);
  if (typeof value === "number") return fromEpoch(value);
  if (typeof value !== "string") return Number.NaN;
  if (/^\d{9,}(\.\d+)?$/.test(value)) return fromEpoch(Number(value));
  const iso = value
    .trim()
    .replace(/^(\d{4}-\d\d-\d\d) (?=\d)/, "$1T")
    .replace(/(?<=:\d\d),(?=\d)/, ".");
  return Date.parse(/T[\d:.]+$/.test(iso) ? `${iso}Z` : iso);
}

function wordsIn(value: unknown): string {
  return typeof value === "object" && value !== null ? Object.values(value).map(wordsIn).join(" ") : String(value);
}

const spelling = (value: unknown): string => String(value).normalize("NFC");

/** The filters of a query as one test. */
function recordFilter(
  { text = "", since, until, where = {} }: RecordQuery,
  timeField?: string,
): (record: JsonObject) => boolean {
  const words = folded(text).split(/\s+/).filter(Boolean);
  const fields = Object.entries(where).map(([name, values]) => [name, [values].flat().map(spelling)] as const);
  const [from, to] = [since ? Date.parse(since) : -Infinity, until ? Date.parse(until) : Infinity];
  return (record) => {
    if (since || until) {
      const time = timeOf(record, timeField);
      if (!(time >= from && time < to)) return false;
    }
    const has = ([name, values]: (typeof fields)[number]): boolean =>
      [fieldOf(record, name) ?? null].flat().some((value) => !isObject(value) && values.includes(spelling(value)));
    if (!fields.every(has)) return false;
    const content = words.length > 0 ? folded(wordsIn(record)) : "";
    return words.every((word) => content.includes(word));
  };
}

/** The first records that pass the query's filters. Reads no further than it must. */
export async function firstMatches(
  records: Iterable<JsonObject> | AsyncIterable<JsonObject>,
  query: RecordQuery,
  timeField?: string,
): Promise<Records> {
  const [matches, found] = [recordFilter(query, timeField), [] as JsonObject[]];
  for await (const record of records) {
    if (!matches(record)) continue;
    if (found.length === query.limit) return { records: found, truncated: true };
    found.push(record);
  }
  return { records: found, truncated: false };
}
