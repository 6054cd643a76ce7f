import { Agent, type IncomingMessage, request } from "node:http";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { createParser } from "eventsource-parser";
import { Cancellation } from "../../platform/cancellation.ts";
import { waitAtMost } from "../../platform/waiting.ts";
import { isObject, type JsonObject } from "../../protocols/json.ts";
import { lineSplitter, type Message, metaOf, modernHeaders } from "../../protocols/mcp.ts";
import { messageOf } from "../../protocols/problem.ts";

/** The node's own limit decides what is too large. This only bounds the relay's memory. */
const MAX_LINE_BYTES = 256 * 1024 * 1024;
const RECONNECT_MS = 1000;
const NODE_AWAY = new Set<unknown>(["ECONNREFUSED", "not_running", "unreachable"]);
const ACCEPT = { "content-type": "application/json", accept: "application/json, text/event-stream" };

type Headers = Readonly<Record<string, string>>;

export interface Destination {
  readonly url: string;
  readonly token: string;
}

/** The runs that a relay's calls belong to, by key. */
export interface Runs {
  readonly first: string;
  /** Where the first run was found. */
  readonly destination: Destination;
  /** The run that a request's `_meta` names, if it names one. Later requests stay in it. */
  of(meta: JsonObject): string | undefined;
  /** Asked again whenever the node cannot be reached. With `wake`, starts a node that is not running. */
  locate(key: string, wake: boolean): Promise<Destination>;
}

/** Hands over each message of a response, and whether it is an answer. */
function read(response: IncomingMessage, take: (text: string, isAnswer: boolean) => void): Promise<void> {
  return new Promise((resolve, reject) => {
    const parser = response.headers["content-type"]?.startsWith("text/event-stream")
      ? createParser({ onEvent: ({ data }) => data && take(data, (JSON.parse(data) as Message).method === undefined) })
      : undefined;
    let body = "";
    response.setEncoding("utf8").on("error", reject);
    response.on("data", (text: string) => {
      if (parser) parser.feed(text);
      else body += text;
    });
    response.on("end", () => resolve(body === "" ? undefined : take(body, true)));
  });
}

/** Carries MCP between a client's standard streams and the node's `/mcp`. It holds no rules, and outlives a restart of the node. */
export class Relay {
  readonly #runs: Runs;
  readonly #write: (line: string) => void;
  readonly #agent = new Agent({ keepAlive: true, timeout: 60_000 });
  readonly #inFlight = new Map<unknown, Cancellation>();
  readonly #working = new Set<Promise<void>>();
  #run: string;
  #destination: Promise<Destination> | undefined;
  /** A 2025 client's `initialize`, kept to open a new session for it when the node has lost the old one. */
  #greeting: string | undefined;
  #session: Promise<Headers> = Promise.resolve({});
  #closed = false;

  constructor(runs: Runs, write: (line: string) => void) {
    this.#runs = runs;
    this.#run = runs.first;
    this.#destination = Promise.resolve(runs.destination);
    this.#write = write;
  }

  readonly feed = lineSplitter(
    MAX_LINE_BYTES,
    (line) => this.#take(line),
    () => this.#fail(null, -32600, "The message is too large."),
  );

  /** Gives answers that are on their way a moment to arrive, then cancels the rest. */
  async close(): Promise<void> {
    await waitAtMost(RECONNECT_MS, Promise.all(this.#working));
    this.#closed = true;
    const session = await this.#session;
    if (session["mcp-session-id"]) await this.#send("DELETE", session).catch(() => {});
    this.#agent.destroy();
  }

  #fail(id: unknown, code: number, message: string): void {
    this.#write(`${JSON.stringify({ jsonrpc: "2.0", id, error: { code, message } })}\n`);
  }

  #take(line: string): void {
    let message: Message;
    try {
      const parsed: unknown = line.trim() === "" ? undefined : JSON.parse(line);
      if (parsed === undefined) return;
      message = isObject(parsed) ? parsed : {};
    } catch {
      this.#fail(null, -32700, "Not valid JSON.");
      return;
    }
    // Closing a request's stream cancels it, in either era.
    if (message.method === "notifications/cancelled") this.#inFlight.get(message.params?.requestId)?.cancel();
    else {
      const work = this.#forward(message, line).finally(() => this.#working.delete(work));
      this.#working.add(work);
    }
  }

  /** Every request gets exactly one answer, unless the client cancels it. */
  async #forward(message: Message, line: string): Promise<void> {
    const id = message.method ? message.id : undefined;
    const cancellation = new Cancellation();
    let answered = false;
    let failure = "The node closed the connection without an answer. The call may have run.";
    const relay = (response: IncomingMessage): Promise<void> =>
      read(response, (text, isAnswer) => {
        answered ||= isAnswer;
        if (Number(response.statusCode) < 400) return this.#write(`${text}\n`);
        // A refusal made before the body was read has no id, and the client would wait for ever.
        const { error, detail } = JSON.parse(text) as Message & { detail?: string };
        this.#write(
          `${JSON.stringify({ jsonrpc: "2.0", id: id ?? null, error: error ?? { code: -32000, message: detail } })}\n`,
        );
      });
    if (id !== undefined) this.#inFlight.set(id, cancellation);
    try {
      await this.#exchange(message, line, cancellation, relay);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "ECONNRESET") failure = messageOf(error);
    }
    this.#inFlight.delete(id);
    if (id !== undefined && !answered && !cancellation.cancelled) this.#fail(id, -32000, failure);
  }

  async #exchange(
    message: Message,
    line: string,
    cancellation: Cancellation,
    relay: (response: IncomingMessage) => Promise<void>,
  ): Promise<void> {
    const meta = metaOf(message);
    const run = (meta && this.#runs.of(meta)) ?? this.#run;
    // A 2025 session belongs to one run, so the node will not know it, and it is renewed below.
    if (run !== this.#run) [this.#run, this.#destination] = [run, undefined];
    const modern = modernHeaders(message);
    if (modern) return relay(await this.#send("POST", modern, line, cancellation));
    if (message.method === "initialize") {
      this.#greeting = line;
      return void (await this.#openSession(relay));
    }
    const session = this.#session;
    const response = await this.#send("POST", await session, line, cancellation);
    if (response.statusCode !== 404 || !this.#greeting) return relay(response);
    // A node that does not know the session has not looked at the request, so it is safe to send again.
    response.resume();
    return relay(await this.#send("POST", await this.#renew(session), line, cancellation));
  }

  #openSession(relay: (response: IncomingMessage) => Promise<void>): Promise<Headers> {
    const previous = this.#session;
    const opened = this.#send("POST", {}, this.#greeting).then(async (response): Promise<Headers> => {
      await relay(response);
      const id = response.headers["mcp-session-id"];
      if (typeof id !== "string") return {};
      void this.#listen(session);
      return { "mcp-session-id": id };
    });
    const session = opened.catch(() => previous);
    this.#session = session;
    return opened;
  }

  /** However many requests find the session gone, one new one is opened. */
  #renew(lost: Promise<Headers>): Promise<Headers> {
    if (this.#session !== lost) return this.#session;
    return this.#openSession(async (response) => {
      await read(response, () => {});
      this.#write('{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}\n');
    });
  }

  /** Keeps the session's stream of notices open. */
  async #listen(session: Promise<Headers>): Promise<void> {
    while (this.#session === session && !this.#closed) {
      try {
        const response = await this.#send("GET", await session);
        await read(response, (text) => response.statusCode === 200 && this.#write(`${text}\n`));
        if (response.statusCode === 404) await this.#renew(session);
      } catch {
        // The node is away. A request from the client will say so; until then there is nobody to tell.
      }
      await sleep(RECONNECT_MS, undefined, { ref: false });
    }
  }

  /** A request on a connection that the node has ended cannot be told from one that it ran, and so could not be repeated. */
  async #dropEndedConnections(): Promise<void> {
    // The end may have come with the client's message. One turn reads a connection's last data, and the next its end.
    await nextTurn();
    await nextTurn();
    for (const socket of Object.values(this.#agent.freeSockets).flat()) if (socket?.readableEnded) socket.destroy();
  }

  /** A refused connection carried nothing, so the node is looked for again and the request is sent once more. */
  async #send(
    method: string,
    headers: Headers,
    body?: string,
    cancellation?: Cancellation,
    again = true,
  ): Promise<IncomingMessage> {
    // Listening for notices is no reason to undo `ambit stop`.
    const wake = method === "POST" && headers["mcp-method"] !== "subscriptions/listen";
    this.#destination ??= this.#runs.locate(this.#run, wake);
    try {
      const { url, token } = await this.#destination;
      await this.#dropEndedConnections();
      const response = await new Promise<IncomingMessage>((resolve, reject) => {
        const options = {
          method,
          agent: this.#agent,
          headers: { ...ACCEPT, ...headers, authorization: `Bearer ${token}` },
        };
        const sent = request(`${url}/mcp`, options, resolve).on("error", reject).end(body);
        cancellation?.onCancel(() => sent.destroy());
      });
      // Another project's node may have taken the port.
      if (response.statusCode !== 401 || !again) return response;
      response.resume();
    } catch (error) {
      this.#destination = undefined;
      if (!again || this.#closed || !NODE_AWAY.has((error as NodeJS.ErrnoException).code)) throw error;
    }
    this.#destination = undefined;
    return this.#send(method, headers, body, cancellation, false);
  }
}
