/** A pin goes stale after its manifest's freshness window, since a revocation may have been missed by then. */
import { z } from "zod";
import { parseInput } from "../../kernel/action.ts";
import { Chain } from "../../protocols/faw/chain.ts";
import type { Signed } from "../../protocols/faw/documents.ts";
import { FawRefusal } from "../../protocols/faw/refusal.ts";
import type { Delegation, Receipt } from "../../protocols/faw/schemas.ts";
import { nanosAt } from "../../protocols/faw/time.ts";
import { authenticate, isStale } from "../../protocols/faw/verify.ts";
import { messageOf } from "../../protocols/problem.ts";
import type { Pin } from "./pins.ts";
import { FAW } from "./post.ts";
import type { Shared } from "./shared.ts";
import { isDirect } from "./transports/addresses.ts";

const RENEW_WITHIN_MS = 10_000;

export const chainIn = (document: unknown): Chain => new Chain(parseInput(z.array(z.unknown()), document));

export class Freshness {
  readonly #shared: Shared;
  readonly #renewing = new Map<string, Promise<void>>();

  constructor(shared: Shared) {
    this.#shared = shared;
  }

  isStale({ chain, pinnedAt }: Pin): boolean {
    return isStale(chain, nanosAt(pinnedAt), nanosAt(this.#shared.kernel.now()));
  }

  /**
   * For an authentic document from a stale pin. Gives the refusal if the pin may not be relied on, and throws if the
   * renewed chain no longer accepts the document's key.
   */
  async refusalOf(pin: Pin, signed: Signed<Delegation | Receipt>): Promise<FawRefusal | undefined> {
    const { kernel, pins, settings } = this.#shared;
    const { name, did, url } = pin.peer;
    const stale = (advice: string): FawRefusal =>
      new FawRefusal(6, "trust.stale", `The manifest chain pinned for ${pin.nodeId} is stale. ${advice}`);
    if (!did || !url || !pin.isAmbit || !isDirect(pin.transport))
      return settings.rejectStale ? stale("It must be pinned again.") : undefined;
    const renewing = this.#renewing.get(name) ?? this.#renew(name, did).finally(() => this.#renewing.delete(name));
    this.#renewing.set(name, renewing);
    try {
      await renewing;
    } catch (error) {
      kernel.logger.warn({ peer: name, reason: messageOf(error) }, "A stale pin could not be renewed");
      return stale("That node could not be reached to renew it.");
    }
    authenticate(signed, pins.ofSigner(pin.nodeId).chain);
    return undefined;
  }

  /** The card is signed with the key that was paired, which a thief of a FAW key does not have. */
  async #renew(name: string, did: string): Promise<void> {
    const { kernel, peers, pins } = this.#shared;
    const card = peers.cards.open(await peers.call(name, "peer_card", {}, { timeoutMs: RENEW_WITHIN_MS }), did);
    const chain = chainIn(card.documents[FAW]);
    await kernel.commit((tx) => pins.save(tx, name, chain, { replace: false }));
  }
}
