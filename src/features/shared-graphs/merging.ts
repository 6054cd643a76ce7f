/** Taking in another node's update. */
import type { Call } from "../../kernel/action.ts";
import { mergeTaint } from "../../kernel/labels.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { AT_ONCE, Slices } from "../../platform/slices.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { taintOf } from "../../services/peers/index.ts";
import type { GraphDocument } from "./document.ts";
import type { Graphs } from "./graphs.ts";
import { MAX_UPDATE_BYTES, replicaIdOf } from "./model.ts";
import { type Revision, revisionOf, type Stored, storedGraph } from "./storage.ts";

/** About 100 items, which take a few milliseconds. A larger update is merged before the step that stores it. */
const MOST_BYTES_IN_A_STEP = 16 * 1024;

const tooLarge = (): AmbitError => new AmbitError("too_large", "The update would take the graph over 22 MB.");
const notPulled = (): AmbitError => new AmbitError("conflict", "Pull the graph before you push to it.");

/** Another process of this node wrote to the graph while the update was being merged. */
class Outrun extends Error {}

interface Push {
  readonly id: string;
  /** In base 64. */
  readonly update: string;
  readonly labels: readonly string[];
}

export async function mergePush(
  graphs: Graphs,
  call: Call,
  { id, update, labels }: Push,
  now: number,
): Promise<{ changes: number }> {
  const [{ caller }, { documents }, size] = [call, graphs, Buffer.byteLength(update, "base64")];
  const peer = graphs.peers.of(caller);
  if (!peer) throw notPulled();
  const isFromHome = ({ header: { replica, ownerBrokerId } }: Stored): boolean =>
    replica !== undefined && replica.status !== "left" && ownerBrokerId === caller.did;

  const admit = async (tx: Tx): Promise<Stored> => {
    const stored = await storedGraph(tx.db, id);
    const graph = stored && isFromHome(stored) ? stored : await graphs.require(tx, caller, id, "write");
    if (!isFromHome(graph) && !graph.header.nodes.includes(caller.did)) throw notPulled();
    if (size > MAX_UPDATE_BYTES) throw tooLarge();
    return graph;
  };
  const merge = async (graph: Stored, document: GraphDocument, slices: Slices): Promise<Revision | undefined> => {
    const sender = { replicaId: replicaIdOf(caller.did), author: caller.name, timestamp: new Date(now).toISOString() };
    const made = await document.merge(Buffer.from(update, "base64"), sender, isFromHome(graph), slices);
    const revision = await revisionOf(graph, document, made, slices);
    if (revision && revision.progress.base > MAX_UPDATE_BYTES) throw tooLarge();
    return revision;
  };
  const store = async (tx: Tx, graph: Stored, document: GraphDocument, revision: Revision | undefined) => {
    const before = graph.version;
    await graphs.keep(tx, graph, document, revision, mergeTaint(taintOf(peer, labels), caller.taint), caller.did);
    return { changes: graph.version - before };
  };

  const inOneStep = () =>
    documents.commit(call, async (tx) => {
      const graph = await admit(tx);
      const document = await documents.of(tx, graph);
      return store(tx, graph, document, await merge(graph, document, AT_ONCE));
    });
  const aheadOfTheStep = () =>
    documents.lend(admit, async (before, document) => {
      const revision = await merge(before, document, new Slices());
      return call.commit(async (tx) => {
        const graph = await admit(tx);
        if (graph.stamp !== before.stamp) throw new Outrun();
        return store(tx, graph, document, revision);
      });
    });

  if (size <= MOST_BYTES_IN_A_STEP) return inOneStep();
  // Trying ahead again could lose to a busy writer for ever.
  return aheadOfTheStep().catch((error: unknown) => (error instanceof Outrun ? inOneStep() : Promise.reject(error)));
}
