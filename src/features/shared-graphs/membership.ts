/** Making a graph, and deciding who takes part. */
import { z } from "zod";
import { defineAction, invalidInput } from "../../kernel/action.ts";
import { plainText } from "../../kernel/actions/common.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Check } from "../../kernel/gate/checks.ts";
import { LABEL_RULE } from "../../kernel/labels.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { newId } from "../../platform/ids.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { graphId, summaryOf, WRITING } from "./actions.ts";
import type { Graphs } from "./graphs.ts";
import { atLeast, descriptionShape, type Header, LEVELS, type Member } from "./model.ts";
import { eraseGraph, saveHeader } from "./storage.ts";
import { isPeerNode, type Sync } from "./sync.ts";

/** An agent's first graph gives it a source, and so the reading tools: what it is offered must be worked out again. */
function saveRights(tx: Tx, header: Header): Promise<Header> {
  return saveHeader(tx, header).finally(() => tx.announce("renewal"));
}

/** A write that other nodes will fetch is egress, although the same action on a graph that stays here is not. */
export const egressCheck = (graphs: Graphs): Check => ({
  name: "graph-egress",
  appliesTo: ({ name }) => name === "edit_graph" || name === "create_graph",
  decide({ caller, input }) {
    if (!caller.taint.labels.includes("confidential")) return undefined;
    const { id = "", isPublic } = input as { id?: string; isPublic?: boolean };
    const header = graphs.headers.get(id);
    const known = header && graphs.levelOf(caller, header) !== "none";
    if (!isPublic && !(known && (header.isPublic || graphs.recipients(header).length > 0))) return undefined;
    const message = "This run has read confidential content, and this graph goes to other nodes.";
    return [{ decision: "ask", rule: `${LABEL_RULE}confidential`, message }];
  },
});

export function membershipActions(kernel: Kernel, graphs: Graphs, sync: Sync) {
  const { peers } = graphs;
  const agentNamed = (given: string): Omit<Member, "level"> | undefined =>
    Object.keys(kernel.config.agents)
      .map((name) => ({ name, brokerId: kernel.identity.didOf({ kind: "agent", name }) }))
      .find(({ name, brokerId }) => given === name || given === brokerId);

  function memberNamed({ accessList }: Header, given: string): Omit<Member, "level"> {
    const peer = peers.find(given.replace(/^peer:/, ""));
    const found =
      agentNamed(given) ??
      (peer?.did ? { brokerId: peer.did, name: `peer:${peer.name}` } : undefined) ??
      accessList.find(({ name, brokerId }) => given === name || given === brokerId);
    if (found) return found;
    throw invalidInput([{ path: "brokerId", message: "Give the name or DID of an agent, or of a connected node" }]);
  }

  return [
    defineAction({
      ...WRITING,
      name: "create_graph",
      description: "Make a graph of nodes and edges that agents, people and other nodes can edit together.",
      input: z.object(descriptionShape),
      run: (description, call) =>
        call.commit(async (tx) => {
          const { caller } = call;
          const accessList = caller.authorities.map(
            ({ principal }): Member => ({
              brokerId: principal.did ?? kernel.identity.didOf(principal),
              name: principal.name,
              level: "owner",
            }),
          );
          const header = await saveRights(tx, {
            id: newId(),
            ...description,
            ownerBrokerId: peers.did,
            createdAt: new Date(tx.now).toISOString(),
            accessList: [...new Map(accessList.map((member) => [member.brokerId, member])).values()],
            nodes: [peers.did],
            taint: caller.taint,
          });
          const graph = { nodes: [], edges: [], metadata: { nodeCount: 0, edgeCount: 0 } };
          return { ...summaryOf(graphs, caller, header), version: 0, vectorClock: {}, graph };
        }),
    }),
    defineAction({
      ...WRITING,
      name: "share_graph",
      actionType: "ModifyState",
      effect: "act",
      egress: true,
      description: "Set what an agent or a connected node may do with a shared graph. The level none removes it.",
      offeredTo: isPeerNode,
      input: z.object({ id: graphId, brokerId: plainText(300).describe("A name or DID."), level: z.enum(LEVELS) }),
      async run({ id, brokerId: given, level }, call) {
        const { caller } = call;
        const home = await call.commit(async (tx) => {
          const { header } = await graphs.require(tx, caller, id, "admin");
          if (header.replica && !agentNamed(given)) return header.ownerBrokerId;
          const { brokerId, name } = memberNamed(header, given);
          const old = header.accessList.find((member) => member.brokerId === brokerId)?.level ?? "none";
          if (![old, level].every((each) => atLeast(graphs.levelOf(caller, header), each)))
            throw new AmbitError("forbidden", "Only an owner can make or change an owner.");
          const peer = peers.find(brokerId);
          if (peer && level !== "none") {
            if (!graphs.peerMaySee(peer, header.taint))
              throw new AmbitError("forbidden", "The graph holds content of a source that this node may not read.");
            if (caller.kind !== "person" && header.taint.labels.includes("confidential"))
              throw new AmbitError("forbidden", "The graph is confidential. Only a person can give it to a node.");
          }
          const others = header.accessList.filter((member) => member.brokerId !== brokerId);
          await saveRights(tx, {
            ...header,
            accessList: level === "none" ? others : [...others, { brokerId, name, level }],
          });
          if (peer) await sync.notify(tx, id, brokerId, level === "none" ? undefined : header.name);
          return undefined;
        });
        if (home)
          await peers.call(home, "share_graph", { id, brokerId: peers.find(given)?.did ?? given, level }, { call });
        return { success: true, contextId: id, brokerId: given, level };
      },
    }),
    defineAction({
      ...WRITING,
      name: "delete_graph",
      actionType: "Delete",
      destructive: true,
      description: "Delete this node's copy of a shared graph, with its history. Other nodes keep theirs.",
      input: z.object({ id: graphId }),
      run: ({ id }, call) =>
        call.commit(async (tx) => {
          const { header } = await graphs.require(tx, call.caller, id, "owner");
          await eraseGraph(tx, id);
          await (header.replica ? sync.unfollow(tx, id) : graphs.onChange(tx, header));
          return { success: true, contextId: id };
        }),
    }),
  ];
}
