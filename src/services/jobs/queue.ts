import type { Tx } from "../../kernel/log/committer.ts";
import { newId } from "../../platform/ids.ts";
import type { Engine } from "./engine.ts";
import type { Queue } from "./job.ts";
import { alertRunning, deleteJob, insertJob, NEVER, NOBODY, replaceJob, waitingFor, wakeJob } from "./table.ts";

/** Announced, with the kind, when a job may have become due. */
export const JOBS_TOPIC = "jobs";
/** Announced, with the lease, when a running job is cancelled. */
export const CANCELLED_TOPIC = "job-cancelled";

let [lastStamp, sequence] = ["", 0];

/** Sorts after the last one, even within a millisecond (RFC 9562 §6.2), so the jobs of one commit keep their order. */
function newJobId(): string {
  const id = newId();
  const stamp = id.slice(0, 15);
  [lastStamp, sequence] = [stamp, stamp === lastStamp ? sequence + 1 : 0];
  return stamp + sequence.toString(16).padStart(3, "0") + id.slice(18);
}

export function queueOf<Payload>(engine: Engine, kind: string): Queue<Payload> {
  const wake = async (tx: Tx, keys: readonly { key: string }[]): Promise<void> => {
    for (const { key } of keys) {
      const [job] = await wakeJob(tx.db, { kind, key, now: tx.now });
      // One that was due already keeps its place.
      if (job?.owner === NOBODY && job.run_at === tx.now) await engine.schedule(tx, { ...job, kind, key });
    }
    if (keys.length > 0) tx.announce(JOBS_TOPIC, kind);
  };
  return {
    async enqueue(tx, { payload, key, replace = false, runAt = tx.now, agent, waitsFor }) {
      const id = newJobId();
      const row = {
        id,
        kind,
        key: key ?? id,
        payload: JSON.stringify(payload ?? null),
        agent: agent ?? null,
        waits_for: waitsFor ?? null,
        run_at: Math.min(Math.ceil(runAt), NEVER - 1),
      };
      if ((await insertJob(tx.db, row)).length > 0) await engine.add(tx, row);
      else if (!replace) return false;
      else {
        const [replaced] = await replaceJob(tx.db, row);
        // One that is running is lined up again when its run ends.
        if (replaced?.owner === NOBODY) await engine.schedule(tx, { ...row, id: replaced.id });
      }
      tx.announce(JOBS_TOPIC, kind);
      return true;
    },
    async cancel(tx, key) {
      const [removed] = await deleteJob(tx.db, { kind, key });
      if (!removed) return false;
      await engine.remove(tx, { kind, id: removed.id });
      if (removed.lease) tx.announce(CANCELLED_TOPIC, removed.lease);
      return true;
    },
    wake: (tx, key) => wake(tx, [{ key }]),
    async wakeWaiting(tx, waits_for, limit = NEVER) {
      if (limit === NEVER) await alertRunning(tx.db, { kind });
      await wake(tx, await waitingFor(tx.db, { kind, waits_for, limit }));
    },
  };
}
