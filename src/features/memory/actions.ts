import { setImmediate as nextTurn } from "node:timers/promises";
import { z } from "zod";
import { type Call, defineAction, invalidInput } from "../../kernel/action.ts";
import { idSchema, OPERATOR_READ, OPERATOR_RECORD, plainText } from "../../kernel/actions/common.ts";
import { unknownName } from "../../kernel/config/document.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { mergeTaint } from "../../kernel/labels.ts";
import { shortId } from "../../platform/ids.ts";
import type { Db } from "../../platform/store/store.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";
import { memberOf } from "../../services/threads/index.ts";
import { Copies } from "./copies.ts";
import {
  addMemories,
  addVersion,
  eraseVersions,
  MEMORY_TYPES,
  type Memory,
  mayRecall,
  memoriesIn,
  neverStored,
  owns,
  rowsAfter,
  versionsOf,
} from "./memories.ts";
import type { Ranking, Wanted } from "./ranking.ts";
import { statementsIn } from "./server-file.ts";

export const FORGOTTEN_TOPIC = "memory-forgotten";
const [MAX_CONTENT, MAX_TAG, IMPORTED_AT_ONCE] = [32_000, 100, 500];

const fields = {
  content: plainText(MAX_CONTENT).trim().min(1, "Is empty").describe("One fact, in words that make sense alone."),
  type: z
    .enum(MEMORY_TYPES)
    .describe("episodic: what happened. semantic: a fact. procedural: how to do something. preference: a liking."),
  importance: z.number().min(0).max(1),
  tags: z.array(plainText(MAX_TAG).trim().min(1)).max(32),
  sharedWith: z
    .array(plainText(100).regex(/^(agent|role|peer):\S+$/, "Write agent:NAME, agent:*, role:NAME or peer:NAME"))
    .max(32)
    .describe("Who else may recall it: agent:NAME, agent:* or role:NAME."),
};
const filters = {
  query: z.string().max(MAX_CONTENT).trim().optional().describe("Words to look for. Without it, the most important."),
  type: z.enum(MEMORY_TYPES).optional(),
  tags: fields.tags.optional(),
  minImportance: fields.importance.optional(),
};
const newMemory = z.object({
  content: fields.content,
  type: fields.type.default("semantic"),
  importance: fields.importance.default(0.5),
  tags: fields.tags.default([]),
  sharedWith: fields.sharedWith.default([]),
});

export type Recalled = Memory & { readonly score?: number; readonly history?: readonly Memory[] };
type Found = { readonly memories: readonly Recalled[]; readonly total: number };

const versionsIn = ({ history = [], ...last }: Recalled): Memory[] => [...history, last];

/** No memory's text is kept beside the log, so there is less to find when one is forgotten. */
const WRITES = { group: "memory", actionType: "Store", effect: "record" } as const;
const READS = { group: "memory", actionType: "Retrieve", effect: "read" } as const;
const keepVersion = ({ id, version }: Memory): unknown => ({ id, version });
const keepFound = ({ memories }: Found): unknown => ({ memories: memories.map(keepVersion) });

async function visibleVersions(db: Db, { caller }: Call, id: string): Promise<[Memory, Memory[]]> {
  const versions = await versionsOf(db, id);
  const latest = versions.at(-1);
  if (latest && mayRecall(caller, latest)) return [latest, versions];
  throw new AmbitError("not_found", `There is no memory ${id}. Find ids with recall.`);
}

async function ownVersions(db: Db, call: Call, id: string): Promise<[Memory, Memory[]]> {
  const found = await visibleVersions(db, call, id);
  if (owns(call.caller, found[0])) return found;
  throw new AmbitError("forbidden", "This memory was shared with you. Only its owner or a person can change it.");
}

export function memoryActions(kernel: Kernel) {
  const { db } = kernel.store;
  let ranking: Promise<Ranking> | undefined;
  const redacted = (text: string): string => kernel.secrets.redact(text);
  const stamp = ({ caller, id }: Call): Pick<Memory, "updatedAt" | "provenance"> => ({
    updatedAt: new Date(kernel.now()).toISOString(),
    provenance: { by: memberOf(caller), run: caller.run, traceId: id },
  });
  const draft = (
    given: z.output<typeof newMemory>,
    call: Call,
    owner = memberOf(call.caller),
    id = `m${shortId()}${shortId().slice(8)}`,
  ): Memory => {
    const [written, text] = [stamp(call), { content: redacted(given.content), tags: given.tags.map(redacted) }];
    const first = { id, version: 1, createdAt: written.updatedAt };
    return { ...first, ...given, ...text, owner, taint: call.caller.taint, ...written };
  };
  /** The same on each import, so that what was corrected or forgotten stays so. Keyed, so that it confirms no guess. */
  const importedId = (agent: string, content: string): string =>
    `m${kernel.keys.bytes(`memory-import:${agent}:${content}`).toString("hex", 0, 10)}`;
  const find = async (wanted: Wanted, call: Call): Promise<Found> => {
    ranking ??= import("./ranking.ts").then((module) => new module.Ranking(db));
    const { found, total } = await (await ranking).find(call.caller, wanted, kernel.now());
    for (const [{ taint }] of found) call.holds(taint);
    const scored = ([memory, score]: [Memory, number]): Recalled =>
      wanted.newestFirst ? memory : { ...memory, score: Number(score.toPrecision(4)) };
    return { memories: found.map(scored), total };
  };

  return [
    defineAction({
      ...WRITES,
      name: "remember",
      description: "Store something for later conversations. Only you and the operator can recall it, unless shared.",
      input: newMemory,
      keepInput: ({ type, importance, sharedWith }) => ({ type, importance, sharedWith }),
      keepResult: keepVersion,
      run: (given, call) => call.commit(async (tx) => (await addMemories(tx, [draft(given, call)]))[0] as Memory),
    }),
    defineAction({
      ...READS,
      name: "recall",
      description: "Find what was remembered in earlier conversations, by relevance, importance and recency.",
      input: z.object({
        ...filters,
        limit: z.int().min(1).max(1000).default(10),
        id: idSchema.optional().describe("Gives this one memory, and to its owner the earlier versions."),
      }),
      keepInput: ({ id, type, limit }) => ({ id, type, limit }),
      keepResult: keepFound,
      async run({ id, ...wanted }, call): Promise<Found> {
        if (id === undefined) return find(wanted, call);
        const [latest, versions] = await visibleVersions(db, call, id);
        // Labels only ever grow from one version to the next.
        call.holds(latest.taint);
        return { memories: [{ ...latest, history: owns(call.caller, latest) ? versions.slice(0, -1) : [] }], total: 1 };
      },
    }),
    defineAction({
      ...WRITES,
      name: "correct_memory",
      description: "Change a memory that is wrong or out of date, or who shares it. The earlier version is kept.",
      input: z.object(fields).partial().extend({ id: idSchema }),
      keepInput: ({ id, sharedWith }) => ({ id, sharedWith }),
      keepResult: keepVersion,
      run: ({ id, ...changes }, call) =>
        call.commit(async (tx): Promise<Memory> => {
          const [latest] = await ownVersions(tx.db, call, id);
          if (Object.keys(changes).length === 0) throw invalidInput([{ path: "", message: "Give a field to change" }]);
          const { content, tags, ...rest } = { ...latest, ...changes, ...stamp(call), version: latest.version + 1 };
          const taint = mergeTaint(latest.taint, call.caller.taint);
          const memory = { ...rest, content: redacted(content), tags: tags.map(redacted), taint };
          await addVersion(tx, memory);
          call.holds(taint);
          return memory;
        }),
    }),
    defineAction({
      ...WRITES,
      name: "forget",
      destructive: true,
      description: "Erase a memory for good, with its history and the copies that the node keeps.",
      input: z.object({ id: idSchema }),
      async run({ id }, call) {
        const [latest, versions] = await ownVersions(db, call, id);
        const copies = new Copies(kernel, call.caller, id, versions);
        const payloads = await copies.payloads();
        const result = await call.commit(async (tx) => {
          const [{ version }] = await ownVersions(tx.db, call, id);
          if (version !== latest.version) throw new AmbitError("conflict", "It was corrected just now. Call again.");
          await eraseVersions(tx, id);
          tx.announce(FORGOTTEN_TOPIC);
          return { id, versions: versions.length, copies: await copies.erase(tx, payloads) };
        });
        // Calls that read it meanwhile, or in that very commit.
        const late = await copies.payloads();
        if (late.length > 0)
          await kernel.commit((tx) => copies.erase(tx, late).then(() => tx.announce(FORGOTTEN_TOPIC)));
        return result;
      },
    }),
    defineAction({
      ...READS,
      name: "list_memories",
      unlisted: true,
      description: "Pages through the memories that you may recall: by rank with a query, otherwise newest first.",
      input: z.object({
        ...filters,
        owner: plainText(100).optional(),
        offset: z.int().min(0).default(0),
        limit: z.int().min(1).max(1000).default(50),
      }),
      keepInput: ({ type, owner, offset, limit }) => ({ type, owner, offset, limit }),
      keepResult: keepFound,
      run: (wanted, call) => find({ ...wanted, newestFirst: !wanted.query }, call),
    }),
    defineAction({
      ...OPERATOR_RECORD,
      // It commits in parts, so that other calls do not wait behind a large file. Running it again finishes the job.
      effect: "act",
      name: "import_memories",
      description: "Give an agent the memories in a file of the official MCP memory server.",
      input: z.object({ agent: plainText(100), text: z.string() }),
      keepInput: ({ agent }) => ({ agent }),
      async run({ agent, text }, call) {
        const agents = Object.keys(kernel.config.agents);
        if (!agents.includes(agent)) throw new AmbitError("not_found", unknownName("agent", agent, agents));
        const statements = statementsIn(text);
        const long = statements.find(({ content }) => content.length > MAX_CONTENT);
        if (long) throw new AmbitError("too_large", `"${clip(long.content, 60)}" is over ${MAX_CONTENT} characters.`);
        let added = 0;
        for (let at = 0; at < statements.length; at += IMPORTED_AT_ONCE) {
          const drafts = statements.slice(at, at + IMPORTED_AT_ONCE).map(({ content, tags }) => {
            const given = { content, tags: tags.map((tag) => clip(tag, MAX_TAG)), sharedWith: [] };
            const id = importedId(agent, content);
            return draft({ ...given, type: "semantic", importance: 0.5 }, call, `agent:${agent}`, id);
          });
          added += await call.commit(async (tx) => {
            const fresh = await neverStored(tx, [...new Map(drafts.map((each) => [each.id, each])).values()]);
            return (await addMemories(tx, fresh)).filter((memory, index) => memory === fresh[index]).length;
          });
        }
        return { added, alreadyKnown: statements.length - added };
      },
    }),
    defineAction({
      ...OPERATOR_READ,
      name: "export_memories",
      description: "Every memory on this node, with its earlier versions.",
      input: z.object({}),
      async run(): Promise<Recalled[]> {
        const latest = new Map<string, Recalled>();
        for (let rows = await rowsAfter(db, { seq: 0 }); rows.length > 0; ) {
          for (const row of rows) {
            const [[memory], earlier] = [memoriesIn([row]), latest.get(row.id)];
            if (memory) latest.set(row.id, Object.assign(memory, { history: earlier ? versionsIn(earlier) : [] }));
            else latest.delete(row.id);
          }
          await nextTurn();
          rows = await rowsAfter(db, { seq: rows.at(-1)?.seq ?? 0 });
        }
        return [...latest.values()];
      },
    }),
  ];
}
