import { once } from "node:events";
import { createServer } from "node:http";
import { onTestFinished } from "vitest";

/** Lets a handler fail to read a request whose sender was killed or cut off. Any other failure still fails the run. */
export const unlessAborted = (handler) => async (request, response) => {
  try {
    await handler(request, response);
  } catch (error) {
    if (!request.readableAborted) throw error;
  }
};

/** An HTTP server on loopback, closed when the test ends. `requests` lists what reached it. */
export async function serveHttp(handler) {
  const requests = [];
  const server = createServer(
    unlessAborted((request, response) => {
      requests.push(request);
      return handler(request, response);
    }),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => server.close().closeAllConnections();
  onTestFinished(close);
  const { port } = server.address();
  return { url: `http://127.0.0.1:${port}`, host: `127.0.0.1:${port}`, port, requests, close };
}

/**
 * A free port for a server that stops and comes back. It is below those that the system hands out, so no other test's
 * server takes it meanwhile, and each test process looks in a different place.
 */
export async function steadyPort() {
  for (let slot = process.pid; ; slot += 7919) {
    const port = 11_000 + (slot % 20_000);
    const probe = createServer().listen(port, "127.0.0.1");
    const [fault] = await once(probe, "listening").catch((error) => [error]);
    await once(probe.close(), "close");
    if (!fault) return port;
    if (fault.code !== "EADDRINUSE") throw fault;
  }
}
