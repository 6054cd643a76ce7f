/** A node's own manifest chain with its private keys. Each change gives a new identity, one manifest longer. */
import { randomBytes } from "node:crypto";
import { privateKeyFromSeed, publicKeyBytes } from "../ed25519.ts";
import { AmbitError } from "../problem.ts";
import { Chain } from "./chain.ts";
import { kidOf, readDocument, type Signer, signDocument, wireText } from "./documents.ts";
import type { KeyEntry, Manifest } from "./schemas.ts";
import { millisOf, timestampAt } from "./time.ts";

export type Profile = Partial<
  Pick<
    Manifest["body"],
    "display_name" | "capabilities" | "endpoints" | "rate_limits" | "status" | "manifest_freshness_window_seconds"
  >
>;

/** Private keys by kid, as JSON. */
export type Seeds = Record<string, string>;

export const encodeSeeds = (seeds: FawIdentity["seeds"]): Seeds =>
  Object.fromEntries([...seeds].map(([kid, seed]) => [kid, seed.toString("base64url")]));
export const decodeSeeds = (seeds: Seeds): FawIdentity["seeds"] =>
  new Map(Object.entries(seeds).map(([kid, seed]) => [kid, Buffer.from(seed, "base64url")]));

export function newKey(now: number): { seed: Buffer; entry: KeyEntry } {
  const seed = randomBytes(32);
  const key = privateKeyFromSeed(seed);
  const public_key = publicKeyBytes(key).toString("base64url");
  return {
    seed,
    entry: { kid: kidOf(key), alg: "Ed25519", public_key, status: "active", valid_from: timestampAt(now) },
  };
}

function signManifest(body: Manifest["body"], signer: Signer, now: number): Manifest {
  const { document } = readDocument(
    wireText(signDocument("faw-node-manifest", body, signer, now)),
    "faw-node-manifest",
  );
  return document;
}

export class FawIdentity {
  readonly chain: Chain;
  /** 32-byte private keys, by kid. */
  readonly seeds: ReadonlyMap<string, Buffer>;
  /** The last active key. */
  readonly signer: Signer;

  constructor(manifests: readonly unknown[], seeds: ReadonlyMap<string, Buffer>) {
    [this.chain, this.seeds] = [new Chain(manifests), seeds];
    let signer: Signer | undefined;
    for (const { kid, status } of this.chain.head.body.keys) {
      const seed = seeds.get(kid);
      if (!seed && status !== "active") continue;
      const key = seed?.length === 32 ? privateKeyFromSeed(seed) : undefined;
      if (!key || kidOf(key) !== kid) throw new AmbitError("bad_key", `The private key ${kid} is missing or damaged.`);
      if (status === "active") signer = { nodeId: this.chain.nodeId, kid, key };
    }
    if (!signer) throw new AmbitError("bad_key", "The identity has no active key.");
    this.signer = signer;
  }

  static create(profile: Profile, now: number, nodeId = `urn:faw:${randomBytes(8).toString("hex")}`): FawIdentity {
    const { seed, entry } = newKey(now);
    const body: Manifest["body"] = {
      node_id: nodeId,
      display_name: profile.display_name ?? nodeId,
      manifest_sequence: 1,
      previous_manifest_digest: null,
      manifest_freshness_window_seconds: profile.manifest_freshness_window_seconds ?? 3600,
      capabilities: profile.capabilities ?? [],
      endpoints: profile.endpoints ?? [],
      keys: [entry],
      authorization_policy: { default_deny: true, required_grants: [] },
      cost_class: { tier: "free" },
      rate_limits: profile.rate_limits ?? {},
      status: profile.status ?? "active",
    };
    const manifest = signManifest(body, { nodeId, kid: entry.kid, key: privateKeyFromSeed(seed) }, now);
    return new FawIdentity([manifest], new Map([[entry.kid, seed]]));
  }

  /** `now`, or the first millisecond at which the head manifest is in force if that is later. Sign with this time. */
  clock(now: number): number {
    return Math.max(now, millisOf(this.chain.head.issued_at) + 1);
  }

  revised(profile: Profile, now: number): FawIdentity {
    return this.#extended(profile, this.seeds, this.clock(now));
  }

  /** Retires the signing key in favour of a new one. What the old key signed stays valid. */
  rotated(now: number): FawIdentity {
    const at = this.clock(now);
    const { seed, entry } = newKey(at);
    const replaces = this.signer.kid;
    const keys = this.#changing(replaces, { status: "retired", valid_until: entry.valid_from });
    return this.#extended({ keys: [...keys, { ...entry, replaces }] }, new Map(this.seeds).set(entry.kid, seed), at);
  }

  /** Voids everything that the key ever signed. Another key must sign this, so the signing key is rotated first. */
  revoked(kid: string, now: number): FawIdentity {
    const listed = this.chain.head.body.keys.find((key) => key.kid === kid);
    if (!listed) throw new AmbitError("not_found", `This identity has no key ${kid}.`);
    if (listed.status === "revoked") return this;
    if (kid === this.signer.kid) return this.rotated(now).revoked(kid, now);
    const at = this.clock(now);
    const keys = this.#changing(kid, { status: "revoked", revoked_at: timestampAt(at) });
    return this.#extended({ keys }, this.seeds, at);
  }

  #changing(kid: string, change: Partial<KeyEntry>): KeyEntry[] {
    return this.chain.head.body.keys.map((key) => (key.kid === kid ? { ...key, ...change } : key));
  }

  #extended(change: Partial<Manifest["body"]>, seeds: FawIdentity["seeds"], at: number): FawIdentity {
    const { head, headDigest, manifests } = this.chain;
    const link = { manifest_sequence: manifests.length + 1, previous_manifest_digest: headDigest };
    return new FawIdentity([...manifests, signManifest({ ...head.body, ...change, ...link }, this.signer, at)], seeds);
  }
}
