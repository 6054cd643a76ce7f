/** What the service derives from whichever methods an adapter has. Paths here are within the source. */
import type { Call } from "../../kernel/action.ts";
import type { AdapterHit, Search, SourceAdapter, SourceDocument } from "./adapter.ts";
import { cleanPath } from "./paths.ts";

/** The one document of a source that has only records. */
export const LATEST = "latest";
const LATEST_RECORDS = 200;

/** An adapter that keeps its documents between requests has each path cleaned once. */
const cleaned = new WeakMap<SourceDocument, SourceDocument>();

function withCleanPath(document: SourceDocument): SourceDocument {
  const known = cleaned.get(document);
  if (known) return known;
  const clean = { ...document, path: cleanPath(document.path) };
  cleaned.set(document, clean);
  return clean;
}

export async function visibleDocuments(adapter: SourceAdapter, call: Call): Promise<SourceDocument[]> {
  const documents = (await adapter.documents?.(call)) ?? [];
  return documents.filter(({ taint }) => !taint || call.caller.maySee(taint)).map(withCleanPath);
}

export async function readAdapted(
  adapter: SourceAdapter,
  path: string,
  call: Call,
): Promise<SourceDocument | undefined> {
  if (adapter.read) {
    const document = await adapter.read(path, call);
    return document?.taint && !call.caller.maySee(document.taint) ? undefined : document;
  }
  if (adapter.documents) return (await visibleDocuments(adapter, call)).find((document) => document.path === path);
  return adapter.query && path === LATEST ? latestRecords(adapter, call) : undefined;
}

export async function latestRecords(adapter: SourceAdapter, call: Call): Promise<SourceDocument> {
  const { records = [] } = (await adapter.query?.({ limit: LATEST_RECORDS }, call)) ?? {};
  return { path: LATEST, text: records.map((record) => `${JSON.stringify(record)}\n`).join("") };
}

/** Whether the node ranks this adapter's documents itself. */
export const isRankedHere = (adapter: SourceAdapter): boolean => adapter.documents !== undefined && !adapter.search;

export async function searchAdapted(adapter: SourceAdapter, search: Search, call: Call): Promise<AdapterHit[]> {
  if (adapter.search) {
    const hits = await adapter.search(search, call);
    return hits.filter(({ taint }) => !taint || call.caller.maySee(taint)).slice(0, search.limit);
  }
  const found = await adapter.query?.({ text: search.query, limit: search.limit }, call);
  return (found?.records ?? []).map((record) => ({ path: LATEST, text: JSON.stringify(record) }));
}
