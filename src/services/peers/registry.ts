import { unknownName } from "../../kernel/config/document.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { issueCredential, revokeCredential } from "../../kernel/identity/credentials.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import type { Migrations } from "../../platform/store/migrate.ts";
import type { Db } from "../../platform/store/store.ts";
import { digestOf } from "../../protocols/jcs.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";
import { allRoles, type NewPeer, type Peer, principalName, statusOf } from "./peer.ts";
import { peerSettings } from "./settings.ts";

declare module "../../platform/store/store.ts" {
  interface Tables {
    /** `configured` is the digest of the entry in `ambit.yaml` that the row was last made from. */
    peers: { name: string; did: string | null; peer: string; configured: string | null };
    peer_invites: { credential: string; terms: string; expires_at: number };
    peer_nonces: { expires_at: number; nonce: string };
    message_ids: { digest: string; expires_at: number };
  }
}

export const peerMigrations: Migrations = {
  async "peers-1"({ table, index }) {
    await table("peers", { name: "text", did: "text?", peer: "text", configured: "text?" }, ["name"]);
    await index("peers", ["did"], { unique: true });
    await table("peer_invites", { credential: "text", terms: "text", expires_at: "bigint" }, ["credential"]);
    await table("peer_nonces", { expires_at: "bigint", nonce: "text" }, ["expires_at", "nonce"]);
    await table("message_ids", { digest: "text", expires_at: "bigint" }, ["digest"]);
    await index("message_ids", ["expires_at"]);
  },
};

/** Announced with the peer's name whenever one is added, changed, revoked or removed. */
export const PEERS_TOPIC = "peers";

export async function storedPeer(db: Db, value: string, by: "name" | "did" = "name"): Promise<Peer | undefined> {
  const row = await db.selectFrom("peers").select("peer").where(by, "=", value).executeTakeFirst();
  return row && (JSON.parse(row.peer) as Peer);
}

async function write(tx: Tx, peer: Peer): Promise<Peer> {
  const row = { did: peer.did ?? null, peer: JSON.stringify(peer) };
  await tx.db
    .insertInto("peers")
    .values({ name: peer.name, configured: null, ...row })
    .onConflict((conflict) => conflict.column("name").doUpdateSet(row))
    .execute();
  tx.announce(PEERS_TOPIC, peer.name);
  return peer;
}

const authorityOf = ({ did, trust, roles, bridges, budget, expiresAt }: NewPeer): string =>
  digestOf({ did, trust, roles, bridges, budget, expiresAt });

async function issueCredentials(tx: Tx, peer: NewPeer): Promise<Pick<Peer, "root" | "credential">> {
  const principal = { kind: "peer", name: principalName(peer.name), did: peer.did } as const;
  const root = await issueCredential(tx, {
    principal: { ...principal, roles: allRoles(peer) },
    note: "trust",
    budget: peer.budget,
    expiresAt: peer.expiresAt === undefined ? undefined : Date.parse(peer.expiresAt),
  });
  return {
    root,
    credential: await issueCredential(tx, { parent: root, principal: { ...principal, roles: peer.roles } }),
  };
}

/** Adds a peer or replaces it, and lifts a revocation. If its authority changes, what it is running here is cancelled. */
export async function savePeer(tx: Tx, wanted: NewPeer): Promise<Peer> {
  const twin = wanted.did === undefined ? undefined : await storedPeer(tx.db, wanted.did, "did");
  if (twin && twin.name !== wanted.name) {
    throw new AmbitError("conflict", "That node is already a peer under another name. See: ambit peer list");
  }
  const old = await storedPeer(tx.db, wanted.name);
  const stands = old && !old.revoked && authorityOf(old) === authorityOf(wanted);
  if (old && !stands) await revokeCredential(tx, old.root);
  const { root, credential } = stands ? old : await issueCredentials(tx, wanted);
  return write(tx, { ...wanted, root, credential, addedAt: old?.addedAt ?? tx.now, revoked: undefined });
}

export async function knownPeer(db: Db, name: string): Promise<Peer> {
  const peer = await storedPeer(db, name);
  if (peer) return peer;
  const names = (await db.selectFrom("peers").select("name").execute()).map((row) => row.name);
  throw new AmbitError("not_found", unknownName("peer", name, names));
}

/** Ends trust and cancels all that the peer is running here. The row stays, so that old evidence can be checked. */
export async function revokePeer(tx: Tx, name: string, reason: string, changes: Partial<Peer> = {}): Promise<Peer> {
  const peer = await knownPeer(tx.db, name);
  await revokeCredential(tx, peer.root);
  return write(tx, { ...peer, revoked: peer.revoked ?? { at: tx.now, reason }, ...changes });
}

export async function removePeer(tx: Tx, name: string): Promise<void> {
  await revokePeer(tx, name, "removed");
  await tx.db.deleteFrom("peers").where("name", "=", name).execute();
}

/** Replaces one attached document, and nothing else. */
export async function saveDocument(tx: Tx, name: string, attachment: string, document: unknown): Promise<Peer> {
  const peer = await knownPeer(tx.db, name);
  return write(tx, { ...peer, documents: { ...peer.documents, [attachment]: document } });
}

/** Every peer, in memory, kept true across replicas. */
export class Registry {
  readonly #kernel: Kernel;
  #byName = new Map<string, Peer>();
  #byDid = new Map<string | undefined, Peer>();
  #loaded: Promise<void> | undefined;

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
    kernel.changes.on(PEERS_TOPIC, () => this.#load());
  }

  /** Features start at the same time, so one that reads peers in its own `start` awaits this first. */
  loaded(): Promise<void> {
    this.#loaded ??= this.adoptConfigured().then(() => this.#load());
    return this.#loaded;
  }

  /** Revoked and expired peers too. */
  all(): Peer[] {
    return [...this.#byName.values()];
  }

  /** By name or DID, whatever its status. */
  find(nameOrDid: string): Peer | undefined {
    return this.#byName.get(nameOrDid) ?? this.#byDid.get(nameOrDid);
  }

  isActive(peer: Peer): boolean {
    return statusOf(peer, this.#kernel.now()) === "active";
  }

  /** Throws `unknown_peer`, or `peer_not_trusted` if its trust has expired or was revoked. */
  active(nameOrDid: string): Peer {
    const peer = this.find(nameOrDid);
    if (!peer) {
      // The caller may be another peer, so the known names are not given.
      const message = `There is no peer "${clip(nameOrDid, 100)}". The operator sees their names with: ambit peer list`;
      throw new AmbitError("unknown_peer", message, { status: 404 });
    }
    if (this.isActive(peer)) return peer;
    const message = `Trust in ${peer.name} ${peer.revoked ? "was revoked" : "has expired"}. The operator can renew it.`;
    throw new AmbitError("peer_not_trusted", message, { status: 403 });
  }

  /** Brings the table in line with `peers:`. A revocation outlasts an edit, so that applying a file never undoes one. */
  async adoptConfigured(): Promise<void> {
    await this.#kernel.commit(async (tx) => {
      const entries = new Map(Object.entries(this.#kernel.config.read(peerSettings).peers));
      const rows = await tx.db.selectFrom("peers").select(["name", "configured"]).execute();
      for (const { name, configured } of rows) if (configured && !entries.has(name)) await removePeer(tx, name);
      for (const [name, { token: _token, ...entry }] of entries) {
        const configured = digestOf(entry);
        if (rows.some((row) => row.name === name && row.configured === configured)) continue;
        const old = await storedPeer(tx.db, name);
        const twin = entry.did === undefined ? undefined : await storedPeer(tx.db, entry.did, "did");
        if (twin && twin.name !== name) await removePeer(tx, twin.name);
        const documents = old?.did === entry.did ? old?.documents : undefined;
        await savePeer(tx, { ...entry, name, origin: "config", operatorChosen: true, documents });
        const revoked = old?.revoked ?? twin?.revoked;
        if (revoked) await revokePeer(tx, name, revoked.reason, { revoked });
        await tx.db.updateTable("peers").set({ configured }).where("name", "=", name).execute();
      }
    });
  }

  async #load(): Promise<void> {
    const rows = await this.#kernel.store.db.selectFrom("peers").select("peer").orderBy("name").execute();
    const peers = rows.map((row) => JSON.parse(row.peer) as Peer);
    this.#byName = new Map(peers.map((peer) => [peer.name, peer]));
    this.#byDid = new Map(peers.map((peer) => [peer.did, peer]));
  }
}
