import type { RawData, WebSocket } from "ws";
import { type Actions, parseInput, type ResultOf } from "../../../kernel/action.ts";
import { MEGABYTE } from "../../../kernel/config/core.ts";
import { publicError } from "../../../kernel/gate/execution.ts";
import { resultOf } from "../../../kernel/gate/request.ts";
import { type Caller, unauthenticated } from "../../../kernel/identity/caller.ts";
import type { Presented } from "../../../kernel/identity/identity.ts";
import { shortId } from "../../../platform/ids.ts";
import { isObject, type JsonObject, parseJson } from "../../../protocols/json.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { replicaIdOf } from "../model.ts";
import { type Channel, type ClientFrame, clientFrame, editOf, encodeFrame, FEEDS, type Feed } from "./frames.ts";
import type { Hub } from "./hub.ts";
import { type Subscriber, Subscription } from "./subscription.ts";

const AUTH_MS = 10_000;
const MAX_SUBSCRIPTIONS = 100;
const MAX_UNSENT_BYTES = 32 * MEGABYTE;
const POLICY_VIOLATION = 1008;
const AS_TEXT = { binary: false };

const keyOf = (wanted: Channel): string =>
  "contextId" in wanted ? `${wanted.channel}:${wanted.contextId}` : wanted.channel;

/** One socket. It has no rules of its own: each frame becomes a call of the token's holder. */
export class Session implements Subscriber {
  readonly #id = shortId();
  readonly #hub: Hub;
  readonly #socket: WebSocket;
  readonly #subscriptions = new Map<string, Subscription>();
  /** The ids of each feed's latest notifications. */
  readonly #feeds = new Map<string, Set<string>>();
  readonly #presentIn = new Set<string>();
  #as: Presented | undefined;
  #turn: Promise<unknown> = Promise.resolve();
  #queued = 0;
  #answered = true;

  constructor(hub: Hub, socket: WebSocket) {
    [this.#hub, this.#socket] = [hub, socket];
    const deadline = setTimeout(() => this.#as || socket.terminate(), AUTH_MS).unref();
    // The library closes a socket whose frame is malformed or too large, with the code that says so.
    socket.on("error", () => {});
    socket.on("pong", () => {
      this.#answered = true;
    });
    socket.on("message", (data) => this.#inTurn(() => this.#receive(data)));
    socket.on("close", () => {
      clearTimeout(deadline);
      this.#inTurn(() => this.#closed());
    });
    this.send(encodeFrame("auth", { message: "Send an auth frame with your token." }));
  }

  get isAuthenticated(): boolean {
    return this.#as !== undefined;
  }

  send(frame: Buffer): void {
    if (this.#socket.bufferedAmount > MAX_UNSENT_BYTES) this.terminate();
    else this.#socket.send(frame, AS_TEXT);
  }

  caller(): Caller | Promise<Caller> {
    return this.#hub.kernel.identity.authenticate(this.#as ?? { token: "" });
  }

  watch(id: string): Promise<unknown> {
    return this.#call("watch_graph", { id });
  }

  refused({ key, graph }: Subscription, error: unknown): void {
    this.#unsubscribe(key);
    this.#report(error, undefined, { contextId: graph, subscriptionKey: key });
  }

  review(): void {
    for (const subscription of this.#subscriptions.values()) subscription.review();
  }

  ping(): void {
    if (!this.#answered && this.#queued === 0) this.terminate();
    this.#answered = false;
    this.#socket.ping();
    this.send(encodeFrame("ping", {}));
    this.review();
  }

  terminate(): void {
    this.#socket.terminate();
  }

  pushFeed(feed: Feed): void {
    if (this.#feeds.has(feed)) this.#inTurn(async () => (this.#feeds.has(feed) ? this.#readFeed(feed) : undefined));
  }

  /** Frames are handled in order, and a sender that runs ahead is not read meanwhile. */
  #inTurn(work: () => Promise<void>): void {
    if (++this.#queued > 16) this.#socket.pause();
    this.#turn = this.#turn
      .then(work)
      .catch((error: unknown) => this.#report(error))
      .finally(() => --this.#queued === 0 && this.#socket.isPaused && this.#socket.resume());
  }

  #call<Name extends keyof Actions>(action: Name, input: object): Promise<ResultOf<Name>> {
    const as = this.#as ?? { token: "" };
    return resultOf(this.#hub.kernel.gate, { as, action, input, via: "ws", holdSeconds: 0 });
  }

  /** Sends what is new since the last time. The first time, nothing is. */
  async #readFeed(feed: Feed): Promise<void> {
    const { action, frame } = FEEDS[feed];
    const { notifications } = await this.#call(action, { limit: 500 });
    const known = this.#feeds.get(feed);
    this.#feeds.set(feed, new Set(notifications.map(({ id }) => id)));
    for (const notification of notifications.toReversed())
      if (known && !known.has(notification.id)) this.send(encodeFrame(frame, { notification }));
  }

  #report(thrown: unknown, id?: unknown, more: JsonObject = {}, type = "error"): void {
    const { message, code, details } = publicError(this.#hub.kernel, thrown, this.#id);
    this.send(encodeFrame(type, { ...details, ...more, error: message, code }, id));
    if (code === "unauthenticated") this.#socket.close(POLICY_VIOLATION);
  }

  async #receive(data: RawData): Promise<void> {
    const given = parseJson(data.toString(), this.#hub.kernel.config.limits.jsonDepth);
    const { id, type } = isObject(given) ? given : ({} as JsonObject);
    const echoed = typeof id === "string" || typeof id === "number" ? id : undefined;
    try {
      await this.#handle(parseInput(clientFrame, given), (reply, payload) => encodeFrame(reply, payload, echoed));
    } catch (error) {
      this.#report(error, echoed, {}, type === "auth" ? "auth_error" : "error");
    }
  }

  async #handle(frame: ClientFrame, reply: (type: string, payload: object) => Buffer): Promise<void> {
    if (frame.type === "ping") return this.send(reply("pong", {}));
    if (frame.type === "auth") return this.send(reply("auth_success", await this.#authenticate(frame.payload.token)));
    if (!this.#as) throw unauthenticated("Send an auth frame first.");
    switch (frame.type) {
      case "subscribe":
        return this.#subscribe(frame.payload, (more) =>
          reply("subscribed", { ...frame.payload, subscriptionKey: keyOf(frame.payload), ...(more as object) }),
        );
      case "unsubscribe":
        return this.#unsubscribe(keyOf(frame.payload));
      case "context_change": {
        const { contextId, change } = frame.payload;
        const input = { id: contextId, edits: [editOf(change)], vectorClock: change.vectorClock };
        const { items, ...state } = await this.#call("edit_graph", input);
        const conflict = items[0]?.conflicts;
        this.send(reply("ack", { contextId, ...state, targetId: items[0]?.id ?? change.targetId }));
        const error = "The change is stored. A person must choose among concurrent values.";
        return conflict && this.send(reply("error", { error, code: "unresolved", conflict }));
      }
      case "presence_update": {
        const { contextId: id, presence } = frame.payload;
        await this.#call("set_graph_presence", { ...presence, id, session: this.#id });
        return void this.#presentIn.add(id);
      }
      case "sync_request": {
        const { contextId, replicaId, after } = frame.payload;
        const { vectorClock, ...payload } = await this.#call("graph_history", { id: contextId, after, limit: 1000 });
        return this.send(reply("sync_response", { contextId, replicaId, vectorClock, payload }));
      }
    }
  }

  /** Who the caller is comes from the token alone, whatever `brokerId` it claims. */
  async #authenticate(token: string): Promise<object> {
    if (this.#as) throw new AmbitError("conflict", "This socket is already authenticated.");
    const caller = await this.#hub.kernel.gate.authenticate({ token }, "ws");
    if (caller.audience !== undefined) throw unauthenticated(`This token is only for ${caller.audience}.`);
    this.#as = { token };
    const replicaId = replicaIdOf(`${caller.run} ${this.#id}`);
    return { brokerId: this.#hub.graphs.idOf(caller), clientId: this.#id, replicaId };
  }

  async #subscribe(wanted: Channel, subscribed: (more: unknown) => Buffer): Promise<void> {
    const [key, { graphs, kernel }] = [keyOf(wanted), this.#hub];
    if (!("contextId" in wanted)) {
      await this.#readFeed(wanted.channel);
      return this.send(subscribed({}));
    }
    this.#unsubscribe(key);
    if (this.#subscriptions.size >= MAX_SUBSCRIPTIONS)
      throw new AmbitError("too_large", `A socket has at most ${MAX_SUBSCRIPTIONS} subscriptions.`);
    const { contextId } = wanted;
    const subscription = new Subscription(key, contextId, this, () => graphs.headers.get(contextId), kernel.now);
    this.#subscriptions.set(key, subscription);
    try {
      await this.#hub.add(subscription);
      await subscription.clear(subscribed);
    } catch (error) {
      this.#unsubscribe(key);
      throw error;
    }
  }

  #unsubscribe(key: string): void {
    const subscription = this.#subscriptions.get(key);
    if (subscription) this.#hub.remove(subscription);
    this.#subscriptions.delete(key);
    this.#feeds.delete(key);
  }

  async #closed(): Promise<void> {
    this.#hub.sessions.delete(this);
    for (const key of this.#subscriptions.keys()) this.#unsubscribe(key);
    if (this.#hub.kernel.gate.closed) return;
    const leaving = { session: this.#id, state: "offline" };
    await Promise.allSettled([...this.#presentIn].map((id) => this.#call("set_graph_presence", { ...leaving, id })));
  }
}
