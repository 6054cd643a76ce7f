/** The actions by which nodes replicate a graph: what a peer may call, and what the operator does about a replica. */
import { z } from "zod";
import { defineAction } from "../../kernel/action.ts";
import { OPERATOR_RECORD, plainText } from "../../kernel/actions/common.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { graphId } from "./actions.ts";
import { type Graphs, noSuchGraph } from "./graphs.ts";
import { mergePush } from "./merging.ts";
import { descriptionShape, replicaIdOf } from "./model.ts";
import { toldSchema } from "./presence.ts";
import { saveHeader, storedGraph } from "./storage.ts";
import { base64, isPeerNode, labelsSchema, type Pulled, type Sync, vectorSchema } from "./sync.ts";

export const INVITATION = "graph-invitation";
const MAX_INVITATIONS = 20;

const FOR_PEERS = {
  group: "peers",
  actionType: "Store",
  effect: "record",
  unlisted: true,
  offeredTo: isPeerNode,
} as const;

export const replicationActions = (kernel: Kernel, graphs: Graphs, sync: Sync) => [
  defineAction({
    ...FOR_PEERS,
    name: "pull_graph",
    description: "What your replica of a graph lacks, as a Yjs update, and what you may do with it.",
    input: z.object({ id: graphId, vector: vectorSchema.default([]), participants: toldSchema }),
    keepInput: ({ id, vector }) => ({ id, vector }),
    keepResult: ({ level, update }: Pulled) => ({ level, characters: update?.length }),
    run: ({ id, vector, participants }, call) =>
      graphs.documents.commit(call, async (tx): Promise<Pulled> => {
        const { caller } = call;
        const graph = await graphs.require(tx, caller, id, "read");
        let { header } = graph;
        if (!header.nodes.includes(caller.did)) {
          if (header.nodes.map(replicaIdOf).includes(replicaIdOf(caller.did)))
            throw new AmbitError("conflict", "Another node of this graph has your replica id.");
          header = await saveHeader(tx, { ...header, nodes: [...header.nodes, caller.did] });
        }
        const document = await graphs.documents.of(tx, graph);
        // Presence carries no labels, so none of a replica's own text is taken: not a name, nor an unknown id.
        const told = participants.map(({ replicaId, presence: { state, cursor } }) => ({
          replicaId,
          brokerId: caller.did,
          name: caller.name,
          presence:
            cursor && document.view.items.node.has(cursor.nodeId)
              ? { state, cursor: { nodeId: cursor.nodeId } }
              : { state },
        }));
        if (graphs.presence.hear(tx, id, caller.did, told)) await graphs.onChange(tx, header, caller.did);
        return {
          participants: graphs.presence.toTell(id, caller.did),
          description: z.object(descriptionShape).parse(header),
          level: graphs.levelOf(caller, header),
          nodes: [...header.nodes],
          labels: [...header.taint.labels],
          vector: document.vector(),
          update: base64(document.missingFrom(vector, "all")),
        };
      }),
  }),
  defineAction({
    ...FOR_PEERS,
    name: "push_graph",
    description: "Merge a Yjs update of your node's own writes, in base 64, into a graph.",
    input: z.object({ id: graphId, update: z.string(), labels: labelsSchema }),
    keepInput: ({ id, update }) => ({ id, characters: update.length }),
    run: (push, call) => mergePush(graphs, call, push, kernel.now()),
  }),
  defineAction({
    ...FOR_PEERS,
    name: "graph_changed",
    description: "Say that a graph whose home is your node has changed, or with its name invite this node to it.",
    input: z.object({ id: graphId, invitation: plainText(200).optional() }),
    run: ({ id, invitation }, call) =>
      call.commit(async (tx) => {
        const { name: agent, did: home } = call.caller;
        const header = (await storedGraph(tx.db, id))?.header;
        if (header?.replica && header.ownerBrokerId === home) await sync.wake(tx, id);
        if (header || !invitation) return {};
        const waiting = tx.db.selectFrom("inbox").select("id").where("status", "=", "pending");
        if (
          (await waiting.where("kind", "=", INVITATION).where("agent", "=", agent).execute()).length >= MAX_INVITATIONS
        )
          throw new AmbitError("too_many_requests", "Too many of your invitations wait here.", { status: 429 });
        await kernel.inbox.raise(tx, {
          kind: INVITATION,
          key: `${INVITATION} ${id} ${home}`,
          agent,
          action: "join_graph",
          input: { id, name: invitation },
          reasons: [{ rule: INVITATION, message: "A connected node shares a graph. Approve to keep a replica here." }],
          data: { id, home },
        });
        return {};
      }),
  }),
  defineAction({
    ...OPERATOR_RECORD,
    name: "join_graph",
    effect: "act",
    description: "Keep a replica of a graph that another node shares, and sync it now.",
    input: z.object({ id: graphId, peer: plainText(300).optional().describe("Its home. Needed the first time.") }),
    async run({ id, peer }, call) {
      const known = graphs.headers.get(id);
      if (!known && !peer) throw noSuchGraph();
      const home = known?.ownerBrokerId ?? graphs.peers.active(peer ?? "").did ?? "";
      if (home === graphs.peers.did) return { contextId: id, status: "synced" };
      await call.commit(async (tx) => {
        const header = (await storedGraph(tx.db, id))?.header;
        if (header?.replica?.status !== "left") return;
        await saveHeader(tx, { ...header, replica: { level: "read", status: "syncing" } });
        await sync.follow(tx, id, home);
      });
      await sync.exchange(id, home, call.cancellation.signal);
      await call.commit(async (tx) => {
        await kernel.inbox.withdraw(tx, `${INVITATION} ${id} ${home}`);
        if (!known) await sync.follow(tx, id, home);
      });
      return { contextId: id, status: "synced" };
    },
  }),
  defineAction({
    ...OPERATOR_RECORD,
    name: "leave_graph",
    description: "Stop syncing a replica. The copy stays, to be read, until it is deleted.",
    input: z.object({ id: graphId }),
    run: ({ id }, call) =>
      call.commit(async (tx) => {
        const { header } = await graphs.require(tx, call.caller, id, "owner");
        if (!header.replica) throw new AmbitError("conflict", "This node is the graph's home. It can only delete it.");
        await sync.unfollow(tx, id);
        await saveHeader(tx, { ...header, replica: { level: "read", status: "left" } });
        return { success: true, contextId: id };
      }),
  }),
];
