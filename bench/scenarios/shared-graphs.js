// One graph of notes, each linked to an earlier one.
import { phrase, prose } from "../support/prose.js";

const BATCH = 250;
const note = (n) => ({ op: "add_node", id: `n${n}`, type: "Note", data: { label: phrase(n), text: prose(n, 2) } });
const link = (n) => ({ op: "add_edge", type: "builds on", sourceId: `n${n}`, targetId: `n${Math.floor(n * 0.37)}` });

export default {
  usual: 500,
  unit: "nodes",
  project: () => ({ config: { roles: { staff: { allow: ["@graphs"] } }, agents: { bench: { roles: ["staff"] } } } }),
  async seed({ size, agent }) {
    const { id } = await agent.call("create_graph", { name: "Notes" });
    for (let from = 0; from < size; from += BATCH) {
      const edits = Array.from({ length: BATCH }, (_, n) => [note(from + n), link(from + n)]).flat();
      await agent.call("edit_graph", { id, edits });
    }
    return { id, size };
  },
  actions: [
    { name: "list_graphs", check: ({ contexts }) => contexts.length === 1 },
    {
      name: "edit_graph",
      input: (n, { id }) => ({ id, edits: [{ op: "update_node", id: `n${n % 100}`, data: { text: prose(n) } }] }),
    },
    { title: "read_graph, one node", name: "read_graph", input: (n, { id }) => ({ id, around: `n${n % 100}` }) },
    { name: "read_graph", input: (_, { id }) => ({ id }), check: ({ graph }, { size }) => graph.nodes.length === size },
    { name: "graph_history", input: (_, { id }) => ({ id }), check: ({ changes }) => changes.length === 50 },
    { name: "search_sources", input: (n) => ({ query: phrase(n % 100) }), check: ({ results }) => results.length > 0 },
    { name: "read_source", input: (n, { id }) => ({ path: `graphs/${id}/n${n % 100}` }) },
  ],
  commands: [{ args: ["graphs", "list"] }],
  routes: [{ title: "/contexts/ID/nodes", path: (_, { id }) => `/contexts/${id}/nodes?type=Goal` }],
  pages: [{ title: "/graphs/ID", path: (_, { id }) => `/graphs/${id}`, shows: "Notes" }],
};
