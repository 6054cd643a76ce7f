/** A peer's shared knowledge nodes, as actions here, and so as tools and affordances. */

import { hash } from "node:crypto";
import { z } from "zod";
import { type Action, type Call, defineAction } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { DEFAULT_FEDERATION_HOPS } from "../../protocols/acg.ts";
import { QUERY_MODES } from "../../protocols/gcp/terms.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { type Peer, type Peers, peers } from "../../services/peers/index.ts";

export const RESOURCES_TOPIC = "federated";
const MAX_RESOURCES = 100;
const MAX_HOPS = 10;

/** The peer chose the resource's name, so only plain characters of it reach a tool list. */
function actionName(peer: string, urn: string): string {
  const name = urn.replace(/^knowledge:/, "");
  return `federated__${peer}__${/^[a-z\d-]{1,40}$/i.test(name) && name !== urn ? name : `_${hash("sha256", urn).slice(0, 12)}`}`;
}

const hop = z.object({ brokerDID: z.string().regex(/^[\w:.%-]{1,300}$/), protocol: z.string().regex(/^[\w-]{1,50}$/) });
const urnSchema = z.string().regex(/^\P{C}{1,1000}$/u);
const relayedSchema = z.object({
  urn: urnSchema,
  /** The action that reaches it on the node that lists it. */
  action: z.string().max(200),
  /** The nodes on the way, ending with the one that holds it. */
  path: z.array(hop).min(1).max(MAX_HOPS),
  maxHops: z.int().min(1).max(MAX_HOPS),
});
type Relayed = z.output<typeof relayedSchema>;
/** `action` is the peer's own, and absent for a resource that the peer holds itself. */
type Route = Pick<Relayed, "path" | "maxHops"> & { action?: string };

const numbered = ({ path }: Route) => path.map((each, at) => ({ ...each, hopNumber: at + 1 }));

function resourceAction(kernel: Kernel, peer: Peer, urn: string, route: Route): Action {
  return defineAction({
    name: actionName(peer.name, urn),
    group: "peers",
    description: `Ask a resource that the peer ${peer.name} shares a question.`,
    actionType: "Observe",
    effect: "read",
    egress: true,
    target: {
      type: "Federated",
      remoteBroker: peer.did,
      serviceEndpoint: peer.url,
      federationProtocol: route.path[0]?.protocol,
      federationPath: numbered(route),
      resourceURN: urn,
      requiresCrossdomainAuth: peer.trust !== "FullTrust",
    },
    input: z.object({ question: z.string(), mode: z.enum(QUERY_MODES).default("text") }),
    run: (input, call) =>
      route.action
        ? kernel.use(peers).call(peer.name, route.action, input, { call })
        : kernel.use(peers).call(peer.name, "query_context", { ...input, targetNodeId: urn }, { call }),
  });
}

async function liveResources(kernel: Kernel) {
  const service = kernel.use(peers);
  const rows = kernel.store.db.selectFrom("federated_resources").selectAll().where("expires_at", ">", kernel.now());
  return (await rows.execute()).flatMap((row) => {
    const peer = service.find(row.peer);
    const route = JSON.parse(row.route) as Route;
    return peer?.root === row.root && service.isActive(peer) ? [{ ...row, peer, route }] : [];
  });
}

/** Keeps the catalog in line with the table, the peers' standing and the clock. */
export function resourceCatalog(kernel: Kernel): { refresh(): Promise<void>; stop(): void } {
  let timer: NodeJS.Timeout | undefined;
  let shown = "[]";
  const refresh = async (): Promise<void> => {
    const live = await liveResources(kernel);
    clearTimeout(timer);
    const next = Math.min(...live.map((row) => row.expires_at - kernel.now()), 60_000);
    if (live.length > 0)
      timer = setTimeout(
        () => refresh().catch((err) => kernel.logger.error({ err }, "Federated resources could not be read")),
        next,
      ).unref();
    const now = JSON.stringify(live.map(({ root, urn, route, peer }) => [root, urn, route, peer.url]));
    if (now !== shown)
      kernel.catalog.provide(
        "federated",
        live.map(({ peer, urn, route }) => resourceAction(kernel, peer, urn, route)),
      );
    shown = now;
  };
  return { refresh, stop: () => clearTimeout(timer) };
}

const descriptor = z.object({
  exposedKnowledge: z.array(z.object({ nodeId: z.string().regex(/^\P{C}{1,200}$/u), queryable: z.boolean() })),
});

/** What can be reached through a peer, by URN: its own resources, and those that it has federated and may pass on. */
async function routesThrough(
  service: Peers,
  peer: Peer,
  { protocol, maxHops }: { protocol: string; maxHops: number },
  call: Call,
): Promise<Map<string, Route>> {
  const first = { brokerDID: peer.did ?? peer.name, protocol };
  // A peer that shares nothing of its own does not offer discovery, and one that is reached by token relays nothing.
  const ask = (action: string): Promise<unknown> =>
    service.call(peer.name, action, {}, { call }).catch((error: unknown) => {
      if (!(error instanceof AmbitError) || error.details.peerCode !== "unknown_action") throw error;
    });
  const own = descriptor.safeParse(await ask("discover_context")).data;
  const routes = new Map<string, Route>();
  for (const { nodeId, queryable } of own?.exposedKnowledge ?? [])
    if (queryable) routes.set(nodeId, { path: [first], maxHops });
  const relayed = z.array(relayedSchema).safeParse(await ask("list_federated")).data;
  for (const { urn, action, path, maxHops: theirs } of relayed ?? []) {
    if (path.some(({ brokerDID }) => brokerDID === service.did || brokerDID === peer.did)) continue;
    // The URN spells out the route, and so does the action's name. Federating again cannot bend a route into a loop.
    routes.set(`${path[0]?.brokerDID}/${urn}`, { action, path: [first, ...path], maxHops: Math.min(maxHops, theirs) });
  }
  return routes;
}

export const resourceActions = (kernel: Kernel) => [
  defineAction({
    name: "list_federated",
    group: "peers",
    description: "The resources of other nodes that a peer may reach through this one.",
    actionType: "Observe",
    effect: "read",
    unlisted: true,
    offeredTo: (caller) => caller.kind === "peer",
    input: z.object({}),
    run: async (_, { caller }) =>
      (await liveResources(kernel)).flatMap(({ peer, urn, route: { path, maxHops } }): Relayed[] => {
        const action = kernel.catalog.get(actionName(peer.name, urn));
        return action && caller.isOffered(action) && path.length < maxHops
          ? [{ urn, action: action.name, path, maxHops }]
          : [];
      }),
  }),
  defineAction({
    name: "federate_context",
    group: "federation",
    description: "Make resources that a peer shares into actions here, for a time.",
    actionType: "FederateContext",
    effect: "act",
    egress: true,
    input: z.object({
      targetBrokerDID: z.string().min(1).describe("The peer's DID or name."),
      resourceURNs: z
        .array(z.string().min(1))
        .min(1)
        .max(MAX_RESOURCES)
        .describe("Its knowledge nodes, DID/URN for one that it has federated, or * for all."),
      federationProtocol: z.string().default("HTTP").describe("How the peer is told."),
      credentialBridgeId: z.string().optional(),
      maxHops: z
        .int()
        .min(1)
        .max(MAX_HOPS)
        .default(DEFAULT_FEDERATION_HOPS)
        .describe("How far from its holder a resource may be reached."),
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
      const used = service.of(call.caller) ? 1 : 0;
      const tooFar = (hops: number, limit: number): AmbitError =>
        new AmbitError("too_many_hops", `This would be hop ${hops}, and maxHops is ${limit}.`);
      if (used >= maxHops) throw tooFar(used + 1, maxHops);
      const routes = await routesThrough(service, peer, { protocol: federationProtocol, maxHops }, call);
      const isNear = (route: Route): boolean => used + route.path.length <= route.maxHops;
      const all = [...routes].flatMap(([urn, route]) => (isNear(route) ? urn : []));
      const urns = [...new Set(resourceURNs.includes("*") ? all : resourceURNs)].slice(0, MAX_RESOURCES);
      const chosen = urns.map((urn) => {
        const route = routes.get(urn);
        if (!route) throw new AmbitError("not_found", `${peer.name} does not share ${urn} with this node.`);
        if (!isNear(route)) throw tooFar(used + route.path.length, route.maxHops);
        return { urn, route };
      });
      await protocol.announce(peer, { type: "Announce", actor: service.did, target: peer.did, object: urns }, call);
      const expiresAt = await call.commit(async (tx) => {
        const expires_at = tx.now + ttlSeconds * 1000;
        await tx.db.deleteFrom("federated_resources").where("expires_at", "<=", tx.now).execute();
        for (const { urn, route } of chosen) {
          const row = { peer: peer.name, root: peer.root, expires_at, route: JSON.stringify(route) };
          await tx.db
            .insertInto("federated_resources")
            .values({ ...row, urn })
            .onConflict((conflict) => conflict.columns(["peer", "urn"]).doUpdateSet(row))
            .execute();
        }
        tx.announce(RESOURCES_TOPIC);
        return new Date(expires_at).toISOString();
      });
      return {
        resources: chosen.map(({ urn, route }) => ({
          urn,
          action: actionName(peer.name, urn),
          federationPath: numbered(route),
        })),
        expiresAt,
        currentHop: used + 1,
        federationPath: [{ brokerDID: peer.did, hopNumber: used + 1, protocol: federationProtocol }],
      };
    },
  }),
];
