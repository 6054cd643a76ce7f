/** Manifest chains: one node's signed history of its keys. */
import type { KeyObject } from "node:crypto";
import { publicKeyFromBytes } from "../ed25519.ts";
import { asDocument, isSignatureOf, type Signed, sha256 } from "./documents.ts";
import { attempt, FawRefusal } from "./refusal.ts";
import type { DocumentOf, KeyEntry, Kind, Manifest } from "./schemas.ts";
import { nanosOf } from "./time.ts";

interface ListedKey {
  readonly key: KeyObject;
  readonly usable: boolean;
  readonly from: bigint;
  readonly until: bigint | undefined;
}

interface Link {
  readonly digest: string;
  readonly issuedAt: bigint;
  readonly keys: ReadonlyMap<string, ListedKey>;
}

export interface ChainSummary {
  readonly nodeId: string;
  readonly sequence: number;
  readonly headDigest: string;
  readonly capabilities: readonly string[];
  readonly keys: readonly Pick<KeyEntry, "kid" | "status">[];
}

const eligible = ({ usable, from, until }: ListedKey, at: bigint): boolean =>
  usable && from <= at && (until === undefined || at < until);

/** A chain that has been checked once, so that verifying a document costs one signature however long the chain is. */
export class Chain {
  readonly manifests: Manifest[] = [];
  readonly #links: Link[] = [];
  readonly #keys = new Map<string, KeyObject>();
  readonly #revoked = new Set<string>();

  /** Takes parsed manifests, oldest first. Throws `trust.invalid_chain`. */
  constructor(manifests: readonly unknown[]) {
    if (manifests.length === 0) throw new FawRefusal(5, "trust.invalid_chain", "The manifest chain is empty.");
    for (const [index, value] of manifests.entries()) {
      const fault = attempt(() => this.#append(asDocument(value, "faw-node-manifest")));
      if (!fault) continue;
      const reason = typeof fault === "string" ? fault : fault.message;
      throw new FawRefusal(5, "trust.invalid_chain", `Manifest ${index + 1} of the chain is not valid. ${reason}`);
    }
  }

  get head(): Manifest {
    return this.manifests.at(-1) as Manifest;
  }

  get headDigest(): string {
    return (this.#links.at(-1) as Link).digest;
  }

  get nodeId(): string {
    return this.head.body.node_id;
  }

  summary(): ChainSummary {
    const { node_id: nodeId, manifest_sequence: sequence, capabilities, keys } = this.head.body;
    const { headDigest } = this;
    return { nodeId, sequence, headDigest, capabilities, keys: keys.map(({ kid, status }) => ({ kid, status })) };
  }

  /** Whether this is `earlier`, or `earlier` with more manifests after it. */
  extends(earlier: Chain): boolean {
    return this.#links[earlier.manifests.length - 1]?.digest === earlier.headDigest;
  }

  /** The key that may have signed this document. */
  keyFor({ document, digest }: Signed<DocumentOf<Kind>>): KeyObject {
    const { node_id, kid } = document.issuer;
    if (node_id !== this.nodeId) throw new FawRefusal(5, "trust.unknown_key", `No key of ${node_id} is pinned.`);
    const at = nanosOf(document.issued_at);
    if (document.kind !== "faw-node-manifest") return this.keyAt(kid, at);
    const position = this.#links.findIndex((link) => link.digest === digest);
    const key = this.#listed(this.#links[Math.max(position - 1, 0)], kid, at);
    if (position === -1) this.#checkStanding(kid);
    return key;
  }

  keyAt(kid: string, at: bigint): KeyObject {
    const link = this.#links.findLast(({ issuedAt }) => issuedAt <= at);
    const key = this.#listed(link, kid, at);
    this.#checkStanding(kid);
    return key;
  }

  /** The signer chooses `issued_at`, so a revocation or the node's retirement must hold for every date. */
  #checkStanding(kid: string): void {
    if (this.#revoked.has(kid)) throw new FawRefusal(5, "trust.key_not_valid", `The key ${kid} was revoked.`);
    if (this.head.body.status === "retired") throw new FawRefusal(5, "trust.key_not_valid", "The node is retired.");
  }

  #listed(link: Pick<Link, "keys"> | undefined, kid: string, at: bigint): KeyObject {
    const listed = link?.keys.get(kid);
    if (!listed) throw new FawRefusal(5, "trust.unknown_key", `The pinned chain did not list ${kid} at that time.`);
    if (!eligible(listed, at)) throw new FawRefusal(5, "trust.key_not_valid", `${kid} was not valid at that time.`);
    return listed.key;
  }

  #publicKey({ kid, public_key }: KeyEntry): KeyObject | undefined {
    const bytes = Buffer.from(public_key, "base64url");
    if (bytes.toString("base64url") !== public_key || sha256(bytes) !== kid) return undefined;
    if (!this.#keys.has(kid)) this.#keys.set(kid, publicKeyFromBytes(bytes));
    return this.#keys.get(kid);
  }

  /** Gives what is wrong, if anything. */
  #append({ document, digest, signingInput }: Signed<Manifest>): string | undefined {
    const { body, issuer } = document;
    const previous = this.#links.at(-1);
    if (body.node_id !== issuer.node_id || (previous && body.node_id !== this.nodeId)) return "It names another node.";
    if (body.manifest_sequence !== this.#links.length + 1) return "Its sequence number is out of order.";
    if (body.previous_manifest_digest !== (previous?.digest ?? null)) return "It does not follow its predecessor.";
    const keys = new Map<string, ListedKey>();
    for (const entry of body.keys) {
      const key = this.#publicKey(entry);
      if (!key) return `${entry.kid} is not the digest of its key.`;
      if (keys.has(entry.kid)) continue;
      const until = entry.valid_until === undefined ? undefined : nanosOf(entry.valid_until);
      const usable = entry.status === "active" && entry.revoked_at === undefined;
      keys.set(entry.kid, { key, usable, from: nanosOf(entry.valid_from), until });
    }
    const issuedAt = nanosOf(document.issued_at);
    const signer = this.#listed(previous ?? { keys }, issuer.kid, issuedAt);
    if (this.#revoked.has(issuer.kid)) return "A revoked key signed it.";
    if (!isSignatureOf(signingInput, document.signature.value, signer)) return "Its signature is wrong.";
    for (const { kid, status, revoked_at } of body.keys) if (status === "revoked" || revoked_at) this.#revoked.add(kid);
    this.#links.push({ digest, issuedAt, keys });
    this.manifests.push(document);
    return undefined;
  }
}
