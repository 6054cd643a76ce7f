import type { Committer } from "./committer.ts";

/** Each bounds one transaction, so that calls do not wait behind a large deletion. */
const ROWS_AT_ONCE = 2000;
const BYTES_AT_ONCE = 16_000_000;

/** Deletes the oldest payloads, with their salts. Entries and proofs are untouched. */
export async function prunePayloads(committer: Committer, maxAgeMs: number, maxBytes: number): Promise<void> {
  for (let more = true; more; ) {
    more = await committer.commit(async ({ db, now }) => {
      const oldest = await db
        .selectFrom("payloads")
        .select(["idx", "at", "upto"])
        .orderBy("idx")
        .limit(ROWS_AT_ONCE)
        .execute();
      const [tooLarge, chunkEnd] = [committer.head.payload_bytes - maxBytes, (oldest[0]?.upto ?? 0) + BYTES_AT_ONCE];
      const last = oldest.findLast(({ at, upto }) => (at <= now - maxAgeMs || upto <= tooLarge) && upto <= chunkEnd);
      if (last) await db.deleteFrom("payloads").where("idx", "<=", last.idx).execute();
      return last !== undefined;
    });
  }
}
