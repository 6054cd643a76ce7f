/** Authenticates signed requests from peers, for every route. */
import { hash, type KeyObject } from "node:crypto";
import { z } from "zod";
import type { Kernel } from "../../kernel/feature.ts";
import { issueCredential } from "../../kernel/identity/credentials.ts";
import type { Presented } from "../../kernel/identity/identity.ts";
import type { RouteContext } from "../../kernel/routes.ts";
import { prepared } from "../../platform/store/prepared.ts";
import { publicKeyOfDid } from "../../protocols/did-key.ts";
import { parseJson } from "../../protocols/json.ts";
import { PEER_HEADER, parseSignatureInput, verifyMessage } from "../../protocols/peer-signature.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { type Peer, principalName, rolesFor } from "./peer.ts";
import type { Registry } from "./registry.ts";

/** How far the two clocks may differ. A nonce is remembered for as long as its request could be accepted. */
const WINDOW_MS = 300_000;
/** The labels that change decisions. A peer cannot make up others, so it has a bounded number of runs. */
export const TRAVELLING_LABELS: readonly string[] = ["confidential", "untrusted"];

const names = z.array(z.string()).max(200).default([]);
const claimsSchema = z.object({
  /** The receiver's DID, so that a request to one node is worthless at another. */
  to: z.string(),
  /** The agent that the peer calls for. */
  agent: z.string().optional(),
  roles: names,
  labels: names,
  credentials: names,
  /** Verifiable credentials that the peer issued to that agent. */
  proofs: z.array(z.unknown()).max(8).default([]),
});
export type Claims = z.input<typeof claimsSchema>;

/** Gives the types of the credentials among `proofs` that the peer issued to `holder` and that stand now. */
export type ProofVerifier = (peer: Peer, holder: string, proofs: readonly unknown[]) => Promise<readonly string[]>;

const useNonce = prepared((db, values: { expires_at: number; nonce: string }) =>
  db
    .insertInto("peer_nonces")
    .values({ expires_at: values.expires_at, nonce: values.nonce })
    .onConflict((conflict) => conflict.doNothing())
    .returning("nonce"),
);

function readClaims(header: string): z.output<typeof claimsSchema> | undefined {
  try {
    return claimsSchema.parse(parseJson(Buffer.from(header, "base64url").toString(), 32));
  } catch {
    return undefined;
  }
}

export class Inbound {
  verifyProofs: ProofVerifier | undefined;
  readonly #kernel: Kernel;
  readonly #registry: Registry;
  readonly #did: string;
  readonly #keys = new WeakMap<Peer, KeyObject | undefined>();
  #prunedAt = 0;

  constructor(kernel: Kernel, registry: Registry, did: string) {
    [this.#kernel, this.#registry, this.#did] = [kernel, registry, did];
  }

  /** Throws `unauthenticated`. Only the holder of a peer's key is told why. */
  async identify(c: RouteContext): Promise<Presented> {
    const parameters = parseSignatureInput(c.req.header("signature-input"));
    const peer = parameters && this.#registry.find(parameters.keyId);
    const key = peer && peer.did === parameters.keyId && this.#keyOf(peer);
    const { pathname, search } = new URL(c.req.url);
    const message = { method: c.req.method, target: pathname + search, claims: c.req.header(PEER_HEADER) ?? "" };
    const body = key ? new Uint8Array(await c.req.arrayBuffer()) : "";
    if (!key || !verifyMessage({ ...message, body }, parameters, c.req.header("signature"), key)) {
      return this.#refuse("bad_signature", "The request is not signed by a peer of this node.");
    }
    const claims = readClaims(message.claims);
    if (claims?.to !== this.#did) return this.#refuse("wrong_audience", "The request was signed for another node.");
    if (!this.#registry.isActive(peer)) return this.#refuse("not_trusted", "Trust in your node has ended.");
    const created = parameters.created * 1000;
    if (Math.abs(this.#kernel.now() - created) > WINDOW_MS) {
      return this.#refuse("stale", "The signature is over five minutes from this node's time. Check both clocks.");
    }
    const bridged = claims.agent && claims.proofs.length > 0 && peer.bridges.some((each) => each.credential);
    const verified = (bridged && (await this.verifyProofs?.(peer, claims.agent ?? "", claims.proofs))) || [];
    const roles = rolesFor(peer, { ...claims, verified });
    const labels = TRAVELLING_LABELS.filter((label) => claims.labels.includes(label));
    const credential = await this.#admit(peer, roles, labels, created + WINDOW_MS, parameters.nonce);
    return credential ? { credential } : this.#refuse("replayed", "This request was already received.");
  }

  /** Spends the nonce, and gives the run for these roles and labels. */
  #admit(peer: Peer, roles: string[], labels: string[], until: number, nonce: string): Promise<string | undefined> {
    return this.#kernel.commit(async (tx) => {
      if (tx.now > until) return undefined;
      if (tx.now - this.#prunedAt > WINDOW_MS) {
        this.#prunedAt = tx.now;
        // Twice the window, for a replica whose clock is behind.
        await tx.db
          .deleteFrom("peer_nonces")
          .where("expires_at", "<", tx.now - WINDOW_MS)
          .execute();
      }
      if ((await useNonce(tx.db, { expires_at: until, nonce })).length === 0) return undefined;
      if (labels.length === 0 && roles.every((role) => peer.roles.includes(role))) return peer.credential;
      return issueCredential(tx, {
        parent: peer.root,
        runKey: `peer:${peer.root}:${hash("sha256", JSON.stringify([roles, labels]))}`,
        principal: { kind: "peer", name: principalName(peer.name), did: peer.did, roles },
        taint: { labels, readers: [] },
      });
    });
  }

  #keyOf(peer: Peer): KeyObject | undefined {
    if (!this.#keys.has(peer)) this.#keys.set(peer, publicKeyOfDid(peer.did ?? ""));
    return this.#keys.get(peer);
  }

  async #refuse(reason: string, message: string): Promise<never> {
    // An unknown token is logged at the gate's bounded rate, and so is this.
    await Promise.resolve(this.#kernel.gate.authenticate({ token: "" }, "peer")).catch(() => {});
    throw new AmbitError("unauthenticated", message, { details: { reason } });
  }
}
