/** Checks that a peer's log has only grown, and co-signs its checkpoint. */

import { hash } from "node:crypto";
import { z } from "zod";
import { parseInput } from "../../kernel/action.ts";
import { plainText } from "../../kernel/actions/common.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import type { Db } from "../../platform/store/store.ts";
import { openCheckpoint } from "../../protocols/checkpoint.ts";
import { cosign, cosignerKeyOf } from "../../protocols/cosignature.ts";
import { publicKeyBytes } from "../../protocols/ed25519.ts";
import { verifyConsistency } from "../../protocols/merkle.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { NoteSigner } from "../../protocols/signed-note.ts";
import { type Peer, type Peers, principalName } from "../../services/peers/index.ts";
import { alarmText } from "./alarm.ts";
import { proofSchema, restoreBehind } from "./restore.ts";
import type { Alarm, Witnessed } from "./tables.ts";

/** The name of the pairing document that holds a node's log key, and the kinds of inbox item. */
export const [LOG_KEY, REWRITTEN, RESTORED] = ["log-key", "log_rewritten", "log_restored"];

const KEEP_HEADS_MS = 90 * 86_400_000;

const offerSchema = z.object({
  key: plainText(500),
  note: plainText(2000).endsWith("\n"),
  proof: proofSchema,
});
type Offer = z.output<typeof offerSchema>;

export interface Sighting {
  readonly peer: string;
  readonly status: "consistent" | "restored" | "rewritten";
  /** The size of the last checkpoint that this node co-signed. */
  readonly size: number;
  readonly checkpoint: string;
  readonly seenAt: string;
  readonly alarm?: Alarm;
}

const witnessedOf = (db: Db, did: string): Promise<Witnessed | undefined> =>
  db.selectFrom("witnessed_logs").selectAll().where("did", "=", did).executeTakeFirst();

export function sightingOf(peer: string, { note, log_key, seen_at, alarm }: Witnessed): Sighting {
  const seen = { size: openCheckpoint(note, log_key).size, checkpoint: note, seenAt: new Date(seen_at).toISOString() };
  if (!alarm) return { peer, status: "consistent", ...seen };
  const found = JSON.parse(alarm) as Alarm;
  return { peer, status: found.restore ? "restored" : "rewritten", ...seen, alarm: found };
}

function alarmFor(last: Witnessed, offer: Offer | undefined): Alarm | undefined {
  if (!offer) return { reason: "It says that its log no longer extends its own checkpoint." };
  const [before, now] = [openCheckpoint(last.note, last.log_key), openCheckpoint(offer.note, offer.key)];
  const conflicting = offer.note;
  if (offer.key !== last.log_key) return { reason: "Its log is now signed with another key.", conflicting };
  if (before.size === 0 || verifyConsistency(before, now, offer.proof)) return undefined;
  return { reason: `Its log of ${now.size} entries does not extend the ${before.size} witnessed before.`, conflicting };
}

export class Witness {
  readonly #kernel: Kernel;
  readonly #peers: Peers;

  constructor(kernel: Kernel, peers: Peers) {
    [this.#kernel, this.#peers] = [kernel, peers];
  }

  get #signer(): NoteSigner {
    const key = this.#kernel.keys.signingKey("witness");
    return { name: `ambit-witness/${hash("sha256", publicKeyBytes(key)).slice(0, 16)}`, key };
  }

  /** The witness asks, so a node that has rewritten its log cannot hide by keeping quiet: it shows as unwitnessed. */
  async check(peer: Peer): Promise<Sighting> {
    const { did, name } = peer;
    if (!did) throw new AmbitError("invalid_input", `${name} is not a paired Ambit node, so it has no log to witness.`);
    const last = await witnessedOf(this.#kernel.store.db, did);
    if (last?.alarm) return sightingOf(name, last);
    const offer = await this.#ask(peer, last);
    const found = last && alarmFor(last, offer);
    const alarm = found && offer?.key === last.log_key ? await this.#explained(last, offer, found) : found;
    const row = await this.#kernel.commit(async (tx) => {
      const current = await witnessedOf(tx.db, did);
      // Another check got there first, and this proof does not start from what it stored.
      if (current && (current.alarm || (current.note !== last?.note && !alarm))) return current;
      if (current && alarm) return this.#raise(tx, name, current, alarm);
      if (!offer) throw new AmbitError("log_invalid", `${name} cannot sign a checkpoint of its log.`);
      const seen = { log_key: offer.key, note: cosign(offer.note, this.#signer, tx.now), seen_at: tx.now, alarm: null };
      await tx.db
        .insertInto("witnessed_logs")
        .values({ did, ...seen })
        .onConflict((conflict) => conflict.column("did").doUpdateSet(seen))
        .execute();
      const { size, root } = openCheckpoint(offer.note, offer.key);
      await tx.db
        .deleteFrom("witnessed_heads")
        .where("did", "=", did)
        .where("seen_at", "<", tx.now - KEEP_HEADS_MS)
        .execute();
      await tx.db
        .insertInto("witnessed_heads")
        .values({ did, size, root, seen_at: tx.now })
        .onConflict((conflict) => conflict.doNothing())
        .execute();
      return { did, ...seen };
    });
    if (!row.alarm)
      await this.#peers.call(name, "add_cosignature", { note: row.note, key: cosignerKeyOf(this.#signer) });
    return sightingOf(name, row);
  }

  /** Gives nothing if the peer admits that its log is broken. */
  async #ask(peer: Peer, last: Witnessed | undefined): Promise<Offer | undefined> {
    const since = last ? openCheckpoint(last.note, last.log_key).size : 0;
    try {
      const offer = parseInput(offerSchema, await this.#peers.call(peer.name, "checkpoint_since", { since }));
      const paired = peer.documents?.[LOG_KEY];
      openCheckpoint(offer.note, !last && typeof paired === "string" ? paired : offer.key);
      return offer;
    } catch (error) {
      if (error instanceof AmbitError && error.details.peerCode === "log_invalid") return undefined;
      throw error;
    }
  }

  /** Whatever goes wrong in asking, the alarm stands as a rewrite. */
  async #explained({ did, note, log_key }: Witnessed, offer: Offer, found: Alarm): Promise<Alarm> {
    const heads = { witnessed: openCheckpoint(note, log_key).size, now: openCheckpoint(offer.note, log_key) };
    const ask = (action: string, input: unknown): Promise<unknown> => this.#peers.call(did, action, input);
    const restore = await restoreBehind(this.#kernel, did, heads, ask).catch(() => undefined);
    if (!restore) return found;
    const { at, size, lost, confirmed } = restore;
    const reason = `Its log records going back to ${size} entries at ${at}. ${lost} witnessed entries are gone, and the first ${confirmed} are confirmed unchanged.`;
    return { ...found, reason, restore };
  }

  async #raise(tx: Tx, peer: string, row: Witnessed, found: Alarm): Promise<Witnessed> {
    const alarm = JSON.stringify(found);
    await tx.db.updateTable("witnessed_logs").set({ alarm }).where("did", "=", row.did).execute();
    const message = `${alarmText(peer, found)} Approve only to accept its new history.`;
    await this.#kernel.inbox.raise(tx, {
      kind: found.restore ? RESTORED : REWRITTEN,
      key: `${REWRITTEN}:${row.did}`,
      agent: principalName(peer),
      action: "accept_rewritten_log",
      input: { peer, witnessed: row.note, conflicting: found.conflicting },
      reasons: [{ rule: "witness", message }],
      data: row.did,
    });
    this.#kernel.logger.error({ peer }, alarmText(peer, found));
    return { ...row, alarm };
  }
}
