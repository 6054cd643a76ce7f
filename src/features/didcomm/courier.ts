/** Packs messages for peers, posts them, and opens those that come in. Loaded on first use. */
import type { Kernel } from "../../kernel/feature.ts";
import { didOfKid, type Keyring, type KeySet, publicKeysOf, secretKeysOf } from "../../protocols/didcomm/keys.ts";
import { type Plaintext, pack, unpack } from "../../protocols/didcomm/message.ts";
import { MEDIA_TYPES, unverified } from "../../protocols/didcomm/wire.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import { clip, visibleLine } from "../../protocols/text.ts";
import { network } from "../../services/network/index.ts";
import { type Peer, type Peers, peers } from "../../services/peers/index.ts";
import { type Draft, PATH, type Received, WINDOW_MS } from "./terms.ts";

export class Courier {
  /** Why the latest message to a peer did not arrive, by its name. Undefined if it did. */
  readonly outcomes = new Map<string, string | undefined>();
  readonly #kernel: Kernel;
  readonly #peers: Peers;
  readonly #own: KeySet;
  readonly #theirs = new WeakMap<Peer, KeySet>();
  /** Only active peers' keys are known, so no DID is ever resolved over the network. */
  readonly #keyring: Keyring = {
    secret: (kid) => (kid === this.#own.keyAgreement.kid ? this.#own.keyAgreement.key : undefined),
    publicKey: (kid, purpose) => {
      const peer = this.#peers.find(didOfKid(kid));
      const named = peer?.did && this.#peers.isActive(peer) ? this.#keysOf(peer)[purpose] : undefined;
      return named?.kid === kid ? named.key : undefined;
    },
  };

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
    this.#peers = kernel.use(peers);
    this.#own = secretKeysOf(this.#peers.did, this.#peers.key);
  }

  /** Dated now, so a message that is tried again is packed again under the same id. */
  pack(peer: Peer, draft: Draft): string {
    const now = Math.floor(this.#kernel.now() / 1000);
    const times = { created_time: now, expires_time: now + WINDOW_MS / 1000 };
    const message = { ...draft, ...times, from: this.#peers.did, to: [peer.did ?? ""] };
    return pack(message, this.#own.authentication, this.#keysOf(peer).keyAgreement);
  }

  /** Refuses all but a fresh, encrypted message that is provably from an active peer. It may still be a repeat. */
  open(bytes: Buffer): Received {
    const { message, encrypted, authenticated } = unpack(bytes, this.#keyring);
    if (!encrypted || !authenticated) throw unverified();
    const [now, { created_time = 0, expires_time = Number.POSITIVE_INFINITY }] = [this.#kernel.now(), message];
    if (Math.abs(now - created_time * 1000) > WINDOW_MS || expires_time * 1000 < now) {
      const problem = "The message has expired, or its created_time is over five minutes off. Check both clocks.";
      throw new AmbitError("didcomm_stale", problem, { status: 408 });
    }
    return { peer: this.#peers.active(message.from ?? ""), message };
  }

  /** Gives the answer if one came on the same connection. A refusal is `peer_refused`, with its `peerStatus`. */
  async send(peer: Peer, draft: Draft, signal?: AbortSignal): Promise<Plaintext | undefined> {
    try {
      const answer = await this.#exchange(peer, draft, signal);
      this.outcomes.set(peer.name, undefined);
      return answer;
    } catch (error) {
      this.outcomes.set(peer.name, messageOf(error));
      throw error;
    }
  }

  async #exchange(peer: Peer, draft: Draft, signal?: AbortSignal): Promise<Plaintext | undefined> {
    const { status, body } = await this.#kernel.use(network).request(peer.url + PATH, {
      method: "POST",
      headers: { "content-type": MEDIA_TYPES.encrypted },
      body: this.pack(peer, { ...draft, return_route: "all" }),
      operatorChosen: peer.operatorChosen,
      redirects: 0,
      signal,
    });
    if (status >= 300) {
      const said = `${peer.name} answered ${status}: ${clip(visibleLine(body.toString("utf8", 0, 1000)), 300)}`;
      throw new AmbitError("peer_refused", said, { status: 502, details: { peerStatus: status } });
    }
    if (status !== 200 || body.length === 0) return undefined;
    let answer: Received | undefined;
    try {
      answer = this.open(body);
    } catch {
      // The peer's fault must not pass for the caller's own 400 or 401.
    }
    if (answer?.peer.name === peer.name && answer.message.thid === draft.id) return answer.message;
    throw new AmbitError("bad_peer_reply", `The answer is not ${peer.name}'s answer to this message.`, { status: 502 });
  }

  #keysOf(peer: Peer): KeySet {
    const keys = this.#theirs.get(peer) ?? publicKeysOf(peer.did ?? "");
    this.#theirs.set(peer, keys);
    return keys;
  }
}
