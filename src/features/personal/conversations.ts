import { z } from "zod";
import { type Call, defineAction } from "../../kernel/action.ts";
import { idSchema, OPERATOR_READ, OPERATOR_RECORD, plainText } from "../../kernel/actions/common.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Db } from "../../platform/store/store.ts";
import { isObject } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { peers } from "../../services/peers/index.ts";
import { THREAD_TOPIC, type Thread, type ThreadMessage, threads } from "../../services/threads/index.ts";
import type { Assistant } from "./assistant.ts";
import { CONVERSATION, type MessageData, STATUSES, stateOf, states } from "./conversation.ts";

const ROLES = ["user", "assistant", "agent", "system", "remote"] as const;
const MAX_MESSAGE = 200_000;
const title = plainText(200).trim().min(1);

/** These keep only ids beside the log, not what was said. */
export function conversationActions(kernel: Kernel, assistant: Assistant) {
  const store = kernel.use(threads);
  const describe = async (thread: Thread, db: Db = kernel.store.db) => {
    const { status, channelId, workflows, asked, answered } = await stateOf(db, thread.id);
    return {
      id: thread.id,
      brokerId: kernel.use(peers).did,
      title: thread.title,
      status,
      channelId: isObject(thread.data) && typeof thread.data.channel === "string" ? thread.data.channel : channelId,
      startedAt: thread.createdAt,
      updatedAt: thread.updatedAt,
      messageCount: thread.length,
      spawnedWorkflowIds: workflows,
      replying: asked > answered,
    };
  };
  const present = ({
    thread,
    seq,
    role,
    text,
    at,
    author,
    authorKind: kind,
    data,
    taint,
  }: ThreadMessage<MessageData>) => ({
    ...data,
    id: `${thread}.${seq}`,
    seq,
    conversationId: thread,
    role,
    content: text,
    timestamp: at,
    author,
    authorDID: kind === "person" || kind === "agent" ? kernel.identity.didOf({ kind, name: author }) : undefined,
    labels: taint.labels,
  });

  /** Reads again on each change, until `isNews` or the time is up. */
  async function watch<View>(id: string, call: Call, ms: number, read: () => Promise<[View, boolean]>): Promise<View> {
    let wake = (): void => {};
    const poke = (): void => wake();
    const stopListening = [THREAD_TOPIC, states.topic].map((topic) =>
      kernel.changes.on(topic, (key) => (key === id ? poke() : undefined)),
    );
    let over = ms === 0;
    const end = (): void => {
      over = true;
      poke();
    };
    const [timer, unlink] = [setTimeout(end, ms), call.cancellation.onCancel(end)];
    assistant.progress.on(id, poke);
    try {
      for (;;) {
        const changed = new Promise<void>((resolve) => {
          wake = resolve;
        });
        const [view, isNews] = await read();
        if (isNews || over) return view;
        await changed;
      }
    } finally {
      clearTimeout(timer);
      assistant.progress.off(id, poke);
      for (const stop of [unlink, ...stopListening]) stop();
    }
  }

  return [
    defineAction({
      ...OPERATOR_RECORD,
      name: "start_conversation",
      description: "Begin a conversation with the assistant.",
      input: z.object({ title: title.default("Conversation"), channelId: plainText(100).optional() }),
      keepInput: () => ({}),
      keepResult: ({ id }: Awaited<ReturnType<typeof describe>>) => ({ id }),
      run: ({ title, channelId }, call) =>
        call.commit(async (tx) => {
          const thread = await store.open(tx, call.caller, { kind: CONVERSATION, title });
          await states.put(tx, thread.id, { ...(await stateOf(tx.db, thread.id)), channelId });
          return describe(thread, tx.db);
        }),
    }),
    defineAction({
      ...OPERATOR_READ,
      name: "list_conversations",
      description: "Conversations, the most recently changed first.",
      input: z.object({ status: z.enum(STATUSES).optional(), limit: z.int().min(1).default(50) }),
      async run({ status, limit }, call) {
        const found = [];
        const filter = { kind: CONVERSATION, limit: status ? Number.MAX_SAFE_INTEGER : limit };
        for (const thread of await store.list(call, filter)) {
          const each = await describe(thread);
          if (each.status === (status ?? each.status) && found.push(each) === limit) break;
        }
        return found;
      },
    }),
    defineAction({
      ...OPERATOR_READ,
      name: "read_conversation",
      description: "A conversation, a page of its messages, and the reply that is being written.",
      input: z.object({
        id: idSchema,
        after: z.int().min(0).optional().describe("Give the messages after this number. Without it, the latest."),
        limit: z.int().min(1).max(1000).default(200),
        revision: z.int().optional().describe("Of the last draft that you saw."),
        waitSeconds: z.number().min(0).max(30).default(0).describe("While a reply is due, wait for more of it."),
      }),
      run: ({ id, revision, waitSeconds, ...page }, call) =>
        watch(id, call, waitSeconds * 1000, async () => {
          const conversation = await describe(await store.get(call, id, CONVERSATION));
          const messages = (await store.messages<MessageData>(call, id, page)).map(present);
          const current = assistant.drafts.get(id);
          const draft = current && { ...current, text: kernel.secrets.redact(current.text) };
          const isNews = messages.length > 0 || !conversation.replying || (!!draft && draft.revision !== revision);
          return [{ ...conversation, messages, draft }, isNews];
        }),
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "send_message",
      description: "Add a message to a conversation. The assistant answers those with the role user.",
      input: z.object({
        id: idSchema,
        content: plainText(MAX_MESSAGE).regex(/\S/, "Is empty"),
        role: z.enum(ROLES).default("user"),
        attachments: z.array(z.looseObject({})).max(32).optional(),
      }),
      keepInput: ({ id, role }) => ({ id, role }),
      keepResult: ({ id }: ReturnType<typeof present>) => ({ id }),
      run: ({ id, content: text, role, attachments }, call) =>
        call.commit(async (tx) => {
          const { status } = await describe(await store.get(call, id, CONVERSATION, tx.db), tx.db);
          if (status === "ended" || status === "archived")
            throw new AmbitError("conflict", `This conversation is ${status}. Make it active, or start another.`);
          return present(await store.post<MessageData>(tx, call.caller, id, { role, text, data: { attachments } }));
        }),
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "update_conversation",
      description: "Rename a conversation, change its status, or stop the reply that is being written.",
      input: z.object({
        id: idSchema,
        title: title.optional(),
        status: z.enum(STATUSES).optional(),
        stop: z.boolean().default(false),
      }),
      keepInput: ({ title: _, ...rest }) => rest,
      keepResult: () => undefined,
      run: ({ id, title, status, stop }, call) =>
        call.commit(async (tx) => {
          await store.get(call, id, CONVERSATION, tx.db);
          if (stop || (status && status !== "active")) await assistant.stop(tx, id);
          if (status) await states.put(tx, id, { ...(await stateOf(tx.db, id)), status });
          return describe(await store.update(tx, call.caller, id, { title }), tx.db);
        }),
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "delete_conversation",
      description: "Delete a conversation with its messages, and end its run.",
      input: z.object({ id: idSchema }),
      run: ({ id }, call) =>
        call.commit(async (tx) => {
          await store.get(call, id, CONVERSATION, tx.db);
          await assistant.leave(tx, id);
          await store.remove(tx, call.caller, id);
          return { success: true, conversationId: id };
        }),
    }),
  ];
}
