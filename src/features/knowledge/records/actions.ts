import { z } from "zod";
import { type Call, defineAction } from "../../../kernel/action.ts";
import type { Kernel } from "../../../kernel/feature.ts";
import type { Caller } from "../../../kernel/identity/caller.ts";
import { mergeTaint, type Taint } from "../../../kernel/labels.ts";
import type { JsonObject } from "../../../protocols/json.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { type Source, type Sources, taintOf } from "../../../services/sources/index.ts";
import { textList } from "../../../services/sources/library/front-matter.ts";
import { cleanPath, splitPath } from "../../../services/sources/paths.ts";
import { pathSchema, withSource } from "../reading.ts";
import { newRecordId, RECORDS, type RecordFiles, SHELVES, type Shelf, type StoredRecord } from "./files.ts";
import { everyNode, fromOutline, nodesSchema, oneLine, renderMap, toOutline } from "./mindmap.ts";

const MOST_CITES = 500;
const id = oneLine(200);
/** A file is outside the node's store, so writing one is an `act`. */
const WRITES = { group: "issues", actionType: "Store", effect: "act" } as const;

const summaryOf = (shelf: Shelf, { id, title, cites }: StoredRecord) => ({
  id,
  path: `${RECORDS}/${shelf}/${id}.md`,
  title,
  cites,
});

function issueOf(record: StoredRecord) {
  const [status = "open", updatedBy, updatedAt] = ["status", "updatedBy", "updatedAt"].map(
    (name) => textList(record.fields[name])[0],
  );
  return { ...summaryOf("issues", record), status, body: record.body, updatedBy, updatedAt };
}

/** Issues and mind maps as a source, for whoever has a folder that they could cite. */
export function recordsSource(sources: Sources, files: RecordFiles): (caller: Caller) => Source[] {
  const source: Source = {
    name: RECORDS,
    kind: RECORDS,
    description: "Issues and mind maps.",
    adapter: {
      documents: async ({ caller }) => {
        await files.readAhead(caller.config);
        return SHELVES.flatMap((shelf) =>
          files.visible(caller, shelf).map(({ id, text, taint }) => ({ path: `${shelf}/${id}.md`, text, taint })),
        );
      },
    },
  };
  return (caller) => (sources.folders(caller).length > 0 ? [source] : []);
}

export function recordActions(kernel: Kernel, sources: Sources, files: RecordFiles) {
  const lists = {
    group: "issues",
    actionType: "Observe",
    effect: "read",
    unlisted: true,
    offeredTo: withSource(sources, ({ adapter }) => !adapter),
  } as const;

  /** Checks the citations, and gives them with what the record must carry: theirs, and the run's. */
  async function cite({ caller }: Call, paths: readonly string[]): Promise<{ cites: string[]; taint: Taint }> {
    const cites = [...new Set(paths.map(cleanPath))];
    if (cites.length === 0 || cites.length > MOST_CITES)
      throw new AmbitError("invalid_citation", `Cite from 1 to ${MOST_CITES} canonical documents.`);
    const [found] = await Promise.all([sources.versions(caller, cites), files.readAhead(caller.config)]);
    let { taint } = caller;
    for (const path of cites) {
      const source = sources.registry.find(caller, splitPath(path)[0]);
      if (source?.kind !== "folder" || !found.has(path)) {
        throw new AmbitError(
          "invalid_citation",
          `${path} is not a canonical document that you can read. A wiki page does not count.`,
        );
      }
      taint = mergeTaint(taint, taintOf(source));
    }
    return { cites, taint };
  }

  /** With no id, a record of the same title is replaced. What a record has carried, it keeps. */
  function save(
    call: Call,
    shelf: Shelf,
    given: { id?: string; title: string },
    taint: Taint,
    content: (old?: StoredRecord) => [JsonObject, string],
  ): StoredRecord {
    const { caller } = call;
    const old = given.id
      ? files.require(caller, shelf, given.id)
      : files.visible(caller, shelf).find(({ title }) => title === given.title);
    const [fields, body] = content(old);
    const stamp = { updatedBy: caller.name, updatedAt: new Date(kernel.now()).toISOString() };
    if (old) call.holds(old.taint);
    const all = { ...old?.fields, title: given.title, ...fields, ...stamp };
    return files.save(
      caller.config,
      shelf,
      old?.id ?? newRecordId(given.title),
      all,
      old ? mergeTaint(old.taint, taint) : taint,
      body,
    );
  }

  async function render({ caller }: Call, map: StoredRecord): Promise<string> {
    const nodes = fromOutline(map.body);
    const present = await sources.versions(
      caller,
      everyNode(nodes).flatMap(({ cites = [] }) => cites.map(cleanPath)),
    );
    const issues = new Map(files.visible(caller, "issues").map((issue) => [issue.id, issueOf(issue).status]));
    const page = renderMap(map.title, nodes, new Set(present.keys()), issues);
    files.write(caller.config, "maps", `${map.id}.html`, page);
    return page;
  }

  async function shown(call: Call, shelf: Shelf): Promise<StoredRecord[]> {
    await files.readAhead(call.caller.config);
    const records = files.visible(call.caller, shelf);
    for (const { taint } of records) call.holds(taint);
    return records;
  }

  return [
    defineAction({
      ...WRITES,
      name: "upsert_issue",
      description: "Create or update an issue that cites canonical documents. It can then be searched and read.",
      input: z.object({
        id: id.optional().describe("The issue to update. By default, the one with this title."),
        title: oneLine(300),
        cites: z.array(pathSchema).min(1),
        body: z.string().max(100_000).optional(),
        status: z.enum(["open", "in_progress", "blocked", "closed"]).optional(),
      }),
      async run(input, call) {
        const { cites, taint } = await cite(call, input.cites);
        return issueOf(
          save(call, "issues", input, taint, (old) => [
            { status: input.status ?? old?.fields.status ?? "open", cites },
            input.body ?? old?.body ?? "",
          ]),
        );
      },
    }),
    defineAction({
      ...WRITES,
      name: "create_mindmap",
      description: "Create or replace a mind map whose nodes cite canonical documents and issues.",
      input: z.object({ id: id.optional(), title: oneLine(300), nodes: nodesSchema }),
      async run(input, call) {
        const all = everyNode(input.nodes);
        const { cites, taint } = await cite(
          call,
          all.flatMap((node) => node.cites ?? []),
        );
        const issues = [...new Set(all.flatMap((node) => node.issues ?? []))].map(
          (each) => files.require(call.caller, "issues", each).taint,
        );
        const map = save(call, "maps", input, issues.reduce(mergeTaint, taint), () => [
          { cites },
          toOutline(input.nodes),
        ]);
        await render(call, map);
        return summaryOf("maps", map);
      },
    }),
    defineAction({
      ...WRITES,
      name: "render_mindmap",
      description: "Write a mind map's static HTML page again, beside the map, and give it.",
      input: z.object({ id }),
      async run({ id }, call) {
        const map = files.require(call.caller, "maps", id);
        call.holds(map.taint);
        return { ...summaryOf("maps", map), html: await render(call, map) };
      },
    }),
    defineAction({
      ...lists,
      name: "list_issues",
      description: "The issues that you may see.",
      input: z.object({}),
      run: async (_, call) => ({ issues: (await shown(call, "issues")).map(issueOf) }),
    }),
    defineAction({
      ...lists,
      name: "list_mindmaps",
      description: "The mind maps that you may see.",
      input: z.object({}),
      run: async (_, call) => ({
        maps: (await shown(call, "maps")).map((map) => ({ ...summaryOf("maps", map), nodes: fromOutline(map.body) })),
      }),
    }),
  ];
}
