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
import type { Alarm, Witnessed } from "./tables.ts";

/** The name of the pairing document that holds a node's log key, and of the inbox item for a rewritten log. */
export const [LOG_KEY, REWRITTEN] = ["log-key", "log_rewritten"];

const offerSchema = z.object({
  key: plainText(500),
  note: plainText(2000).endsWith("\n"),
  proof: z.array(z.hex().length(64)).max(128),
});
type Offer = z.output<typeof offerSchema>;

export interface Sighting {
  readonly peer: string;
  readonly status: "consistent" | "rewritten";
  /** The size of the last checkpoint that this node co-signed. */
  readonly size: number;
  readonly checkpoint: string;
  readonly seenAt: string;
  readonly alarm?: Alarm;
}

export const witnessedOf = (db: Db, did: string): Promise<Witnessed | undefined> =>
  db.selectFrom("witnessed_logs").selectAll().where("did", "=", did).executeTakeFirst();

export function sightingOf(peer: string, { note, log_key, seen_at, alarm }: Witnessed): Sighting {
  const seen = { size: openCheckpoint(note, log_key).size, checkpoint: note, seenAt: new Date(seen_at).toISOString() };
  return alarm
    ? { peer, status: "rewritten", ...seen, alarm: JSON.parse(alarm) as Alarm }
    : { peer, status: "consistent", ...seen };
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
    const alarm = last && alarmFor(last, offer);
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

  async #raise(tx: Tx, peer: string, row: Witnessed, found: Alarm): Promise<Witnessed> {
    const alarm = JSON.stringify(found);
    await tx.db.updateTable("witnessed_logs").set({ alarm }).where("did", "=", row.did).execute();
    const message = `${peer} has rewritten its log. ${found.reason} Approve only to accept its new history.`;
    await this.#kernel.inbox.raise(tx, {
      kind: REWRITTEN,
      key: `${REWRITTEN}:${row.did}`,
      agent: principalName(peer),
      action: "accept_rewritten_log",
      input: { peer, witnessed: row.note, conflicting: found.conflicting },
      reasons: [{ rule: "witness", message }],
      data: row.did,
    });
    this.#kernel.logger.error({ peer, reason: found.reason }, "A peer has rewritten its log");
    return { ...row, alarm };
  }
}
