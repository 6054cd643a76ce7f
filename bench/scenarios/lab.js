// A scripted lab that has audited a folder of documents and published a post.
import { setTimeout as sleep } from "node:timers/promises";
import { phrase, prose } from "../support/prose.js";

const claim = (n, k) => `Store ${n} answers ${90 + k} percent of queries in under ${k + 2} milliseconds.`;
const QUOTES = [0, 1, 2].map((k) => claim(0, k));
const page = (n) => [`# Store ${n}`, ...[0, 1, 2].map((k) => `${claim(n, k)}\n\n${prose(n * 3 + k, 6)}`)].join("\n\n");
const REPLIES = {
  plan: { branches: [{ title: "Is the latency claim backed?", intent: "Find how it was measured." }] },
  sources: { urls: ["docs/0.md"] },
  research: { findings: QUOTES.map((quote) => ({ text: "A figure with no method.", quote })) },
  interpret: { summary: "No method is given." },
  draft: { title: "Latency", summary: "No method is given.", body: `It says “${QUOTES[0]}”[^1]\n\n${prose(1, 30)}` },
  answer: { reply: "It rests on one page." },
};

const SCRIPT = Object.entries(REPLIES).map(([step, json]) => ({ when: `Lab step: ${step}.`, replies: [{ json }] }));

async function until(read) {
  for (;;) {
    const found = await read();
    if (found) return found;
    await sleep(50);
  }
}

export default {
  usual: 20,
  unit: "pages",
  project: ({ size }) => ({
    config: {
      models: { default: { provider: "scripted", script: "replies.json" } },
      modelLimits: { tokensPerMinute: 100_000_000 },
      sources: { docs: { path: "docs", readers: ["staff"] } },
      roles: { staff: { allow: ["@lab"] } },
      agents: { bench: { roles: ["staff"] }, lab: { roles: ["staff"] } },
      lab: { crawlPages: size },
    },
    files: {
      "replies.json": JSON.stringify(SCRIPT),
      ...Object.fromEntries(Array.from({ length: size }, (_, n) => [`docs/${n}.md`, page(n)])),
    },
  }),
  async seed({ node: { operator } }) {
    const { id: mission } = await operator.call("start_lab_mission", { source: "docs", mission: "Check the claims." });
    for (const kind of ["lab_promote", "lab_publish"]) {
      const { id } = await until(async () => (await operator.call("list_inbox")).find((item) => item.kind === kind));
      await operator.call("approve", { id });
    }
    await until(async () => (await operator.call("list_posts", {}))[0]);
    const [{ id: branch_id }] = await operator.call("list_branches", {});
    return { mission, branch_id };
  },
  actions: [
    { name: "get_status", check: ({ events }) => events > 0 },
    { name: "get_feed", check: ({ entries }) => entries.length === 50 },
    { name: "get_branch", input: (_, { branch_id }) => ({ branch_id }) },
    { name: "get_post", input: { slug: "latency" } },
    { name: "send_chat", input: (n, { branch_id }) => ({ branch_id, message: `/note ${phrase(n)}` }), as: "operator" },
    { name: "export_lab_blog", as: "operator" },
    { name: "rebuild_lab", as: "operator" },
  ],
  commands: [{ args: ["lab", "status"] }, { args: ["lab", "feed"] }, { args: ["lab", "wait"] }],
  routes: [
    ...["/blog", "/posts/latency", "/feed.xml"].map((path) => ({ path, as: "anonymous" })),
    { path: "/lab", as: "operator" },
  ],
  pages: [{ path: "/lab", shows: "Check the claims." }],
};
