import { once } from "node:events";
import { expect, onTestFinished } from "vitest";
import { WebSocket } from "ws";

export const PATIENCE = { timeout: 20_000, interval: 25 };

export const config = {
  sources: { strategy: { path: "strategy", readers: ["leads"], labels: ["confidential"] } },
  roles: { staff: { allow: ["@graphs"] }, leads: { inherits: ["staff"] } },
  agents: { ann: { roles: ["staff"] }, bob: { roles: ["staff"] }, lead: { roles: ["leads"] } },
  approvals: { holdSeconds: 0 },
};
export const files = { "strategy/plan.md": "# Plan\n\nBuy the rival.\n" };

export const edit = (client, id, ...edits) => client.call("edit_graph", { id, edits });
export const addNode = (id, data = {}) => ({ op: "add_node", id, type: "Idea", data });
export const addEdge = (id, sourceId, targetId) => ({ op: "add_edge", id, type: "needs", sourceId, targetId });
export const setData = (id, data) => ({ op: "update_node", id, data });
export const contentOf = async (client, id) => (await client.call("read_graph", { id })).graph;

/** An open socket. `frames` is all that it has received, and `ask` gives the first reply to a frame. */
export async function openSocket(node, token) {
  const socket = new WebSocket(`${node.url.replace("http", "ws")}/ws`);
  onTestFinished(() => socket.terminate());
  const frames = [];
  socket.on("message", (data) => frames.push(JSON.parse(data)));
  await once(socket, "open");
  const next = async (matches) => {
    await expect.poll(() => frames.some(matches), PATIENCE).toBe(true);
    return frames.find(matches);
  };
  let count = 0;
  const ask = (type, payload) => {
    const id = `frame-${++count}`;
    socket.send(JSON.stringify({ type, id, payload }));
    return next((frame) => frame.id === id);
  };
  if (token) expect((await ask("auth", { brokerId: "did:example:any", token })).type).toBe("auth_success");
  return Object.assign(socket, { frames, next, ask, of: (type) => frames.filter((frame) => frame.type === type) });
}
