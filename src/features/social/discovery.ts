/** Finding other people's nodes. What is found is that node's own word: only a connection proves its key. */
import { z } from "zod";
import type { Call } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { didWebUrl } from "../../protocols/did.ts";
import { parseJson } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";
import { network } from "../../services/network/index.ts";
import { type Peer, type Peers, peers, peerUrl } from "../../services/peers/index.ts";
import { peerDid } from "../../services/peers/peer.ts";
import { profileShape } from "./records.ts";

export const CARD_PATH = "/social/card";
const FOAF = "http://xmlns.com/foaf/0.1/";
const LIMITS = { timeoutMs: 5000, maxBytes: 1_000_000 };

const { displayName, bio, avatar } = profileShape;
const shownSchema = z.object({ displayName, bio, avatar }).partial().extend({ brokerId: peerDid });
export type Shown = z.output<typeof shownSchema>;

export interface Found extends Partial<Shown> {
  readonly endpoint?: string;
  readonly operatorChosen?: boolean;
  readonly webId?: string;
  /** Its name here, if it is a peer. */
  readonly peer?: string;
}

/** A WebID document. Its `foaf:account` leads to the node, and a profile kept elsewhere can say the same. */
export async function webIdDocument(endpoint: string, { displayName }: Shown): Promise<string> {
  const { DataFactory, Writer } = await import("n3");
  const { namedNode, literal, quad } = DataFactory;
  const me = namedNode(`${endpoint}${CARD_PATH}#me`);
  return new Writer().quadsToString([
    quad(namedNode(endpoint + CARD_PATH), namedNode(`${FOAF}primaryTopic`), me),
    quad(me, namedNode(`${FOAF}account`), namedNode(endpoint + CARD_PATH)),
    ...(displayName ? [quad(me, namedNode(`${FOAF}name`), literal(displayName))] : []),
  ]);
}

export class Discovery {
  readonly #kernel: Kernel;
  readonly #peers: Peers;

  constructor(kernel: Kernel) {
    [this.#kernel, this.#peers] = [kernel, kernel.use(peers)];
  }

  /** By DID, WebID or address, whichever this is. */
  locate(given: string, call: Call): Promise<Found | undefined> {
    if (given.startsWith("did:")) return this.byDid(given, call);
    const address = peerUrl.safeParse(given).data;
    return address ? this.#at(address, true, call) : this.byWebId(given, call);
  }

  /** A `did:web` names its host. A `did:key` names no address, so only a peer is found by one. */
  async byDid(did: string, call: Call): Promise<Found | undefined> {
    if (did.startsWith("did:web:"))
      return this.#at(didWebUrl(did).replace(/(\/\.well-known)?\/did\.json$/, ""), true, call);
    const peer = this.#peers.find(did);
    return peer && this.#ofPeer(peer, call);
  }

  async byWebId(webId: string, call: Call): Promise<Found | undefined> {
    const request = { ...LIMITS, headers: { accept: "text/turtle" }, signal: call.cancellation.signal };
    const { status, body, url } = await this.#kernel.use(network).request(webId, { ...request, operatorChosen: true });
    if (status !== 200) return undefined;
    const { Parser } = await import("n3");
    let said: { predicate: { value: string }; object: { value: string } }[];
    try {
      said = new Parser({ baseIRI: url }).parse(body.toString()).filter(({ subject }) => subject.value === webId);
    } catch (cause) {
      throw new AmbitError("bad_webid", "The document at this WebID is not Turtle.", { status: 502, cause });
    }
    if (said.length === 0) return undefined;
    const values = (name: string): string[] =>
      said.filter(({ predicate }) => predicate.value === FOAF + name).map(({ object }) => object.value);
    const account = values("account").find((value) => value.endsWith(CARD_PATH));
    const endpoint = peerUrl.safeParse(account?.slice(0, -CARD_PATH.length)).data;
    // The document chose this address, so it may be private only if it is the one that the operator gave.
    const node = endpoint && (await this.#at(endpoint, new URL(endpoint).origin === new URL(webId).origin, call));
    return { displayName: values("name").map((name) => clip(name, 200))[0], ...node, webId };
  }

  /** The words are matched here, so no peer learns what was looked for. */
  async search(query: string, call: Call): Promise<Found[]> {
    const active = this.#peers.all().filter((peer) => this.#peers.isActive(peer));
    const words = query.toLowerCase().split(/\s+/);
    return (await Promise.all(active.map((peer) => this.#ofPeer(peer, call)))).filter((found) => {
      const text = [found.peer, found.displayName, found.bio, found.brokerId].join(" ").toLowerCase();
      return words.every((word) => text.includes(word));
    });
  }

  /** A peer that is away or shows nothing is still listed, with what this node knows of it. */
  async #ofPeer(peer: Peer, call: Call): Promise<Found> {
    const { name, did: brokerId, url: endpoint, operatorChosen } = peer;
    const answer = await this.#peers
      .call(name, "show_profile", {}, { call, timeoutMs: LIMITS.timeoutMs })
      .catch(() => {});
    return {
      displayName: peer.displayName,
      ...shownSchema.safeParse(answer).data,
      brokerId,
      endpoint,
      operatorChosen,
      peer: name,
    };
  }

  async #at(endpoint: string, operatorChosen: boolean, call: Call): Promise<Found | undefined> {
    const request = { ...LIMITS, operatorChosen, redirects: 0, signal: call.cancellation.signal };
    const { status, body } = await this.#kernel.use(network).request(endpoint + CARD_PATH, request);
    const shown = status === 200 ? shownSchema.safeParse(parseJson(body.toString(), 8)).data : undefined;
    return shown && { ...shown, endpoint, operatorChosen, webId: `${endpoint}${CARD_PATH}#me` };
  }
}
