import { z } from "zod";
import type { Call } from "../../kernel/action.ts";
import type { Taint } from "../../kernel/labels.ts";
import type { JsonObject } from "../../protocols/json.ts";

export interface SourceDocument {
  /** Within the source, with `/` between its parts. */
  readonly path: string;
  /** Ranked as Markdown. */
  readonly text: string;
  readonly title?: string;
  /** Carried besides the source's own. A caller who may not see it never learns of the document. */
  readonly taint?: Taint;
}

const scalar = z.union([z.string(), z.number(), z.boolean(), z.null()]);
const time = z
  .union([z.iso.datetime({ offset: true }), z.iso.date()], "Give a date or time such as 2026-03-04T08:00:00Z")
  .optional();

export const recordQuerySchema = z.strictObject({
  text: z.string().optional().describe("Words that a record must all contain."),
  since: time.describe("From this time on."),
  until: time.describe("Before this time."),
  where: z
    .record(z.string(), z.union([scalar, z.array(scalar)]))
    .optional()
    .describe("Fields, such as user.id, and the value or values that each may have."),
  limit: z.int().min(1).max(1000).default(50),
});

export type RecordQuery = z.output<typeof recordQuerySchema>;

export interface Records {
  /** Newest first, where records have a time. */
  readonly records: readonly JsonObject[];
  /** More records matched than the limit allows. */
  readonly truncated?: boolean;
  /** Says what the filters could not be applied to. */
  readonly warning?: string;
}

export const SEARCH_MODES = ["text", "semantic", "hybrid"] as const;
export type SearchMode = (typeof SEARCH_MODES)[number];

export interface Search {
  readonly query: string;
  readonly limit: number;
  readonly mode: SearchMode;
}

export interface Hit {
  readonly path: string;
  readonly heading: string;
  readonly text: string;
  readonly score: number;
  /** First and last, from 1. */
  readonly lines: readonly [number, number];
  /** SHA-256 of the whole document's text, in hex. */
  readonly digest: string;
}

/** A hit from an adapter's own search. Its path is within the source. */
export type AdapterHit = Pick<Hit, "path" | "text"> & Partial<Hit> & { readonly taint?: Taint };

/**
 * What a source can do. Give whichever methods fit, and the service derives the others: `documents` alone gives list,
 * read, search and query, and so does `query` alone. The service has checked the source's readers before any is called.
 * Only a source with `documents` that is not `remote` takes part in a search that names no source.
 */
export interface SourceAdapter {
  /** Asking it sends a request out of the node, so it is asked only when the caller names it. */
  readonly remote?: boolean;
  /** Everything that the source holds for this caller. The node ranks it together with the folders. */
  documents?(call: Call): readonly SourceDocument[] | Promise<readonly SourceDocument[]>;
  read?(path: string, call: Call): SourceDocument | undefined | Promise<SourceDocument | undefined>;
  search?(search: Search, call: Call): Promise<readonly AdapterHit[]>;
  /** Records that carry a taint of their own must be filtered with `caller.maySee`, and declared with `call.holds`. */
  query?(query: RecordQuery, call: Call): Promise<Records>;
  close?(): void | Promise<void>;
}

export interface Source {
  readonly name: string;
  readonly kind: string;
  readonly description?: string;
  /** Absent on a provided source, whose provider has already chosen it for the caller. */
  readonly readers?: readonly string[];
  readonly labels?: readonly string[];
  /** Absent on a folder or wiki, which the node's own index serves. */
  readonly adapter?: SourceAdapter;
}
