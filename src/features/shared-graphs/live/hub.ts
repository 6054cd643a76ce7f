/** `/ws`. It loads with the first socket. */
import type { IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import { WebSocketServer } from "ws";
import { AUTHORITY_TOPICS } from "../../../kernel/changes.ts";
import { MEGABYTE } from "../../../kernel/config/core.ts";
import type { Kernel } from "../../../kernel/feature.ts";
import type { Graphs } from "../graphs.ts";
import { type Participant, PRESENCE_TOPIC } from "../presence.ts";
import { CONTENT_TOPIC, changesAfter, HEADER_TOPIC, storedGraph } from "../storage.ts";
import { changeFrame, encodeFrame, FEEDS, type Feed } from "./frames.ts";
import { Session } from "./session.ts";
import type { Subscription } from "./subscription.ts";

const PING_MS = 30_000;
const MAX_STRANGERS = 200;
/** Past this many changes at once, subscribers are told to read the graph again. */
const MAX_PUSHED = 5000;

export class Hub {
  readonly kernel: Kernel;
  readonly graphs: Graphs;
  readonly sessions = new Set<Session>();
  readonly #server = new WebSocketServer({ noServer: true, maxPayload: MEGABYTE, clientTracking: false });
  readonly #subscriptions = new Map<string, Set<Subscription>>();
  /** By graph: the last version that was pushed. */
  readonly #pushed = new Map<string, number>();

  constructor(kernel: Kernel, graphs: Graphs) {
    [this.kernel, this.graphs] = [kernel, graphs];
    kernel.changes.on(CONTENT_TOPIC, async (id) => {
      for (const graph of id ? [id] : [...this.#pushed.keys()]) await this.#pushChanges(graph);
    });
    kernel.changes.on(PRESENCE_TOPIC, (json) => {
      const participant = json ? (JSON.parse(json) as Participant) : undefined;
      if (participant) this.#push(`presence:${participant.contextId}`, encodeFrame("presence_update", participant));
    });
    kernel.changes.observe(({ topic }) => {
      if (Object.hasOwn(FEEDS, topic)) for (const session of this.sessions) session.pushFeed(topic as Feed);
      if (topic === HEADER_TOPIC || AUTHORITY_TOPICS.has(topic)) for (const session of this.sessions) session.review();
    });
    kernel.every(PING_MS, "socket pings", () => {
      for (const session of this.sessions) session.ping();
    });
  }

  accept(request: IncomingMessage, socket: Duplex, head: Buffer): void {
    const strangers = [...this.sessions].filter((session) => !session.isAuthenticated).length;
    if (strangers >= MAX_STRANGERS || this.kernel.gate.closed)
      socket.end("HTTP/1.1 503 Busy\r\nconnection: close\r\n\r\n");
    else this.#server.handleUpgrade(request, socket, head, (opened) => this.sessions.add(new Session(this, opened)));
  }

  /** In a step, so that each change comes either before the subscription or to it. */
  add(subscription: Subscription): Promise<void> {
    const { key, graph } = subscription;
    return this.kernel.commit(async ({ db }) => {
      const subscriptions = this.#subscriptions.get(key) ?? new Set();
      this.#subscriptions.set(key, subscriptions.add(subscription));
      if (key !== `context:${graph}` || this.#pushed.has(graph)) return;
      this.#pushed.set(graph, (await storedGraph(db, graph))?.version ?? 0);
    });
  }

  remove(subscription: Subscription): void {
    const { key, graph } = subscription;
    subscription.end();
    this.#subscriptions.get(key)?.delete(subscription);
    if (this.#subscriptions.get(key)?.size) return;
    this.#subscriptions.delete(key);
    if (key === `context:${graph}`) this.#pushed.delete(graph);
  }

  stop(): void {
    for (const session of this.sessions) session.terminate();
  }

  #push(key: string, frame: Buffer): void {
    for (const subscription of this.#subscriptions.get(key) ?? []) subscription.push(frame);
  }

  async #pushChanges(id: string): Promise<void> {
    const [after, key, { db }] = [this.#pushed.get(id), `context:${id}`, this.kernel.store];
    if (after === undefined) return;
    const changes = await changesAfter(db, id, after, MAX_PUSHED + 1);
    const tooMany = changes.length > MAX_PUSHED;
    const version = (tooMany ? await storedGraph(db, id) : changes.at(-1))?.version ?? after;
    // Another process may have committed a removal or a label, and changes after it, that this one has yet to hear of.
    if (this.kernel.store.shared) await this.graphs.loadHeaders(id);
    if (this.#pushed.has(id)) this.#pushed.set(id, version);
    if (tooMany) this.#push(key, encodeFrame("context_reset", { contextId: id, version }));
    else for (const change of changes) this.#push(key, changeFrame(change));
  }
}
