import { AmbitError } from "../../protocols/problem.ts";
import type { Version } from "./receipts.ts";

/** Offsets and lengths count UTF-16 code units. */
export interface Page extends Version {
  readonly text: string;
  readonly offset: number;
  /** Of the whole document. */
  readonly length: number;
  /** Where the next page starts. Absent on the last. */
  readonly nextOffset?: number;
}

/** Where to cut a text that starts at `from` and may run to `limit`: between paragraphs, lines or words if it can. */
export function cutPoint(text: string, from: number, limit: number): number {
  if (limit >= text.length) return text.length;
  const middle = Math.floor((from + limit) / 2);
  const tail = text.slice(middle, limit);
  for (const gap of ["\n\n", "\n", ". ", "。", " "]) {
    const at = tail.lastIndexOf(gap);
    if (at !== -1) return middle + at + gap.length;
  }
  return /[\ud800-\udbff]$/.test(tail) ? limit + 1 : limit;
}

export interface Sliceable extends Version {
  readonly length: number;
  slice(from: number, to: number): string;
}

/** A page is bounded in bytes of UTF-8, which follow tokens more closely than characters do. */
export function pageOf({ path, digest, length, slice }: Sliceable, offset: number, bytes: number): Page {
  if (offset > length) throw new AmbitError("invalid_input", `The offset is past the document's end, ${length}.`);
  const ahead = slice(offset, offset + bytes + 1);
  const { read } = new TextEncoder().encodeInto(ahead, new Uint8Array(bytes));
  const text = ahead.slice(0, cutPoint(ahead, 0, read));
  const end = offset + text.length;
  return { path, text, digest, offset, length, nextOffset: end < length ? end : undefined };
}

/** The offset at which each line starts. */
export function lineStarts(text: string): number[] {
  const starts = [0];
  for (let at = text.indexOf("\n"); at !== -1; at = text.indexOf("\n", at + 1)) starts.push(at + 1);
  return starts;
}
