// One agent's memories, imported from the official memory server's file.
import { phrase, prose } from "../support/prose.js";

const PER_ENTITY = 5;
const some = ({ memories }) => memories.length > 0;

export default {
  usual: 2000,
  unit: "memories",
  project: () => ({ config: { roles: { staff: { allow: ["@memory"] } }, agents: { bench: { roles: ["staff"] } } } }),
  async seed({ size, node, agent }) {
    const entities = Array.from({ length: size / PER_ENTITY }, (_, n) => ({
      type: "entity",
      name: `Topic ${n}`,
      entityType: "note",
      observations: Array.from({ length: PER_ENTITY }, (_, at) => prose(n * PER_ENTITY + at, 2)),
    }));
    const text = entities.map((entity) => JSON.stringify(entity)).join("\n");
    await node.operator.call("import_memories", { agent: "bench", text });
    const remember = async (n) => (await agent.call("remember", { content: `Spare ${n}. ${prose(n)}` })).id;
    return { spare: await Promise.all(Array.from({ length: size / 10 }, (_, n) => remember(n))) };
  },
  actions: [
    { name: "recall", input: (n) => ({ query: phrase(n) }), check: some },
    { title: "recall, no query", name: "recall", check: some },
    { name: "search_sources", input: (n) => ({ source: "memory", query: phrase(n) }) },
    { name: "remember", input: (n) => ({ content: `Note ${n}. ${prose(n)}` }), check: ({ version }) => version === 1 },
    { name: "correct_memory", input: (n, { spare }) => ({ id: spare[n % 20], content: prose(n) }) },
    { name: "forget", input: (_, { spare }) => ({ id: spare.pop() }) },
    { name: "export_memories", as: "operator", check: (all) => all.length > 0 },
  ],
  commands: [{ args: ["memory", "list"] }, { args: ["memory", "list", "approval"] }],
  pages: [{ path: "/memory", shows: "Note " }],
};
