import { randomUUID } from "node:crypto";
import { z } from "zod";
import { defineAction } from "../../kernel/action.ts";
import { idSchema, OPERATOR_READ, OPERATOR_RECORD, plainText } from "../../kernel/actions/common.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import { Deferral } from "../../services/jobs/index.ts";
import { threads } from "../../services/threads/index.ts";
import { CONVERSATION, onChannel, pausesWith } from "./conversations.ts";
import { issueCode, linksOf, unlink } from "./links.ts";
import type { Connection } from "./listeners.ts";
import { ownersRooms } from "./notices.ts";
import type { Post } from "./post.ts";
import type { Registry } from "./registry.ts";
import { type Channel, channelId } from "./settings.ts";
import { marksOf } from "./tables.ts";
import { TRAITS } from "./types.ts";

export interface ChannelState extends Connection {
  readonly id: string;
  readonly type: Channel["type"];
  readonly links: readonly { readonly account: string; readonly person: string; readonly at: string }[];
  /** Messages that have not gone out yet. */
  readonly waiting: number;
  /** The latest trouble, if there was any in the last day. */
  readonly problem?: { readonly message: string; readonly at: string };
}

const PROBLEM_SHOWN_MS = 86_400_000;
const text = z.string().max(100_000).regex(/\S/, "Is blank");

export function channelStates({ store: { db }, now }: Kernel, registry: Registry): Promise<ChannelState[]> {
  return Promise.all(
    [...registry.all()].map(async ([id, { type }]) => {
      const state = await marksOf(db, id, "state");
      const connection = JSON.parse(state.get("connection") ?? '{"status":"connecting","detail":""}') as Connection;
      const problem = JSON.parse(state.get("problem") ?? "null") as ChannelState["problem"];
      const lanes = db.selectFrom("channel_lanes").where("channel", "=", id);
      const { count } = await lanes.select(({ fn }) => fn.countAll().as("count")).executeTakeFirstOrThrow();
      const links = await linksOf(db, now(), id);
      return {
        id,
        type,
        ...connection,
        links: links.map(({ account, person, at }) => ({ account, person, at: new Date(at).toISOString() })),
        waiting: Number(count),
        problem: problem && now() - Date.parse(problem.at) < PROBLEM_SHOWN_MS ? problem : undefined,
      };
    }),
  );
}

async function roomsFor(at: Pick<Tx, "db" | "now">, id: string, channel: Channel, to?: string): Promise<string[]> {
  if (to !== undefined && !TRAITS[channel.type].room.test(to))
    throw new AmbitError("invalid_input", `"to" is not one ${channel.type} address. Leave it out to reach the owner.`);
  const rooms = to === undefined ? await ownersRooms(at, id, channel) : [to];
  if (rooms.length > 0) return rooms;
  throw new AmbitError("not_linked", `No account is linked to ${id}. The operator links one: ambit channel link ${id}`);
}

export const channelActions = (kernel: Kernel, registry: Registry, post: Post) => [
  defineAction({
    name: "send_channel_message",
    group: "channels",
    actionType: "Report",
    effect: "record",
    egress: true,
    description: "Send plain text over Slack, Discord, Matrix, email or a webhook: to the owner, unless `to` is given.",
    input: z.object({
      channel: channelId,
      text,
      to: z.string().max(320).optional().describe("A room's id, or an email address."),
      subject: z.string().max(200).optional().describe("For email."),
    }),
    run: ({ channel, text, to, subject }, call) =>
      call.commit(async (tx) => {
        let parts = 0;
        for (const room of await roomsFor(tx, channel, registry.get(channel), to))
          parts += await post.send(tx, { channel, place: { room, subject }, text, agent: pausesWith(call.caller) });
        return { queued: parts };
      }),
  }),
  defineAction({
    ...OPERATOR_READ,
    name: "list_channels",
    description: "Each channel's connection, linked accounts and waiting messages.",
    input: z.object({}),
    run: () => registry.settled.then(() => channelStates(kernel, registry)),
  }),
  defineAction({
    ...OPERATOR_RECORD,
    name: "link_channel",
    actionType: "ModifyCredentials",
    description: "Make a one-time code. The account that sends it to the node in private is linked to you.",
    input: z.object({ channel: channelId }),
    keepResult: ({ expiresAt }: { code: string; expiresAt: string }) => ({ expiresAt }),
    run({ channel }, call) {
      if (registry.get(channel).type === "webhook")
        throw new AmbitError("invalid_input", "A webhook only sends, so it has no accounts to link.");
      return call.commit((tx) => issueCode(tx, channel, call.caller));
    },
  }),
  defineAction({
    ...OPERATOR_RECORD,
    name: "unlink_channel",
    actionType: "ModifyCredentials",
    description: "Make a linked account a stranger again.",
    input: z.object({ channel: channelId, account: plainText(320) }),
    run: ({ channel, account }, call) =>
      call.commit(async (tx) => {
        if ((await unlink(tx, channel, account)) > 0) return { channel, account };
        throw new AmbitError("not_found", `${account} is not linked to ${channel}. See: ambit channel list`);
      }),
  }),
  defineAction({
    ...OPERATOR_RECORD,
    name: "test_channel",
    effect: "act",
    egress: true,
    description: "Send a test message to a channel's linked accounts at once, and say why if it fails.",
    input: z.object({ channel: channelId }),
    async run({ channel }, call) {
      const rooms = await roomsFor({ db: kernel.store.db, now: kernel.now() }, channel, registry.get(channel));
      const text = `This is a test message from ${kernel.config.name}.`;
      try {
        const driver = await registry.driver(channel);
        for (const room of rooms)
          await driver.send({ id: randomUUID(), place: { room }, text }, call.cancellation.signal);
      } catch (cause) {
        const why = cause instanceof Deferral ? "The service is rate limiting the node. Try later." : messageOf(cause);
        throw new AmbitError("channel_failed", kernel.secrets.redact(why), { status: 502, cause });
      }
      return { sent: rooms.length };
    },
  }),
  defineAction({
    ...OPERATOR_RECORD,
    name: "reply_on_channel",
    description: "Answer a conversation that came over a channel, in the node's name.",
    input: z.object({ thread: idSchema, text }),
    run: ({ thread, text }, call) =>
      call.commit(async (tx) => {
        const store = kernel.use(threads);
        if (!onChannel(await store.get(call, thread, CONVERSATION, tx.db)))
          throw new AmbitError("not_found", `The conversation ${thread} is not on a channel.`);
        return { seq: (await store.post(tx, call.caller, thread, { role: "assistant", text })).seq };
      }),
  }),
];
