import type { Tx } from "../../kernel/log/committer.ts";
import type { Migrations } from "../../platform/store/migrate.ts";
import type { Db } from "../../platform/store/store.ts";

/** Announced, with the channel's name, when its state or links change. */
export const CHANNEL_TOPIC = "channel";
/** Announced when an account has been linked. */
export const LINKED_TOPIC = "channel-linked";

/** What is remembered about a channel: `state` by aspect, `cursor` by stream, `code` by digest, `notice` by inbox item. */
type MarkKind = "state" | "cursor" | "code" | "notice";

declare module "../../platform/store/store.ts" {
  interface Tables {
    channel_marks: { channel: string; kind: MarkKind; key: string; value: string; at: number };
    channel_links: { channel: string; account: string; room: string; credential: string; at: number };
    /** Messages in the order that they must arrive. The first of each lane is in the outbox. */
    channel_lanes: { lane: string; position: number; channel: string; message: string };
  }
}

export const channelMigrations: Migrations = {
  async "channels-1"({ table }) {
    const [channel, at] = ["text", "bigint"] as const;
    await table("channel_marks", { channel, kind: "text", key: "text", value: "text", at }, ["channel", "kind", "key"]);
    await table("channel_links", { channel, account: "text", room: "text", credential: "text", at }, [
      "channel",
      "account",
    ]);
    await table("channel_lanes", { lane: "text", position: "bigint", channel, message: "text" }, ["lane", "position"]);
  },
};

export async function marksOf(db: Db, channel: string, kind: MarkKind): Promise<Map<string, string>> {
  const marks = db.selectFrom("channel_marks").selectAll().where("channel", "=", channel).where("kind", "=", kind);
  return new Map((await marks.execute()).map(({ key, value }) => [key, value]));
}

export async function setMark(tx: Tx, channel: string, kind: MarkKind, key: string, value: string): Promise<void> {
  await tx.db
    .insertInto("channel_marks")
    .values({ channel, kind, key, value, at: tx.now })
    .onConflict((conflict) => conflict.columns(["channel", "kind", "key"]).doUpdateSet({ value, at: tx.now }))
    .execute();
  if (kind === "state") tx.announce(CHANNEL_TOPIC, channel);
}

/** Removes a mark, and gives it. */
export function takeMark(
  tx: Tx,
  channel: string,
  kind: MarkKind,
  key: string,
): Promise<{ value: string; at: number } | undefined> {
  return tx.db
    .deleteFrom("channel_marks")
    .where("channel", "=", channel)
    .where("kind", "=", kind)
    .where("key", "=", key)
    .returning(["value", "at"])
    .executeTakeFirst();
}
