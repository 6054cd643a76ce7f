import { randomUUID } from "node:crypto";
import { z } from "zod";
import { defineAction, type Signatures } from "../../kernel/action.ts";
import { OPERATOR_READ } from "../../kernel/actions/common.ts";
import type { Feature, Kernel } from "../../kernel/feature.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { messageOf } from "../../protocols/problem.ts";
import { Deferral, GiveUp, jobs, type Queue } from "../jobs/index.ts";
import type { Outgoing, Transport } from "./transport.ts";

export { GiveUp } from "../jobs/index.ts";
export * from "./transport.ts";

export interface NewMessage {
  /** The name of a registered transport. */
  readonly transport: string;
  readonly to: string;
  /** Stored as it is until it has been sent, so leave credentials for the transport to add. */
  readonly body: string;
  readonly traceparent?: string;
  /** While a message with this key waits, another is not added. Keys are global: start yours with your feature's name. */
  readonly key?: string;
  /** When to stop trying, in epoch milliseconds. A day from now by default. */
  readonly expiresAt?: number;
  /** Names the `Listener` that hears how it went. */
  readonly topic?: string;
  /** It waits while this agent is paused or halted. */
  readonly agent?: string;
  /** It goes out even while the node is paused or halted, as an order to stop must. */
  readonly whilePaused?: boolean;
}

export type Message = NewMessage & Outgoing & { readonly expiresAt: number };

export interface Listener {
  /** Takes the other side's immediate answer. If this throws, the message is sent again. */
  answered?(answer: Buffer, message: Message): Promise<unknown>;
  /** Runs in the step that removes a message which was sent. */
  sent?(tx: Tx, message: Message): unknown;
  /** Runs in the step that removes a message which was refused or has expired. */
  failed?(tx: Tx, message: Message, error: unknown): unknown;
}

export interface Outbox {
  /** Call it, and `listen`, in a feature's `create`. */
  register(transport: Transport): void;
  listen(topic: string, listener: Listener): void;
  has(transport: string): boolean;
  /** For a transport that hands its messages on to another feature's. */
  transport(name: string): Transport | undefined;
  /** Where a transport of another feature hands in what arrives, by protocol. A receiver may give an answer if asked. */
  readonly receivers: Map<string, (body: Buffer, mayAnswer: boolean) => Promise<string | undefined>>;
  /** Sends at least once, after the step has committed. Gives false if the key was taken. */
  send(tx: Tx, message: NewMessage): Promise<boolean>;
  /**
   * Tries at once, and queues the message only if that fails. It is lost if the process dies meanwhile, so this is for
   * a sender that has stored it and will repeat it. `sent` is not told of a first try that succeeds.
   */
  sendNow(message: NewMessage): void;
  /** Gives false if there was no such message. One that is on its way may still arrive. */
  cancel(tx: Tx, key: string): Promise<boolean>;
}

const KINDS = ["outbox", "outbox-while-paused"] as const;
const DAY_MS = 86_400_000;
/** An address that never answers can fill only a quarter of the slots. */
const [SLOTS, SLOTS_PER_ADDRESS] = [256, 64];

const outboxActions = (kernel: Kernel) => [
  defineAction({
    ...OPERATOR_READ,
    name: "list_outbox",
    description: "Messages that wait to be sent, most often failed first.",
    input: z.object({ limit: z.int().min(1).max(1000).default(100) }),
    async run({ limit }) {
      const waiting = kernel.store.db.selectFrom("jobs").select(["payload", "failures"]).where("kind", "in", KINDS);
      return (await waiting.orderBy("failures", "desc").limit(limit).execute()).map(({ payload, failures }) => {
        const { id, transport, to, topic, expiresAt } = JSON.parse(payload) as Message;
        return { id, transport, to, topic, failures, expiresAt: new Date(expiresAt).toISOString() };
      });
    },
  }),
];

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof outboxActions> {}
}

/** Messages that must leave the node: stored with the change that caused them, and retried until they expire. */
export const outbox: Feature<Outbox> = {
  name: "outbox",
  create(kernel) {
    const transports = new Map<string, Transport>();
    const listeners = new Map<string | undefined, Listener>();
    const sending = new Map<string, number>();

    async function deliver(message: Message, signal?: AbortSignal): Promise<void> {
      const transport = transports.get(message.transport);
      if (!transport) throw new GiveUp(`There is no transport named ${message.transport}.`);
      if (kernel.now() > message.expiresAt) throw new GiveUp(`The message to ${message.to} expired unsent.`);
      const busy = sending.get(message.to) ?? 0;
      if (busy >= SLOTS_PER_ADDRESS) throw new Deferral({ ms: 250 });
      sending.set(message.to, busy + 1);
      try {
        const answer = await transport.send(message, signal);
        if (answer) await listeners.get(message.topic)?.answered?.(answer, message);
      } catch (error) {
        if (!(error instanceof Deferral))
          kernel.logger.info({ to: message.to, reason: messageOf(error) }, "A message was not sent");
        throw error;
      } finally {
        const left = (sending.get(message.to) ?? 1) - 1;
        if (left > 0) sending.set(message.to, left);
        else sending.delete(message.to);
      }
    }

    const queueFor = (name: string, whilePaused: boolean): Queue<Message> =>
      kernel.use(jobs).register<Message>({
        name,
        whilePaused,
        concurrency: SLOTS,
        attempts: Number.POSITIVE_INFINITY,
        backoffMs: (attempt) => Math.min(125 * 2 ** attempt, 300_000),
        async run(job) {
          await deliver({ ...job.payload, repeat: job.attempt > 1 || job.crashes > 0 }, job.cancellation.signal);
          return (tx) => listeners.get(job.payload.topic)?.sent?.(tx, job.payload);
        },
        failed: (tx, { payload }, error) => listeners.get(payload.topic)?.failed?.(tx, payload, error),
      });
    const [ordinary, urgent] = [queueFor(KINDS[0], false), queueFor(KINDS[1], true)];

    const stamped = (message: NewMessage): Message => ({
      ...message,
      id: randomUUID(),
      expiresAt: message.expiresAt ?? kernel.now() + DAY_MS,
    });
    const enqueue = (tx: Tx, payload: Message): Promise<boolean> =>
      (payload.whilePaused ? urgent : ordinary).enqueue(tx, { payload, key: payload.key, agent: payload.agent });

    return {
      actions: outboxActions(kernel),
      api: {
        register(transport) {
          if (transports.has(transport.name)) throw new Error(`The transport ${transport.name} is registered twice.`);
          transports.set(transport.name, transport);
        },
        listen: (topic, listener) => void listeners.set(topic, listener),
        has: (name) => transports.has(name),
        transport: (name) => transports.get(name),
        receivers: new Map(),
        send: (tx, message) => enqueue(tx, stamped(message)),
        sendNow(given) {
          const message = stamped(given);
          const held = !message.whilePaused && kernel.controls.stateOf(message.agent ? [message.agent] : []);
          const queue = (): Promise<unknown> => kernel.commit((tx) => enqueue(tx, message));
          (held ? queue() : deliver(message).catch(queue)).catch((err: unknown) =>
            kernel.logger.warn({ err, to: message.to }, "A message could not be queued"),
          );
        },
        cancel: async (tx, key) => (await ordinary.cancel(tx, key)) || urgent.cancel(tx, key),
      },
    };
  },
};
