import type { Call } from "../../kernel/action.ts";
import { withAncestors } from "../../kernel/config/core.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { mergeTaint, type Taint } from "../../kernel/labels.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { shortId } from "../../platform/ids.ts";
import { AT_ONCE } from "../../platform/slices.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { type Peer, type Peers, peers } from "../../services/peers/index.ts";
import type { GraphDocument } from "./document.ts";
import { Documents } from "./documents.ts";
import {
  atLeast,
  type Clock,
  type Edit,
  type Header,
  type Item,
  type Level,
  MAX_GRAPH_BYTES,
  targetOf,
} from "./model.ts";
import { Presence } from "./presence.ts";
import {
  HEADER_TOPIC,
  type Revision,
  revisionOf,
  type Stored,
  saveHeader,
  saveRevision,
  storedGraph,
} from "./storage.ts";

/** A graph that the caller may not read is refused exactly as one that does not exist. */
export const noSuchGraph = (): AmbitError => new AmbitError("not_found", "There is no such graph.");

export const listedLevel = ({ accessList, isPublic }: Header, did: string): Level =>
  accessList.find(({ brokerId }) => brokerId === did)?.level ?? (isPublic ? "read" : "none");

/** Graphs, and who may do what to each. */
export class Graphs {
  readonly peers: Peers;
  readonly documents: Documents;
  readonly presence: Presence;
  /** Every header. One that changes is replaced by a new object. Steps judge by the store, not by these. */
  readonly headers = new Map<string, Header>();
  /** Runs in each step that changes a graph's content, or who is present. `from` is the DID of the node that sent the change. */
  onChange: (tx: Tx, header: Header, from?: string) => Promise<void> = async () => {};
  readonly #kernel: Kernel;

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
    this.peers = kernel.use(peers);
    this.documents = new Documents(kernel, this.peers.did);
    this.presence = new Presence(kernel);
    kernel.changes.on(HEADER_TOPIC, (id) => this.loadHeaders(id));
  }

  async loadHeaders(id = ""): Promise<void> {
    const all = this.#kernel.store.db.selectFrom("graphs").select(["id", "header"]);
    const rows = await (id ? all.where("id", "=", id) : all).execute();
    const stored = new Map(rows.map((row) => [row.id, row.header]));
    for (const each of id ? [id] : this.headers.keys()) if (!stored.has(each)) this.headers.delete(each);
    for (const [each, json] of stored)
      if (json !== JSON.stringify(this.headers.get(each))) this.headers.set(each, JSON.parse(json) as Header);
  }

  /** People act as the node. */
  idOf(caller: Caller): string {
    return caller.kind === "person" ? this.peers.did : caller.did;
  }

  /** The least that any principal of the caller's chain holds. This node's people own every copy that it has. */
  levelOf(caller: Caller, header: Header): Level {
    if (caller.kind === "anonymous" || !caller.maySee(header.taint)) return "none";
    return caller.authorities.reduce<Level>((least, { principal }) => {
      // Only its home gives a graph to other nodes.
      const passedOn = header.replica && principal.kind === "peer";
      const level = passedOn ? "none" : listedLevel(header, principal.did ?? this.#kernel.identity.didOf(principal));
      return atLeast(level, least) ? least : level;
    }, "owner");
  }

  readable(caller: Caller): Header[] {
    const headers = [...this.headers.values()].filter((header) => this.levelOf(caller, header) !== "none");
    return headers.sort((a, b) => a.createdAt.localeCompare(b.createdAt));
  }

  /** The stored graph, if the caller has this level now. */
  async require(tx: Tx, caller: Caller, id: string, needed: Level): Promise<Stored> {
    const graph = await storedGraph(tx.db, id);
    const level = graph ? this.levelOf(caller, graph.header) : "none";
    if (!graph || level === "none") throw noSuchGraph();
    if (atLeast(level, needed)) return graph;
    throw new AmbitError("forbidden", `That needs the right "${needed}" on this graph, and yours is "${level}".`);
  }

  /** Reads in a step, so that it sees no write that might yet be undone. */
  read<T>(
    call: Pick<Call, "caller" | "holds">,
    id: string,
    read: (graph: Stored, document: GraphDocument, tx: Tx) => T | Promise<T>,
  ): Promise<T> {
    return this.documents.commit(this.#kernel, async (tx) => {
      const graph = await this.require(tx, call.caller, id, "read");
      call.holds(graph.header.taint);
      return read(graph, await this.documents.of(tx, graph), tx);
    });
  }

  /** The other nodes that this one sends a graph to. */
  recipients(header: Header): Peer[] {
    const dids = header.replica
      ? [header.ownerBrokerId]
      : [...header.accessList.map(({ brokerId }) => brokerId), ...(header.isPublic ? header.nodes : [])];
    return [...new Set(dids)].flatMap((did) => this.peers.find(did) ?? []);
  }

  peerMaySee({ roles }: Peer, { readers }: Taint): boolean {
    const held = withAncestors(roles, this.#kernel.config.roles);
    return readers.every((list) => list.some((role) => held.has(role)));
  }

  /** Gives the item that each edit leaves, or null where it leaves none. */
  async edit(
    tx: Tx,
    call: Call,
    id: string,
    given: readonly Edit[],
    { seen, resolving = false }: { seen?: Clock; resolving?: boolean } = {},
  ): Promise<{ items: (Item | null)[]; version: number; vectorClock: Clock }> {
    const { caller } = call;
    const graph = await this.require(tx, caller, id, "write");
    const { header } = graph;
    if (header.replica && !atLeast(header.replica.level, "write"))
      throw new AmbitError("forbidden", "The graph's home does not take changes from this node.");
    if (graph.base > MAX_GRAPH_BYTES && given.some((edit) => "data" in edit))
      throw new AmbitError("too_large", "The graph is over 16 MB. Delete from it, or start another.");
    const barred =
      caller.taint.readers.length > 0 && this.recipients(header).find((peer) => !this.peerMaySee(peer, caller.taint));
    if (barred) {
      const message = "This run has read a source that another node of this graph may not. Edit it from a new run.";
      throw new AmbitError("forbidden", message);
    }
    const document = await this.documents.of(tx, graph);
    const edits = given.map((edit) => ({ ...edit, id: edit.id ?? shortId() }));
    document.view.check(edits, resolving);
    // Where the later value wins, keeping those that the author had not seen would only pile them up.
    const keepsUnseen = header.conflictResolution === "manual" || header.conflictResolution === "first_write_wins";
    const made = document.edit(edits, { author: caller.name, now: tx.now, seen: keepsUnseen ? seen : undefined });
    await this.keep(tx, graph, document, await revisionOf(graph, document, made, AT_ONCE), caller.taint);
    call.holds(header.taint);
    const items = edits.map((edit) => document.view.items[targetOf(edit)].get(edit.id) ?? null);
    return { items, version: graph.version, vectorClock: document.clock() };
  }

  /** Stores a change, and moves `graph` on. The graph carries its taint from then on, and subscribers hear of that first. */
  async keep(
    tx: Tx,
    graph: Stored,
    document: GraphDocument,
    revision: Revision | undefined,
    brings: Taint,
    from?: string,
  ): Promise<void> {
    if (revision) {
      const taint = mergeTaint(graph.header.taint, brings);
      if (taint !== graph.header.taint) await saveHeader(tx, { ...graph.header, taint });
      await saveRevision(tx, graph.id, revision);
      await this.onChange(tx, graph.header, from);
    }
    this.documents.hold(graph.id, Object.assign(graph, revision?.progress), document);
  }
}
