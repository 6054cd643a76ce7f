// What the node adds to a model call: the model is scripted, so it takes no time of its own.
const turn = (n) => [
  {
    role: "user",
    text: `Here is src/part${n}.js:\n${`export const total${n} = (rows) => rows.length; // Summe\n`.repeat(40)}`,
  },
  { role: "assistant", text: "That one is fine. Show me the next." },
];

export default {
  usual: 20,
  unit: "turns of 2 KB in the conversation",
  project: () => ({
    config: {
      models: { default: { provider: "scripted", script: "replies.yaml" } },
      modelLimits: { tokensPerMinute: 1e9 },
      roles: { thinker: { allow: ["@models"] } },
      agents: { bench: { roles: ["thinker"] } },
    },
    files: { "replies.yaml": "- replies: [{ text: Done. }]\n" },
  }),
  seed: ({ size }) => ({ messages: Array.from({ length: size }, (_, n) => turn(n)).flat() }),
  actions: [{ name: "list_models", as: "operator", check: ({ models }) => models.length === 1 }],
  routes: [
    {
      path: "/api/actions/model_call",
      body: (n, { messages }) => ({ messages: [...messages, { role: "user", text: `Question ${n}` }] }),
    },
  ],
};
