import { AmbitError, messageOf } from "../../protocols/problem.ts";

export interface Outgoing {
  /** A UUID that stays the same when a send is tried again. */
  readonly id: string;
  /** An address that the transport understands. */
  readonly to: string;
  readonly body: string;
  /** W3C trace context, for a transport that has headers. */
  readonly traceparent?: string;
  /** An earlier try failed or was cut short by a crash, so the message may already have arrived. */
  readonly repeat?: boolean;
}

/** A way to carry messages. It may deliver one twice or out of order, and nothing that it says of a sender is trusted. */
export interface Transport {
  readonly name: string;
  /**
   * Resolves once the message is out of this node's hands, with the answer if the other side gave one at once.
   * Throws `GiveUp` where trying again cannot help; after any other error it is tried again.
   */
  send(message: Outgoing, signal?: AbortSignal): Promise<Buffer | undefined>;
}

/** The receiving end of a transport that is polled. A message stays until it is acknowledged or refused. */
export interface Mailbox {
  /** The ids of the messages that wait. */
  poll(): Promise<string[]>;
  read(id: string): Promise<Buffer>;
  ack(id: string): Promise<void>;
  /** Sets the message aside for the operator. */
  nack(id: string, reason: string): Promise<void>;
}

/** Takes one message. It refuses by throwing an `AmbitError`, and must be safe to call twice with the same bytes. */
export type Receiver = (body: Buffer) => Promise<unknown>;

/** Whether an HTTP status, or an `AmbitError`'s, says "not now" and not "never". */
export const isTransient = (status: number): boolean => status >= 500 || [408, 423, 425, 429].includes(status);

/** How long a `Retry-After` of seconds or a date says to wait, in milliseconds. NaN for anything else. */
export const retryAfterMs = (header = "", now: number): number =>
  /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - now;

export interface Handled {
  readonly id: string;
  readonly outcome: "accepted" | "refused" | "left";
  readonly code?: string;
  readonly message?: string;
}

/** Hands every waiting message to `receive`. One that fails never holds up those behind it. */
export async function drain(mailbox: Mailbox, receive: Receiver): Promise<Handled[]> {
  const handle = async (id: string): Promise<Handled> => {
    try {
      await receive(await mailbox.read(id));
    } catch (error) {
      if (!(error instanceof AmbitError) || isTransient(error.status)) throw error;
      await mailbox.nack(id, `${error.code}: ${error.message}`);
      return { id, outcome: "refused", code: error.code, message: error.message };
    }
    await mailbox.ack(id);
    return { id, outcome: "accepted" };
  };
  const handled: Handled[] = [];
  for (const id of await mailbox.poll()) {
    handled.push(await handle(id).catch((error): Handled => ({ id, outcome: "left", message: messageOf(error) })));
  }
  return handled;
}
