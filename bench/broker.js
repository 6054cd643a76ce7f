// /context and /traverse beside a bare Hono echo; then a node with a long history beside a new one; then replay.
// The argument is the number of traces in that history: a million by default, and 0 for the first part alone.
import { join } from "node:path";
import { startNode } from "../dist/index.js";
import { compare, httpClient, load, report } from "./support/load.js";
import { startAmbit, startServer } from "./support/processes.js";

const TRACES = Number(process.argv[2] ?? 1_000_000);
const CONFIG = {
  roles: { observing: { allow: ["report", "flag", "summarize", "retrieve"] } },
  agents: Object.fromEntries(["busy", "quiet"].map((name) => [name, { type: "observer", roles: ["observing"] }])),
  broker: { contextSeconds: 3600 },
};
const parameters = { observationRef: "disk", findings: "It is 40% full." };

const checked = (request, path, body, expected) => async () => {
  const { status, text } = await request(path, body);
  if (status !== 200 || !text.includes(expected)) throw new Error(`${path} gave ${status}: ${text}`);
  return text;
};

async function callsOf(node, agent) {
  const request = httpClient(node.url, { authorization: `Bearer ${await node.token(agent)}` });
  const context = checked(request, "/context", "{}", '"@context"');
  const body = JSON.stringify({ contextId: JSON.parse(await context()).id, affordanceId: "report", parameters });
  return { body, context, traverse: checked(request, "/traverse", body, '{"success":true') };
}

/** Repeats a real traversal's entry, payload and record through the node's own committer, which is quicker than HTTP. */
async function lengthen({ folder, env }) {
  const { kernel, stop } = await startNode({ configFile: join(folder, "ambit.yaml"), env, port: 0 });
  const [entry] = await kernel.log.list({ agent: "busy", action: "report", limit: 1 });
  const payload = (await kernel.log.payloads([entry.index])).get(entry.index);
  const record = await kernel.store.db
    .selectFrom("broker_records")
    .selectAll()
    .where("id", "=", entry.id)
    .executeTakeFirst();
  for (let made = 0; made < TRACES; made += 2000) {
    const ids = Array.from(
      { length: 2000 },
      (_, at) => entry.id.slice(0, 24) + (made + at).toString(16).padStart(12, "0"),
    );
    await kernel.commit(async (tx) => {
      await tx.db
        .insertInto("broker_records")
        .values(ids.map((id) => ({ ...record, id })))
        .execute();
      for (const id of ids) tx.append({ ...entry, id, payload });
    });
  }
  await stop();
}

/** A node whose first hundred traces are those that the filtered page asks for. Give `root` to restart one. */
async function startBroker(root) {
  const node = await startAmbit(CONFIG, { root });
  if (!root) await load((await callsOf(node, "quiet")).traverse, { calls: 100 });
  const { token } = await node.operator.call("issue_token", { parent: "operator" });
  const request = httpClient(node.url, { authorization: `Bearer ${token}` });
  const page = checked(request, "/traces?agentDID=quiet&actionType=Report", undefined, '"count":100');
  return { node, page, ...(await callsOf(node, "busy")) };
}

async function timed(what, call) {
  const start = performance.now();
  await call();
  console.log(`${what}: ${Math.round(performance.now() - start)} ms`);
}

let old = await startBroker();
const server = await startServer((port) => [join(import.meta.dirname, "support/hono-echo.js"), port]);
const echo = checked(httpClient(server.url), "/echo", old.body, "report");
const rates = await compare({ echo, traverse: old.traverse, context: old.context }, { seconds: 1.5, warmUp: 1.5 });
report("/traverse of a record action", "calls/s", rates.traverse.rate, ["echo", rates.echo.rate], { atLeast: 0.333 });
report("/context", "calls/s", rates.context.rate, ["echo", rates.echo.rate], { atLeast: 0.167 });

if (TRACES > 0) {
  await old.node.stop();
  await lengthen(old.node);
  old = await startBroker(old.node.root);
  await timed("agent-summary over all of it", () => old.node.operator.call("named_query", { name: "agent-summary" }));
  const young = await startBroker();
  await load(young.traverse, { calls: 9800 });
  const query = "SELECT (COUNT(*) AS ?n) { ?trace prov:used/acg:affordance/acg:actionType ?type } GROUP BY ?type";
  await timed("SPARQL over 9,900 traces", () => young.node.operator.call("sparql_query", { query }));
  for (const name of ["traverse", "context"]) {
    const both = await compare({ old: old[name], young: young[name] }, { seconds: 1, warmUp: 1.5 });
    report(`/${name} after ${TRACES} traces`, "calls/s", both.old.rate, ["new node", both.young.rate], {
      atLeast: 0.9,
    });
  }
  const pages = await compare({ old: old.page, young: young.page }, { connections: 1, seconds: 0.3, warmUp: 0.3 });
  report("  a filtered /traces page", "ms", pages.old.p50, ["new node", pages.young.p50], { atMost: 2 });
}

const began = performance.now();
const { calls } = await old.node.operator.call("replay_history", {});
report(`replay of ${calls} calls`, "calls/s", (calls * 1000) / (performance.now() - began), ["wanted", 50_000], {
  atLeast: 1,
});
process.exit();
