// Kept reports, items and plans, each with its trace.
import { load } from "../support/load.js";
import { prose } from "../support/prose.js";

const plan = (n) => ({
  goal: prose(n),
  steps: [1, 2, 3].map((at) => ({ action: prose(n + at), rationale: prose(at) })),
});
const item = (n) => ({ content: { text: prose(n, 4), size: n }, contentType: "knowledge", tags: [`batch-${n}`] });
const report = (n) => ({ observationRef: `service ${n % 30}`, findings: prose(n, 2) });
const KINDS = Object.entries({ emit_plan: plan, store: item, report });
const GROUPING = "SELECT ?type (COUNT(*) AS ?n) { ?t prov:used/acg:affordance/acg:actionType ?type } GROUP BY ?type";
const some = (list) => (result) => result[list].length > 0;

export default {
  usual: 800,
  unit: "traces",
  project: () => ({ config: { roles: { staff: { allow: ["@broker"] } }, agents: { bench: { roles: ["staff"] } } } }),
  async seed({ size, agent }) {
    const { id } = await agent.call("store", item(-1));
    await load((n) => agent.call(KINDS[n % 3][0], KINDS[n % 3][1](n)), { calls: size });
    return { id, contextId: (await agent.call("open_context", {})).id };
  },
  actions: [
    { name: "emit_plan", input: plan },
    { title: "retrieve, recent", name: "retrieve", input: { query: "the" }, check: some("records") },
    {
      title: "retrieve, the oldest by tag",
      name: "retrieve",
      input: { query: "*", filters: { tags: ["batch--1"] } },
      check: some("records"),
    },
    { name: "index_records" },
    { name: "list_proposals" },
  ],
  commands: [{ args: ["validate-all"] }],
  routes: [
    { path: "/context", body: {} },
    { path: "/traverse", body: (n, { contextId }) => ({ contextId, affordanceId: "report", parameters: report(n) }) },
    { path: "/traces" },
    { title: "/records/ID", path: (_, { id }) => `/records/${id}` },
    { path: "/sparql", body: { query: GROUPING } },
    { path: "/sparql/queries/agent-summary", body: {} },
    { path: "/sparql/queries/failed-actions", body: {} },
    { path: "/rdf/stats" },
    { path: "/shacl" },
  ],
  pages: [{ path: "/examples", shows: "A valid context" }],
};
