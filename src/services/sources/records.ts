import { isObject, type JsonObject, valueAt } from "../../protocols/json.ts";
import type { RecordQuery, Records } from "./adapter.ts";
import { folded } from "./folding.ts";

const TIME_FIELDS = ["time", "timestamp", "at", "ts", "@timestamp", "date"];
/** ISO 8601, or with its month in letters and a year, as in mail and HTTP. */
const UNAMBIGUOUS_DATE = /^\d{4}-\d\d-\d\d|^(\w{3}, )?\d\d? [A-Za-z]{3} \d{4} \d/;
/** Smaller numbers are seconds: as milliseconds they would be before 1974. */
const FIRST_MILLISECOND_TIME = 1.3e11;

/** Logs count seconds, milliseconds, microseconds or nanoseconds, and the size of the number tells which. */
function fromEpoch(count: number): number {
  const unit = [1e6, 1e3, 1].find((each) => count >= FIRST_MILLISECOND_TIME * each);
  return unit ? count / unit : count * 1000;
}

/** A name with dots is a field of that very name, or else a path. */
function fieldReader(name: string): (record: JsonObject) => unknown {
  const path = name.split(".");
  return (record) => (Object.hasOwn(record, name) ? record[name] : valueAt(record, path));
}

/** Epoch milliseconds, or NaN for a record with no time, or one such as 01/02/2024. A time with no offset is UTC. */
function timeOf(record: JsonObject, field?: string): number {
  const value = field
    ? fieldReader(field)(record)
    : TIME_FIELDS.map((name) => record[name]).find((each) => each != null);
  if (typeof value === "number") return fromEpoch(value);
  if (typeof value !== "string") return Number.NaN;
  if (/^\d{9,}(\.\d+)?$/.test(value)) return fromEpoch(Number(value));
  const iso = value
    .trim()
    .replace(/^(\d{4}-\d\d-\d\d) (?=\d)/, "$1T")
    .replace(/(?<=:\d\d),(?=\d)/, ".");
  if (!UNAMBIGUOUS_DATE.test(iso)) return Number.NaN;
  return Date.parse(/(T| )\d[\d:.]+$/.test(iso) ? `${iso}Z` : iso);
}

function wordsIn(value: unknown): string {
  return typeof value === "object" && value !== null ? Object.values(value).map(wordsIn).join(" ") : String(value);
}

const spelling = (value: unknown): string => String(value).normalize("NFC");

/** A query's filters on fields and words, as one test. */
function contentFilter({ text = "", where = {} }: RecordQuery): (record: JsonObject) => boolean {
  const words = folded(text).split(/\s+/).filter(Boolean);
  const fields = Object.entries(where).map(([name, wanted]) => {
    const values = new Set([wanted].flat().map(spelling));
    const isWanted = (value: unknown): boolean => !isObject(value) && values.has(spelling(value));
    return { read: fieldReader(name), isWanted };
  });
  return (record) => {
    for (const { read, isWanted } of fields) {
      const value = read(record) ?? null;
      if (!(Array.isArray(value) ? value.some(isWanted) : isWanted(value))) return false;
    }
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
  const { since, until, limit } = query;
  const [from, to] = [since ? Date.parse(since) : -Infinity, until ? Date.parse(until) : Infinity];
  const [matches, found] = [contentFilter(query), [] as JsonObject[]];
  let untimed = 0;
  for await (const record of records) {
    const time = since || until ? timeOf(record, timeField) : 0;
    if (time < from || time >= to || !matches(record)) continue;
    if (Number.isNaN(time)) untimed++;
    else if (found.push(record) > limit) break;
  }
  const result = { records: found.slice(0, limit), truncated: found.length > limit };
  const warning = `Records left out because they have no time in ISO 8601 or since 1970: ${untimed}. Ask without since and until.`;
  return untimed > 0 ? { ...result, warning } : result;
}
