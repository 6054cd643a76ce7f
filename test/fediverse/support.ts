import { buffer } from "node:stream/consumers";
import { serveHttp } from "../support/http.ts";

/** Every message of every conversation, with its thread's title. */
export async function conversations(node) {
  const threads = await node.operator.call("list_threads", { kind: "conversation" });
  const read = await Promise.all(threads.map(({ id }) => node.operator.call("read_thread", { id })));
  return read.flatMap(({ title, messages }) => messages.map((message) => ({ ...message, title })));
}

export const finding = async (node, subject) =>
  (await node.operator.call("doctor")).find((each) => each.subject === subject);

/** Passes requests on to `relay.target`, and keeps each one's path and body. While `relay.down`, it answers 503. */
export async function startRelay() {
  const relay = { seen: [], down: false };
  const { url } = await serveHttp(async (request, response) => {
    const { url: path, method, headers } = request;
    const body = await buffer(request);
    relay.seen.push({ path, body: body.toString() });
    if (relay.down) return response.writeHead(503).end();
    try {
      const passed = await fetch(relay.target + path, { method, headers, body: method === "GET" ? undefined : body });
      const answer = Buffer.from(await passed.arrayBuffer());
      response.writeHead(passed.status).end(answer);
    } catch {
      // The target was stopped meanwhile, as at the end of a test.
      response.writeHead(502).end();
    }
  });
  return Object.assign(relay, { url });
}
