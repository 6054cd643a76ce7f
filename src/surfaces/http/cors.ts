import type { IncomingMessage, ServerResponse } from "node:http";
import type { Config } from "../../kernel/config/load.ts";
import { serverSettings } from "../../kernel/config/server.ts";

/** What an MCP client needs. The console and the rest of the API are never shared with another site's page. */
const SHARED = /^\/(mcp$|oauth\/(register|token|revoke)$|\.well-known\/oauth-)/;

/** Lets a page at a listed origin read the answer. Gives `true` if the request was a preflight, which is now answered. */
export function shareAcrossOrigins(
  config: Config,
  path: string,
  request: IncomingMessage,
  response: ServerResponse,
): boolean {
  const { origin, "access-control-request-headers": wanted = "" } = request.headers;
  if (origin === undefined || !SHARED.test(path) || !config.read(serverSettings).server.allowedOrigins.includes(origin))
    return false;
  response.setHeader("access-control-allow-origin", origin);
  response.setHeader(
    "access-control-expose-headers",
    "www-authenticate, mcp-session-id, mcp-protocol-version, retry-after",
  );
  response.setHeader("vary", "origin");
  if (request.method !== "OPTIONS") return false;
  response
    .writeHead(204, {
      "access-control-allow-methods": "GET, POST, DELETE",
      "access-control-allow-headers": wanted,
      "access-control-max-age": "600",
    })
    .end();
  return true;
}
