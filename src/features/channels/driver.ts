import { setTimeout as sleep } from "node:timers/promises";
import type { Keys } from "../../platform/keys.ts";
import type { GuardedClient } from "../../platform/network/client.ts";
import { Deferral, GiveUp } from "../../services/jobs/index.ts";

/** Where a message goes. */
export interface Place {
  /** A conversation's id on the service, or an email address. */
  readonly room: string;
  /** The service's id for a thread within the room. */
  readonly thread?: string;
  readonly subject?: string;
  /** The service's id for the message that is answered. */
  readonly replyTo?: string;
}

/** A message that a person wrote to the node. Drivers leave out the node's own, bots' and automatic ones. */
export interface Inbound {
  /** The same on a redelivery. */
  readonly id: string;
  readonly account: string;
  /** Whether more than the sender's word says that it comes from `account`. */
  readonly proven: boolean;
  /** Whether only the sender and the node can read it. */
  readonly direct: boolean;
  readonly place: Place;
  readonly text: string;
}

/** A press on an approve or deny control. */
export interface Press {
  readonly account: string;
  readonly item: string;
  readonly verdict: "approve" | "deny";
}

export interface Outbound {
  /** A UUID that stays the same when a send is tried again. */
  readonly id: string;
  /** An earlier try may have got through. */
  readonly repeat?: boolean;
  readonly place: Place;
  /** To be shown as it is. It fits the type's `maxLength`. */
  readonly text: string;
  /** The inbox item that it asks about. The message gets approve and deny controls, if the service can prove a press. */
  readonly item?: string;
}

/** What a listening driver hands things to. Acknowledge nothing to the service until the call has resolved. */
export interface Intake {
  /** How far each stream had been read, as given to `advance`. */
  cursors(): Promise<Map<string, string>>;
  advance(stream: string, cursor: string): Promise<void>;
  connected(as: string): Promise<void>;
  message(message: Inbound): Promise<void>;
  /** Gives what to tell whoever pressed, and whether that account is a linked one. */
  press(press: Press): Promise<{ linked: boolean; answer: string }>;
  /** Something that the operator should know, though the connection stands. */
  problem(message: string): Promise<void>;
}

/** One service. Both methods throw `Misconfigured` for a wrong token, and `rateLimited` when told to wait. */
export interface Driver {
  /** Connects, reads what came while the node was away, and goes on until the connection ends or `signal` fires. */
  listen?(intake: Intake, signal: AbortSignal): Promise<void>;
  /** Throws `GiveUp` if the service will never take this message. */
  send(message: Outbound, signal?: AbortSignal): Promise<void>;
}

export interface Surroundings {
  readonly network: GuardedClient;
  readonly keys: Keys;
  now(): number;
}

/** Only the operator can mend this. The message gives the cause and the remedy. */
export class Misconfigured extends Error {}

/** `ms` is NaN or missing where the service did not say how long. */
export const rateLimited = (ms = 0): Deferral => new Deferral({ ms: ms > 0 ? Math.min(ms, 86_400_000) : 5000 });

/** Waits out rate limits in place. Catching up may take more calls than a service allows at once, so starting over would never end. */
export async function patiently<T>(call: () => Promise<T>, signal: AbortSignal): Promise<T> {
  for (;;) {
    signal.throwIfAborted();
    try {
      return await call();
    } catch (error) {
      if (!(error instanceof Deferral)) throw error;
      await sleep(error.ms, undefined, { signal });
    }
  }
}

/** A refusal about one room or message must not stop the others. */
export function unlessRefused(error: unknown): undefined {
  if (!(error instanceof GiveUp)) throw error;
}

/** For a driver whose library emits events: runs their handlers in order, and none after one has failed. */
export class Session {
  /** Settles when the session is over. */
  readonly ended: Promise<void>;
  #last: Promise<unknown> = Promise.resolve();
  readonly #ending = new AbortController();
  /** Fires when the session is over. */
  readonly signal: AbortSignal = this.#ending.signal;
  #settle: (error?: unknown) => void = () => {};

  constructor(signal: AbortSignal) {
    this.ended = new Promise((resolve, reject) => {
      this.#settle = (error) => (error === undefined ? resolve() : reject(error));
    });
    this.ended.catch(() => {});
    signal.throwIfAborted();
    signal.addEventListener("abort", () => this.end(), { once: true });
  }

  get over(): boolean {
    return this.signal.aborted;
  }

  inTurn(task: () => unknown): void {
    this.#last = this.#last.then(() => this.over || task()).catch((error: unknown) => this.end(error));
  }

  end(error?: unknown): void {
    this.#ending.abort();
    this.#settle(error);
  }
}
