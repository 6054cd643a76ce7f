import { z } from "zod";
import { defineAction } from "../../kernel/action.ts";
import { idSchema, OPERATOR_READ, OPERATOR_RECORD } from "../../kernel/actions/common.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import type { GraphDocument } from "./document.ts";
import type { Graphs } from "./graphs.ts";
import {
  atLeast,
  clockSchema,
  editSchema,
  fieldName,
  type Header,
  type Item,
  replicaIdOf,
  targetSchema,
} from "./model.ts";
import { type Participant, PRESENCE_TOPIC, presenceShape } from "./presence.ts";
import { changesAfter, type Stored } from "./storage.ts";

const READING = { group: "graphs", actionType: "Observe", effect: "read" } as const;
export const WRITING = { group: "graphs", actionType: "Store", effect: "record" } as const;
export const graphId = idSchema.describe("The graph's id.");

export function summaryOf(graphs: Graphs, caller: Caller, header: Header) {
  const { taint, nodes, ...rest } = header;
  const own = graphs.levelOf(caller, header);
  return {
    ...rest,
    labels: taint.labels,
    level: own,
    writable: atLeast(own, "write") && atLeast(header.replica?.level ?? own, "write"),
    replicas: nodes.map((brokerId) => ({ id: replicaIdOf(brokerId), brokerId })),
  };
}

const inOrder = (items: Iterable<Item>): Item[] =>
  [...items].sort((a, b) => (a.createdAt + a.id < b.createdAt + b.id ? -1 : 1));

function wholeOf(
  graphs: Graphs,
  caller: Caller,
  { header, version }: Stored,
  document: GraphDocument,
  around?: string,
) {
  const { node, edge } = document.view.items;
  const { nodes, edges } =
    around === undefined ? { nodes: node.values(), edges: edge.values() } : document.view.around(around);
  return {
    ...summaryOf(graphs, caller, header),
    version,
    vectorClock: document.clock(),
    graph: { nodes: inOrder(nodes), edges: inOrder(edges), metadata: { nodeCount: node.size, edgeCount: edge.size } },
  };
}

export const contentActions = (graphs: Graphs) => [
  defineAction({
    ...READING,
    name: "list_graphs",
    description: "The shared graphs that you may read, with your rights on each.",
    input: z.object({}),
    run(_, call) {
      const headers = graphs.readable(call.caller);
      for (const { taint } of headers) call.holds(taint);
      return { contexts: headers.map((header) => summaryOf(graphs, call.caller, header)) };
    },
  }),
  defineAction({
    ...READING,
    name: "read_graph",
    description: "A shared graph's nodes and edges: all of them, or one node with its edges and neighbours.",
    input: z.object({ id: graphId, around: idSchema.optional().describe("A node's id.") }),
    run: ({ id, around }, call) =>
      graphs.read(call, id, (graph, document) => wholeOf(graphs, call.caller, graph, document, around)),
  }),
  defineAction({
    ...WRITING,
    name: "edit_graph",
    description: "Add, update or delete nodes and edges of a shared graph. The edits are all made, or none is.",
    input: z.object({
      id: graphId,
      edits: z.array(editSchema).min(1).max(1000),
      vectorClock: clockSchema.optional().describe("As you last read it. Later values then count as concurrent."),
    }),
    // The graph's history has the items.
    keepResult: ({ version }: Awaited<ReturnType<Graphs["edit"]>>) => ({ version }),
    run: ({ id, edits, vectorClock }, call) =>
      graphs.documents.commit(call, (tx) => graphs.edit(tx, call, id, edits, { seen: vectorClock })),
  }),
  defineAction({
    ...OPERATOR_RECORD,
    name: "resolve_graph_conflict",
    description: "Choose the value of a field that has several concurrent ones.",
    input: z.object({ id: graphId, targetType: targetSchema, targetId: idSchema, field: fieldName, value: z.json() }),
    run: ({ id, targetType, targetId, field, value }, call) =>
      graphs.documents.commit(call, (tx) =>
        graphs.edit(tx, call, id, [{ op: `update_${targetType}`, id: targetId, data: { [field]: value } }], {
          resolving: true,
        }),
      ),
  }),
  defineAction({
    ...READING,
    name: "graph_history",
    description: "A shared graph's changes with their authors, oldest first: the latest, or those after a version.",
    input: z.object({ id: graphId, after: z.int().min(0).optional(), limit: z.int().min(1).max(1000).default(50) }),
    run: ({ id, after, limit }, call) =>
      graphs.read(call, id, async ({ version }, document, { db }) => ({
        changes: await changesAfter(db, id, after ?? version - limit, limit),
        currentVersion: version,
        vectorClock: document.clock(),
      })),
  }),
  defineAction({
    ...READING,
    name: "watch_graph",
    description: "A shared graph's version, and who is looking at it. Each subscription passes this.",
    unlisted: true,
    input: z.object({ id: graphId }),
    run: ({ id }, call) =>
      graphs.read(call, id, ({ version }, document) => ({
        version,
        vectorClock: document.clock(),
        participants: graphs.presence.in(id),
      })),
  }),
  defineAction({
    ...WRITING,
    name: "set_graph_presence",
    actionType: "Observe",
    description: "Tell a shared graph's other participants where you are in it.",
    unlisted: true,
    input: z.object({ id: graphId, session: idSchema.default(""), ...presenceShape }),
    run: ({ id, session, ...said }, call) =>
      call.commit(async (tx) => {
        const { caller } = call;
        const { header } = await graphs.require(tx, caller, id, "read");
        const participant: Participant = {
          contextId: id,
          replicaId: replicaIdOf(`${caller.run} ${session}`),
          brokerId: graphs.idOf(caller),
          name: caller.name,
          // A labelled run could spell out what it has read in a cursor, which carries no labels.
          presence: caller.taint.labels.length > 0 ? { state: said.state } : said,
          at: tx.now,
        };
        tx.announce(PRESENCE_TOPIC, JSON.stringify(participant));
        await graphs.onChange(tx, header);
        return { success: true, ...participant };
      }),
  }),
  defineAction({
    ...OPERATOR_READ,
    name: "export_shared_graphs",
    description: "Every shared graph on this node, with its members, content and history.",
    input: z.object({}),
    async run(_, call) {
      const exported = graphs.readable(call.caller).map(({ id }) =>
        graphs.read(call, id, async (graph, document, { db }) => ({
          ...wholeOf(graphs, call.caller, graph, document),
          history: await changesAfter(db, id, 0, graph.version),
        })),
      );
      return { graphs: await Promise.all(exported) };
    },
  }),
];
