import type { Server, ServerResponse } from "node:http";
import { Server as Listener } from "node:net";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { Slots } from "../platform/slots.ts";

/** With no request for this long, a proxy is taken to have turned to the other replicas. */
const QUIET_MS = 250;
const MOST_MS = 2000;

function lastOnItsConnection(response: ServerResponse): void {
  if (!response.headersSent) response.setHeader("connection", "close");
  else response.once("finish", () => response.req.socket.end());
}

/**
 * Gives the function that sends a replica's callers elsewhere, before it refuses anything. A proxy takes a refused
 * connection to another replica, but cannot repeat a POST that it has sent. So the port closes first, and each
 * connection that is open is served once more and then ended.
 */
export function drainOf(server: Server): (graceMs: number) => Promise<void> {
  const answering = new Slots<ServerResponse>();
  server.prependListener("request", (_, response) => response.on("close", answering.add(response)));
  return async (graceMs) => {
    // The HTTP server's own `close` would also cut idle connections, on which a request may be on its way.
    Listener.prototype.close.call(server);
    for (const response of answering.values()) lastOnItsConnection(response);
    let heard = true;
    server.prependListener("request", (_, response) => {
      heard = true;
      lastOnItsConnection(response);
    });
    const uploading = (): boolean => answering.values().some(({ req }) => !req.complete);
    for (let left = Math.min(graceMs, MOST_MS); left > 0 && (heard || uploading()); left -= QUIET_MS) {
      heard = false;
      await sleep(QUIET_MS);
      // After a stall, timers fire before the requests that came meanwhile are read.
      await nextTurn();
    }
    server.closeIdleConnections();
  };
}
