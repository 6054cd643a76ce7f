import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import type { Endpoint, Kernel } from "../../kernel/feature.ts";
import type { Routes } from "../../kernel/routes.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { shareAcrossOrigins } from "./cors.ts";
import { addressUsed, authenticate, bearerOf, checkSite, NO_TOKEN } from "./guards.ts";
import { problemReply } from "./problems.ts";

const DEFAULT_PORT = 8797;

const pathOf = ({ url = "" }: IncomingMessage): string => url.split("?", 1)[0] ?? "";

/** The one port. Requests that come before `ready` wait for it; only `/health` and `/live` answer at once. */
export function createHttpServer(kernel: Kernel, app: Routes, ready: Promise<void>): Server {
  const endpoints = new Map(kernel.parts.flatMap((part) => Object.entries(part.endpoints ?? {})));
  const upgrades = new Map(kernel.parts.flatMap((part) => Object.entries(part.upgrades ?? {})));
  const viaApp = getRequestListener(app.fetch);
  let isReady = false;
  void ready.then(() => {
    isReady = true;
  });

  const viaEndpoint = async (
    endpoint: Endpoint,
    path: string,
    request: IncomingMessage,
    response: ServerResponse,
  ): Promise<void> => {
    try {
      checkSite(kernel.config, request.headers.host, request.headers.origin);
      const as = bearerOf(request.headers.authorization) ?? NO_TOKEN;
      await endpoint(request, response, as, await authenticate(kernel, as, path));
    } catch (error) {
      const { status, headers, body } = problemReply(kernel, error);
      // RFC 9728: this is how an MCP client finds the OAuth server.
      if (status === 401 && path === "/mcp") {
        const metadata = `${addressUsed(kernel, request.headers.host)}/.well-known/oauth-protected-resource/mcp`;
        headers["www-authenticate"] = `Bearer resource_metadata="${metadata}"`;
      }
      if (response.headersSent) response.destroy();
      else response.writeHead(status, headers).end(body);
    }
  };

  const handle = (request: IncomingMessage, response: ServerResponse): void => {
    const path = pathOf(request);
    const endpoint = endpoints.get(path);
    if (path === "/health" || path === "/live") {
      const working = kernel.committer.workingSince === undefined ? "store unavailable" : "healthy";
      const status = !isReady ? "starting" : kernel.gate.closed ? "stopping" : working;
      const body = JSON.stringify({ status, timestamp: new Date(kernel.now()).toISOString() });
      response
        .writeHead(status === "healthy" || path === "/live" ? 200 : 503, { "content-type": "application/json" })
        .end(body);
    } else if (!isReady) void ready.then(() => handle(request, response));
    else if (!shareAcrossOrigins(kernel.config, path, request, response))
      void (endpoint ? viaEndpoint(endpoint, path, request, response) : viaApp(request, response));
  };

  // Clients keep idle connections for about a minute. Closing sooner would race with their next request.
  return createServer({ keepAliveTimeout: 75_000 }, handle).on("upgrade", (request, socket, head) => {
    socket.on("error", () => socket.destroy());
    try {
      checkSite(kernel.config, request.headers.host, request.headers.origin);
      const upgrade = upgrades.get(pathOf(request));
      if (!upgrade) throw new AmbitError("not_found", "There is no such route.");
      void ready.then(() => upgrade(request, socket, head));
    } catch (error) {
      socket.end(`HTTP/1.1 ${problemReply(kernel, error).status} Refused\r\nconnection: close\r\n\r\n`);
    }
  });
}

/** Gives the node's URL. With no port asked for, a busy default gives way to a free one. */
export async function listen(server: Server, host: string, port: number | undefined): Promise<string> {
  try {
    await once(server.listen(port ?? DEFAULT_PORT, host), "listening");
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    if (code === "EADDRINUSE" && port === undefined) return listen(server, host, 0);
    throw new AmbitError(
      "cannot_listen",
      `Cannot listen on ${host}:${port ?? DEFAULT_PORT} (${code}). Choose another with --port.`,
      { cause },
    );
  }
  const { address, family, port: bound } = server.address() as AddressInfo;
  const local = address === "0.0.0.0" || address === "::" ? "127.0.0.1" : family === "IPv6" ? `[${address}]` : address;
  return `http://${local}:${bound}`;
}
