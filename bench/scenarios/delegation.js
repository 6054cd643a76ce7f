// A node with a history of delegations to a peer, which reads documents for it.
import { join } from "node:path";
import { load } from "../support/load.js";
import { glazeSheets, startPeers } from "../support/peers.js";

const order = (n) => ({ peer: "supplier", capability: "datasheet", input: { path: `glazes/batch-${n % 50}.md` } });
const succeeded = ({ status, result }) => status === "succeeded" && result.text.includes("cone");
const SUPPLIER = {
  sources: { glazes: { path: "docs", readers: ["partner"] } },
  roles: { partner: { allow: ["read_source"] } },
  delegation: { capabilities: { datasheet: { action: "read_source" } } },
};

export default {
  usual: 300,
  unit: "earlier delegations",
  project: () => ({
    config: { roles: { staff: { allow: ["@delegation"] }, partner: {} }, agents: { bench: { roles: ["staff"] } } },
  }),
  async seed({ size, node, agent }) {
    await startPeers(node, ["supplier"], SUPPLIER, { files: glazeSheets(50) });
    const { attemptId } = await agent.call("delegate", order(0));
    await load((n) => agent.call("delegate", order(n)), { calls: size });
    node.cli("evidence", "export", attemptId, "proof");
    return { attemptId, folder: (n) => join(node.root, `proof-${n}`) };
  },
  actions: [
    { name: "delegate", input: order, check: succeeded },
    { name: "await_delegation", input: (_, { attemptId }) => ({ attemptId }), check: succeeded },
    { name: "list_delegations", as: "operator", check: (attempts) => attempts.length === 100 },
    {
      name: "delegation_evidence",
      as: "operator",
      input: (_, { attemptId }) => ({ attemptId }),
      check: ({ log }) => log,
    },
  ],
  commands: [
    { args: (n) => ["delegation", "issue", "supplier", "datasheet", JSON.stringify(order(n).input)] },
    { args: ["delegation", "list"] },
    { args: (n, { attemptId, folder }) => ["evidence", "export", attemptId, folder(n)] },
    { args: ["evidence", "verify", "proof"] },
  ],
  routes: [{ path: "/.well-known/faw-node.json", as: "anonymous" }],
  pages: [{ path: "/peers", shows: "datasheet" }],
};
