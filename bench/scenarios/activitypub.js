// The account's WebFinger record, and a signed Announce from one Ambit node to another.
import { glazeSheets, startPeers } from "../support/peers.js";

export default {
  usual: 5,
  unit: "shared sources in an Announce",
  project: () => ({
    config: {
      activitypub: {},
      roles: { staff: { allow: ["@federation"] }, partner: {} },
      agents: { bench: { roles: ["staff"] } },
    },
  }),
  async seed({ size, node }) {
    const shelves = Array.from({ length: size }, (_, n) => [`shelf${n}`, { path: "docs", readers: ["partner"] }]);
    await startPeers(
      node,
      ["supplier"],
      { activitypub: {}, sources: Object.fromEntries(shelves) },
      { files: glazeSheets(2) },
    );
    await node.operator.call("establish_trust", { partnerBrokerDID: "supplier", supportedProtocols: ["ActivityPub"] });
    return { size, host: new URL(node.url).host };
  },
  actions: [
    {
      name: "federate_context",
      input: { targetBrokerDID: "supplier", resourceURNs: ["*"], federationProtocol: "ActivityPub" },
      check: ({ resources }, { size }) => resources.length === size,
    },
    { name: "list_followers", as: "operator" },
  ],
  routes: [
    { title: "WebFinger", path: (_, { host }) => `/.well-known/webfinger?resource=acct:lab@${host}`, as: "anonymous" },
  ],
};
