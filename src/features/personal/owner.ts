/** The broker as a whole: what it is, and all that it holds. */
import { setImmediate as nextTurn } from "node:timers/promises";
import { z } from "zod";
import { type Call, defineAction } from "../../kernel/action.ts";
import { OPERATOR_READ } from "../../kernel/actions/common.ts";
import { OPERATOR } from "../../kernel/config/core.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { loadChain } from "../../kernel/identity/credentials.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { messageOf } from "../../protocols/problem.ts";
import { models } from "../../services/models/index.ts";
import { peers } from "../../services/peers/index.ts";
import { CONVERSATION } from "./conversation.ts";
import { assistantOf, NO_ASSISTANT, personalSettings, timezoneOf } from "./settings.ts";

/** The parts of an export, and the action that gives each. A node may be built without some of them. */
const PARTS = {
  memories: "export_memories",
  contacts: "list_contacts",
  routines: "list_routines",
  tools: "list_registered_tools",
  channels: "list_channels",
  social: "export_social",
  sharedGraphs: "export_shared_graphs",
};

type Listed = { id: string; messageCount: number }[];
const conversationsOf = (call: Call): Promise<Listed> =>
  call.nested("list_conversations", { limit: Number.MAX_SAFE_INTEGER }) as Promise<Listed>;

async function countConversations({ store }: Kernel): Promise<number> {
  const all = store.db.selectFrom("threads").where("kind", "=", CONVERSATION);
  return Number((await all.select(({ fn }) => fn.countAll().as("count")).executeTakeFirstOrThrow()).count);
}

/** Why the assistant cannot answer, if it cannot. */
function obstacle(kernel: Kernel): string | undefined {
  if (!assistantOf(kernel.config)) return NO_ASSISTANT;
  try {
    kernel.use(models).require(kernel.config.read(personalSettings).assistant.model);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

export function ownerActions(kernel: Kernel) {
  return [
    defineAction({
      ...OPERATOR_READ,
      name: "describe_broker",
      description: "Your personal broker: its identity, your presence, its assistant, and how much it holds.",
      input: z.object({}),
      async run(_, call) {
        const { displayName = kernel.config.name, locale = "en" } = kernel.config.read(personalSettings).assistant;
        const [first] = await loadChain(kernel.store.db, OPERATOR);
        const count = async (action: string): Promise<number> => ((await call.nested(action, {})) as unknown[]).length;
        return {
          id: kernel.use(peers).did,
          ownerDID: kernel.identity.didOf({ kind: "person", name: OPERATOR }),
          config: { displayName, timezone: timezoneOf(kernel.config), locale },
          createdAt: new Date(first?.createdAt ?? 0).toISOString(),
          presence: (await call.nested("get_presence", {})) as JsonObject,
          assistant: { agent: assistantOf(kernel.config), problem: obstacle(kernel) },
          stats: {
            conversations: await countConversations(kernel),
            memories: ((await call.nested("list_memories", { limit: 1 })) as { total: number }).total,
            contacts: await count(PARTS.contacts),
            routines: await count(PARTS.routines),
            tools: await count(PARTS.tools),
          },
        };
      },
    }),
    defineAction({
      ...OPERATOR_READ,
      name: "export_personal_data",
      description: "All of your data: conversations, memories, contacts, routines, tools, connections and graphs.",
      input: z.object({}),
      async run(_, call): Promise<JsonObject> {
        const conversations = [];
        for (const conversation of await conversationsOf(call)) {
          const messages: unknown[] = [];
          for (let after = 0; after < conversation.messageCount; after += 1000) {
            const page = await call.nested("read_conversation", { id: conversation.id, after, limit: 1000 });
            messages.push(...(page as { messages: unknown[] }).messages);
          }
          conversations.push({ ...conversation, messages });
          // SQLite answers at once, so nothing else here lets other calls run.
          await nextTurn();
        }
        const exportedAt = new Date(kernel.now()).toISOString();
        const data: JsonObject = { exportedAt, broker: await call.nested("describe_broker", {}), conversations };
        for (const [part, action] of Object.entries(PARTS))
          if (kernel.catalog.get(action)) data[part] = await call.nested(action, {});
        return data;
      },
    }),
  ];
}
