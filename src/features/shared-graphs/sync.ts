/**
 * Replicas sync with the graph's home, and never with each other, so one node's word on rights is final. A replica
 * pulls what it lacks and pushes its own writes. The home only tells it when to look.
 */
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { parseInput } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { unwrap } from "../../kernel/gate/request.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import { Deferral, type Job, jobs, type Queue } from "../../services/jobs/index.ts";
import { type Peer, taintOf } from "../../services/peers/index.ts";
import type { Vector } from "./document.ts";
import { type Graphs, listedLevel, noSuchGraph } from "./graphs.ts";
import { atLeast, descriptionShape, type Header, LEVELS } from "./model.ts";
import { toldSchema } from "./presence.ts";
import { saveHeader, storedGraph } from "./storage.ts";

/** A replica also looks by itself, in case its home cannot reach it. */
const [POLL_MS, RETRY_MS] = [60_000, 5000];

export const isPeerNode = (caller: Caller): boolean => caller.kind === "peer" && caller.name.startsWith("peer:");

export const vectorSchema = z.array(z.tuple([z.int().min(0), z.int().min(0)])).max(100_000);
export const labelsSchema = z.array(z.string().max(100)).max(100).default([]);

const pulledSchema = z.object({
  description: z.object(descriptionShape),
  level: z.enum(LEVELS),
  nodes: z.array(z.string().max(300)).max(10_000),
  labels: labelsSchema,
  vector: vectorSchema,
  participants: toldSchema,
  update: z.string().optional(),
});
export type Pulled = z.output<typeof pulledSchema>;

interface Following {
  readonly id: string;
  readonly home: string;
}

interface Notice {
  readonly id: string;
  readonly to: string;
  readonly invitation?: string;
}

export const base64 = (update: Uint8Array | undefined): string | undefined =>
  update && Buffer.from(update).toString("base64");

export class Sync {
  readonly #kernel: Kernel;
  readonly #graphs: Graphs;
  readonly #following: Queue<Following>;
  readonly #notices: Queue<Notice>;

  constructor(kernel: Kernel, graphs: Graphs) {
    [this.#kernel, this.#graphs] = [kernel, graphs];
    this.#following = kernel.use(jobs).register({ name: "graph-sync", run: (job) => this.#follow(job) });
    this.#notices = kernel.use(jobs).register<Notice>({
      name: "graph-notice",
      attempts: 300,
      async run({ payload: { id, to, invitation }, cancellation: { signal } }) {
        const peer = graphs.peers.find(to);
        if (peer && graphs.peers.isActive(peer))
          await graphs.peers.call(to, "graph_changed", { id, invitation }, { signal });
      },
    });
    graphs.onChange = async (tx, header, from) => {
      if (header.replica) return from ? undefined : this.wake(tx, header.id);
      for (const did of header.nodes)
        if (did !== from && did !== graphs.peers.did && listedLevel(header, did) !== "none")
          await this.notify(tx, header.id, did);
    };
  }

  /** Tells another node to look. With the graph's name, one that has no replica asks its operator whether to join. */
  async notify(tx: Tx, id: string, to: string, invitation?: string): Promise<void> {
    const key = `${id} ${to} ${invitation ? "invitation" : "change"}`;
    await this.#notices.enqueue(tx, { key, payload: { id, to, invitation }, replace: true });
  }

  wake(tx: Tx, id: string): Promise<void> {
    return this.#following.wake(tx, id);
  }

  /** Keeps a replica in step from now on. It is made by the first answer of its home. */
  async follow(tx: Tx, id: string, home: string): Promise<void> {
    await this.#following.enqueue(tx, { key: id, payload: { id, home }, replace: true });
  }

  async unfollow(tx: Tx, id: string): Promise<void> {
    await this.#following.cancel(tx, id);
  }

  /** One exchange with the home. Afterwards each side has what the other had when it began. */
  async exchange(id: string, home: string, signal?: AbortSignal): Promise<void> {
    try {
      await this.#exchange(id, this.#graphs.peers.active(home), signal);
    } catch (error) {
      const removed = error instanceof AmbitError && error.details.peerCode === "not_found";
      const state = removed ? ({ status: "removed", level: "none" } as const) : ({ status: "offline" } as const);
      await this.#note(id, home, { ...state, problem: messageOf(error) });
      throw removed ? noSuchGraph() : error;
    }
  }

  async #exchange(id: string, home: Peer, signal?: AbortSignal): Promise<void> {
    const [kernel, graphs, did] = [this.#kernel, this.#graphs, home.did ?? ""];
    const replica = async (tx: Tx) => {
      const graph = await storedGraph(tx.db, id);
      if (!graph || (graph.header.replica && graph.header.ownerBrokerId === did)) return graph;
      throw new AmbitError("conflict", "This node has another graph with that id.");
    };
    const vector = await graphs.documents.commit(kernel, async (tx): Promise<Vector | undefined> => {
      const graph = await replica(tx);
      return graph && (await graphs.documents.of(tx, graph)).vector();
    });
    const participants = graphs.presence.toTell(id, did);
    const answer = await graphs.peers.call(did, "pull_graph", { id, vector, participants }, { signal });
    const { description, level, nodes, labels, update, ...theirs } = parseInput(pulledSchema, answer);
    const { own, taint } = await graphs.documents.commit(kernel, async (tx) => {
      const graph = await replica(tx);
      if (vector && (!graph || graph.header.replica?.status === "left")) throw noSuchGraph();
      const header: Header = {
        id,
        ...description,
        // Which of this node's agents read it is for this node to say.
        isPublic: false,
        ownerBrokerId: did,
        createdAt: new Date(tx.now).toISOString(),
        accessList: [],
        taint: taintOf(home, labels),
        ...graph?.header,
        nodes,
        replica: { status: "syncing", ...graph?.header.replica, level },
      };
      if (!isDeepStrictEqual(header, graph?.header)) await saveHeader(tx, header);
      graphs.presence.hear(tx, id, did, theirs.participants);
      const document = graph && atLeast(level, "write") ? await graphs.documents.of(tx, graph) : undefined;
      return { own: base64(document?.missingFrom(theirs.vector, "own")), taint: header.taint };
    });
    // What the home sent passes this node's gate as the home's own call, and so is in the log under its name.
    const request = { as: { credential: home.credential }, action: "push_graph", via: "sync", holdSeconds: 0 };
    if (update) unwrap(await kernel.gate.call({ ...request, input: { id, update, labels } }));
    if (own && !graphs.peerMaySee(home, taint))
      throw new AmbitError("forbidden", "The replica holds content of a source that its home may no longer read.");
    if (own) await graphs.peers.call(did, "push_graph", { id, update: own, labels: taint.labels }, { signal });
    await this.#note(id, did, { status: "synced" });
  }

  #note(id: string, home: string, state: Partial<Header["replica"]> & Pick<NonNullable<Header["replica"]>, "status">) {
    return this.#kernel.commit(async (tx) => {
      const header = (await storedGraph(tx.db, id))?.header;
      if (!header?.replica || header.ownerBrokerId !== home || header.replica.status === "left") return;
      const replica = { level: header.replica.level, ...state };
      if (!isDeepStrictEqual(replica, header.replica)) await saveHeader(tx, { ...header, replica });
    });
  }

  async #follow({ payload: { id, home }, cancellation }: Job<Following>): Promise<void> {
    try {
      await this.exchange(id, home, cancellation.signal);
    } catch (error) {
      const over = error instanceof AmbitError && ["not_found", "conflict", "unknown_peer"].includes(error.code);
      // A replica that was cut off waits for its home to call again.
      if (over && this.#graphs.headers.get(id)?.ownerBrokerId !== home) return;
      throw new Deferral(over ? {} : { ms: RETRY_MS });
    }
    throw new Deferral({ ms: POLL_MS });
  }
}
