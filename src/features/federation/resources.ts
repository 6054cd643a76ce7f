/** A peer's shared knowledge nodes, as actions here, and so as tools and affordances. */
import { hash } from "node:crypto";
import { z } from "zod";
import { type Action, defineAction } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { QUERY_MODES } from "../../protocols/gcp/terms.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { type Peer, peers } from "../../services/peers/index.ts";

export const RESOURCES_TOPIC = "federated";
const MAX_RESOURCES = 100;

/** The peer chose the resource's name, so only plain characters of it reach a tool list. */
function actionName(peer: string, urn: string): string {
  const name = urn.replace(/^knowledge:/, "");
  return `federated__${peer}__${/^[a-z\d-]{1,40}$/i.test(name) && name !== urn ? name : `_${hash("sha256", urn).slice(0, 12)}`}`;
}

function resourceAction(kernel: Kernel, peer: Peer, urn: string): Action {
  return defineAction({
    name: actionName(peer.name, urn),
    group: "peers",
    description: `Ask a resource that the peer ${peer.name} shares a question.`,
    actionType: "Observe",
    effect: "read",
    egress: true,
    target: {
      type: "Federated",
      brokerDID: peer.did,
      resourceURN: urn,
      requiresCrossdomainAuth: peer.trust !== "FullTrust",
    },
    input: z.object({ question: z.string(), mode: z.enum(QUERY_MODES).default("text") }),
    run: (input, call) => kernel.use(peers).call(peer.name, "query_context", { ...input, targetNodeId: urn }, { call }),
  });
}

/** Keeps the catalog in line with the table, the peers' standing and the clock. */
export function resourceCatalog(kernel: Kernel): { refresh(): Promise<void>; stop(): void } {
  let timer: NodeJS.Timeout | undefined;
  let shown = "[]";
  const refresh = async (): Promise<void> => {
    const service = kernel.use(peers);
    const rows = await kernel.store.db
      .selectFrom("federated_resources")
      .selectAll()
      .where("expires_at", ">", kernel.now())
      .execute();
    const live = rows.flatMap((row) => {
      const peer = service.find(row.peer);
      return peer?.root === row.root && service.isActive(peer) ? [{ ...row, peer }] : [];
    });
    clearTimeout(timer);
    const next = Math.min(...live.map((row) => row.expires_at - kernel.now()), 60_000);
    if (live.length > 0)
      timer = setTimeout(
        () => refresh().catch((err) => kernel.logger.error({ err }, "Federated resources could not be read")),
        next,
      ).unref();
    const now = JSON.stringify(live.map(({ root, urn }) => [root, urn]));
    if (now !== shown)
      kernel.catalog.provide(
        "federated",
        live.map(({ peer, urn }) => resourceAction(kernel, peer, urn)),
      );
    shown = now;
  };
  return { refresh, stop: () => clearTimeout(timer) };
}

const descriptor = z.object({
  exposedKnowledge: z.array(z.object({ nodeId: z.string().regex(/^\P{C}{1,200}$/u), queryable: z.boolean() })),
});

export const resourceActions = (kernel: Kernel) => [
  defineAction({
    name: "federate_context",
    group: "federation",
    description: "Make resources that a peer shares into actions here, for a time.",
    actionType: "FederateContext",
    effect: "act",
    egress: true,
    input: z.object({
      targetBrokerDID: z.string().min(1).describe("The peer's DID or name."),
      resourceURNs: z.array(z.string().min(1)).min(1).max(MAX_RESOURCES).describe("Its knowledge nodes, or * for all."),
      federationProtocol: z.string().default("HTTP").describe("How the peer is told."),
      credentialBridgeId: z.string().optional(),
      maxHops: z.int().min(1).max(10).default(2),
      ttlSeconds: z.int().min(60).max(31_536_000).default(3600),
    }),
    async run({ targetBrokerDID, resourceURNs, federationProtocol, credentialBridgeId, maxHops, ttlSeconds }, call) {
      const service = kernel.use(peers);
      const peer = service.active(targetBrokerDID);
      const agreed = (peer.protocols ?? ["HTTP"]).filter((name) => service.protocols.has(name));
      const protocol = agreed.includes(federationProtocol) && service.protocols.get(federationProtocol);
      if (!protocol)
        throw new AmbitError(
          "protocol_not_agreed",
          `The protocols agreed with ${peer.name} are: ${agreed.join(", ") || "none"}.`,
        );
      if (credentialBridgeId && !peer.bridges.some(({ id }) => id === credentialBridgeId))
        throw new AmbitError("not_found", "There is no such bridge to this peer.");
      // A peer that asks this node to federate onward has already used one hop.
      const currentHop = service.of(call.caller) ? 2 : 1;
      if (currentHop > maxHops)
        throw new AmbitError("too_many_hops", `This would be hop ${currentHop}, and maxHops is ${maxHops}.`);
      const offered =
        descriptor.safeParse(await service.call(peer.name, "discover_context", {}, { call })).data?.exposedKnowledge ??
        [];
      const shared = offered.filter(({ queryable }) => queryable).map(({ nodeId }) => nodeId);
      const urns = [...new Set(resourceURNs.includes("*") ? shared : resourceURNs)].slice(0, MAX_RESOURCES);
      const missing = urns.find((urn) => !shared.includes(urn));
      if (missing) throw new AmbitError("not_found", `${peer.name} does not share ${missing} with this node.`);
      await protocol.announce(peer, { type: "Announce", actor: service.did, target: peer.did, object: urns }, call);
      const expiresAt = await call.commit(async (tx) => {
        const row = { peer: peer.name, root: peer.root, expires_at: tx.now + ttlSeconds * 1000 };
        await tx.db.deleteFrom("federated_resources").where("expires_at", "<=", tx.now).execute();
        for (const urn of urns) {
          await tx.db
            .insertInto("federated_resources")
            .values({ ...row, urn })
            .onConflict((conflict) => conflict.columns(["peer", "urn"]).doUpdateSet(row))
            .execute();
        }
        tx.announce(RESOURCES_TOPIC);
        return new Date(row.expires_at).toISOString();
      });
      const federationPath = [{ brokerDID: peer.did, hopNumber: currentHop, protocol: federationProtocol }];
      return {
        resources: urns.map((urn) => ({ urn, action: actionName(peer.name, urn) })),
        expiresAt,
        currentHop,
        federationPath,
      };
    },
  }),
];
