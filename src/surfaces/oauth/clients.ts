import { z } from "zod";
import type { Kernel } from "../../kernel/feature.ts";
import { type JsonObject, parseJson } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";
import { network } from "../../services/network/index.ts";
import { parseAs, SCOPE, sign, verified } from "./protocol.ts";

export interface OAuthClient {
  /** The client's own claim. */
  readonly name: string;
  readonly redirects: readonly string[];
}

const MAX_ID_LENGTH = 3000;
const LOOPBACK = /^http:\/\/(127\.0\.0\.1|localhost|\[::1\])(?::\d+)?(?=[/?]|$)/;
/** What a browser would run or open itself, rather than hand to an application. */
const BROWSER_SCHEME = /^(https?|wss?|ftp|javascript|vbscript|data|blob|file|filesystem|about|view-source):$/;

/** RFC 8252: HTTPS, plain HTTP on loopback, or an application's own scheme. */
function isSafeRedirect(uri: string): boolean {
  if (!URL.canParse(uri) || /[#\s]/.test(uri)) return false;
  const { protocol, username, password } = new URL(uri);
  return !username && !password && (protocol === "https:" || LOOPBACK.test(uri) || !BROWSER_SCHEME.test(protocol));
}

const metadata = z.looseObject({
  client_name: z.string().optional(),
  redirect_uris: z.array(z.string()).min(1).max(20),
});

function clientOf(document: unknown): OAuthClient {
  const { client_name, redirect_uris } = parseAs("invalid_client_metadata", metadata, document);
  if (!redirect_uris.every(isSafeRedirect)) {
    const message = "A redirect URI is https, http on loopback or an application's own scheme, and has no fragment.";
    throw new AmbitError("invalid_redirect_uri", message);
  }
  return { name: clip(client_name || "Unnamed client", 100), redirects: redirect_uris };
}

/** RFC 7591. Every client is public, whatever it asked to be. */
export function register({ keys, now }: Kernel, document: unknown): JsonObject {
  const client = clientOf(document);
  const id = sign(keys, "client", client);
  if (id.length > MAX_ID_LENGTH)
    throw new AmbitError("invalid_client_metadata", "The name and redirect URIs come to over 2,000 characters.");
  return {
    client_id: id,
    client_id_issued_at: Math.floor(now() / 1000),
    client_name: client.name,
    redirect_uris: client.redirects,
    token_endpoint_auth_method: "none",
    grant_types: ["authorization_code", "refresh_token"],
    response_types: ["code"],
    scope: SCOPE,
  };
}

export const clientId = z.string().max(MAX_ID_LENGTH);

export const isDocumentId = (id: string): boolean => /^https:\/\/[^/@#]+\/[^#]+$/.test(id) && URL.canParse(id);

async function fetchClient(kernel: Kernel, id: string): Promise<OAuthClient> {
  const limits = { maxBytes: 16_384, timeoutMs: 10_000, redirects: 0, headers: { accept: "application/json" } };
  const { status, body } = await kernel.use(network).request(id, limits);
  const document = status === 200 ? parseJson(body.toString(), kernel.config.limits.jsonDepth) : undefined;
  if ((document as JsonObject | undefined)?.client_id === id) return clientOf(document);
  throw new AmbitError("invalid_client", "The client's id does not lead to a metadata document with that same id.");
}

/** The client, provided that the redirect URI is one of its own. On loopback the port may differ (RFC 8252 §7.3). */
export async function clientFor(kernel: Kernel, id: string, redirect: string): Promise<OAuthClient> {
  const client = isDocumentId(id) ? await fetchClient(kernel, id) : verified<OAuthClient>(kernel.keys, "client", id);
  if (!client) throw new AmbitError("invalid_client", "This client is not registered here. Register it again.");
  const anyPort = (uri: string): string => uri.replace(LOOPBACK, "http://$1");
  if (isSafeRedirect(redirect) && client.redirects.map(anyPort).includes(anyPort(redirect))) return client;
  throw new AmbitError("invalid_request", "The redirect_uri is not one that this client registered.");
}
