import { CLEAN } from "../labels.ts";
import type { Committer } from "../log/committer.ts";

/** Bounds one transaction, so that calls do not wait behind a large deletion. */
const ROWS_AT_ONCE = 2000;

/**
 * Deletes the credentials of tokens that were revoked, or expired, longer ago than `maxAgeMs`. An unknown token is
 * refused just as they were. These stay: a parent, until its children have gone; one without a token, whose labels a
 * workflow or session still reads; and a named run that is revoked or labelled, since it could be opened afresh.
 */
export async function pruneCredentials(committer: Committer, maxAgeMs: number): Promise<void> {
  for (let more = true; more; ) {
    more = await committer.commit(async ({ db, now }) => {
      const ended = db
        .selectFrom("credentials")
        .select("id")
        .where("token_hash", "is not", null)
        .where((eb) => eb("revoked_at", "<", now - maxAgeMs).or("expires_at", "<", now - maxAgeMs))
        .where((eb) =>
          eb("run_key", "is", null).or(eb("revoked_at", "is", null).and("taint", "=", JSON.stringify(CLEAN))),
        );
      const parents = db.selectFrom("credentials").select("parent as id").$narrowType<{ id: string }>();
      const deleted = await db
        .deleteFrom("credentials")
        .where("id", "in", ended.except(parents).limit(ROWS_AT_ONCE))
        .executeTakeFirstOrThrow();
      return deleted.numDeletedRows > 0;
    });
  }
}
