// A shared node with metrics on: its operators, a scrape, and a backup of a log that a team has been filling.
import { join } from "node:path";
import { scratchFolder } from "../support/processes.js";

const AT_ONCE = 50;

export default {
  usual: 5000,
  unit: "log entries, with an operator for every 500 and a token for every 10",
  project: () => ({
    config: {
      telemetry: { metrics: true },
      roles: { monitoring: { allow: ["@monitoring"] } },
      agents: { bench: { roles: ["monitoring"] } },
    },
  }),
  async seed({ size, node, agent }) {
    const call = (n) => {
      if (n % 500 === 0) return node.operator.call("add_operator", { name: `person${n}@example.org` });
      return n % 10 === 0 ? node.operator.call("issue_token", { agent: "bench" }) : agent.call("whoami");
    };
    for (let from = 0; from < size; from += AT_ONCE)
      await Promise.all(Array.from({ length: AT_ONCE }, (_, n) => call(from + n)));
    return { folder: scratchFolder() };
  },
  actions: [
    { name: "list_operators", as: "operator", check: (list) => list.length > 0 },
    { name: "add_operator", as: "operator", input: (n) => ({ name: `new${n}` }), check: ({ token }) => Boolean(token) },
  ],
  commands: [
    { args: ["operator", "list"] },
    { title: "ambit backup", args: (n, { folder }) => ["backup", join(folder, `backup-${n}`)] },
  ],
  routes: [{ path: "/metrics" }, { path: "/health", as: "anonymous" }],
};
