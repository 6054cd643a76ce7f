/** What nodes send each other about a connection. They may not be peers yet, so each letter comes with its sender's card. */
import { sign, verify } from "node:crypto";
import { z } from "zod";
import { parseInput } from "../../kernel/action.ts";
import { idSchema, plainText } from "../../kernel/actions/common.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { publicKeyOfDid } from "../../protocols/did-key.ts";
import { parseJson } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { network } from "../../services/network/index.ts";
import { GiveUp, isTransient, outbox } from "../../services/outbox/index.ts";
import type { Card } from "../../services/peers/card.ts";
import { type Peers, peers } from "../../services/peers/index.ts";
import { resultOf } from "../../services/peers/outbound.ts";
import { type Connection, permissions } from "./records.ts";

export const LETTER_PATH = "/social/inbox";
export const REQUEST_LIFE_MS = 7 * 86_400_000;

const contentSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("request"), message: plainText(2000).optional(), requestedPermissions: permissions }),
  z.object({ type: z.literal("invite"), token: z.string().max(100) }),
  z.object({ type: z.enum(["accept", "reject", "remove"]) }),
  z.object({ type: z.literal("group"), id: idSchema, title: plainText(300) }),
]);
const letterSchema = z.object({ to: z.string(), at: z.int(), name: plainText(200), content: contentSchema });
export const envelopeSchema = z.object({
  card: z.object({ card: z.string().max(100_000), signature: z.string().max(100) }),
  letter: z.string().max(30_000),
  signature: z.base64url().max(100),
});

export type Content = z.output<typeof contentSchema>;
export type Letter = z.output<typeof letterSchema> & { readonly card: Card };
type Address = Pick<Connection, "brokerId" | "endpoint" | "operatorChosen">;

/** The prefix keeps a letter's signature from passing for any other that the key makes. */
const signedBytes = (letter: string): Buffer => Buffer.from(`ambit-social-letter-v1\n${letter}`);

export class Letters {
  readonly #kernel: Kernel;
  readonly #peers: Peers;
  readonly #ownName: () => Promise<string>;

  constructor(kernel: Kernel, ownName: () => Promise<string>) {
    [this.#kernel, this.#peers, this.#ownName] = [kernel, kernel.use(peers), ownName];
    kernel.use(outbox).register({
      name: "social",
      send: async ({ body }, signal) => {
        const { to, content, at } = JSON.parse(body) as { to: Address; content: Content; at: number };
        await this.sendNow(to, content, signal, at).catch((error: unknown) => {
          const status = error instanceof AmbitError ? error.details.peerStatus : undefined;
          throw typeof status === "number" && !isTransient(status) ? new GiveUp(String(error)) : error;
        });
        return undefined;
      },
    });
  }

  /** Gives the other node's card if it answers that the two are now connected. */
  async sendNow(
    to: Address,
    content: Content,
    signal?: AbortSignal,
    at = this.#kernel.now(),
  ): Promise<Card | undefined> {
    const { cards, key } = this.#peers;
    const letter = JSON.stringify({ to: to.brokerId, at, name: await this.#ownName(), content });
    const signature = sign(null, signedBytes(letter), key).toString("base64url");
    const reply = await this.#kernel.use(network).request(to.endpoint + LETTER_PATH, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ card: await cards.own(to.brokerId), letter, signature }),
      operatorChosen: to.operatorChosen,
      redirects: 0,
      signal,
    });
    const answer = resultOf(to.endpoint, reply, this.#kernel.config.limits.jsonDepth);
    const { card } = parseInput(z.object({ card: z.unknown().optional() }), answer);
    return card === undefined ? undefined : cards.open(card, to.brokerId);
  }

  /** Sends after the step has committed, and keeps trying for a week. */
  async send(tx: Tx, { brokerId, endpoint, operatorChosen }: Address, content: Content): Promise<void> {
    const body = JSON.stringify({ to: { brokerId, endpoint, operatorChosen }, content, at: tx.now });
    const message = { transport: "social", to: endpoint, body, expiresAt: tx.now + REQUEST_LIFE_MS };
    await this.#kernel.use(outbox).send(tx, message);
  }

  /** Throws unless the letter is for this node, is recent, and is signed by the key on the card. */
  open(envelope: z.output<typeof envelopeSchema>): Letter {
    const card = this.#peers.cards.open(envelope.card);
    const key = publicKeyOfDid(card.did);
    const genuine =
      key && verify(null, signedBytes(envelope.letter), key, Buffer.from(envelope.signature, "base64url"));
    const letter = genuine ? parseInput(letterSchema, parseJson(envelope.letter, 8)) : undefined;
    if (letter?.to === this.#peers.did && Math.abs(this.#kernel.now() - letter.at) < REQUEST_LIFE_MS)
      return { ...letter, card };
    throw new AmbitError("bad_letter", "The letter is not signed by its sender, is not for this node, or is too old.");
  }
}
