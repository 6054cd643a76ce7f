import type { Plaintext } from "../../protocols/didcomm/message.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { Peer, Peers } from "../../services/peers/index.ts";

export const PATH = "/didcomm";
/** The outbox's transport for drafts, and the surface that the gate is called from. */
export const DIDCOMM = "didcomm";
/** How far a message's time may be from this node's. */
export const WINDOW_MS = 300_000;
export const LONGEST_TEXT = 100_000;

export const TYPES = {
  ping: "https://didcomm.org/trust-ping/2.0/ping",
  pingResponse: "https://didcomm.org/trust-ping/2.0/ping-response",
  basicMessage: "https://didcomm.org/basicmessage/2.0/message",
  /** Ambit's own. `body.document` is the exact text of a delegation, receipt, halt or manifest. */
  delegation: "urn:ambit:didcomm/delegation/1.0/document",
  /** Ambit's own. `body.activity` is an ActivityStreams activity. */
  federation: "urn:ambit:didcomm/federation/1.0/announce",
} as const;

/** A message before it is addressed, dated and packed. */
export type Draft = Pick<Plaintext, "id" | "type" | "body" | "thid" | "return_route">;

export interface Received {
  readonly peer: Peer;
  readonly message: Plaintext;
}

/** The active peer of this name or DID, if it has both a key and an address. */
export function addressee(service: Peers, nameOrDid: string): Peer {
  const peer = service.active(nameOrDid);
  if (peer.did && peer.url) return peer;
  const message = `DIDComm needs ${peer.name}'s did and url. Pair with it, or give both under peers.`;
  throw new AmbitError("peer_unreachable", message, { status: 409 });
}
