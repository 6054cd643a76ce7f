// Questions to a peer's documents, and to a view of this node's records that hides a field.
import * as gcp from "../../dist/gcp.js";
import { glazeOf, glazeSheets, startPeers } from "../support/peers.js";

const stock = (count) =>
  Array.from({ length: count }, (_, n) => {
    const at = new Date(1.7e12 + n * 60_000).toISOString();
    return JSON.stringify({
      at,
      lot: `lot${n}`,
      glaze: glazeOf(n),
      kilos: n % 90,
      cost: n % 17,
      buyer: { email: `b${n}@example.org` },
    });
  }).join("\n");
const filters = [
  { field: "cost", operation: "exclude" },
  { field: "buyer.email", operation: "transform", value: "hidden" },
];
const envelope = (n) =>
  gcp.createEnvelope(
    gcp.createContextQuery(`q${n}`, gcp.createRequesterDescriptor("bench"), "knowledge:catalogue", "text", glazeOf(n)),
  );
const isFiltered = ({ result }) => result.length > 0 && result.every((record) => !("cost" in record));

export default {
  usual: 5000,
  unit: "records, with a document on the peer for each 50",
  project: ({ size }) => ({
    config: {
      sources: {
        stock: { kind: "log", path: "stock.jsonl", readers: ["owner"] },
        theirs: { kind: "peer", peer: "supplier", source: "glazes", readers: ["staff"] },
      },
      roles: { staff: { allow: ["@peers"] }, partner: {}, owner: {} },
      agents: { bench: { roles: ["staff"] } },
      contextQuery: { knowledge: { catalogue: { source: "stock", readableByRoles: ["staff"], filters } } },
    },
    files: { "stock.jsonl": stock(size) },
  }),
  async seed({ size, node }) {
    const sources = { glazes: { path: "docs", readers: ["partner"] } };
    await startPeers(node, ["supplier"], { sources }, { files: glazeSheets(size / 50) });
  },
  actions: [
    {
      title: "query a view: common word",
      name: "query_context",
      input: (n) => ({ targetNodeId: "catalogue", question: glazeOf(n) }),
      check: isFiltered,
    },
    {
      title: "query a view: one record",
      name: "query_context",
      input: { targetNodeId: "catalogue", question: "lot4321" },
      check: isFiltered,
    },
    { name: "discover_context", check: ({ exposedKnowledge }) => exposedKnowledge.length === 2 },
    {
      name: "query_peer_context",
      input: (n) => ({ question: glazeOf(n) }),
      check: ({ answers }) => answers[0].result.length > 0,
    },
    {
      title: "search a source on the peer",
      name: "search_sources",
      input: (n) => ({ query: glazeOf(n), source: "theirs" }),
      check: ({ results }) => results.length > 0,
    },
  ],
  routes: [{ title: "POST /api/gcp", path: "/api/gcp", body: envelope }],
};
