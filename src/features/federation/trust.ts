import { hash } from "node:crypto";
import { z } from "zod";
import { defineAction, parseInput } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Check } from "../../kernel/gate/checks.ts";
import { AmbitError } from "../../protocols/problem.ts";
import {
  knownPeer,
  type NewPeer,
  type Peer,
  peerName,
  peers,
  peerUrl,
  revokePeer,
  savePeer,
  termsShape,
} from "../../services/peers/index.ts";
import { peerDid } from "../../services/peers/peer.ts";
import { sendNotification } from "./notifications.ts";

const partnerBrokerDID = z.string().min(1).max(300).describe("The partner's did:key, or the name of a peer.");
const TRUST_ACTIONS = ["establish_trust", "revoke_trust"];

/** Whatever a role grants, an agent only proposes a change of trust. */
export const trustCheck: Check = {
  name: "trust",
  appliesTo: ({ name }) => TRUST_ACTIONS.includes(name),
  decide: () => [{ decision: "ask", rule: "trust", message: "A person decides whom this node trusts." }],
};

export function trustActions(kernel: Kernel) {
  const service = kernel.use(peers);
  const newcomer = (partner: string, name: string | undefined): NewPeer => {
    if (!peerDid.safeParse(partner).success)
      throw new AmbitError("not_found", "There is no such peer. Give a new one's did:key.");
    const named = name ?? `peer-${hash("sha256", partner).slice(0, 8)}`;
    if (service.find(named) || partner === service.did)
      throw new AmbitError("conflict", "That name or key is already in use.");
    return { ...parseInput(z.object(termsShape), {}), name: named, did: partner, origin: "trust" };
  };
  return [
    defineAction({
      name: "establish_trust",
      group: "federation",
      description: "Trust another node, change the terms, or lift a revocation. What is not given stays as it is.",
      actionType: "EstablishTrust",
      effect: "record",
      input: z.object({
        partnerBrokerDID,
        name: peerName.optional().describe("What to call a new peer."),
        trustLevel: termsShape.trust.unwrap().optional(),
        roles: termsShape.roles.unwrap().optional(),
        credentialBridges: termsShape.bridges.unwrap().optional(),
        supportedProtocols: termsShape.protocols,
        trustDomainDID: z.string().max(300).optional(),
        budget: termsShape.budget,
        expiresAt: termsShape.expiresAt.describe("By default a date that has passed is dropped, and another stays."),
        url: peerUrl.optional(),
        mutualTrust: z.boolean().default(false).describe("Refuse unless the partner already trusts this node."),
      }),
      async run({ partnerBrokerDID: partner, name, mutualTrust, ...given }, call) {
        const old = service.find(partner);
        const {
          trustLevel: trust,
          credentialBridges: bridges,
          supportedProtocols: protocols,
          trustDomainDID: trustDomain,
          ...rest
        } = given;
        const changes = Object.entries({ trust, bridges, protocols, trustDomain, ...rest }).filter(
          ([, value]) => value !== undefined,
        );
        if (old?.origin === "config" && changes.length > 0) {
          throw new AmbitError(
            "conflict",
            `${old.name} is in the configuration. Change its terms there, then: ambit apply`,
          );
        }
        const lapsed = old?.origin !== "config" && Date.parse(old?.expiresAt ?? "") <= kernel.now();
        const wanted: NewPeer = {
          ...(old ?? newcomer(partner, name)),
          ...(lapsed && { expiresAt: undefined }),
          ...Object.fromEntries(changes),
          ...(given.url && { operatorChosen: call.caller.kind === "person" }),
        };
        service.checkTerms(wanted);
        if (mutualTrust) await service.tell(wanted as Peer, "whoami", {});
        return call.commit(async (tx) => {
          const now = old && (await knownPeer(tx.db, old.name));
          if (now?.root !== old?.root || now?.revoked?.at !== old?.revoked?.at)
            throw new AmbitError("conflict", "The peer was changed meanwhile.");
          return service.describe(await savePeer(tx, { ...wanted, documents: now?.documents }));
        });
      },
    }),
    defineAction({
      name: "revoke_trust",
      group: "federation",
      description: "End trust in a peer now, and cancel all that it is running here.",
      actionType: "RevokeTrust",
      effect: "act",
      input: z.object({
        partnerBrokerDID,
        reason: z.string().min(1).max(1000),
        revokeCredentialBridges: z
          .boolean()
          .default(false)
          .describe("Drop its bridges, so that renewed trust does not bring them back."),
        notifyPartner: z.boolean().default(false).describe("Tell it so, without the reason."),
        archiveEvidence: z.literal(true).default(true).describe("Its record and the log are always kept."),
      }),
      async run({ partnerBrokerDID: partner, reason, revokeCredentialBridges, notifyPartner }, call) {
        const name = service.find(partner)?.name ?? partner;
        const peer = await call.commit((tx) =>
          revokePeer(tx, name, reason, revokeCredentialBridges ? { bridges: [] } : {}),
        );
        const undo = {
          type: "Undo",
          actor: service.did,
          object: { type: "Relationship", subject: service.did, object: peer.did },
        };
        const notified =
          notifyPartner &&
          (await sendNotification(kernel, peer, undo).then(
            () => true,
            () => false,
          ));
        return { ...service.describe(peer), notified };
      },
    }),
  ];
}
