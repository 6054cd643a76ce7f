import { z } from "zod";
import { defineAction } from "../../kernel/action.ts";
import { idSchema, OPERATOR_READ } from "../../kernel/actions/common.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { visibleDocuments } from "../../services/sources/adapted.ts";
import { type Card, recordQuerySchema, SEARCH_MODES, type Source, type Sources } from "../../services/sources/index.ts";
import type { Collection } from "../../services/sources/library/types.ts";
import { cleanPath } from "../../services/sources/paths.ts";
import { release } from "../../services/sources/registry.ts";
import { noSuchDocument } from "../../services/sources/sources.ts";
import { RECORDS } from "./records/files.ts";

export const pathSchema = z.string().min(1).max(4096);

/** Offers an action to agents that have such a source. A peer reads only through what is published to it. */
export function withSource(
  sources: Sources,
  test: (source: Source) => boolean = () => true,
): (caller: Caller) => boolean {
  return (caller) => caller.kind === "agent" && sources.readable(caller).some(test);
}

export function readingActions(sources: Sources) {
  const reading = { group: "sources", actionType: "Observe", effect: "read", offeredTo: withSource(sources) } as const;
  return [
    defineAction({
      ...reading,
      name: "search_sources",
      description: "Search the project's documents. Gives the best passage of each, with its path and lines.",
      input: z.object({
        query: z.string().max(100_000),
        limit: z.int().min(1).max(1000).default(10),
        source: pathSchema.optional().describe("Search only this source."),
        path: pathSchema.optional().describe("Give the best passages of this one document."),
        mode: z.enum(SEARCH_MODES).default("text"),
      }),
      run: async (search, call) => ({ results: await sources.search(call, search) }),
      // The passages stand in their documents, and the lineage names those.
      keepResult: ({ results }) => ({
        results: results.map(({ path, lines, score, digest }) => ({ path, lines, score, digest })),
      }),
    }),
    defineAction({
      ...reading,
      name: "read_source",
      description: "Read a document. If the result has nextOffset, give that as offset for the next page.",
      input: z.object({ path: pathSchema.describe("<source>/<path within it>"), offset: z.int().min(0).default(0) }),
      run: ({ path, offset }, call) => sources.read(call, path, { offset }),
    }),
    defineAction({
      ...reading,
      name: "list_sources",
      description:
        "The sources that you may read, and their documents. A labelled or remote source lists its documents only when named.",
      input: z.object({
        source: pathSchema.optional(),
        after: pathSchema.optional().describe("The `next` of the page before."),
        limit: z.int().min(0).max(5000).default(100),
      }),
      async run({ source: name, after, limit }, call) {
        const { caller } = call;
        const chosen = name === undefined ? sources.readable(caller) : [sources.registry.require(caller, name)];
        const listed = [];
        let documents: Card[] = [];
        for (const source of chosen.sort((a, b) => (`${a.name}/` < `${b.name}/` ? -1 : 1))) {
          const { kind, description, labels = [], adapter, readers } = source;
          const shown =
            name !== undefined || (readers !== undefined && (labels.length === 0 || caller.kind === "person"));
          const room = shown && limit > 0 ? limit + 1 - documents.length : 0;
          const page =
            adapter?.remote && name === undefined
              ? undefined
              : await sources.list(call, source.name, { after, limit: room });
          documents = documents.concat(page?.documents ?? []);
          const rights = caller.kind === "person" ? readers : undefined;
          if (readers || page?.total !== 0)
            listed.push({ name: source.name, kind, description, labels, readers: rights, documents: page?.total });
        }
        return {
          sources: listed,
          documents: documents.slice(0, limit),
          next: documents.length > limit ? documents[limit - 1]?.path : undefined,
        };
      },
    }),
    defineAction({
      ...reading,
      name: "query_source",
      description:
        "Records of a log, metrics, history or other structured source, newest first, by time, field and words.",
      offeredTo: withSource(sources, ({ adapter }) => adapter?.query !== undefined),
      input: recordQuerySchema.extend({ source: pathSchema }),
      run: ({ source, ...query }, call) => sources.query(call, source, query),
    }),
    defineAction({
      ...reading,
      name: "source_graph",
      description: "Links among documents, issues and mind maps. With a path: that document's links and backlinks.",
      offeredTo: withSource(sources, ({ adapter }) => !adapter),
      input: z.object({ path: pathSchema.optional(), limit: z.int().min(1).max(20_000).default(500) }),
      async run({ path: given, limit }, call) {
        const path = given && cleanPath(given);
        const records = sources.registry.find(call.caller, RECORDS);
        const documents = records?.adapter && !records.readers ? await visibleDocuments(records.adapter, call) : [];
        const own = (wanted: string) => documents.find((each) => `${RECORDS}/${each.path}` === wanted);
        if (path && !own(path) && (await sources.versions(call.caller, [path])).size === 0) throw noSuchDocument();
        const collections: Collection[] = [...sources.folders(call.caller), { name: RECORDS, documents }];
        const { edges, total } = await sources.library.call("edges", collections, path, limit);
        const linking = [...new Set(edges.map(({ from }) => from))];
        sources.holds(call, linking);
        for (const each of records ? linking : []) release(call, records as Source, own(each)?.taint);
        const around = path && {
          links: edges.flatMap(({ from, to }) => (from === path ? to : [])),
          backlinks: edges.flatMap(({ from, to }) => (to === path ? from : [])),
        };
        return { ...(around || {}), edges, total };
      },
    }),
    defineAction({
      ...reading,
      name: "refresh_index",
      description: "Look at every file of your sources again. Folders are watched, so this is seldom needed.",
      unlisted: true,
      input: z.object({}),
      async run(_, { caller }) {
        await sources.library.call("refresh", sources.folders(caller));
        const states = await sources.library.call("status", sources.folders(caller));
        return { sources: states.map(({ name, documents }) => ({ name, documents })) };
      },
    }),
    defineAction({
      ...OPERATOR_READ,
      name: "document_lineage",
      description: "The versions of documents that a logged call's run had been served before it.",
      input: z.object({ id: idSchema }),
      run: ({ id }, { caller }) => sources.lineage(caller, id),
    }),
  ];
}
