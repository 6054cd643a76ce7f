/** Outgoing messages. The outbox keeps no order, so each lane gives it one message at a time. */
import { hash } from "node:crypto";
import type { Kernel } from "../../kernel/feature.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { messageOf } from "../../protocols/problem.ts";
import { Deferral } from "../../services/jobs/index.ts";
import { GiveUp, type NewMessage, type Outbox, type Outgoing, outbox } from "../../services/outbox/index.ts";
import type { Outbound } from "./driver.ts";
import type { Registry } from "./registry.ts";
import { split } from "./split.ts";
import { setMark } from "./tables.ts";
import { TRAITS } from "./types.ts";

const CHANNEL = "channel";
const KEEP_TRYING_MS = 3 * 86_400_000;

export interface Letter extends Omit<Outbound, "id" | "repeat"> {
  readonly channel: string;
  /** It waits while this agent is paused or halted. Without one it is the node's or a person's word, and never waits. */
  readonly agent?: string;
  /** It is dropped unless this inbox item is still pending. */
  readonly about?: string;
}

export class Post {
  readonly #kernel: Kernel;
  readonly #registry: Registry;
  readonly #outbox: Outbox;
  /** Until when each channel has been told to wait. */
  readonly #heldUntil = new Map<string, number>();

  constructor(kernel: Kernel, registry: Registry) {
    [this.#kernel, this.#registry, this.#outbox] = [kernel, registry, kernel.use(outbox)];
    this.#outbox.register({ name: CHANNEL, send: (message, signal) => this.#deliver(message, signal) });
    this.#outbox.listen(CHANNEL, {
      sent: (tx, message) => this.#next(tx, message),
      failed: async (tx, message, error) => {
        await this.report(tx, message.to, `A message was not delivered: ${messageOf(error)}`);
        await this.#next(tx, message);
      },
    });
  }

  /** Gives the number of parts. Only the last has the controls. */
  async send(tx: Tx, letter: Letter): Promise<number> {
    const { channel, place, agent } = letter;
    const lane = `channel:${hash("sha256", JSON.stringify([channel, place.room, agent]))}`;
    const text = this.#kernel.secrets.redact(letter.text).toWellFormed();
    const parts = split(text, TRAITS[this.#registry.get(channel).type].maxLength);
    const positions = tx.db.selectFrom("channel_lanes").select("position").where("lane", "=", lane);
    const last = await positions.orderBy("position", "desc").limit(1).executeTakeFirst();
    for (const [index, part] of parts.entries()) {
      const position = (last?.position ?? 0) + 1 + index;
      const message: NewMessage = {
        transport: CHANNEL,
        topic: CHANNEL,
        to: channel,
        key: `${lane} ${position}`,
        body: JSON.stringify({ ...letter, text: part, item: index === parts.length - 1 ? letter.item : undefined }),
        expiresAt: tx.now + KEEP_TRYING_MS,
        agent,
        whilePaused: agent === undefined,
      };
      const row = { lane, position, channel, message: JSON.stringify(message) };
      await tx.db.insertInto("channel_lanes").values(row).execute();
      if (position === 1) await this.#outbox.send(tx, message);
    }
    return parts.length;
  }

  /** Keeps the latest trouble for `doctor` and the console. */
  async report(tx: Tx, channel: string, trouble: string): Promise<void> {
    if (!this.#registry.all().has(channel)) return;
    const message = this.#kernel.secrets.redact(trouble);
    await setMark(tx, channel, "state", "problem", JSON.stringify({ message, at: new Date(tx.now).toISOString() }));
  }

  async #next(tx: Tx, { key = "" }: NewMessage): Promise<void> {
    const [lane = "", position] = key.split(" ");
    await tx.db.deleteFrom("channel_lanes").where("lane", "=", lane).where("position", "=", Number(position)).execute();
    const waiting = tx.db.selectFrom("channel_lanes").select("message").where("lane", "=", lane);
    const next = await waiting.orderBy("position").limit(1).executeTakeFirst();
    if (next) await this.#outbox.send(tx, JSON.parse(next.message) as NewMessage);
  }

  async #deliver({ id, body, repeat }: Outgoing, signal?: AbortSignal): Promise<undefined> {
    const { channel, place, text, item, about } = JSON.parse(body) as Letter;
    const kernel = this.#kernel;
    if (!this.#registry.all().has(channel)) throw new GiveUp(`The channel ${channel} was removed.`);
    if (about && (await kernel.inbox.get(about))?.status !== "pending") return;
    const ms = (this.#heldUntil.get(channel) ?? 0) - kernel.now();
    if (ms > 0) throw new Deferral({ ms });
    try {
      await (await this.#registry.driver(channel)).send({ id, repeat, place, text, item }, signal);
    } catch (error) {
      if (error instanceof Deferral) this.#heldUntil.set(channel, kernel.now() + (error.ms ?? 0));
      else if (!(error instanceof GiveUp || signal?.aborted))
        await kernel.commit((tx) => this.report(tx, channel, `A message had to be tried again: ${messageOf(error)}`));
      throw error;
    }
  }
}
