import type { Action } from "../../kernel/action.ts";
import { publicUrl } from "../../kernel/config/server.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { DEFAULT_FEDERATION_HOPS } from "../../protocols/acg.ts";
import { type Peer, peers, TRUST_LEVELS } from "../../services/peers/index.ts";

const broker = (brokerDID: string | undefined, serviceEndpoint: string | undefined) => ({
  brokerDID,
  serviceEndpoint,
  status: "Active",
  supportedDIDMethods: ["did:key"],
});

/** A context's `federation` block. It names only the peers whose resources this caller is offered, and the caller's own node. */
export function federationOf(kernel: Kernel, caller: Caller, actions: readonly Action[]) {
  const service = kernel.use(peers);
  const from = service.of(caller);
  const reached = new Set(actions.map(({ target }) => target?.remoteBroker));
  const partners = service.all().filter((peer) => peer.did && (peer === from || reached.has(peer.did)));
  if (partners.length === 0 && !actions.some(({ actionType }) => actionType === "FederateContext")) return undefined;
  const bridgesOf = ({ bridges, did, trustDomain }: Peer) =>
    bridges.flatMap(({ id }) => (id ? { id, fromDomain: trustDomain ?? did, toDomain: service.did } : []));
  return {
    originBroker: broker(service.did, publicUrl(kernel)),
    federatedBrokers: partners.map(({ did, url, protocols = [], trust }) => ({
      ...broker(did, url),
      // The schema lists only the protocols that are added to plain HTTP.
      federationProtocols: protocols.filter((name) => name !== "HTTP"),
      trustLevel: trust,
    })),
    trustDomain: service.did,
    // The least that any of them is trusted.
    trustLevel: TRUST_LEVELS.findLast((level) => partners.some(({ trust }) => trust === level)) ?? "VerifyAlways",
    maxFederationHops: DEFAULT_FEDERATION_HOPS,
    credentialBridges: partners.flatMap(bridgesOf),
    currentHop: from ? 1 : 0,
    federationPath: [from?.did, service.did]
      .filter(Boolean)
      .map((brokerDID, hopNumber) => ({ brokerDID, hopNumber, protocol: "HTTP" })),
  };
}
