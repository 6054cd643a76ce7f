import type { Tx } from "../../kernel/log/committer.ts";
import { newId } from "../../platform/ids.ts";
import type { Queue } from "./job.ts";
import { deleteJob, insertJob, NEVER, replaceJob, waitingFor, wakeJob } from "./table.ts";

/** Announced, with the kind, when a job may have become due. */
export const JOBS_TOPIC = "jobs";
/** Announced, with the lease, when a running job is cancelled. */
export const CANCELLED_TOPIC = "job-cancelled";

export function queueOf<Payload>(kind: string): Queue<Payload> {
  const wake = async (tx: Tx, keys: readonly { key: string }[]): Promise<void> => {
    for (const { key } of keys) await wakeJob(tx.db, { kind, key, now: tx.now });
    if (keys.length > 0) tx.announce(JOBS_TOPIC, kind);
  };
  return {
    async enqueue(tx, { payload, key = newId(), replace = false, runAt = tx.now, agent, waitsFor }) {
      const row = {
        kind,
        key,
        payload: JSON.stringify(payload ?? null),
        agent: agent ?? null,
        waits_for: waitsFor ?? null,
        run_at: Math.min(Math.ceil(runAt), NEVER - 1),
      };
      if ((await insertJob(tx.db, row)).length === 0) {
        if (!replace) return false;
        await replaceJob(tx.db, row);
      }
      tx.announce(JOBS_TOPIC, kind);
      return true;
    },
    async cancel(tx, key) {
      const [removed] = await deleteJob(tx.db, { kind, key });
      if (removed?.lease) tx.announce(CANCELLED_TOPIC, removed.lease);
      return removed !== undefined;
    },
    wake: (tx, key) => wake(tx, [{ key }]),
    wakeWaiting: async (tx, waits_for, limit = NEVER) => wake(tx, await waitingFor(tx.db, { kind, waits_for, limit })),
  };
}
