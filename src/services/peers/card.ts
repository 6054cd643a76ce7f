/** What two nodes show each other when they pair. */
import { sign, verify } from "node:crypto";
import { z } from "zod";
import { parseInput } from "../../kernel/action.ts";
import { publicUrl } from "../../kernel/config/server.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { publicKeyOfDid } from "../../protocols/did-key.ts";
import { canonicalJson } from "../../protocols/jcs.ts";
import { parseJson } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { peerUrl } from "./address.ts";
import type { Self } from "./outbound.ts";
import { type NewPeer, type Peer, peerDid } from "./peer.ts";
import { savePeer } from "./registry.ts";

/** A feature's own document in every pairing, such as a manifest chain to pin. */
export interface Attachment {
  readonly name: string;
  /** This node's document, as JSON. It is sent under the node's signature. */
  offer(): unknown | Promise<unknown>;
  /**
   * Runs in the step that stores the peer, if the peer sent such a document; it is unchecked, and `peer.documents`
   * holds it too. Throwing refuses the pairing. It runs again when the peer is refreshed.
   */
  accept(tx: Tx, peer: Peer, document: unknown): unknown | Promise<unknown>;
}

const cardSchema = z.strictObject({
  name: z.string().max(200),
  url: peerUrl,
  did: peerDid,
  /** The DID of the node that it is meant for. */
  to: z.string(),
  documents: z.record(z.string(), z.unknown()),
});
export const signedCard = z.object({ card: z.string().max(4_000_000), signature: z.base64url() });

export type Card = z.output<typeof cardSchema>;
export type SignedCard = z.output<typeof signedCard>;

/** The prefix keeps a card's signature from passing for any other that the key makes. */
const signedBytes = (card: string): Buffer => Buffer.from(`ambit-peer-card-v1\n${card}`);

/** This node's address, if a peer would accept it. */
export function ownUrl(kernel: Kernel): string {
  const { data: url, error } = peerUrl.safeParse(publicUrl(kernel));
  if (url) return url;
  const message = `Peers would refuse this node's address, ${publicUrl(kernel)}. ${error?.issues[0]?.message}. Set server.publicUrl.`;
  throw new AmbitError("invalid_url", message);
}

export class Cards {
  readonly attachments: Attachment[] = [];
  readonly #kernel: Kernel;
  readonly #self: Self;

  constructor(kernel: Kernel, self: Self) {
    [this.#kernel, this.#self] = [kernel, self];
  }

  async own(to: string): Promise<SignedCard> {
    const offers = await Promise.all(this.attachments.map(async (each) => [each.name, await each.offer()]));
    const [name, url, did] = [this.#kernel.config.name, ownUrl(this.#kernel), this.#self.did];
    const card = canonicalJson({ name, url, did, to, documents: Object.fromEntries(offers) } satisfies Card);
    return { card, signature: sign(null, signedBytes(card), this.#self.key).toString("base64url") };
  }

  /** Throws `bad_card` unless it is for this node and signed by the key that it names, which must be `from` if given. */
  open(signed: unknown, from?: string): Card {
    const { card: text, signature } = parseInput(signedCard, signed);
    const card = parseInput(cardSchema, parseJson(text, this.#kernel.config.limits.jsonDepth));
    const key = publicKeyOfDid(from ?? card.did);
    const genuine = key && verify(null, signedBytes(text), key, Buffer.from(signature, "base64url"));
    if (genuine && card.did === (from ?? card.did) && card.to === this.#self.did && card.did !== card.to) return card;
    throw new AmbitError(
      "bad_card",
      "The other node's card is not signed by the expected key, or is not for this node.",
    );
  }

  /** Stores the peer with the documents of its card that some feature here knows. */
  async keep(tx: Tx, wanted: NewPeer, card: Card): Promise<Peer> {
    const known = this.attachments.filter(({ name }) => card.documents[name] !== undefined);
    const documents = {
      ...wanted.documents,
      ...Object.fromEntries(known.map(({ name }) => [name, card.documents[name]])),
    };
    const peer = await savePeer(tx, { ...wanted, did: card.did, displayName: card.name, documents });
    for (const attachment of known) await attachment.accept(tx, peer, card.documents[attachment.name]);
    return peer;
  }
}
