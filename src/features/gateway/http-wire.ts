import { StringDecoder } from "node:string_decoder";
import { SSEClientTransport, SseError, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { createParser } from "eventsource-parser";
import { type Dispatcher, Pool } from "undici";
import { waitAtMost } from "../../platform/waiting.ts";
import { roundedIntegers } from "../../protocols/long-integers.ts";
import { modernHeaders, type RequestId } from "../../protocols/mcp.ts";
import { clip } from "../../protocols/text.ts";
import { parseMessage } from "./message.ts";
import { expand, expandAll, sendThrough, type Target, type Wire, WireError, type WireEvents } from "./wire.ts";

/** Failures that come before any byte of the request has left. */
const NOT_SENT = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|EHOSTUNREACH|ENETUNREACH|UND_ERR_CONNECT_TIMEOUT)$/;
const MAX_REDIRECTS = 5;

/** Takes the bytes of an event stream, and gives each event's data. */
function eventReader(onData: (data: string) => void): (chunk: Uint8Array) => void {
  const decoder = new StringDecoder();
  const parser = createParser({ onEvent: ({ data }) => onData(data) });
  return (chunk) => parser.feed(decoder.write(chunk));
}

/** Reads the answer to one POST, which is JSON or an event stream. */
class Exchange implements Dispatcher.DispatchHandler {
  readonly #id: RequestId;
  readonly #events: WireEvents;
  readonly #maxBytes: number;
  readonly #chunks: Buffer[] = [];
  #status = 0;
  #location: unknown;
  #size = 0;
  #stream: ((chunk: Buffer) => void) | undefined;
  #controller: Dispatcher.DispatchController | undefined;
  #over = false;
  /** Takes over a request that the server answers with 401. */
  onUnauthorized: (() => void) | undefined;
  /** Offered a request that the server redirects. Says whether it has taken it over. */
  onRedirect: ((location: string) => boolean) | undefined;

  constructor(id: RequestId, events: WireEvents, maxBytes: number) {
    this.#id = id;
    this.#events = events;
    this.#maxBytes = maxBytes;
  }

  drop(): void {
    this.#over = true;
    this.#controller?.abort(new Error("Cancelled."));
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.#controller = controller;
    if (this.#over) this.drop();
  }

  onResponseStart(_: unknown, status: number, headers: Record<string, unknown>): void {
    this.#status = status;
    this.#location = headers.location;
    if (!String(headers["content-type"]).startsWith("text/event-stream")) return;
    this.#stream = eventReader((data) => this.#receive(data));
  }

  onResponseData(controller: Dispatcher.DispatchController, chunk: Buffer): void {
    this.#size += chunk.length;
    if (this.#size > this.#maxBytes)
      controller.abort(new Error("Its answer is over the size limit (limits.messageMegabytes)."));
    else if (this.#stream) this.#stream(chunk);
    else this.#chunks.push(chunk);
  }

  onResponseEnd(): void {
    const body = Buffer.concat(this.#chunks).toString();
    const status = this.#status;
    if (status === 401 && this.onUnauthorized) {
      this.onUnauthorized();
      return;
    }
    if ((status === 307 || status === 308) && this.onRedirect?.(String(this.#location))) return;
    // The specification says 404 for a session that has gone. Many servers say 400.
    const sessionGone = (status === 404 || status === 400) && /session|not initialized|^$/i.test(body);
    if (!sessionGone) this.#receive(body);
    if (this.#over) return;
    const turnedAway = sessionGone || status === 401 || status === 404;
    this.#events.failed(
      this.#id,
      new WireError(`It answered HTTP ${status} with no result. ${clip(body, 200)}`.trim(), !turnedAway),
    );
    if (turnedAway) this.#events.lost(`It answered HTTP ${status}.`);
  }

  onResponseError(_: unknown, error: NodeJS.ErrnoException): void {
    if (this.#over) return;
    const delivered = !NOT_SENT.test(error.code ?? "");
    this.#events.failed(this.#id, new WireError(error.message, delivered));
    if (!delivered) this.#events.lost(error.message);
  }

  #receive(text: string): void {
    const message = parseMessage(text);
    if (!message) return;
    this.#size = 0;
    this.#over ||= message.id === this.#id && message.method === undefined;
    this.#events.message(message, this.#id);
  }
}

/** A server with an `Authorization` header of its own has no login. `options` are for the SDK's transports. */
function addressOf(target: Target) {
  const text = expand(target, target.settings.url ?? "");
  const given = Object.fromEntries(new Headers(expandAll(target, target.settings.headers)));
  const login = given.authorization ? undefined : target.loginAt?.(text);
  let sent: string | undefined;
  const authProvider = login && { token: async () => (sent = login.token), onUnauthorized: () => login.renew(sent) };
  return { url: new URL(text), given, login, options: { requestInit: { headers: given }, authProvider } };
}

/** Streamable HTTP. The address is the operator's own choice, so it may be a private one. */
export function httpWire(target: Target, events: WireEvents): Wire {
  const { url, given, login, options } = addressOf(target);
  const transport = new StreamableHTTPClientTransport(url, options);
  const pool = new Pool(url.origin, { headersTimeout: 0, bodyTimeout: 0 });
  let path = url.pathname + url.search;
  const fixed = { ...given, "content-type": "application/json", accept: "application/json, text/event-stream" };
  return {
    transport,
    send(message, extra) {
      if (message.id === undefined || !message.method) return sendThrough(transport, events, message);
      const session = { "mcp-session-id": transport.sessionId, "mcp-protocol-version": transport.protocolVersion };
      const headers = { ...fixed, ...(modernHeaders(message) ?? session), ...extra };
      const { id } = message;
      let exchange: Exchange | undefined;
      const post = (mayRenew: boolean, redirects: number): Exchange => {
        const [started, token, from] = [new Exchange(id, events, target.maxBytes), login?.token, path];
        // A request that was refused did nothing, so it goes again in the same session once the token is renewed.
        if (login && mayRenew)
          started.onUnauthorized = () =>
            login.renew(token).then(
              () => {
                exchange &&= post(false, redirects);
              },
              (error: Error) => events.failed(id, new WireError(error.message, false)),
            );
        // Many servers send /mcp on to /mcp/. The headers hold secrets, so they never follow to another origin.
        started.onRedirect = (location) => {
          const next = URL.parse(location, url.origin + from);
          if (next?.origin !== url.origin || redirects >= MAX_REDIRECTS) return false;
          path = next.pathname + next.search;
          exchange &&= post(mayRenew, redirects + 1);
          return true;
        };
        const sent = token ? { ...headers, authorization: `Bearer ${token}` } : headers;
        pool.dispatch({ path, method: "POST", headers: sent, body: JSON.stringify(message) }, started);
        return started;
      };
      exchange = post(true, 0);
      return () => {
        exchange?.drop();
        exchange = undefined;
      };
    },
    async close() {
      const goodbye = transport.terminateSession().catch(() => {});
      await waitAtMost(500, goodbye);
      await Promise.all([transport.close(), pool.destroy()]);
    },
  };
}

/** The SDK would round a result's long integers. Such a result is taken from the stream first, and the SDK's copy is late. */
function fetchKeepingIntegers(events: WireEvents): (url: string | URL, init: RequestInit) => Promise<Response> {
  return async (url, init) => {
    const response = await fetch(url, init);
    if (!response.ok) return response;
    const read = eventReader((data) => {
      const message = roundedIntegers(data).length > 0 ? parseMessage(data) : undefined;
      if (message?.result?.structuredContent) events.message(message);
    });
    const watched = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, onward) {
        read(chunk);
        onward.enqueue(chunk);
      },
    });
    return new Response(response.body?.pipeThrough(watched), response);
  };
}

/** The HTTP+SSE transport of revision 2024-11-05. Its session ends with its stream. */
export function sseWire(target: Target, events: WireEvents): Wire {
  const { url, options } = addressOf(target);
  const eventSourceInit = { fetch: fetchKeepingIntegers(events) };
  const transport = new SSEClientTransport(url, { ...options, eventSourceInit });
  transport.onerror = (error) => error instanceof SseError && events.lost(error.message);
  return { transport, send: (message) => sendThrough(transport, events, message), close: () => transport.close() };
}
