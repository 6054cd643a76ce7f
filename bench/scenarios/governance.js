// A team's node after some weeks: many agents and servers, a long log of mixed calls, and an inbox that has piled up.
import { randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { AmbitClient } from "../../dist/client.js";
import { ROOT } from "../support/processes.js";

const SERVERS = ["files", "tracker", "search"];
const AT_ONCE = 64;
const PATCH = "export function total(lines) {\n  return lines.reduce((sum, { cents }) => sum + cents, 0);\n}\n";

const range = (length) => Array.from({ length }, (_, at) => at);
const agentsAt = (size) => range(size / 1000).map((at) => (at === 0 ? "bench" : `agent-${at}`));
const heldAt = (size) => size / 400;

async function inBatches(count, step) {
  for (let from = 0; from < count; from += AT_ONCE)
    await Promise.all(range(Math.min(AT_ONCE, count - from)).map((at) => step(from + at)));
}

/** Refusals and holds are part of the mix. */
const allowing = (code) => (error) => (error.code === code ? error : Promise.reject(error));

export default {
  usual: 20_000,
  unit: "log entries, with an agent for each 1,000 and a held call for each 400",
  project({ size }) {
    const server = { command: process.execPath, args: [join(ROOT, "bench/support/echo-server.js")] };
    const names = agentsAt(size);
    const roleOf = (name) => [`${name}-role`, { inherits: ["staff"], ask: ["tracker__echo"], deny: ["search__echo"] }];
    return {
      config: {
        mcpServers: Object.fromEntries(SERVERS.map((name) => [name, server])),
        roles: { staff: { allow: ["*__peek", "files__*", "@host"] }, ...Object.fromEntries(names.map(roleOf)) },
        agents: Object.fromEntries(
          names.map((name) => [name, { roles: [`${name}-role`], budget: { callsPerDay: 1_000_000 } }]),
        ),
        approvals: { holdSeconds: 0, notify: false },
      },
    };
  },
  async seed({ size, node }) {
    const clients = await Promise.all(
      agentsAt(size).map(async (name) => new AmbitClient({ url: node.url, token: await node.token(name) })),
    );
    const call = (n, action, text) => clients[n % clients.length].call(action, { text });
    // Two calls in three change something, and those have two entries.
    await inBatches(size * 0.6, (n) => {
      if (n % 60 === 0) return call(n, "search__echo", "a refused call").catch(allowing("unknown_action"));
      return n % 3 === 0 ? call(n, "files__peek", `src/module-${n}.ts`) : call(n, "files__echo", `${n}\n${PATCH}`);
    });
    const held = [];
    await inBatches(heldAt(size), async (n) => {
      const pending = await call(n, "tracker__echo", `${n}\n${PATCH.repeat(20)}`).catch(allowing("approval_pending"));
      held.push(pending.details.approvalId);
    });
    const [entry] = await node.operator.call("list_log", { after: size / 2, limit: 1 });
    node.cli("log", "export", "log.jsonl");
    return { folder: node.folder, held, entry, waiting: held.length };
  },
  actions: [
    { name: "whoami", check: ({ name }) => name === "bench" },
    { name: "list_log", as: "operator", check: (entries) => entries.length === 100 },
    {
      title: "list_log, one agent's refusals",
      name: "list_log",
      as: "operator",
      input: { agent: "agent-7", outcome: "denied" },
    },
    { name: "get_trace", as: "operator", input: (_, { entry }) => ({ id: entry.id }) },
    { name: "prove_inclusion", as: "operator", input: (_, { entry }) => ({ index: entry.index }) },
    { name: "list_inbox", as: "operator", check: (items, { waiting }) => items.length === waiting },
    { name: "list_agents", as: "operator", check: (agents) => agents.length >= 20 },
    { name: "get_agent", as: "operator", input: { agent: "bench" } },
    { name: "list_tokens", as: "operator" },
    { name: "issue_token", as: "operator", input: { agent: "bench" } },
    { name: "explain", as: "operator", input: { agent: "bench", action: "tracker__echo" } },
  ],
  commands: [
    { args: ["--help"] },
    { args: ["inbox"] },
    { args: (_, { held }) => ["approve", held.pop()], title: "ambit approve" },
    { args: (_, { held }) => ["deny", held.pop()], title: "ambit deny" },
    { args: ["log"] },
    { args: ["log", "--json"] },
    { args: ["log", "checkpoint"] },
    { args: ["log", "export", "log.jsonl"] },
    { args: ["log", "verify", "log.jsonl"], title: "ambit log verify FILE" },
    { args: ["log", "verify"] },
    { args: ["token", "bench"] },
    { args: ["doctor"] },
    {
      title: "ambit apply, after an edit",
      args(n, { folder }) {
        const file = join(folder, "ambit.yaml");
        const config = JSON.parse(readFileSync(file, "utf8"));
        config.roles["bench-role"].deny = ["search__echo", `tracker__close_${n}`];
        writeFileSync(file, JSON.stringify(config, null, 2));
        return ["apply", "--yes"];
      },
    },
  ],
  routes: [
    {
      title: "the hook's route, for a Read",
      path: "/api/hook",
      body: (n, { folder }) => ({
        hook_event_name: "PreToolUse",
        session_id: "bench",
        cwd: folder,
        tool_name: "Read",
        tool_input: { file_path: `src/module-${n}.ts` },
        tool_use_id: randomUUID(),
      }),
    },
  ],
  pages: [
    { path: "/inbox", shows: "tracker__echo" },
    { path: "/activity", shows: "src/module-" },
    { path: "/agents", shows: "Revoke" },
    { path: "/servers", shows: "2 tools" },
  ],
};
