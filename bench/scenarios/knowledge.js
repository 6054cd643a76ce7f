// A handbook in git. For every ten of its documents there is a wiki page and an issue, and for each, 20 log records.
import { execFileSync } from "node:child_process";
import { phrase, prose } from "../support/prose.js";

const times = (count, make) => Array.from({ length: count }, (_, n) => make(n));
const inner = (n) => `team${n % 20}/note-${n}.md`;
const some = (list) => (result) => result[list].length > 0;
const isReady = ({ status }) => status === "ready";

const documentOf = (n) => {
  const sections = times(4, (at) => `## ${phrase(n + at)}\n\n${prose(4 * n + at, 8)}\n`);
  return `---\ntitle: Note ${n}\ntags: [team]\n---\nSee [another](../${inner(n >> 1)}).\n\n${sections.join("\n")}`;
};
const pageOf = (n) => `# Concept ${n}\n\n${prose(n, 5)} From \`docs/${inner(n)}\` and \`docs/${inner(n + 1)}\`.\n`;
const issueOf = (n) => `---\ntitle: Issue ${n}\ncites: [docs/${inner(n)}]\nreaders: [[staff]]\n---\n${prose(n, 6)}\n`;
const eventOf = (n) =>
  JSON.stringify({
    time: new Date(1.7e12 + n * 1000),
    level: n % 50 ? "info" : "error",
    user: { id: n },
    text: prose(n),
  });

export default {
  usual: 500,
  unit: "documents",
  project: ({ size }) => ({
    config: {
      roles: { staff: { allow: ["@issues", "remember"] } },
      agents: { bench: { roles: ["staff"] } },
      sources: {
        docs: { path: "docs", readers: ["staff"] },
        wiki: { kind: "wiki", path: "wiki", readers: ["staff"] },
        events: { kind: "jsonl", path: "events.jsonl", readers: ["staff"] },
        history: { kind: "git", readers: ["staff"] },
      },
      gates: { change: { required: [0, 1, 2].map((n) => `docs/${inner(n)}`) } },
    },
    files: Object.fromEntries([
      ...times(size, (n) => [`docs/${inner(n)}`, documentOf(n)]),
      ...times(size / 10, (n) => [`wiki/Concept ${n}.md`, pageOf(n)]),
      ["wiki/index.md", times(size / 10, (n) => `- [[Concept ${n}]]\n`).join("")],
      ...times(size / 10, (n) => [`ambit-records/issues/issue-${n}.md`, issueOf(n)]),
      ["events.jsonl", times(size * 20, eventOf).join("\n")],
    ]),
  }),
  async seed({ node, agent }) {
    const identity = ["-c", "user.name=Bench", "-c", "user.email=bench@example.test"];
    for (const args of [["init"], ["add", "docs", "wiki"], ["commit", "-m", "Write the handbook"]])
      execFileSync("git", [...identity, ...args], { cwd: node.folder, env: node.env, stdio: "ignore" });
    await agent.call("context_bundle", { taskType: "change" });
    const [{ id }] = await node.operator.call("list_log", { action: "context_bundle" });
    return { id };
  },
  actions: [
    { name: "search_sources", input: (n) => ({ query: phrase(n) }), check: some("results") },
    { name: "read_source", input: (n) => ({ path: `docs/${inner(n % 500)}` }), check: ({ text }) => text.length > 0 },
    { name: "list_sources", check: some("documents") },
    { name: "source_graph", input: { path: `docs/${inner(3)}` }, check: some("backlinks") },
    {
      title: "query_source, recent records",
      name: "query_source",
      input: { source: "events", where: { level: "error" } },
      check: some("records"),
    },
    {
      title: "query_source, the whole file",
      name: "query_source",
      input: { source: "events", where: { "user.id": 7 } },
      check: some("records"),
    },
    { title: "query_source, git", name: "query_source", input: { source: "history" }, check: some("records") },
    { name: "context_status", check: some("gates") },
    { name: "context_bundle", input: (n) => ({ taskType: "change", topic: phrase(n) }), check: isReady },
    { name: "validate_context", input: { taskType: "change" }, check: isReady },
    { name: "check_drift", check: isReady },
    { name: "upsert_issue", input: (n) => ({ title: `Issue ${n % 50}`, cites: [`docs/${inner(1)}`], body: prose(n) }) },
    { name: "create_mindmap", input: { title: "Map", nodes: [{ label: "Root", cites: [`docs/${inner(1)}`] }] } },
  ],
  commands: [
    { args: ["search", "approval", "expires"] },
    { args: ["check"] },
    { args: (_, { id }) => ["lineage", id] },
  ],
  routes: [{ path: "/api/sources" }, { path: "/api/sources/search?q=approval" }, { path: "/api/issues" }],
  pages: [{ path: "/knowledge", shows: "Search for" }],
};
