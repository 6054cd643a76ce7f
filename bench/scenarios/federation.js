// Many known peers, one of them running: trust, federated resources, witnessing and DIDComm.
import { FawIdentity } from "../../dist/index.js";
import { load } from "../support/load.js";
import { glazeOf, glazeSheets, startPeers } from "../support/peers.js";

const SHARED = { targetBrokerDID: "supplier", resourceURNs: ["*"] };

export default {
  usual: 20,
  unit: "peers, with 20 log entries on the running one for each",
  project: () => ({
    config: {
      roles: { staff: { allow: ["@peers", "@federation", "@delegation"] }, partner: {} },
      agents: { bench: { roles: ["staff"] } },
    },
  }),
  async seed({ size, node, agent }) {
    const sources = { glazes: { path: "docs", readers: ["partner"] } };
    await startPeers(node, ["supplier"], { sources }, { files: glazeSheets(50) });
    for (let n = 1; n < size; n++) {
      const { manifests } = FawIdentity.create({ capabilities: ["hash_file"] }, Date.now()).rotated(Date.now()).chain;
      await node.operator.call("pin_manifest", {
        name: `node${n}`,
        manifests,
        address: `https://node${n}.example/faw`,
      });
    }
    await agent.call("federate_context", SHARED);
    await load((n) => agent.call("federated__supplier__glazes", { question: glazeOf(n) }), { calls: size * 20 });
    return { size };
  },
  actions: [
    { name: "list_capabilities", check: (peers, { size }) => peers.length === size },
    { name: "federate_context", input: SHARED, check: ({ resources }) => resources.length === 1 },
    {
      name: "federated__supplier__glazes",
      input: (n) => ({ question: glazeOf(n) }),
      check: ({ result }) => result.length > 0,
    },
    {
      name: "establish_trust",
      as: "operator",
      input: (n) => ({ partnerBrokerDID: "node1", budget: { callsPerMinute: n + 1 } }),
    },
    {
      name: "witness_peer",
      as: "operator",
      input: { peer: "supplier" },
      check: ({ status }) => status === "consistent",
    },
    { name: "ping_didcomm", as: "operator", input: { peer: "supplier" } },
    { name: "send_didcomm_message", as: "operator", input: { peer: "supplier", text: "The report is ready." } },
  ],
  commands: [
    { args: ["peer", "list"] },
    { args: ["peer", "invite", "next"] },
    { args: ["peer", "refresh", "supplier"] },
    { args: ["delegation", "status"] },
    { args: ["witness", "status"] },
  ],
  pages: [{ path: "/peers", shows: "hash_file" }],
};
