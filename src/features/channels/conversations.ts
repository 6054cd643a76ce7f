/** Inbound messages become conversation threads. */
import { z } from "zod";
import { defineAction, type RunnableAction } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { CLEAN, UNTRUSTED } from "../../kernel/labels.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { isObject } from "../../protocols/json.ts";
import { clip } from "../../protocols/text.ts";
import { type Thread, threads } from "../../services/threads/index.ts";
import { STRANGER_BUDGET } from "../../services/threads/strangers.ts";
import type { Inbound, Place } from "./driver.ts";
import { codeIn, redeemCode } from "./links.ts";
import type { Post } from "./post.ts";
import type { Registry } from "./registry.ts";
import { channelId } from "./settings.ts";
import { TRAITS } from "./types.ts";

export const CONVERSATION = "conversation";
/** The surface that channels call the gate from. No request from outside can claim it. */
export const VIA = "channel";
export const RECEIVE = "receive_channel_message";
/** No configured agent or peer can have a name with a slash. */
export const principalName = (channel: string): string => `channel/${channel}`;

const LONGEST_INBOUND = 100_000;
/** A mail thread this busy is taken to be an auto-responder that does not say so. */
const MAIL_LOOP = { messages: 40, withinMs: 3_600_000 };

/** The `data` of a conversation thread that lives on a channel. */
interface ChannelThread {
  readonly channel: string;
  readonly place: Place;
}

/** The `data` of a message that came in. Its role is `user` from a linked owner, and otherwise `stranger`. */
export interface Received {
  readonly from: "owner" | "stranger";
  readonly account: string;
  readonly id: string;
  /** Others read the room that it came from, and so will read the answer. */
  readonly inGroup?: true;
}

export const place = z.object({
  room: z.string(),
  thread: z.string().optional(),
  subject: z.string().optional(),
  replyTo: z.string().optional(),
});

export const onChannel = (thread: Thread): thread is Thread<ChannelThread> =>
  isObject(thread.data) && typeof thread.data.channel === "string" && isObject(thread.data.place);

export const pausesWith = (caller: Caller): string | undefined => (caller.kind === "person" ? undefined : caller.name);

export const INTERNAL = { group: "channels", effect: "record", unlisted: true, onlyVia: VIA } as const;

export function receiveAction(kernel: Kernel, registry: Registry, post: Post): RunnableAction {
  const store = kernel.use(threads);

  async function link(tx: Tx, channel: string, code: string, message: Inbound): Promise<{ linked: boolean }> {
    const { type, approvals } = registry.get(channel);
    const actions = TRAITS[type].decides ? [RECEIVE, "approve", "deny"] : [RECEIVE];
    const linked = await redeemCode(tx, channel, code, message, actions);
    const text = `This account is now linked to ${kernel.config.name}. ${approvals ? "Requests for a decision will come here. " : ""}Reply to talk to it.`;
    if (linked) await post.send(tx, { channel, place: { ...message.place, subject: "Linked to Ambit" }, text });
    return { linked };
  }

  async function isLooping(tx: Tx, caller: Caller, { id, length }: Thread): Promise<boolean> {
    if (length < MAIL_LOOP.messages) return false;
    const page = { after: length - MAIL_LOOP.messages, limit: 1 };
    const [earlier] = await store.messages({ caller, holds() {} }, id, page, tx.db);
    return tx.now - Date.parse(earlier?.at ?? "") < MAIL_LOOP.withinMs;
  }

  return defineAction({
    ...INTERNAL,
    name: RECEIVE,
    actionType: "Store",
    description: "Store a message that came over a channel. Only the node's channels call this.",
    whilePaused: true,
    offeredTo: ({ kind, name }) => kind === "peer" && name.startsWith(principalName("")),
    input: z.object({
      channel: channelId,
      message: z.object({
        id: z.string(),
        account: z.string(),
        proven: z.boolean(),
        direct: z.boolean(),
        place,
        text: z.string(),
      }),
    }),
    keepInput: ({ channel, message: { id, account } }) => ({ channel, id, account }),
    accounts: ({ channel, message }, caller) =>
      caller.kind === "person" ? [] : [{ id: `${principalName(channel)}/${message.account}`, budget: STRANGER_BUDGET }],
    run: ({ channel, message }, call) =>
      call.commit(async (tx) => {
        const { caller } = call;
        const code = codeIn(message.text);
        const linking = code && (await link(tx, channel, code, message));
        // A code that comes again, or too late, is not a question for the assistant.
        if (linking && (linking.linked || message.text.trim().length === code.length)) return linking;
        const { replyTo: _, ...place } = message.place;
        const opened = await store.open<ChannelThread>(tx, caller, {
          kind: CONVERSATION,
          key: JSON.stringify([channel, place.room, place.thread]),
          title: clip(`${channel}: ${place.subject || message.account}`, 200),
          members: [`peer:${principalName(channel)}`],
          data: { channel, place },
          taint: caller.kind === "person" ? CLEAN : UNTRUSTED,
        });
        const looping = registry.get(channel).type === "email" && (await isLooping(tx, caller, opened));
        const owner = caller.kind === "person" && !looping;
        const { seq } = await store.post<Received>(tx, caller, opened.id, {
          role: owner ? "user" : "stranger",
          text: clip(message.text, LONGEST_INBOUND).toWellFormed(),
          data: {
            from: owner ? "owner" : "stranger",
            account: message.account,
            id: message.id,
            inGroup: !message.direct || undefined,
          },
          key: message.id,
          taint: owner ? CLEAN : UNTRUSTED,
        });
        return { thread: opened.id, seq };
      }),
  });
}
