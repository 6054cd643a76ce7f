import type { Call } from "../../kernel/action.ts";
import { unknownName } from "../../kernel/config/document.ts";
import type { Feature, Finding, Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import type { Reply } from "../../platform/network/client.ts";
import { didKeyOf } from "../../protocols/did-key.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { PEER_HEADER } from "../../protocols/peer-signature.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { networkSettings } from "../network/index.ts";
import { isPrivateUrl } from "./address.ts";
import { type Attachment, Cards } from "./card.ts";
import { Inbound, type ProofVerifier } from "./inbound.ts";
import { Outbound, type PeerCall, type PeerRequest, type Self } from "./outbound.ts";
import { pairingActions } from "./pairing.ts";
import { allRoles, fingerprintOf, type Peer, type PeerStatus, type PeerTerms, peerNameOf, statusOf } from "./peer.ts";
import { peerMigrations, Registry } from "./registry.ts";
import { peerSettings } from "./settings.ts";

export { peerUrl, remoteUrl } from "./address.ts";
export type { Attachment } from "./card.ts";
export { isFirstUse } from "./once.ts";
export { taintOf } from "./outbound.ts";
export {
  type NewPeer,
  type Peer,
  type PeerTerms,
  peerName,
  principalName,
  TRUST_LEVELS,
  termsShape,
} from "./peer.ts";
export { knownPeer, PEERS_TOPIC, removePeer, revokePeer, saveDocument, savePeer, storedPeer } from "./registry.ts";

export interface PeerSummary extends Omit<Peer, "documents" | "root"> {
  readonly status: PeerStatus;
  readonly fingerprint?: string;
  /** The names of its attached documents. */
  readonly documents: readonly string[];
}

export interface FederationProtocol {
  /** Delivers an ActivityStreams activity to the peer, or throws. */
  announce(peer: Peer, activity: JsonObject, call: Call): unknown;
}

/** The nodes that this one trusts, and the way to them. Change a peer in a step, with `savePeer` and its kin. */
export class Peers extends Registry implements Self {
  /** The node's own key, which signs its requests and cards. */
  readonly key: Self["key"];
  readonly did: string;
  readonly inbound: Inbound;
  readonly cards: Cards;
  /** What `federate_context` can use, by name. A feature adds its own in `create`. */
  readonly protocols = new Map<string, FederationProtocol>();
  readonly outbound: Outbound;
  readonly #kernel: Kernel;

  constructor(kernel: Kernel) {
    super(kernel);
    this.#kernel = kernel;
    this.key = kernel.keys.signingKey("node");
    this.did = didKeyOf(this.key);
    this.inbound = new Inbound(kernel, this, this.did);
    this.cards = new Cards(kernel, this);
    this.outbound = new Outbound(kernel, this);
  }

  /** Call it in a feature's `create`. */
  attach(attachment: Attachment): void {
    this.cards.attachments.push(attachment);
  }

  verifyProofsWith(verifier: ProofVerifier): void {
    this.inbound.verifyProofs = verifier;
  }

  /** The peer that a call comes from. */
  of(caller: Caller): Peer | undefined {
    const name = peerNameOf(caller);
    return name === undefined ? undefined : this.find(name);
  }

  /** Sends to a path on an active peer, such as `/api/gcp`. Any route there sees it as that node's peer. */
  async send(nameOrDid: string, path: string, request?: PeerRequest): Promise<Reply> {
    return this.outbound.send(this.active(nameOrDid), path, request);
  }

  /** Calls any action on an active peer. Its refusal is thrown as `peer_refused`, with its code in `details.peerCode`. */
  async call(nameOrDid: string, action: string, input: unknown, options?: PeerCall): Promise<unknown> {
    return this.outbound.call(this.active(nameOrDid), action, input, options);
  }

  /** As `call`, whatever the peer's status: for telling it that trust has ended. */
  tell(peer: Peer, action: string, input: unknown, options?: PeerCall): Promise<unknown> {
    return this.outbound.call(peer, action, input, options);
  }

  tokenOf(peer: Peer): string | undefined {
    return this.outbound.tokenOf(peer);
  }

  /** Throws `invalid_input` for a role that is not configured, or an expiry that has passed. */
  checkTerms(terms: PeerTerms): void {
    const roles = Object.keys(this.#kernel.config.roles);
    const unknown = allRoles(terms).find((role) => !roles.includes(role));
    if (unknown) throw new AmbitError("invalid_input", unknownName("role", unknown, roles));
    if (terms.expiresAt && Date.parse(terms.expiresAt) <= this.#kernel.now()) {
      throw new AmbitError("invalid_input", "expiresAt has already passed.");
    }
  }

  readonly describe = (peer: Peer): PeerSummary => {
    const { documents = {}, root: _root, ...rest } = peer;
    const fingerprint = peer.did && fingerprintOf(this.did, peer.did);
    return { ...rest, status: statusOf(peer, this.#kernel.now()), fingerprint, documents: Object.keys(documents) };
  };
}

function findingOf({ config }: Kernel, { name, status, trust, url, operatorChosen }: PeerSummary): Finding {
  const subject = `peer ${name}`;
  if (status === "active" && url && !operatorChosen && isPrivateUrl(url, config.read(networkSettings).network.allow)) {
    const message = `It gave a private address, so this node does not call it. If that is right: ambit federate trust ${name} --url ${url}`;
    return { subject, status: "warning", message };
  }
  if (status !== "expired") return { subject, status: "ok", message: status === "active" ? trust : status };
  return { subject, status: "warning", message: `Trust has expired. Renew it: ambit federate trust ${name}` };
}

/** The one mechanism for trusted brokers, peers, pinned manifests and connections. */
export const peers: Feature<Peers> = {
  name: "peers",
  settings: peerSettings,
  migrations: peerMigrations,
  create(kernel) {
    const api = new Peers(kernel);
    return {
      api,
      actions: pairingActions(kernel, api, api.cards),
      signedRequests: { header: PEER_HEADER, identify: (c) => api.inbound.identify(c) },
      start: () => api.loaded(),
      reconfigure: () => api.adoptConfigured(),
      health: () => api.all().map((peer) => findingOf(kernel, api.describe(peer))),
    };
  },
};
