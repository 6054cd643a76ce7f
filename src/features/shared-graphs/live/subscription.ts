import type { Caller } from "../../../kernel/identity/caller.ts";
import type { Header } from "../model.ts";

export interface Subscriber {
  send(frame: Buffer): void;
  caller(): Caller | Promise<Caller>;
  /** Passes the gate, which also labels the run. Throws its refusal. */
  watch(graph: string): Promise<unknown>;
  refused(subscription: Subscription, error: unknown): void;
}

/**
 * One socket's interest in one graph. A frame goes out only under a decision of the gate that still stands: once the
 * credential, the configuration or the graph's header has changed, frames wait until the gate has decided again.
 */
export class Subscription {
  readonly key: string;
  readonly graph: string;
  readonly #subscriber: Subscriber;
  readonly #header: () => Header | undefined;
  readonly #now: () => number;
  #cleared: { caller: Caller; header: Header | undefined } | undefined;
  /** Set while the gate is deciding. */
  #waiting: Buffer[] | undefined = [];
  #ended = false;

  constructor(key: string, graph: string, subscriber: Subscriber, header: () => Header | undefined, now: () => number) {
    [this.key, this.graph, this.#subscriber, this.#header, this.#now] = [key, graph, subscriber, header, now];
  }

  /** Throws the gate's refusal. Otherwise sends `first`, and then the frames that waited. */
  async clear(first?: (watched: unknown) => Buffer): Promise<void> {
    let watched: unknown;
    do {
      this.#cleared = { header: this.#header(), caller: await this.#subscriber.caller() };
      watched = await this.#subscriber.watch(this.graph);
    } while (!this.#stands() && !this.#ended);
    const frames = [...(first ? [first(watched)] : []), ...(this.#waiting ?? [])];
    this.#waiting = undefined;
    if (!this.#ended) for (const frame of frames) this.#subscriber.send(frame);
  }

  review(): void {
    if (this.#waiting || this.#stands()) return;
    this.#waiting = [];
    this.clear().catch((error: unknown) => this.#subscriber.refused(this, error));
  }

  push(frame: Buffer): void {
    this.review();
    if (this.#waiting) this.#waiting.push(frame);
    else this.#subscriber.send(frame);
  }

  end(): void {
    this.#ended = true;
  }

  #stands(): boolean {
    const { caller, header } = this.#cleared ?? {};
    return caller?.state === "current" && this.#now() < caller.freshUntil && header === this.#header();
  }
}
