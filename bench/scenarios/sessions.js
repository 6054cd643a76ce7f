// Sessions between two agents that people run themselves. One of them is long.
const card = (sessionId, n) => ({
  sessionId,
  role: "worker",
  status: "in_progress",
  summary: `Moved table ${n} to the new schema. The migration passes on a copy of production, and the old columns stay for now.`,
  artifactLinks: [`migrations/${n}.sql`],
});

export default {
  usual: 100,
  unit: "sessions, and cards in one",
  project: () => ({
    config: { roles: { team: { allow: ["@sessions"] } }, agents: { bench: { roles: ["team"] }, lead: {} } },
  }),
  async seed({ size, agent }) {
    const open = (n) =>
      agent.call("session_open", { title: `Migrate part ${n}`, leadAgent: "lead", workerAgent: "bench" });
    for (let n = 0; n < size; n += 10) await Promise.all(Array.from({ length: 10 }, (_, more) => open(n + more)));
    const { id } = await open(size);
    await Promise.all(Array.from({ length: size }, (_, n) => agent.call("session_append", card(id, n))));
    return { id };
  },
  actions: [
    { name: "session_list", check: ({ sessions }) => sessions.length === 50 },
    { name: "session_read", input: (_, { id }) => ({ sessionId: id }), check: ({ cards }) => cards.length === 50 },
    { name: "session_append", input: (n, { id }) => card(id, n), check: ({ status }) => status === "active" },
    {
      name: "session_open",
      input: (n) => ({ title: `Migrate part ${n}`, leadAgent: "lead", workerAgent: "bench" }),
      check: ({ route }) => route.target === "lead",
    },
  ],
  commands: [
    { args: ["session", "list"] },
    { title: "ambit session show", args: (_, { id }) => ["session", "show", id] },
  ],
  routes: [
    { path: "/api/orchestrator/status", as: "operator" },
    { path: "/api/orchestrator/audit", as: "operator" },
  ],
  pages: [{ path: "/sessions", shows: "Migrate part" }],
};
