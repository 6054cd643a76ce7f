/** Files of one record a line. They are read at each query and never indexed, since they grow all the time. */
import { open } from "node:fs/promises";
import { resolve } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { z } from "zod";
import type { Feature } from "../../../kernel/feature.ts";
import { isObject, type JsonObject } from "../../../protocols/json.ts";
import { roundedIntegers } from "../../../protocols/long-integers.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { defineSourceKind } from "../kind.ts";
import { firstMatches } from "../records.ts";

const CHUNK_BYTES = 64 * 1024;
/** What is past this on one line is left out. */
const LINE_CHUNKS = 16;
const TIME = /\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?/;
const LEVEL = /\b(TRACE|DEBUG|INFO|NOTICE|WARN(?:ING)?|ERROR|CRITICAL|FATAL)\b/;
const PAIR = /(?:^|\s)([A-Za-z_][\w.]{0,60})=(?:"([^"]*)"|(\S*))/g;
const MOST_CONTINUED_LINES = 200;

/** Last line first, so that a query for recent records reads only the file's end. */
async function* linesBackwards(file: string): AsyncGenerator<string[]> {
  const unavailable = (): never => {
    throw new AmbitError("unavailable", "The source's file is missing or cannot be read. Tell the operator.");
  };
  const handle = await open(file).catch(unavailable);
  try {
    let rest: Buffer[] = [];
    for (let end = (await handle.stat()).size; end > 0; end -= CHUNK_BYTES) {
      const start = Math.max(0, end - CHUNK_BYTES);
      const { buffer } = await handle.read(Buffer.alloc(end - start), 0, end - start, start).catch(unavailable);
      const cut = start === 0 ? 0 : buffer.indexOf("\n");
      if (cut === -1) rest = [buffer, ...rest].slice(0, LINE_CHUNKS);
      else {
        const text = new TextDecoder().decode(Buffer.concat([buffer.subarray(cut), ...rest]));
        if (text.includes("\0\n") || text.includes("\n\0"))
          throw new AmbitError("unreadable_document", "The source's file is not UTF-8 text.", { status: 422 });
        yield text
          .split(/[\r\n]+/)
          .filter((line) => line.trim() !== "")
          .reverse();
        rest = [buffer.subarray(0, cut)];
      }
    }
  } finally {
    await handle.close();
  }
}

/** Quotes the integers that parsing would round, such as 64-bit ids. A rounded id names something else. */
function withExactIds(json: string): string {
  if (!/\d{16}/.test(json)) return json;
  const cuts = roundedIntegers(json).flatMap(({ at, digits }) => [at, at + digits.length]);
  return [0, ...cuts].map((from, index) => json.slice(from, cuts[index])).join('"');
}

function jsonRecord(line: string): JsonObject | undefined {
  try {
    const json = line.trim();
    const value: unknown =
      json.startsWith("{") && JSON.parse(withExactIds(json.endsWith(",") ? json.slice(0, -1) : json));
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

function logRecord(line: string, continued: readonly string[]): JsonObject {
  const pairs = [...line.matchAll(PAIR)].map(([, name, quoted, bare]) => [name, quoted ?? bare]);
  const known = { time: TIME.exec(line)?.[0], level: LEVEL.exec(line)?.[0].toLowerCase() };
  return { ...known, ...Object.fromEntries(pairs), text: [line, ...continued].join("\n") };
}

/** An indented line, as in a stack trace, belongs to the record above it. Colour codes would hide levels and fields. */
async function* logRecords(file: string): AsyncGenerator<JsonObject> {
  let continued: string[] = [];
  for await (const lines of linesBackwards(file)) {
    for (const written of lines) {
      const line = written.includes("\x1b") ? stripVTControlCharacters(written) : written;
      if (/^\s/.test(line) && continued.length < MOST_CONTINUED_LINES) continued.unshift(line);
      else {
        yield jsonRecord(line) ?? logRecord(line, continued);
        continued = [];
      }
    }
  }
  if (continued.length > 0) yield { text: continued.join("\n") };
}

async function* jsonRecords(file: string, malformed: () => void): AsyncGenerator<JsonObject> {
  for await (const lines of linesBackwards(file)) {
    for (const line of lines) {
      const record = jsonRecord(line);
      if (!record) malformed();
      yield record ?? { malformed: true, text: line };
    }
  }
}

export const fileKinds: Feature[] = Object.entries({ jsonl: jsonRecords, log: logRecords }).map(([kind, records]) =>
  defineSourceKind({
    kind,
    options: z.object({ path: z.string().min(1), timeField: z.string().optional() }),
    open: ({ path, timeField }, { config }) => ({
      async query(query) {
        let malformed = 0;
        const found = await firstMatches(
          records(resolve(config.folder, path), () => malformed++),
          query,
          timeField,
        );
        const warning = `Lines that are not one JSON object, and so have no time or fields: ${malformed}. List them with where: {"malformed": true}.`;
        return malformed > 0 ? { ...found, warning: `${warning} ${found.warning ?? ""}`.trim() } : found;
      },
    }),
  }),
);
