import { hash } from "node:crypto";
import { z } from "zod";
import { defineAction, type RunnableAction } from "../../kernel/action.ts";
import { idSchema } from "../../kernel/actions/common.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { issueCredential } from "../../kernel/identity/credentials.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { isObject } from "../../protocols/json.ts";
import { messageOf } from "../../protocols/problem.ts";
import { Deferral, deferralFor, GiveUp, jobs, type Queue } from "../../services/jobs/index.ts";
import { threads } from "../../services/threads/index.ts";
import { CONVERSATION, INTERNAL, onChannel, pausesWith, place, type Received, VIA } from "./conversations.ts";
import type { Post } from "./post.ts";
import { channelId } from "./settings.ts";

const JOB = "channel-reply";
const REPLY = "send_channel_reply";
const WAITS_FOR_INBOX = "inbox";

const replyInput = z.object({ channel: channelId, message: idSchema, place, text: z.string() });

/** The key of the earliest reply that waits in the same thread. A key is the thread's id, a colon, and a padded `seq`. */
async function firstInLine({ db }: Tx, key: string): Promise<string | undefined> {
  const [thread] = key.split(":");
  const waiting = db.selectFrom("jobs").select("key").where("kind", "=", JOB);
  const inThread = waiting.where("key", ">", `${thread}:`).where("key", "<", `${thread};`);
  return (await inThread.orderBy("key").limit(1).executeTakeFirst())?.key;
}

/** Sends on what is posted to a channel's thread, as an `egress` call by its author, with its labels. */
export function replyAction(kernel: Kernel, post: Post): RunnableAction {
  type Reply = {
    readonly credential: string;
    readonly input: z.input<typeof replyInput>;
    readonly approvalId?: string;
  };
  const store = kernel.use(threads);
  const queue: Queue<Reply> = kernel.use(jobs).register<Reply>({
    name: JOB,
    whilePaused: true,
    admit: async (tx, { key }) => ((await firstInLine(tx, key)) === key ? undefined : new Deferral()),
    async run({ key, payload }) {
      const { credential, input, approvalId } = payload;
      const outcome = await kernel.gate.call({
        as: { credential },
        action: REPLY,
        input,
        via: VIA,
        holdSeconds: 0,
        approvalId,
      });
      if (outcome.ok) return;
      const { error } = outcome;
      if (error.code !== "approval_pending")
        throw deferralFor(error) ?? (error.status < 500 ? new GiveUp(error.message) : error);
      if (approvalId) throw new Deferral({ waitsFor: WAITS_FOR_INBOX, ms: 5000 });
      return (tx) => queue.enqueue(tx, { key, payload: { ...payload, approvalId: String(error.details.approvalId) } });
    },
    async failed(tx, { key, payload }, error) {
      await post.report(tx, payload.input.channel, `A reply was not sent: ${messageOf(error)}`);
      await wakeNext(tx, key);
    },
  });

  async function wakeNext(tx: Tx, key: string): Promise<void> {
    const next = await firstInLine(tx, key);
    if (next) await queue.wake(tx, next);
  }

  kernel.changes.on("inbox", async (id) => {
    if (id === "" || (await kernel.inbox.get(id))?.action !== REPLY) return;
    kernel.commit((tx) => queue.wakeWaiting(tx, WAITS_FOR_INBOX)).catch(() => {});
  });

  store.onMessage(CONVERSATION, async (tx, thread, { seq, text, data, taint }, caller) => {
    const received = isObject(data) && (data.from === "owner" || data.from === "stranger");
    if (!onChannel(thread) || received || text.trim() === "") return;
    const { channel, place } = thread.data;
    const earlier = await store.messages<Partial<Received>>({ caller, holds() {} }, thread.id, { limit: 20 }, tx.db);
    const replyTo = earlier.findLast((message) => message.data?.from)?.data?.id;
    // The author's run may end before a person has decided, so the reply has a run of its own, which can do nothing else.
    const principal = caller.chain.find((link) => link.principal)?.principal;
    const runKey = `channel-reply:${hash("sha256", JSON.stringify([thread.id, principal, taint]))}`;
    const credential =
      caller.kind === "person"
        ? caller.run
        : await issueCredential(tx, { principal, taint, runKey, actions: [REPLY], note: `Replies on ${channel}` });
    const key = `${thread.id}:${String(seq).padStart(9, "0")}`;
    const input = { channel, message: key, place: { ...place, replyTo }, text };
    await queue.enqueue(tx, { key, payload: { credential, input } });
  });

  return defineAction({
    ...INTERNAL,
    name: REPLY,
    actionType: "Report",
    egress: true,
    description: "Send a message that was posted to a conversation back over its channel. Only the node calls this.",
    offeredTo: ({ chain }) => chain[0]?.actions?.includes(REPLY) === true,
    input: replyInput,
    run: ({ channel, message, place, text }, call) =>
      call.commit(async (tx) => {
        // The job ends in this step, so that a crash cannot queue the message twice.
        await queue.cancel(tx, message);
        await wakeNext(tx, message);
        return { parts: await post.send(tx, { channel, place, text, agent: pausesWith(call.caller) }) };
      }),
  });
}
