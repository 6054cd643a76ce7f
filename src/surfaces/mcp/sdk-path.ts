/** Everything but a plain call goes through the SDK. Loaded with the first MCP client. */
import type { IncomingMessage, ServerResponse } from "node:http";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, WebStandardStreamableHTTPServerTransport } from "@modelcontextprotocol/server";
import type { Caller } from "../../kernel/identity/caller.ts";
import { Cancellation } from "../../platform/cancellation.ts";
import { isObject } from "../../protocols/json.ts";
import { META, type Message, metaOf } from "../../protocols/mcp.ts";
import { Audience } from "./audience.ts";
import type { Dispatch } from "./dispatch.ts";
import { createServer } from "./sdk-server.ts";
import { Session } from "./session.ts";

/** Clients often leave without closing their session. Past either limit the least recently used one goes. */
const MAX_SESSIONS = { perRun: 256, inAll: 4096 };
const MAX_LISTENED_RESOURCES = 100;

export interface OpenSession {
  readonly session: Session;
  handle(request: IncomingMessage, response: ServerResponse, body: unknown): Promise<void>;
  close(): Promise<void>;
}

export class SdkPath {
  readonly #dispatch: Dispatch;
  readonly #sessions: Map<string, OpenSession>;
  readonly #audience: Audience;

  constructor(dispatch: Dispatch, sessions: Map<string, OpenSession>) {
    this.#dispatch = dispatch;
    this.#sessions = sessions;
    this.#audience = new Audience(dispatch);
  }

  /** A request that names no session: a 2025 greeting, a 2026 request, or a 2025 one from a client that keeps none. */
  async handle(request: IncomingMessage, response: ServerResponse, body: unknown, caller: Caller): Promise<void> {
    const message: Message = isObject(body) ? body : {};
    if (message.method === "initialize" && !metaOf(message)?.[META.version])
      return this.#greet(request, response, message, caller);
    const subscriptions = new Set<string>();
    const handler = createMcpHandler(() => createServer(this.#dispatch, caller.run, subscriptions));
    if (message.method === "subscriptions/listen") {
      await this.#subscribe(message, caller, subscriptions);
      const remove = await this.#audience.add(
        {
          run: caller.run,
          subscriptions,
          listChanged: (list) => handler.notify[`${list}Changed`](),
          resourceUpdated: (uri) => handler.notify.resourceUpdated(uri),
          close: () => handler.close(),
        },
        caller,
      );
      if (response.destroyed) remove();
      response.on("close", remove);
    }
    await toNodeHandler(handler)(request, response, body);
  }

  async #subscribe({ params }: Message, caller: Caller, subscriptions: Set<string>): Promise<void> {
    const wanted = isObject(params?.notifications) ? params.notifications.resourceSubscriptions : undefined;
    const uris = (Array.isArray(wanted) ? wanted : []).slice(0, MAX_LISTENED_RESOURCES).map(String);
    await Promise.allSettled(
      uris.map((uri) =>
        this.#dispatch
          .serve(caller, { method: "resources/subscribe", uri }, {}, new Cancellation())
          .then(() => subscriptions.add(uri)),
      ),
    );
  }

  async #greet(request: IncomingMessage, response: ServerResponse, message: Message, caller: Caller): Promise<void> {
    const [session, subscriptions] = [new Session(caller.run), new Set<string>()];
    const server = createServer(this.#dispatch, caller.run, subscriptions, session);
    const transport = new WebStandardStreamableHTTPServerTransport({ sessionIdGenerator: () => session.id });
    const open: OpenSession = {
      session,
      handle: toNodeHandler({ fetch: (webRequest, options) => transport.handleRequest(webRequest, options) }),
      close: () => server.close(),
    };
    const remove = await this.#audience.add(
      {
        run: caller.run,
        subscriptions,
        listChanged: (list) => server.notification({ method: `notifications/${list}/list_changed` }),
        resourceUpdated: (uri) => server.sendResourceUpdated({ uri }),
        close: open.close,
      },
      caller,
    );
    server.onclose = () => {
      remove();
      this.#sessions.delete(session.id);
      for (const { cancellation } of session.calls.values()) cancellation.cancel();
    };
    if (isObject(message.params?.capabilities)) session.capabilities = message.params.capabilities;
    await server.connect(transport);
    await this.#makeRoom(caller.run);
    this.#sessions.set(session.id, open);
    await open.handle(request, response, message);
    if (!transport.sessionId) await open.close();
  }

  async #makeRoom(run: string): Promise<void> {
    const all = [...this.#sessions.values()];
    const own = all.filter(({ session }) => session.run === run);
    const crowded = own.length >= MAX_SESSIONS.perRun ? own : all.length >= MAX_SESSIONS.inAll ? all : [];
    await crowded.sort((a, b) => a.session.usedAt - b.session.usedAt)[0]?.close();
  }
}
