import type { Tx } from "../../kernel/log/committer.ts";
import { prepared } from "../../platform/store/prepared.ts";
import { digestOf } from "../../protocols/jcs.ts";

/** Senders try for a day under one id, and their clocks may be a day ahead. */
const REMEMBERED_MS = 2 * 86_400_000;

const forgetOld = prepared((db, { now }: { now: number }) =>
  db.deleteFrom("message_ids").where("expires_at", "<", now),
);
const remember = prepared((db, { digest, expires_at }: { digest: string; expires_at: number }) =>
  db
    .insertInto("message_ids")
    .values({ digest, expires_at })
    .onConflict((conflict) => conflict.doNothing())
    .returning("digest"),
);

/** Remembers the id that a sender gave a message, for two days. Gives false if it was already known. */
export async function isFirstUse({ db, now }: Tx, protocol: string, sender: string, id: string): Promise<boolean> {
  await forgetOld(db, { now });
  return (
    (await remember(db, { digest: digestOf([protocol, sender, id.toWellFormed()]), expires_at: now + REMEMBERED_MS }))
      .length > 0
  );
}
