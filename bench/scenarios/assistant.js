// Conversations with a scripted assistant, and as many contacts.
import { phrase, prose } from "../support/prose.js";

export default {
  usual: 200,
  unit: "conversations",
  project: () => ({
    config: {
      models: { default: { provider: "scripted", script: "replies.json" } },
      modelLimits: { tokensPerMinute: 100_000_000 },
      roles: { helper: { allow: ["@memory", "@personal"] } },
      agents: { bench: { roles: ["helper"] } },
      assistant: { agent: "bench" },
    },
    files: { "replies.json": JSON.stringify([{ replies: [{ text: prose(1, 4) }] }]) },
  }),
  async seed({ size, node: { operator } }) {
    const add = async (n) => {
      await operator.call("save_contact", { name: phrase(n), did: `did:web:host${n}.example` });
      const { id } = await operator.call("start_conversation", { title: `About ${phrase(n)}` });
      // No model answers this role, so seeding stays short.
      await operator.call("send_message", { id, role: "remote", content: prose(n, 3) });
      return id;
    };
    const ids = [];
    for (let from = 0; from < size; from += 50)
      ids.push(...(await Promise.all(Array.from({ length: 50 }, (_, n) => add(from + n)))));
    return { ids };
  },
  actions: [
    { name: "list_contacts", check: (contacts) => contacts.length > 0 },
    { name: "get_presence" },
    { name: "save_contact", as: "operator", input: (n) => ({ name: phrase(n), did: `did:web:new${n}.example` }) },
    { name: "describe_broker", as: "operator" },
    { name: "list_conversations", as: "operator", input: { status: "active" }, check: (all) => all.length === 50 },
    { name: "read_conversation", as: "operator", input: (n, { ids }) => ({ id: ids[n % ids.length] }) },
    {
      name: "save_routine",
      as: "operator",
      input: (n) => ({ name: phrase(n), schedule: "30 7 1 1 *", prompt: prose(n) }),
    },
    { name: "export_personal_data", as: "operator" },
  ],
  commands: [{ args: ["chat", "What is due?"] }, { args: ["chat", "--continue", "And then?"] }],
  routes: [{ path: "/broker", as: "operator" }],
  pages: [{ path: "/assistant", shows: "About " }],
};
