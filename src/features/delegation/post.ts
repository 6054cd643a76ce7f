/** Connects the configured transports to the outbox, and polls those that have a mailbox. */

import { dirname, join, resolve } from "node:path";
import type { Tx } from "../../kernel/log/committer.ts";
import { messageOf } from "../../protocols/problem.ts";
import { network } from "../../services/network/index.ts";
import {
  drain,
  GiveUp,
  type Mailbox,
  type NewMessage,
  type Outbox,
  type Outgoing,
  outbox,
  type Receiver,
  type Transport,
} from "../../services/outbox/index.ts";
import type { Pin } from "./pins.ts";
import type { Shared } from "./shared.ts";
import { FilesystemTransport } from "./transports/filesystem.ts";
import { httpTransport, MESSAGES_PATH } from "./transports/http.ts";

export const FAW = "faw";

export type Letter = Omit<NewMessage, "transport" | "to">;

export class Post {
  readonly outbox: Outbox;
  /** By node id: why the latest message did not arrive, while it waits to be tried again. */
  readonly failures = new Map<string, string>();
  readonly #shared: Shared;
  readonly #http: Transport;
  #polled: (Transport & Mailbox)[] = [];
  readonly #nextPoll = new WeakMap<Mailbox, number>();

  constructor(shared: Shared) {
    const { kernel, pins } = shared;
    this.#shared = shared;
    this.outbox = kernel.use(outbox);
    this.#http = httpTransport(
      kernel.use(network),
      (nodeId) => {
        const { address, peer } = pins.find(nodeId) ?? {};
        if (address) return { url: address, operatorChosen: true };
        return peer?.url ? { url: peer.url + MESSAGES_PATH, operatorChosen: peer.operatorChosen } : undefined;
      },
      () => shared.identity.justRotated(),
    );
    this.outbox.register({
      name: FAW,
      send: async (message, signal) => {
        try {
          const answer = await this.#deliver(message, signal);
          this.failures.delete(message.to);
          return answer;
        } catch (error) {
          if (!(error instanceof GiveUp)) this.failures.set(message.to, messageOf(error));
          throw error;
        }
      },
    });
  }

  send(tx: Tx, pin: Pin, message: Letter): Promise<boolean> {
    return this.outbox.send(tx, { ...message, transport: FAW, to: pin.nodeId });
  }

  sendNow(pin: Pin, message: Letter): void {
    this.outbox.sendNow({ ...message, transport: FAW, to: pin.nodeId });
  }

  /** Where this node may leave a file for a peer that shares its disk. */
  sharedFolder(pin: Pin): string | undefined {
    if (pin.transport !== "filesystem" || pin.isAmbit) return undefined;
    return this.#polled.find((each) => each instanceof FilesystemTransport)?.folder;
  }

  async configure(nodeId: string): Promise<void> {
    const { kernel, pins, settings, maxMessageBytes } = this.#shared;
    const polled: (Transport & Mailbox)[] = [];
    if (settings.filesystem) {
      const root = resolve(dirname(kernel.configFile), settings.filesystem.root);
      polled.push(new FilesystemTransport(root, nodeId, maxMessageBytes));
    }
    if (settings.nadi) {
      const { NadiTransport } = await import("./transports/nadi.ts");
      polled.push(
        new NadiTransport({
          ...settings.nadi,
          nodeId,
          folder: join(kernel.home, "nadi"),
          token: kernel.secrets.hide(kernel.secrets.expand(settings.nadi.token)),
          fetch: kernel.use(network).fetcher({ operatorChosen: true, maxBytes: 8 * maxMessageBytes }),
          route: (id) => pins.find(id)?.address,
        }),
      );
    }
    this.#polled = polled;
  }

  async poll(name: string, everyMs: number, receive: Receiver): Promise<void> {
    const { kernel } = this.#shared;
    const mailbox = this.#polled.find((each) => each.name === name);
    if (!mailbox || kernel.now() < (this.#nextPoll.get(mailbox) ?? 0)) return;
    this.#nextPoll.set(mailbox, kernel.now() + everyMs);
    for (const handled of await drain(mailbox, receive)) {
      if (handled.outcome === "refused") kernel.logger.warn({ transport: name, ...handled }, "A message was refused");
    }
  }

  /** The route is looked up at each try, so a message that waits follows a peer that has moved. */
  #deliver(message: Outgoing, signal?: AbortSignal): Promise<Buffer | undefined> {
    const pin = this.#shared.pins.find(message.to);
    // Another feature can offer a transport as `faw-NAME`. Its addresses are the names of peers.
    const offered = pin && this.outbox.transport(`${FAW}-${pin.transport}`);
    if (offered) return offered.send({ ...message, to: pin.peer.name }, signal);
    return this.#transport(pin?.transport).send(message, signal);
  }

  #transport(name = "http"): Transport {
    const found = [this.#http, ...this.#polled].find((each) => each.name === name);
    if (!found) throw new Error(`The ${name} transport is not configured under delegation.`);
    return found;
  }
}
