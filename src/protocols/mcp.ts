/** The few facts of MCP's wire format that Ambit's own fast paths need. Everything else is left to the SDK. */
import { hash } from "node:crypto";
import { isObject, type JsonObject } from "./json.ts";

export const MODERN_REVISION = "2026-07-28";

export const META = {
  version: "io.modelcontextprotocol/protocolVersion",
  capabilities: "io.modelcontextprotocol/clientCapabilities",
  clientInfo: "io.modelcontextprotocol/clientInfo",
  serverInfo: "io.modelcontextprotocol/serverInfo",
  logLevel: "io.modelcontextprotocol/logLevel",
} as const;

export type RequestId = string | number;

/** Any JSON-RPC message. Only its being an object has been checked. */
export interface Message {
  readonly jsonrpc?: unknown;
  readonly id?: RequestId;
  readonly method?: string;
  readonly params?: JsonObject;
  readonly result?: JsonObject;
  readonly error?: { readonly code?: number; readonly message?: string; readonly data?: unknown };
}

export function metaOf({ params }: Message): JsonObject | undefined {
  return isObject(params?._meta) ? params._meta : undefined;
}

/** The capability that a client needs for each request that a server can put to it. */
export const CAPABILITY_FOR: Readonly<Record<string, string>> = {
  "elicitation/create": "elicitation",
  "sampling/createMessage": "sampling",
};

/** SEP-2243: a value that a header cannot carry as it is goes in Base64. */
export function headerValue(value: string): string {
  const plain = /^[!-~]([ -~]*[!-~])?$/.test(value) && !value.startsWith("=?base64?");
  return plain ? value : `=?base64?${Buffer.from(value).toString("base64")}?=`;
}

/** The headers that repeat a 2026 request's body. None for a 2025 message. */
export function modernHeaders(message: Message): Record<string, string> | undefined {
  const version = metaOf(message)?.[META.version];
  if (typeof version !== "string" || typeof message.method !== "string") return undefined;
  const name = message.params?.name ?? message.params?.uri;
  const headers = { "mcp-protocol-version": headerValue(version), "mcp-method": headerValue(message.method) };
  return typeof name === "string" ? { ...headers, "mcp-name": headerValue(name) } : headers;
}

/** Model APIs allow 64 characters, and a client puts `mcp__ambit__` in front. */
const LONGEST_SHOWN_NAME = 52;

/** The name that MCP clients see. It depends on the full name alone, so it is the same on every start. */
export function shownName(name: string): string {
  if (name.length <= LONGEST_SHOWN_NAME && /^[\w-]+$/.test(name)) return name;
  const safe = name.replace(/[^\w-]/g, "_");
  const readable = safe.length <= 43 ? safe : `${safe.slice(0, 14)}_${safe.slice(-28)}`;
  return `${readable}_${hash("sha256", name).slice(0, 8)}`;
}

const END_BYTES = 100;
const ID_FIRST = /^\{\s*(?:"jsonrpc":\s*"2\.0",\s*)?"id":\s*(\d+)\s*,/;
const ID_LAST = /[,{]\s*"id":\s*(\d+)\s*(?:,\s*"jsonrpc":\s*"2\.0"\s*)?\}\s*$/;

/**
 * Splits a stream into lines, in time linear in its length. A line over the limit is dropped, and `overflow` is given
 * the numeric id of its message, if either end shows one.
 */
export function lineSplitter(
  maxBytes: number,
  line: (text: string) => void,
  overflow: (id: number | undefined) => void,
): (chunk: Buffer) => void {
  let parts: Buffer[] = [];
  let size = 0;
  const add = (part: Buffer): void => {
    parts.push(part);
    size += part.length;
    if (size <= maxBytes) return;
    const all = Buffer.concat(parts);
    if (all.length > 2 * END_BYTES) parts = [Buffer.concat([all.subarray(0, END_BYTES), all.subarray(-END_BYTES)])];
  };
  const finish = (): void => {
    const [text, fits] = [Buffer.concat(parts).toString(), size <= maxBytes];
    [parts, size] = [[], 0];
    const id = fits ? undefined : (ID_FIRST.exec(text) ?? ID_LAST.exec(text))?.[1];
    if (fits) line(text);
    else overflow(id === undefined ? undefined : Number(id));
  };
  return (chunk) => {
    let start = 0;
    for (let end = chunk.indexOf(10); end !== -1; start = end + 1, end = chunk.indexOf(10, start)) {
      if (size === 0 && end - start <= maxBytes) line(chunk.toString("utf8", start, end));
      else {
        add(chunk.subarray(start, end));
        finish();
      }
    }
    if (start < chunk.length) add(chunk.subarray(start));
  };
}
