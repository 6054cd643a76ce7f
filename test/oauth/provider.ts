import { text } from "node:stream/consumers";
import Provider from "oidc-provider";
import { serveHttp } from "../support/http.ts";

/** An MCP server with one tool, behind a real OAuth provider that rotates refresh tokens and punishes their reuse. */
export async function protectedServer({ clients } = {}) {
  const state = { refreshes: 0, sessions: 0, down: false, refuse: false, seen: new Set(), expired: new Set() };
  const issuer = await serveHttp(async (request, response) => {
    if (state.down) return response.writeHead(503).end();
    if (!request.url.startsWith("/interaction/")) return provider.callback()(request, response);
    const { params } = await provider.interactionDetails(request, response);
    const grant = new provider.Grant({ accountId: "someone", clientId: params.client_id });
    grant.addOIDCScope("offline_access tools");
    grant.addResourceScope(url, "tools");
    const result = { login: { accountId: "someone" }, consent: { grantId: await grant.save() } };
    await provider.interactionFinished(request, response, state.refuse ? { error: "access_denied" } : result);
  });
  const server = await serveHttp(async (request, response) => {
    const json = (body, headers) =>
      response.writeHead(200, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
    if (request.url === "/about")
      return json({ resource: url, authorization_servers: [state.named ?? issuer.url], scopes_supported: ["tools"] });
    const token = request.headers.authorization?.slice("Bearer ".length) ?? "";
    if (state.expired.has(token) || (await provider.AccessToken.find(token))?.aud !== url)
      return response.writeHead(401, { "www-authenticate": `Bearer resource_metadata="${server.url}/about"` }).end();
    if (request.method !== "POST") return response.writeHead(405).end();
    state.seen.add(token);
    const { id, method } = JSON.parse(await text(request));
    if (id === undefined) return response.writeHead(202).end();
    if (method === "initialize") state.sessions++;
    const result = {
      initialize: {
        protocolVersion: "2025-11-25",
        capabilities: { tools: {} },
        serverInfo: { name: "tracker", version: "1" },
      },
      "tools/list": { tools: [{ name: "token", inputSchema: { type: "object" } }] },
      "tools/call": { content: [{ type: "text", text: token }] },
    }[method];
    json({ jsonrpc: "2.0", id, ...(result ? { result } : { error: { code: -32601, message: "Unknown method" } }) });
  });
  const url = `${server.url}/mcp`;
  const provider = new Provider(issuer.url, {
    clients,
    scopes: ["offline_access", "tools"],
    cookies: { keys: ["made-up"] },
    rotateRefreshToken: true,
    issueRefreshToken: () => true,
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    ttl: { AccessToken: 600, RefreshToken: 600, Grant: 600, Interaction: 600, Session: 600 },
    features: {
      devInteractions: { enabled: false },
      registration: { enabled: !clients },
      resourceIndicators: { getResourceServerInfo: (_, audience) => ({ scope: "tools", audience }) },
    },
  });
  provider.on("grant.success", ({ oidc }) => {
    state.grant = oidc.entities.Grant;
    if (oidc.params.grant_type === "refresh_token") state.refreshes++;
  });
  const expireTokens = () => {
    state.expired = new Set(state.seen);
  };
  return Object.assign(state, { url, issuer: issuer.url, expireTokens });
}

/** Follows redirects with cookies, as the person's browser would. Gives the last response. */
export async function visit(url, cookies = new Map()) {
  const response = await fetch(url, { redirect: "manual", headers: { cookie: [...cookies.values()].join("; ") } });
  for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
  const next = response.headers.get("location");
  return next ? visit(new URL(next, url), cookies) : response;
}
