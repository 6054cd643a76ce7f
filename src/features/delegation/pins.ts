/** The manifest chain that is pinned for each peer, and how messages reach it. It is kept with the peer. */
import type { Kernel } from "../../kernel/feature.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { Chain } from "../../protocols/faw/chain.ts";
import { AMBIT_ENDPOINT } from "../../protocols/faw/parcel.ts";
import { FawRefusal } from "../../protocols/faw/refusal.ts";
import type { Manifest } from "../../protocols/faw/schemas.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { knownPeer, PEERS_TOPIC, type Peer, type Peers, saveDocument } from "../../services/peers/index.ts";
import type { TransportName } from "./transports/addresses.ts";

const PIN = "faw-pin";

export interface Route {
  readonly transport: TransportName;
  /** The URL for messages, or the relay address. A paired node's URL follows from the peer's own. */
  readonly address?: string;
}

interface Stored extends Route {
  readonly manifests: readonly Manifest[];
  readonly pinnedAt: number;
}

export interface Pin extends Stored {
  readonly peer: Peer;
  readonly nodeId: string;
  readonly chain: Chain;
  /** It reads parcels, so labels, halts and receipt chains can travel to it. */
  readonly isAmbit: boolean;
}

const storedOf = (peer: Peer): Stored | undefined => peer.documents?.[PIN] as Stored | undefined;

export class Pins {
  readonly #peers: Peers;
  #byNodeId: Map<string, Pin> | undefined;

  constructor(kernel: Kernel, peers: Peers) {
    this.#peers = peers;
    kernel.changes.on(PEERS_TOPIC, () => {
      this.#byNodeId = undefined;
    });
  }

  all(): Pin[] {
    return [...this.#index().values()];
  }

  find(nodeId: string): Pin | undefined {
    return this.#index().get(nodeId);
  }

  /** The pin of the node that says it signed a document. */
  ofSigner(nodeId: string): Pin {
    const pin = this.find(nodeId);
    if (!pin) throw new FawRefusal(5, "trust.unknown_key", `No key of ${nodeId} is pinned.`);
    return pin;
  }

  ofPeer(peer: Peer): Pin {
    const pin = this.find(storedOf(peer)?.manifests[0]?.body.node_id ?? "");
    if (pin) return pin;
    throw new AmbitError(
      "not_pinned",
      `${peer.name} has no pinned manifest. The operator can run: ambit delegation pin`,
    );
  }

  /** A chain is never taken back to an earlier state. Only the operator may `replace` it with an unrelated one. */
  async save(
    tx: Tx,
    name: string,
    given: Chain,
    { replace, ...route }: Partial<Route> & { replace: boolean },
  ): Promise<void> {
    const others = await tx.db.selectFrom("peers").select("peer").where("name", "!=", name).execute();
    if (others.some((row) => storedOf(JSON.parse(row.peer) as Peer)?.manifests[0]?.body.node_id === given.nodeId)) {
      throw new AmbitError("conflict", `${given.nodeId} is already pinned for another peer.`);
    }
    const old = storedOf(await knownPeer(tx.db, name));
    const pinned = old && new Chain(old.manifests);
    const { manifests } = pinned?.extends(given) ? pinned : given;
    if (pinned && !replace && manifests === given.manifests && !given.extends(pinned)) {
      throw new FawRefusal(5, "trust.invalid_chain", `That chain does not continue the one pinned for ${name}.`);
    }
    const { transport = "http", address } = route.transport ? route : (old ?? {});
    await saveDocument(tx, name, PIN, { manifests, pinnedAt: tx.now, transport, address } satisfies Stored);
  }

  #index(): Map<string, Pin> {
    this.#byNodeId ??= new Map(
      this.#peers.all().flatMap((peer): [string, Pin][] => {
        const stored = storedOf(peer);
        const head = stored?.manifests.at(-1)?.body;
        if (!stored || !head) return [];
        let checked: Chain | undefined;
        const pin: Pin = {
          ...stored,
          peer,
          nodeId: head.node_id,
          isAmbit: head.endpoints.some(({ type }) => type === AMBIT_ENDPOINT),
          get chain() {
            checked ??= new Chain(stored.manifests);
            return checked;
          },
        };
        return [[head.node_id, pin]];
      }),
    );
    return this.#byNodeId;
  }
}
