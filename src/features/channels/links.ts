/** A link ties an account on a service to a person, by a credential under that person's own. */
import { hash, randomBytes } from "node:crypto";
import type { Caller } from "../../kernel/identity/caller.ts";
import { issueCredential, loadChain, revokeCredential } from "../../kernel/identity/credentials.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import type { Db, Tables } from "../../platform/store/store.ts";
import type { Inbound } from "./driver.ts";
import { CHANNEL_TOPIC, LINKED_TOPIC, setMark, takeMark } from "./tables.ts";

const CODE_LIFE_MS = 15 * 60_000;
const CODE = /\bambit-link-[0-9a-f]{20}\b/i;

export type Link = Tables["channel_links"] & { readonly person: string };

export const codeIn = (text: string): string | undefined => CODE.exec(text)?.[0].toLowerCase();

/** The links whose credentials stand, of every account or of one. */
export async function linksOf(db: Db, now: number, channel: string, account?: string): Promise<Link[]> {
  const all = db.selectFrom("channel_links").selectAll().where("channel", "=", channel).orderBy("at");
  const links: Link[] = [];
  for (const row of await (account === undefined ? all : all.where("account", "=", account)).execute()) {
    const chain = await loadChain(db, row.credential);
    const person = chain.at(-1)?.principal?.name;
    const stands = chain.every(({ revokedAt, expiresAt = now + 1 }) => revokedAt === undefined && expiresAt > now);
    if (person && stands) links.push({ ...row, person });
  }
  return links;
}

export async function issueCode(tx: Tx, channel: string, person: Caller): Promise<{ code: string; expiresAt: string }> {
  const code = `ambit-link-${randomBytes(10).toString("hex")}`;
  // Under the root, so that the link outlasts the console session that asked for it.
  await setMark(tx, channel, "code", hash("sha256", code), person.chain.at(-1)?.id ?? person.run);
  return { code, expiresAt: new Date(tx.now + CODE_LIFE_MS).toISOString() };
}

/** Gives whether the sender is now linked. A code that others could read is used up, and links nobody. */
export async function redeemCode(
  tx: Tx,
  channel: string,
  code: string,
  { account, direct, place }: Inbound,
  actions: readonly string[],
): Promise<boolean> {
  const issued = await takeMark(tx, channel, "code", hash("sha256", code));
  if (!issued || issued.at + CODE_LIFE_MS <= tx.now || !direct) return false;
  await unlink(tx, channel, account);
  const credential = await issueCredential(tx, { parent: issued.value, actions, note: `${account} on ${channel}` });
  await tx.db
    .insertInto("channel_links")
    .values({ channel, account, room: place.room, credential, at: tx.now })
    .execute();
  tx.announce(LINKED_TOPIC, channel);
  return true;
}

/** Removes one account's link, or all of a channel's. Gives how many. */
export async function unlink(tx: Tx, channel: string, account?: string): Promise<number> {
  const all = tx.db.deleteFrom("channel_links").where("channel", "=", channel).returning("credential");
  const removed = await (account === undefined ? all : all.where("account", "=", account)).execute();
  for (const { credential } of removed) await revokeCredential(tx, credential);
  tx.announce(CHANNEL_TOPIC, channel);
  return removed.length;
}
