/** Inbox items, sent to where their deciders are. */
import { publicUrl } from "../../kernel/config/server.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { describeItem } from "../../kernel/inbox/describe.ts";
import type { InboxItem } from "../../kernel/inbox/inbox.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { visible, visibleLine } from "../../protocols/text.ts";
import { linksOf } from "./links.ts";
import type { Post } from "./post.ts";
import type { Registry } from "./registry.ts";
import type { Channel } from "./settings.ts";
import { setMark, takeMark } from "./tables.ts";
import { TRAITS } from "./types.ts";

/** Nobody reads more than this in a chat, and nobody should approve what they have not read. */
const LONGEST_SHOWN = 6000;

function noticeOf(item: InboxItem, type: Channel["type"], link: string): { text: string; item?: string } {
  const { id, kind, agent, action, reasons, expiresAt } = item;
  if (type === "webhook") {
    const rules = reasons.map(({ rule }) => rule);
    return { text: JSON.stringify({ id, kind, agent, action, rules, expiresAt, url: link }), item: id };
  }
  const whole = visible(describeItem(item));
  if (TRAITS[type].decides && whole.length <= LONGEST_SHOWN)
    return { text: `Ambit needs a decision.\n${whole}\n${link}`, item: id };
  return { text: `Ambit needs a decision on ${visibleLine(`${action} for ${agent}`)}. Read it and decide at\n${link}` };
}

/** The rooms of a channel's linked accounts. A webhook has one place, and no accounts. */
export async function ownersRooms(
  { db, now }: Pick<Tx, "db" | "now">,
  id: string,
  { type }: Channel,
): Promise<string[]> {
  return type === "webhook" ? [""] : [...new Set((await linksOf(db, now, id)).map(({ room }) => room))];
}

/** Sends one item, or all that are pending, to each owner who has not had it. Safe to repeat, and on every replica. */
export async function sendNotices(kernel: Kernel, registry: Registry, post: Post, only?: string): Promise<void> {
  const channels = [...registry.all()].filter(([, { approvals }]) => approvals);
  if (channels.length === 0) return;
  const items = only ? [await kernel.inbox.get(only)].filter((item) => !!item) : await kernel.inbox.pending();
  const link = `${publicUrl(kernel)}/console/inbox`;
  await kernel.commit(async (tx) => {
    for (const [channel, settings] of channels) {
      for (const room of await ownersRooms(tx, channel, settings)) {
        for (const item of items) {
          const key = `${item.id} ${room}`;
          const told = await takeMark(tx, channel, "notice", key);
          await setMark(tx, channel, "notice", key, item.expiresAt);
          const place = { room, subject: "Ambit needs a decision" };
          if (!told) await post.send(tx, { channel, place, about: item.id, ...noticeOf(item, settings.type, link) });
        }
      }
    }
    const notices = tx.db.deleteFrom("channel_marks").where("kind", "=", "notice");
    await notices.where("value", "<", new Date(tx.now).toISOString()).execute();
  });
}
