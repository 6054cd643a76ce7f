/** An invitation is a single-use credential that can call `join_peer` and nothing else. */
import { z } from "zod";
import { defineAction, type Signatures } from "../../kernel/action.ts";
import { OPERATOR_READ, OPERATOR_RECORD, OPERATOR_TRUST } from "../../kernel/actions/common.ts";
import { publicUrl } from "../../kernel/config/server.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { issueCredential, newToken, revokeCredential } from "../../kernel/identity/credentials.ts";
import type { Db } from "../../platform/store/store.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { network } from "../network/index.ts";
import { peerUrl } from "./address.ts";
import { type Cards, ownUrl, signedCard } from "./card.ts";
import type { Peers } from "./index.ts";
import { decodeInvitation, encodeInvitation } from "./invitation.ts";
import { resultOf } from "./outbound.ts";
import { type PeerTerms, peerName, peerNameOf, termsShape } from "./peer.ts";
import { knownPeer, removePeer, storedPeer } from "./registry.ts";

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof pairingActions> {}
}

const JOIN_PATH = "/api/actions/join_peer";
const FOR_PEERS = { group: "peers", actionType: "Observe", unlisted: true } as const;

async function requireFreeName(db: Db, name: string): Promise<void> {
  if (!(await storedPeer(db, name))) return;
  throw new AmbitError(
    "conflict",
    `There is already a peer ${name}. Choose another name, or: ambit peer remove ${name}`,
  );
}

export const pairingActions = (kernel: Kernel, peers: Peers, cards: Cards) => [
  defineAction({
    ...OPERATOR_TRUST,
    name: "invite_peer",
    description: "Make a single-use invitation. The node that uses it becomes a peer on these terms.",
    input: z.object({
      name: peerName,
      ...termsShape,
      url: peerUrl.optional().describe("The peer's address, in place of the one it gives. It may be private."),
      validMinutes: z.number().positive().max(43_200).default(1440),
    }),
    keepResult: ({ name }: { name: string; invitation: string; did: string; url: string }) => ({ name }),
    run({ validMinutes, ...terms }, call) {
      peers.checkTerms(terms);
      const [token, url, did] = [newToken(), ownUrl(kernel), peers.did];
      return call.commit(async (tx) => {
        await requireFreeName(tx.db, terms.name);
        const expiresAt = Math.round(tx.now + validMinutes * 60_000);
        const principal = { kind: "peer", name: `invited:${terms.name}`, roles: [] } as const;
        const credential = await issueCredential(tx, {
          principal,
          token,
          expiresAt,
          audience: JOIN_PATH,
          note: "invitation",
        });
        await tx.db.deleteFrom("peer_invites").where("expires_at", "<", tx.now).execute();
        await tx.db
          .insertInto("peer_invites")
          .values({ credential, terms: JSON.stringify(terms), expires_at: expiresAt })
          .execute();
        return { name: terms.name, invitation: encodeInvitation({ url, did, token }), did, url };
      });
    },
  }),
  defineAction({
    ...FOR_PEERS,
    name: "join_peer",
    description: "Use an invitation: give your node's signed card, and get this node's.",
    effect: "record",
    offeredTo: (caller) => caller.audience === JOIN_PATH,
    input: signedCard,
    async run(signed, call) {
      const card = cards.open(signed);
      const own = await cards.own(card.did);
      return call.commit(async (tx) => {
        const invite = await tx.db
          .deleteFrom("peer_invites")
          .where("credential", "=", call.caller.run)
          .returning("terms")
          .executeTakeFirst();
        if (!invite) throw new AmbitError("conflict", "This invitation was already used.");
        const { url, ...terms } = JSON.parse(invite.terms) as PeerTerms & { name: string; url?: string };
        await requireFreeName(tx.db, terms.name);
        await cards.keep(
          tx,
          { ...terms, origin: "pairing", url: url ?? card.url, operatorChosen: url !== undefined },
          card,
        );
        await revokeCredential(tx, call.caller.run);
        return own;
      });
    },
  }),
  defineAction({
    ...OPERATOR_TRUST,
    name: "add_peer",
    description: "Pair with the node that made an invitation, on these terms.",
    effect: "act",
    input: z.object({
      name: peerName,
      invitation: z.string().max(10_000),
      ...termsShape,
      url: peerUrl.optional().describe("The peer's address, in place of the invitation's."),
    }),
    keepInput: ({ invitation: _invitation, ...terms }) => terms,
    async run({ invitation, ...terms }, call) {
      peers.checkTerms(terms);
      const { did, token, url: invited } = decodeInvitation(invitation);
      if (did === peers.did)
        throw new AmbitError("bad_invitation", "This node made that invitation. Use it on the other.");
      // Checked before the invitation is spent.
      await requireFreeName(kernel.store.db, terms.name);
      const twin = peers.find(did);
      if (twin) throw new AmbitError("conflict", `That node is already the peer ${twin.name}.`);
      const url = terms.url ?? invited;
      const reply = await kernel.use(network).request(url + JOIN_PATH, {
        method: "POST",
        headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
        body: JSON.stringify(await cards.own(did)),
        operatorChosen: true,
        redirects: 0,
        signal: call.cancellation.signal,
      });
      if (reply.status === 401)
        throw new AmbitError("bad_invitation", "The invitation was used or has expired. Ask for another.");
      const card = cards.open(resultOf(terms.name, reply, kernel.config.limits.jsonDepth), did);
      return call.commit(async (tx) => {
        await requireFreeName(tx.db, terms.name);
        return peers.describe(await cards.keep(tx, { ...terms, origin: "pairing", url, operatorChosen: true }, card));
      });
    },
  }),
  defineAction({
    ...FOR_PEERS,
    name: "peer_card",
    whilePaused: true,
    description: "This node's signed card, for a peer.",
    effect: "read",
    offeredTo: (caller) => caller.kind === "peer" && peerNameOf(caller) !== undefined,
    input: z.object({}),
    run: (_, { caller }) => cards.own(caller.did),
  }),
  defineAction({
    ...OPERATOR_TRUST,
    name: "refresh_peer",
    description: "Fetch a peer's card again, and take in the documents that it holds now.",
    effect: "act",
    input: z.object({ name: peerName }),
    async run({ name }, call) {
      const { did } = peers.active(name);
      if (!did) throw new AmbitError("invalid_input", `${name} has no did, so its card cannot be checked.`);
      const card = cards.open(await peers.call(name, "peer_card", {}, { call }), did);
      return call.commit(async (tx) => {
        const peer = await knownPeer(tx.db, name);
        if (peer.revoked || peer.did !== did) throw new AmbitError("conflict", `${name} was changed meanwhile.`);
        return peers.describe(await cards.keep(tx, peer, card));
      });
    },
  }),
  defineAction({
    ...OPERATOR_READ,
    name: "list_peers",
    description: "This node's DID, and each peer with its trust, roles and fingerprint.",
    input: z.object({}),
    run: () => ({ did: peers.did, url: publicUrl(kernel), peers: peers.all().map(peers.describe) }),
  }),
  defineAction({
    ...OPERATOR_RECORD,
    name: "remove_peer",
    actionType: "RevokeTrust",
    description: "Forget a paired peer, and cancel all that it is running here.",
    input: z.object({ name: peerName }),
    run: ({ name }, call) =>
      call.commit(async (tx) => {
        if ((await knownPeer(tx.db, name)).origin === "config") {
          throw new AmbitError("conflict", `${name} is in the configuration. Take it out there, then: ambit apply`);
        }
        await removePeer(tx, name);
        return { name };
      }),
  }),
];
