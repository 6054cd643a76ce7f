import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { WebSocketServer } from "ws";
import { unlessAborted } from "../../support/http.ts";

/**
 * The part that the chat stand-ins share: JSON over HTTP, WebSockets, and faults on demand.
 * `route` gives `[status, body, headers]`. `sent` lists what the node posted, as `{ room, text, raw }`.
 */
export async function standIn(route, onSocket) {
  const serve = async (request, response) => {
    const raw = await text(request);
    const isForm = request.headers["content-type"]?.includes("urlencoded");
    const body = isForm ? Object.fromEntries(new URLSearchParams(raw)) : raw && JSON.parse(raw);
    const url = new URL(request.url, service.url);
    const [status, answer, headers] = await route({
      method: request.method,
      path: decodeURIComponent(url.pathname),
      query: Object.fromEntries(url.searchParams),
      token: request.headers.authorization?.split(" ")[1],
      body,
    });
    response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(answer));
  };
  const server = createServer(unlessAborted(serve));
  const sockets = new WebSocketServer({ server }).on("connection", (socket) => onSocket(socket));
  await once(server.listen(0, "127.0.0.1"), "listening");
  let reads = 0;
  const service = {
    url: `http://127.0.0.1:${server.address().port}`,
    sent: [],
    /** When each try to post came. */
    tries: [],
    /** The next this many posts are told to wait a second. */
    limited: 0,
    /** While set, posts fail with 503. */
    failing: false,
    /** The refusal that a post gets now, if any. */
    fault(tooMany) {
      service.tries.push(Date.now());
      if (service.failing) return [503, {}];
      return service.limited > 0 && service.limited-- ? tooMany : undefined;
    },
    /** Once set, a read of history is told to wait after this many have been served. */
    readsAtOnce: Number.POSITIVE_INFINITY,
    limitsRead: () => ++reads % (service.readsAtOnce + 1) === 0,
    drop() {
      for (const socket of sockets.clients) socket.terminate();
      server.closeAllConnections();
    },
  };
  onTestFinished(() => {
    server.close();
    service.drop();
  });
  return service;
}
