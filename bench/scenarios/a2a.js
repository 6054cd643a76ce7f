// This node as an A2A server with a day's tasks behind it, and as the client of another.
import assert from "node:assert";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { httpClient, load } from "../support/load.js";
import { glazeOf, glazeSheets, startPeers } from "../support/peers.js";

const PATH = "/a2a/jsonrpc";
const LIBRARY = {
  sources: { glazes: { path: "docs", readers: ["staff"] } },
  roles: { staff: { allow: ["@a2a"] }, partner: {} },
  agents: { bench: { roles: ["staff"] } },
};
const rpc = (method, params) => ({ jsonrpc: "2.0", id: 1, method, params });
const question = (n) =>
  rpc("SendMessage", { message: { messageId: `m${n}`, role: "ROLE_USER", parts: [{ text: glazeOf(n) }] } });

export default {
  usual: 200,
  unit: "earlier tasks",
  project: () => ({ config: LIBRARY, files: glazeSheets(50) }),
  async seed({ size, node }) {
    const [far] = await startPeers(node, ["far"], LIBRARY, { files: glazeSheets(50) });
    const headers = { Authorization: `Bearer ${await far.token("bench")}` };
    const a2aAgents = { far: { url: far.url, headers, labels: [] } };
    writeFileSync(join(node.folder, "ambit.yaml"), JSON.stringify({ name: "bench", ...LIBRARY, a2aAgents }));
    await node.operator.call("apply_config");
    const request = httpClient(node.url, { authorization: `Bearer ${await node.token("bench")}` });
    await load(async (n) => assert.match((await request(PATH, question(n))).text, /TASK_STATE_COMPLETED/), {
      calls: size,
    });
  },
  actions: [{ name: "a2a__far", input: (n) => ({ text: glazeOf(n) }), check: ({ state }) => state === "completed" }],
  routes: [
    { path: "/.well-known/agent-card.json" },
    { title: "SendMessage", path: PATH, body: question },
    { title: "ListTasks", path: PATH, body: rpc("ListTasks", {}) },
  ],
};
