/** A group lives on the node that made it. Its members are that node's connections, who act on it from their own. */
import { z } from "zod";
import { type Call, defineAction, invalidInput, parseInput } from "../../kernel/action.ts";
import { idSchema, OPERATOR_READ, OPERATOR_RECORD, plainText } from "../../kernel/actions/common.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { newId, shortId } from "../../platform/ids.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { type Connections, isLive } from "./connections.ts";
import { notify } from "./notifications.ts";
import { GROUP_ROLES, type Group, type GroupRole, iso, stored } from "./records.ts";

const FOR_PEERS = {
  group: "peers",
  actionType: "Observe",
  unlisted: true,
  offeredTo: ({ kind }: { kind: string }) => kind === "peer",
} as const;
const host = plainText(300).optional().describe("The connected node that the group lives on. By default this one.");
const description = {
  name: plainText(200).min(1),
  description: plainText(2000).default(""),
  isPublic: z.boolean().default(false),
};
const membership = {
  groupId: idSchema,
  brokerId: plainText(300).min(1),
  role: z.enum(GROUP_ROLES).default("member").describe("The role none removes the member."),
};
type Membership = z.output<z.ZodObject<typeof membership>>;

const seenSchema = z.object({
  id: idSchema,
  ...description,
  ownerBrokerId: z.string(),
  memberCount: z.int(),
  role: z.enum(GROUP_ROLES),
  members: z.array(z.object({ brokerId: z.string(), role: z.enum(GROUP_ROLES), joinedAt: z.string() })).readonly(),
});

const rank = (role: GroupRole): number => GROUP_ROLES.indexOf(role);
const roleIn = ({ members }: Group, did: string): GroupRole =>
  members.find(({ brokerId }) => brokerId === did)?.role ?? "none";
const isVisible = (group: Group, did: string): boolean => group.isPublic || roleIn(group, did) !== "none";
const noSuchGroup = (): AmbitError => new AmbitError("not_found", "There is no such group.");

/** Guests and outsiders do not see who the members are. */
function seenBy(group: Group, did: string): z.output<typeof seenSchema> {
  const role = roleIn(group, did);
  return {
    ...group,
    memberCount: group.members.length,
    role,
    members: rank(role) >= rank("member") ? group.members : [],
  };
}

/** Anyone may leave, or join a public group. Moderators and above manage the roles below their own. */
function mayChange(group: Group, by: string, { brokerId, role }: Membership): boolean {
  const [own, old] = [rank(roleIn(group, by)), rank(roleIn(group, brokerId))];
  if (brokerId === group.ownerBrokerId) return false;
  if (by === group.ownerBrokerId) return true;
  if (by === brokerId) return rank(role) <= old || (group.isPublic && old === 0 && rank(role) <= rank("member"));
  return own >= rank("moderator") && own > Math.max(old, rank(role));
}

export function groupActions(kernel: Kernel, connections: Connections) {
  const { peers } = connections;
  const groupsFor = async (did: string) =>
    (await stored.groups.all(kernel.store.db))
      .filter((group) => isVisible(group, did))
      .map((group) => seenBy(group, did));

  async function setMember(tx: Tx, by: string, change: Membership) {
    const { groupId, brokerId, role } = change;
    const group = await stored.groups.get(tx.db, groupId);
    if (!group || !isVisible(group, by)) throw noSuchGroup();
    if (!mayChange(group, by, change)) throw new AmbitError("forbidden", "Your role in the group does not allow that.");
    const member = (await connections.list(tx.db, brokerId)).find(isLive);
    const old = group.members.find((each) => each.brokerId === brokerId);
    if (!member && !(old && role === "none"))
      throw invalidInput([{ path: "brokerId", message: "The group's node has no connection with this one" }]);
    const joinedAt = old?.joinedAt ?? iso(tx.now);
    const others = group.members.filter((each) => each !== old);
    await stored.groups.put(tx, groupId, {
      ...group,
      members: role === "none" ? others : [...others, { brokerId, role, joinedAt }],
    });
    if (member && role !== (old?.role ?? "none")) {
      const standing = role === "none" ? `no longer in ${group.name}` : `now ${role} in ${group.name}`;
      if (by !== brokerId)
        await connections.letters.send(tx, member, { type: "group", id: newId(), title: `You are ${standing}` });
      if (by !== peers.did && member.state !== "muted")
        await notify(tx, { type: "group", title: `${member.name} is ${standing}`, body: "", from: by });
    }
    return { ...change, joinedAt };
  }

  const didOf = async (given: string): Promise<string> => (await connections.require(kernel.store.db, given)).brokerId;
  const connectedAs = async ({ caller }: Call): Promise<string | undefined> =>
    (await connections.of(kernel.store.db, caller))?.brokerId;

  return [
    defineAction({
      ...OPERATOR_READ,
      name: "list_groups",
      description: "This node's groups, or those that you may see on a connected node.",
      input: z.object({ host }),
      async run(input, call) {
        if (!input.host) return { groups: await groupsFor(peers.did) };
        const answer = await peers.call(await didOf(input.host), "show_groups", {}, { call });
        return parseInput(z.object({ groups: z.array(seenSchema) }), answer);
      },
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "create_group",
      description: "Make a group. Every connection can see and join a public one.",
      input: z.object(description),
      run: (input, call) =>
        call.commit(async (tx) => {
          const members = [{ brokerId: peers.did, role: "owner", joinedAt: iso(tx.now) }] as const;
          const group = { id: shortId(), ...input, ownerBrokerId: peers.did, members };
          return seenBy(await stored.groups.put(tx, group.id, group), peers.did);
        }),
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "delete_group",
      description: "Delete one of this node's groups.",
      input: z.object({ groupId: idSchema }),
      run: ({ groupId }, call) =>
        call.commit(async (tx) => {
          if (!(await stored.groups.get(tx.db, groupId))) throw noSuchGroup();
          await stored.groups.remove(tx, groupId);
          return { success: true, groupId };
        }),
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "set_group_member",
      effect: "act",
      description: "Give a node a role in a group, here or on a connected node.",
      input: z.object({ ...membership, host }),
      async run({ host: given, ...input }, call) {
        const brokerId = input.brokerId.startsWith("did:")
          ? input.brokerId
          : (peers.find(input.brokerId)?.did ?? (await didOf(input.brokerId)));
        const change = { ...input, brokerId };
        if (!given) return call.commit((tx) => setMember(tx, peers.did, change));
        const answer = await peers.call(await didOf(given), "change_group_member", change, { call });
        return parseInput(z.object({ ...membership, joinedAt: z.string() }), answer);
      },
    }),
    defineAction({
      ...FOR_PEERS,
      name: "show_groups",
      effect: "read",
      description: "The groups here that your node may see.",
      input: z.object({}),
      async run(_, call) {
        const did = await connectedAs(call);
        return { groups: did ? await groupsFor(did) : [] };
      },
    }),
    defineAction({
      ...FOR_PEERS,
      name: "change_group_member",
      effect: "record",
      description: "Join or leave a group here, or manage its members as far as your role allows.",
      input: z.object(membership),
      run: (change, call) =>
        call.commit(async (tx) => {
          const connection = await connections.of(tx.db, call.caller);
          if (!connection) throw noSuchGroup();
          return setMember(tx, connection.brokerId, change);
        }),
    }),
  ];
}
