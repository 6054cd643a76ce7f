/** A connection is a peer, with the story of how it came to be one. All that it may do here comes from the peer's roles. */
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { shortId } from "../../platform/ids.ts";
import type { Db } from "../../platform/store/store.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { Card } from "../../services/peers/card.ts";
import { type Peers, peers, removePeer, revokePeer, savePeer, storedPeer } from "../../services/peers/index.ts";
import { Letters } from "./letters.ts";
import { type Connection, iso, type Profile, stored } from "./records.ts";

/** The kind of a connection request in the inbox. */
export const REQUEST = "connection";
export const requestKey = (did: string): string => `${REQUEST} ${did}`;
const ORIGIN = "social";

export const isLive = (connection: Connection | undefined): boolean =>
  connection?.state === "accepted" || connection?.state === "muted";

export class Connections {
  readonly peers: Peers;
  readonly letters: Letters;
  readonly #kernel: Kernel;

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
    this.peers = kernel.use(peers);
    this.letters = new Letters(kernel, async () => (await this.profile()).displayName);
  }

  /** Until the owner says otherwise, strangers see nothing and cannot ask. */
  async profile(db: Db = this.#kernel.store.db): Promise<Required<Omit<Profile, "joinedAt">> & Profile> {
    const own = await stored.profile.get(db, "");
    const defaults = { displayName: this.#kernel.config.name, bio: "", avatar: "", visibility: "connections" } as const;
    return { ...defaults, acceptsRequests: own?.visibility === "public", ...own };
  }

  /** All of them, or the one with this node. One whose request has expired, or whose peer is gone, is `removed`. */
  async list(db: Db, did?: string): Promise<Connection[]> {
    const now = iso(this.#kernel.now());
    const found =
      did === undefined ? await stored.connections.all(db) : [(await stored.connections.get(db, did)) ?? []].flat();
    const checked = found.map(async (connection): Promise<Connection> => {
      const peer = isLive(connection) ? await storedPeer(db, connection.brokerId, "did") : undefined;
      const over = isLive(connection)
        ? !peer || !this.peers.isActive(peer)
        : connection.state === "requested" && (connection.expiresAt ?? "") <= now;
      return over ? { ...connection, state: "removed" } : connection;
    });
    return Promise.all(checked);
  }

  /** By id, DID or peer's name. */
  async require(db: Db, given: string): Promise<Connection> {
    const byId = async () => (await stored.connections.all(db)).find(({ id }) => id === given)?.brokerId;
    const [found] = await this.list(db, this.peers.find(given)?.did ?? (await byId()) ?? given);
    if (found) return found;
    throw new AmbitError("not_found", "There is no such connection. List them with: ambit social connections");
  }

  /** The live connection that a call comes from. */
  async of(db: Db, caller: Caller): Promise<Connection | undefined> {
    return caller.kind === "peer" ? (await this.list(db, caller.did)).find(isLive) : undefined;
  }

  checkRoles(roles: readonly string[] = []): void {
    this.peers.checkTerms({ trust: "VerifyAlways", roles: [...roles], bridges: [] });
  }

  save(tx: Tx, connection: Connection): Promise<Connection> {
    return stored.connections.put(tx, connection.brokerId, connection);
  }

  /** Makes the other node a peer. One that the operator had already paired keeps its terms. */
  async establish(tx: Tx, connection: Connection, card: Card, roles: readonly string[]): Promise<Connection> {
    const { endpoint: url, operatorChosen, name: wanted } = connection;
    const known = await storedPeer(tx.db, card.did, "did");
    if (known && known.origin !== ORIGIN && !this.peers.isActive(known))
      throw new AmbitError(
        "conflict",
        "Trust in this node was ended. Its operator here must renew or remove the peer.",
      );
    if (!known || known.origin === ORIGIN) {
      // The suffix keeps a stranger from taking a name that the operator uses, or will, for someone else.
      const stem =
        wanted
          .toLowerCase()
          .match(/[a-z\d]+/g)
          ?.join("-")
          .slice(0, 30) ?? "node";
      const name = known?.name ?? `${stem}-${shortId().slice(0, 6)}`;
      const terms = { trust: "VerifyAlways" as const, roles: [...roles], bridges: [] };
      await this.peers.cards.keep(tx, { ...terms, name, origin: ORIGIN, url, operatorChosen }, card);
    }
    await this.#kernel.inbox.withdraw(tx, requestKey(card.did));
    return this.save(tx, {
      ...connection,
      state: "accepted",
      card: undefined,
      offered: undefined,
      expiresAt: undefined,
    });
  }

  async grant(tx: Tx, { brokerId }: Connection, roles: string[]): Promise<void> {
    const peer = await storedPeer(tx.db, brokerId, "did");
    if (peer?.origin !== ORIGIN)
      throw new AmbitError(
        "conflict",
        "This node was paired in another way. Change its roles with: ambit federate trust",
      );
    await savePeer(tx, { ...peer, roles });
  }

  /** Answers the other node's request. */
  async decide(tx: Tx, connection: Connection, roles: readonly string[] | "reject"): Promise<Connection> {
    const { card, state, direction } = connection;
    if (!card || state !== "requested" || direction !== "incoming")
      throw new AmbitError("conflict", `No request of this node waits: the connection is ${direction} and ${state}.`);
    await this.letters.send(tx, connection, { type: roles === "reject" ? "reject" : "accept" });
    return roles === "reject" ? this.end(tx, connection, "rejected") : this.establish(tx, connection, card, roles);
  }

  /** Takes away at once all that the connection gave. A block also ends trust that was given in another way. */
  async end(tx: Tx, connection: Connection, state: "rejected" | "removed" | "blocked"): Promise<Connection> {
    const { brokerId } = connection;
    const peer = await storedPeer(tx.db, brokerId, "did");
    if (peer?.origin === ORIGIN) await removePeer(tx, peer.name);
    else if (peer && state === "blocked") await revokePeer(tx, peer.name, "blocked");
    for (const group of await stored.groups.all(tx.db)) {
      const members = group.members.filter((member) => member.brokerId !== brokerId);
      if (members.length < group.members.length) await stored.groups.put(tx, group.id, { ...group, members });
    }
    await this.#kernel.inbox.withdraw(tx, requestKey(brokerId));
    return this.save(tx, { ...connection, state, card: undefined, offered: undefined, close: undefined });
  }

  async describe(db: Db, connection: Connection) {
    const { id, brokerId, name, direction, state, endpoint, message, createdAt, expiresAt } = connection;
    const peer = isLive(connection) ? await storedPeer(db, brokerId, "did") : undefined;
    const [fromBrokerId, toBrokerId] =
      direction === "incoming" ? [brokerId, this.peers.did] : [this.peers.did, brokerId];
    return {
      ...{ id, brokerId, name, direction, state, endpoint, message, createdAt, expiresAt, fromBrokerId, toBrokerId },
      peer: peer?.name,
      close: connection.close ?? false,
      requestedPermissions: connection.requestedPermissions ?? [],
      grantedPermissions: peer?.roles ?? connection.offered ?? [],
    };
  }
}
