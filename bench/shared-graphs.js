// How soon an edit reaches 50 subscribers, then a large graph: `npm run bench -- shared-graphs [NODES]`.
import { once } from "node:events";
import { join } from "node:path";
import { WebSocket } from "ws";
import { median, report } from "./support/load.js";
import { ROOT, scratchFolder, startAmbit, startServer } from "./support/processes.js";

const [SUBSCRIBERS, TURNS, EDITS] = [50, 7, 250];
const size = Number(process.argv[2] ?? 20_000);
const config = { roles: { staff: { allow: ["@graphs"] } }, agents: { editor: { roles: ["staff"] } } };
let node = await startAmbit(config);
const edit = (id, edits) => node.operator.call("edit_graph", { id, edits });

const { id: contextId } = await node.operator.call("create_graph", { name: "Live" });
await node.operator.call("share_graph", { id: contextId, brokerId: "editor", level: "write" });
await edit(contextId, [{ op: "add_node", id: "a", type: "Idea", data: { label: "" } }]);

async function ambitSocket(subscribes) {
  const token = await node.token("editor");
  const socket = new WebSocket(`${node.url.replace("http", "ws")}/ws`);
  await once(socket, "message");
  const frames = [["auth", { token }], ...(subscribes ? [["subscribe", { channel: "context", contextId }]] : [])];
  for (const [type, payload] of frames) {
    socket.send(JSON.stringify({ type, payload }));
    await once(socket, "message");
  }
  return socket;
}

let lastFrame = "";

/** Gives a function that sends one frame, and the time until the last subscriber has its label. */
async function audience(open, frameFor) {
  const writer = await open(false);
  let [label, left, done] = ["", 0, () => {}];
  for (let n = 0; n < SUBSCRIBERS; n++) {
    (await open(true)).on("message", (data) => {
      if (!data.includes(label) || --left > 0) return;
      lastFrame = data;
      done();
    });
  }
  return async (n) => {
    [label, left] = [`"label-${n}"`, SUBSCRIBERS];
    const [frame, began] = [frameFor(`label-${n}`), performance.now()];
    await new Promise((resolve) => {
      done = resolve;
      writer.send(frame);
    });
    return performance.now() - began;
  };
}

/** It sends the same bytes that Ambit's subscribers get. */
async function bareAudience(...args) {
  const { url } = await startServer((port) => [join(ROOT, "bench/support/bare-broadcast.js"), port, ...args]);
  const open = async () => {
    const socket = new WebSocket(url.replace("http", "ws"));
    await once(socket, "open");
    return socket;
  };
  return audience(open, (label) => String(lastFrame).replaceAll(/label-\d+/g, label));
}

const change = (label) => ({ type: "update", targetType: "node", targetId: "a", newValue: { label } });
const contenders = {
  ambit: await audience(ambitSocket, (label) =>
    JSON.stringify({ type: "context_change", payload: { contextId, change: change(label) } }),
  ),
  bare: await bareAudience(),
  committing: await bareAudience(join(scratchFolder(), "updates.db")),
};
const turns = { ambit: [], bare: [], committing: [] };
for (let turn = 0; turn < TURNS; turn++) {
  for (const [name, time] of Object.entries(contenders)) {
    const times = [];
    for (let n = 0; n < EDITS; n++) times.push(await time(turn * EDITS + n));
    turns[name].push(median(times) * 1000);
  }
}
const [ours, broadcast, committing] = Object.values(turns).map(median);
console.log(`A bare broadcast with no commit: ${broadcast.toFixed(0)} µs`);
report(`An edit reaches ${SUBSCRIBERS} subscribers`, "µs", ours, ["bare broadcast after one commit", committing], {
  atMost: 2,
});

async function timed(what, work) {
  const began = performance.now();
  await work();
  console.log(`${what.padEnd(44)}${(performance.now() - began).toFixed(1).padStart(9)} ms`);
}

/** As `timed`, and also how long it keeps the node's other calls waiting. */
async function besideEdits({ operator }, what, work) {
  const { id } = await operator.call("create_graph", { name: "Other" });
  const other = () => operator.call("edit_graph", { id, edits: [{ op: "add_node", type: "Idea" }] });
  await other();
  let [done, longest] = [false, 0];
  const working = timed(what, work).then(() => {
    done = true;
  });
  while (!done) {
    const began = performance.now();
    await other();
    longest = Math.max(longest, performance.now() - began);
  }
  await working;
  console.log(`${"  longest wait of another graph's edit".padEnd(44)}${longest.toFixed(1).padStart(9)} ms`);
}

const { id } = await node.operator.call("create_graph", { name: "Large" });
const editOne = () => edit(id, [{ op: "update_node", id: "n1", data: { done: true } }]);
await timed(`add ${size} nodes and as many edges`, async () => {
  for (let from = 0; from < size; from += 500) {
    const pairs = Array.from({ length: 500 }, (_, n) => [
      { op: "add_node", id: `n${from + n}`, type: "Idea", data: { label: `Idea number ${from + n}` } },
      { op: "add_edge", type: "follows", sourceId: `n${from + n}`, targetId: `n${(from + n) >> 1}` },
    ]);
    await edit(id, pairs.flat());
  }
});
await timed("edit one, 100 times", async () => {
  for (let n = 0; n < 100; n++) await editOne();
});
await timed("read one with its neighbours", () => node.operator.call("read_graph", { id, around: "n1" }));
await timed("read all", () => node.operator.call("read_graph", { id }));
const search = () => node.operator.call("search_sources", { query: "number 77", source: "graphs" });
await besideEdits(node, "search", search);
await timed("search again", search);
await edit(id, [{ op: "update_node", id: "n77", data: { label: "Renamed" } }]);
await timed("search after an edit", search);
const replica = await startAmbit(config);
const { invitation } = await node.operator.call("invite_peer", { name: "replica", url: replica.url });
await replica.operator.call("add_peer", { name: "home", invitation });
await node.operator.call("share_graph", { id, brokerId: "replica", level: "read" });
await besideEdits(replica, "first sync of a replica", () => replica.operator.call("join_graph", { id, peer: "home" }));
await node.stop();
node = await startAmbit(config, { root: node.root });
await besideEdits(node, "first edit after a restart", editOne);
process.exit();
