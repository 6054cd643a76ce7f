import type { Signatures } from "../../kernel/action.ts";
import type { Feature, Kernel } from "../../kernel/feature.ts";
import { isLive, SELF } from "../../kernel/identity/claims.ts";
import { verifiableCredentials } from "../../services/credentials/index.ts";
import { issuedRow } from "../../services/credentials/issuer.ts";
import { PEERS_TOPIC, peers } from "../../services/peers/index.ts";
import { notificationActions, notificationRoutes, sendNotification } from "./notifications.ts";
import { RESOURCES_TOPIC, resourceActions, resourceCatalog } from "./resources.ts";
import { trustActions, trustCheck } from "./trust.ts";

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof trustActions | typeof notificationActions | typeof resourceActions> {}
}
declare module "../../platform/store/store.ts" {
  interface Tables {
    peer_notifications: { id: string; sender: string; body: string };
    /** `root` is the peer's credential when it was federated, so a change of trust ends it. */
    federated_resources: {
      peer: string;
      urn: string;
      root: string;
      expires_at: number;
      /** How it is reached, as JSON. */
      route: string;
    };
  }
}

/** They travel in a header, which servers limit to about 16 KB. */
const MAX_SHOWN = 4;

/** A run shows a peer the credentials that it has presented here. The peer checks them against the issuer that it pinned. */
function bridgeCredentials(kernel: Kernel): void {
  const [service, credentials] = [kernel.use(peers), kernel.use(verifiableCredentials)];
  service.attach({ name: "issuer", offer: () => credentials.issuer().did, accept() {} });
  service.outbound.credentialsOf = (caller) => {
    const own = caller.claims.filter((claim) => claim.issuer === SELF && isLive(claim, kernel.now())).slice(-MAX_SHOWN);
    return Promise.all(
      own.map(async ({ id, types }) => ({
        types,
        proof: JSON.parse((await issuedRow(kernel.store.db, id))?.document ?? "null") as unknown,
      })),
    );
  };
  service.verifyProofsWith(async (peer, holder, proofs) => {
    const trusts = (issuer: string): boolean => issuer === peer.documents?.issuer;
    const verdicts = await Promise.allSettled(
      proofs.map((proof) => credentials.verifier().verify(proof, { holder, trusts })),
    );
    return verdicts.flatMap((verdict) => (verdict.status === "fulfilled" ? verdict.value.types : []));
  });
}

/** Trust between nodes as actions, a peer's resources as affordances, and Linked Data Notifications. */
export const federation: Feature = {
  name: "federation",
  migrations: {
    async "federation-1"({ table, index }) {
      await table("peer_notifications", { id: "text", sender: "text", body: "text" }, ["id"]);
      await index("peer_notifications", ["sender", "id"]);
      await table(
        "federated_resources",
        { peer: "text", urn: "text", root: "text", expires_at: "bigint", route: "text" },
        ["peer", "urn"],
      );
    },
  },
  create(kernel) {
    const service = kernel.use(peers);
    const resources = resourceCatalog(kernel);
    // Over HTTP the request for the descriptor has already told the peer.
    service.protocols.set("HTTP", { announce() {} });
    service.protocols.set("LDN", { announce: (peer, activity) => sendNotification(kernel, peer, activity) });
    bridgeCredentials(kernel);
    for (const topic of [RESOURCES_TOPIC, PEERS_TOPIC]) kernel.changes.on(topic, resources.refresh);
    return {
      actions: [...trustActions(kernel), ...resourceActions(kernel), ...notificationActions(kernel)],
      checks: [trustCheck],
      routes: (app) => notificationRoutes(kernel, app),
      start: () => service.loaded().then(resources.refresh),
      stop: resources.stop,
    };
  },
};
