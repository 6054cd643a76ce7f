/** What a peer's address may be. */
import { isIP } from "node:net";
import { z } from "zod";
import { mayConnect, parseAllowance } from "../../platform/network/addresses.ts";

/** Names that the public DNS does not resolve: one label alone, or below a suffix that is set aside. */
const LOCAL_NAME = /^[^.]+$|\.(localhost|local|internal|home\.arpa|test|corp|lan|svc)\.?$/;

/** Whether the URL's own text shows that it is private, and `allow` does not list it. Nothing is looked up. */
export function isPrivateUrl(url: string, allow: readonly string[] = []): boolean {
  const { hostname, port, protocol } = new URL(url);
  const host = hostname.replace(/^\[|\]$/g, "");
  const address = host === "localhost" ? "127.0.0.1" : host;
  if (!isIP(address)) return false;
  const destination = { host, address, port: Number(port) || (protocol === "https:" ? 443 : 80) };
  return !mayConnect(
    destination,
    allow.flatMap((entry) => parseAllowance(entry) ?? []),
  );
}

function isSafeToSend(url: string): boolean {
  if (!URL.canParse(url)) return true;
  const { protocol, hostname } = new URL(url);
  return protocol !== "http:" || isPrivateUrl(url) || (!hostname.startsWith("[") && LOCAL_NAME.test(hostname));
}

/** Tokens, questions and answers travel as they are, so across the internet they need TLS. */
export const remoteUrl = z
  .url({ protocol: /^https?$/, error: "Give a URL such as https://node.example.org" })
  .max(2000)
  .refine(isSafeToSend, "Use https. Plain http is only for private addresses, and names such as node.internal");

export const peerUrl = remoteUrl
  .refine((url) => !/[@?#\s]/.test(url), "Give the node's address alone, with no login, query or fragment")
  .overwrite((url) => url.replace(/\/+$/, ""));
