import { z } from "zod";
import { defineAction } from "../../kernel/action.ts";
import { idSchema, OPERATOR_READ, OPERATOR_RECORD } from "../../kernel/actions/common.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { newId } from "../../platform/ids.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { iso } from "./records.ts";

export const KEPT_NOTIFICATIONS = 5000;
const TOPIC = "notifications";

interface News {
  readonly type: string;
  readonly title: string;
  readonly body: string;
  /** The DID of the node that it is about. */
  readonly from: string;
}

/** A second one with the same id is dropped. */
export async function notify(tx: Tx, news: News, id: string = newId()): Promise<void> {
  const last = await tx.db
    .selectFrom("social_notifications")
    .select("seq")
    .orderBy("seq", "desc")
    .limit(1)
    .executeTakeFirst();
  const seq = (last?.seq ?? 0) + 1;
  await tx.db
    .insertInto("social_notifications")
    .values({ seq, id, read: 0, notification: JSON.stringify({ ...news, createdAt: iso(tx.now) }) })
    .onConflict((conflict) => conflict.column("id").doNothing())
    .execute();
  await tx.db
    .deleteFrom("social_notifications")
    .where("seq", "<=", seq - KEPT_NOTIFICATIONS)
    .execute();
  tx.announce(TOPIC);
}

export const notificationActions = (kernel: Kernel) => [
  defineAction({
    ...OPERATOR_READ,
    name: "list_social_notifications",
    description: "News of connections, invites and groups, newest first.",
    input: z.object({
      unreadOnly: z.boolean().default(false),
      limit: z.int().min(1).max(KEPT_NOTIFICATIONS).default(50),
    }),
    async run({ unreadOnly, limit }) {
      const all = kernel.store.db.selectFrom("social_notifications").selectAll();
      const rows = await (unreadOnly ? all.where("read", "=", 0) : all).orderBy("seq", "desc").limit(limit).execute();
      return {
        notifications: rows.map(({ id, read, notification }) => ({
          id,
          ...(JSON.parse(notification) as News & { createdAt: string }),
          read: read === 1,
        })),
      };
    },
  }),
  defineAction({
    ...OPERATOR_RECORD,
    name: "read_notification",
    description: "Mark one notification as read, or with no id all of them.",
    input: z.object({ id: idSchema.optional() }),
    run: ({ id }, call) =>
      call.commit(async (tx) => {
        const all = tx.db.updateTable("social_notifications").set({ read: 1 }).returning("id");
        const marked = await (id ? all.where("id", "=", id) : all.where("read", "=", 0)).execute();
        if (id && marked.length === 0) throw new AmbitError("not_found", "There is no such notification.");
        tx.announce(TOPIC);
        return { success: true, notificationId: id };
      }),
  }),
];
