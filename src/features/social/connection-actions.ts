import { z } from "zod";
import { type Call, defineAction, invalidInput } from "../../kernel/action.ts";
import { OPERATOR_READ, OPERATOR_RECORD, OPERATOR_TRUST, plainText } from "../../kernel/actions/common.ts";
import { publicUrl } from "../../kernel/config/server.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { hashToken, newToken } from "../../kernel/identity/credentials.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { shortId } from "../../platform/ids.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { peerUrl } from "../../services/peers/index.ts";
import { decodeInvitation, encodeInvitation } from "../../services/peers/invitation.ts";
import { type Connections, isLive } from "./connections.ts";
import type { Discovery } from "./discovery.ts";
import { type Content, REQUEST_LIFE_MS } from "./letters.ts";
import { type Connection, grantedPermissions, type Invite, iso, permissions, STATES, stored } from "./records.ts";

const LINK = "acg://connect/";
const id = plainText(300).describe("The connection's id, or the other node's DID or name as a peer.");

export function connectionActions(kernel: Kernel, connections: Connections, discovery: Discovery) {
  const change = (call: Call, given: string, step: (tx: Tx, known: Connection) => Promise<Connection>) =>
    call.commit(async (tx) => connections.describe(tx.db, await step(tx, await connections.require(tx.db, given))));

  /** The connection is stored first, since the other node's answer may come before the reply does. */
  async function approach(
    call: Call,
    to: Pick<Connection, "brokerId" | "name" | "endpoint"> & Partial<Connection>,
    content: Content,
  ) {
    const { brokerId, offered = [] } = to;
    connections.checkRoles(offered);
    if (brokerId === connections.peers.did) throw new AmbitError("invalid_input", "That is this node itself.");
    const { old, wanted } = await call.commit(async (tx) => {
      const [old] = await connections.list(tx.db, brokerId);
      if (old && (isLive(old) || old.state === "blocked"))
        throw new AmbitError("conflict", `The connection with this node is already ${old.state}.`);
      const times = { createdAt: iso(tx.now), expiresAt: iso(tx.now + REQUEST_LIFE_MS), heardAt: old?.heardAt };
      return {
        old,
        wanted: await connections.save(tx, {
          id: shortId(),
          ...to,
          direction: "outgoing",
          state: "requested",
          ...times,
        }),
      };
    });
    const [sent] = await Promise.allSettled([connections.letters.sendNow(wanted, content, call.cancellation.signal)]);
    const result = await call.commit(async (tx) => {
      let [current = wanted] = await connections.list(tx.db, brokerId);
      if (current.id === wanted.id && current.state === "requested") {
        if (sent.status === "rejected")
          await (old ? connections.save(tx, old) : stored.connections.remove(tx, brokerId));
        else if (sent.value)
          current = await connections.establish(
            tx,
            { ...current, name: current.name || sent.value.name },
            sent.value,
            offered,
          );
      }
      return connections.describe(tx.db, current);
    });
    if (sent.status === "rejected") throw sent.reason;
    return result;
  }

  function describeInvite({ sealedCode, ...invite }: Invite) {
    const code = kernel.secrets.unseal(sealedCode, invite.id);
    return { ...invite, code, url: LINK + code, useCount: invite.usedBy.length };
  }

  return [
    defineAction({
      ...OPERATOR_READ,
      name: "list_connections",
      description: "Connections with other people's nodes, and requests both ways.",
      input: z.object({ state: z.enum(STATES).optional() }),
      async run({ state }) {
        const { db } = kernel.store;
        const wanted = (await connections.list(db)).filter((each) => !state || each.state === state);
        return { connections: await Promise.all(wanted.map((each) => connections.describe(db, each))) };
      },
    }),
    defineAction({
      ...OPERATOR_TRUST,
      name: "request_connection",
      effect: "act",
      description: "Ask another node to connect. Its owner decides.",
      input: z.object({
        toBrokerId: plainText(2000).min(1).describe("Its address, WebID or DID."),
        endpoint: peerUrl.optional().describe("Its address, for a did:key that this node does not know."),
        message: plainText(2000).optional(),
        requestedPermissions: permissions.default([]).describe("Roles that you would like there. They are only shown."),
        grantedPermissions: grantedPermissions.default([]),
      }),
      async run({ toBrokerId, endpoint, grantedPermissions: offered, ...said }, call) {
        const found = await discovery.locate(endpoint ?? toBrokerId, call);
        if (!found?.brokerId || !found.endpoint) {
          const message = "No node that takes requests was found there. Give its address, or ask for an invite";
          throw invalidInput([{ path: "toBrokerId", message }]);
        }
        if (toBrokerId.startsWith("did:key:") && found.brokerId !== toBrokerId)
          throw invalidInput([{ path: "endpoint", message: "The node at this address has another DID" }]);
        const { brokerId, displayName: name = found.endpoint, operatorChosen } = found;
        const to = { brokerId, name, endpoint: found.endpoint, operatorChosen, offered, ...said };
        return { ...(await approach(call, to, { type: "request", ...said })), fromBrokerEndpoint: publicUrl(kernel) };
      },
    }),
    defineAction({
      ...OPERATOR_TRUST,
      name: "accept_connection",
      description: "Accept another node's request, and choose the roles that it holds here.",
      input: z.object({ id, grantedPermissions: grantedPermissions.default([]) }),
      run(input, call) {
        connections.checkRoles(input.grantedPermissions);
        return change(call, input.id, (tx, known) => connections.decide(tx, known, input.grantedPermissions));
      },
    }),
    defineAction({
      ...OPERATOR_TRUST,
      name: "reject_connection",
      description: "Decline another node's request. It may ask again.",
      input: z.object({ id }),
      run: (input, call) => change(call, input.id, (tx, known) => connections.decide(tx, known, "reject")),
    }),
    defineAction({
      ...OPERATOR_TRUST,
      name: "update_connection",
      description: "Change a connection's roles, whether it is close, or whether it is muted.",
      input: z.object({
        id,
        grantedPermissions: grantedPermissions.optional(),
        close: z.boolean().optional(),
        muted: z.boolean().optional(),
      }),
      run: ({ id: given, grantedPermissions: roles, close, muted }, call) =>
        change(call, given, async (tx, known) => {
          if (!isLive(known)) throw new AmbitError("conflict", `The connection is ${known.state}.`);
          connections.checkRoles(roles);
          if (roles) await connections.grant(tx, known, roles);
          const state = (muted ?? known.state === "muted") ? "muted" : "accepted";
          return connections.save(tx, { ...known, state, close: close ?? known.close });
        }),
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "block_connection",
      actionType: "RevokeTrust",
      description: "Cut a node off, and drop its requests and its use of invites. It is not told.",
      input: z.object({ id }),
      run: (input, call) => change(call, input.id, (tx, known) => connections.end(tx, known, "blocked")),
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "remove_connection",
      actionType: "RevokeTrust",
      description: "End a connection, withdraw a request, or lift a block.",
      input: z.object({ id }),
      run: (input, call) =>
        change(call, input.id, async (tx, known) => {
          if (isLive(known) || known.state === "requested")
            await connections.letters.send(tx, known, { type: "remove" });
          return connections.end(tx, known, "removed");
        }),
    }),
    defineAction({
      ...OPERATOR_TRUST,
      name: "create_invite",
      description: "Make a link. A node that uses it is connected without asking.",
      input: z.object({
        maxUses: z.int().min(1).max(1000).default(1),
        expiresInHours: z.number().positive().max(8760).default(168),
        grantedPermissions: grantedPermissions.default([]),
      }),
      keepResult: () => ({}),
      run({ expiresInHours, ...terms }, call) {
        connections.checkRoles(terms.grantedPermissions);
        const [token, inviteId, { did }] = [newToken(), shortId(), connections.peers];
        const sealedCode = kernel.secrets.seal(encodeInvitation({ url: publicUrl(kernel), did, token }), inviteId);
        return call.commit(async (tx) => {
          const expiresAt = iso(tx.now + expiresInHours * 3_600_000);
          const invite = { id: inviteId, sealedCode, createdBy: did, usedBy: [], expiresAt, ...terms };
          return describeInvite(await stored.invites.put(tx, hashToken(token), invite));
        });
      },
    }),
    defineAction({
      ...OPERATOR_READ,
      name: "list_invites",
      description: "Invite links, and who has used each.",
      input: z.object({}),
      run: async () => ({ invites: (await stored.invites.all(kernel.store.db)).map(describeInvite) }),
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "withdraw_invite",
      description: "Delete an invite link. Those who have used it stay connected.",
      input: z.object({ id: plainText(100) }),
      run: (input, call) =>
        call.commit(async (tx) => {
          const invite = (await stored.invites.all(tx.db)).find((each) => each.id === input.id);
          if (!invite) throw new AmbitError("not_found", "There is no such invite.");
          await stored.invites.remove(tx, hashToken(decodeInvitation(describeInvite(invite).code).token));
          return { success: true, inviteId: invite.id };
        }),
    }),
    defineAction({
      ...OPERATOR_TRUST,
      name: "use_invite",
      effect: "act",
      description: "Connect with the node that made an invite link.",
      input: z.object({ code: z.string().max(10_000), grantedPermissions: grantedPermissions.default([]) }),
      keepInput: ({ code: _code, ...terms }) => terms,
      run({ code, grantedPermissions: offered }, call) {
        const { url: endpoint, did: brokerId, token } = decodeInvitation(code.replace(LINK, ""));
        return approach(
          call,
          { brokerId, name: "", endpoint, operatorChosen: true, offered },
          { type: "invite", token },
        );
      },
    }),
  ];
}
