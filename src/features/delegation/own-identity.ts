/** This node's FAW identity. It is made when first needed, and its manifest follows the configuration. */

import { isDeepStrictEqual } from "node:util";
import type { Tx } from "../../kernel/log/committer.ts";
import type { Db } from "../../platform/store/store.ts";
import { decodeSeeds, encodeSeeds, FawIdentity, type Profile, type Seeds } from "../../protocols/faw/identity.ts";
import { AMBIT_ENDPOINT, writeManifests } from "../../protocols/faw/parcel.ts";
import { millisOf } from "../../protocols/faw/time.ts";
import { clip } from "../../protocols/text.ts";
import type { Shared } from "./shared.ts";
import { MESSAGES_PATH } from "./transports/http.ts";

const TOPIC = "faw-identity";
const NEW_KEY_MS = 60_000;
const ANNOUNCE_FOR_MS = 30 * 86_400_000;

export class OwnIdentity {
  /** Absent until the node has paired, pinned a peer or published a capability. */
  current: FawIdentity | undefined;
  readonly #shared: Shared;

  constructor(shared: Shared) {
    this.#shared = shared;
    shared.kernel.changes.on(TOPIC, () => this.load());
  }

  async load(): Promise<void> {
    this.current = await this.#read(this.#shared.kernel.store.db);
  }

  async get(): Promise<FawIdentity> {
    return this.current ?? this.publish();
  }

  /** Whether peers may not have heard of the signing key yet. */
  justRotated(): boolean {
    const key = this.current?.chain.head.body.keys.at(-1);
    return key?.replaces !== undefined && this.#shared.kernel.now() - millisOf(key.valid_from) < NEW_KEY_MS;
  }

  /** Appends a manifest if what the node offers has changed. */
  publish(): Promise<FawIdentity> {
    return this.#shared.kernel.commit((tx) => this.change(tx, (identity) => identity));
  }

  /** Ambit peers are sent the new chain, so that a revocation reaches them unasked. */
  async change(tx: Tx, edit: (identity: FawIdentity) => FawIdentity): Promise<FawIdentity> {
    const { kernel, pins, post } = this.#shared;
    const [old, profile] = [await this.#read(tx.db), this.#profile()];
    let next = edit(old ?? FawIdentity.create(profile, tx.now));
    const { body } = next.chain.head;
    if (!isDeepStrictEqual({ ...body, ...profile }, body)) next = next.revised(profile, tx.now);
    if (next === old) return next;
    const seeds = kernel.secrets.seal(JSON.stringify(encodeSeeds(next.seeds)), TOPIC);
    await tx.db.deleteFrom("faw_identity").execute();
    await tx.db
      .insertInto("faw_identity")
      .values({ manifests: JSON.stringify(next.chain.manifests), seeds })
      .execute();
    tx.announce(TOPIC);
    for (const pin of pins.all().filter(({ isAmbit, peer }) => isAmbit && !peer.revoked)) {
      await post.send(tx, pin, {
        body: writeManifests(next.chain),
        expiresAt: tx.now + ANNOUNCE_FOR_MS,
        whilePaused: true,
      });
    }
    return next;
  }

  #profile(): Profile {
    const { capabilities, maxWallSeconds } = this.#shared.settings;
    return {
      display_name: clip(this.#shared.kernel.config.name, 128).toWellFormed(),
      capabilities: Object.keys(capabilities).sort(),
      endpoints: [{ type: AMBIT_ENDPOINT, address: MESSAGES_PATH }],
      rate_limits: { max_wall_seconds: maxWallSeconds },
    };
  }

  async #read(db: Db): Promise<FawIdentity | undefined> {
    const row = await db.selectFrom("faw_identity").selectAll().executeTakeFirst();
    if (!row) return undefined;
    const seeds = JSON.parse(this.#shared.kernel.secrets.unseal(row.seeds, TOPIC)) as Seeds;
    return new FawIdentity(JSON.parse(row.manifests) as unknown[], decodeSeeds(seeds));
  }
}
