import type { Feature } from "../../kernel/feature.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { embeddedEngine } from "./embedded.ts";
import type { Engine } from "./engine.ts";
import { CONTROLS, type JobKind, type Queue } from "./job.ts";
import { PgBossEngine, refuseNewerSchema } from "./pg-boss.ts";
import { CANCELLED_TOPIC, JOBS_TOPIC, queueOf } from "./queue.ts";
import { jobMigrations, NOBODY } from "./table.ts";
import { STORE_RETRY_MS, Worker } from "./worker.ts";

export {
  Deferral,
  deferralFor,
  GiveUp,
  type Job,
  type JobKind,
  type Queue,
} from "./job.ts";

export interface Jobs {
  /** Call it in a feature's `create`. Payloads are stored as JSON. */
  register<Payload>(kind: JobKind<Payload>): Queue<Payload>;
  /** This process then runs jobs of this kind alone, and queues the rest for others. Call it in a feature's `create`. */
  runOnly(kind: string): void;
}

/** Frees the jobs of dead processes. Clearing the lease is what refuses a late result. */
async function takeOver(tx: Tx, engine: Engine): Promise<void> {
  const freed = await tx.db
    .updateTable("jobs")
    .set((eb) => ({ owner: NOBODY, lease: "", run_at: tx.now, crashes: eb("crashes", "+", 1) }))
    .where("owner", ">", NOBODY)
    .where("owner", "not in", tx.db.selectFrom("processes").select("id"))
    .returning(["id", "kind"])
    .execute();
  for (const job of freed) await engine.takeBack(tx, job);
  if (freed.length > 0) tx.announce(CANCELLED_TOPIC);
}

/** The node's one durable job queue. */
export const jobs: Feature<Jobs> = {
  name: "jobs",
  migrations: jobMigrations,
  async checkStore({ dialect, db }) {
    if (dialect === "postgres") await refuseNewerSchema(db);
  },
  create(kernel) {
    const engine = kernel.store.dialect === "postgres" ? new PgBossEngine(kernel.store) : embeddedEngine;
    const workers = new Map<string, Worker>();
    let running = false;
    let only: string | undefined;
    const each = (visit: (worker: Worker) => unknown): Promise<unknown> =>
      Promise.all([...workers.values()].map(visit));

    /** Looks at everything again, after a death, a kill switch or a change of configuration. */
    const review = async (): Promise<string[]> => {
      const kinds = (await kernel.store.db.selectFrom("jobs").select("kind").distinct().execute()).map((j) => j.kind);
      if (kinds.length === 0 || !running) return kinds;
      await kernel.commit(async (tx) => {
        await takeOver(tx, engine);
        for (const kind of kinds) await queueOf(engine, kind).wakeWaiting(tx, CONTROLS);
      });
      for (const kind of kinds) workers.get(kind)?.look();
      return kinds;
    };
    const reviewSoon = (): void => {
      if (!running) return;
      review().catch((err: unknown) => {
        kernel.logger.error({ err }, "Jobs could not be reviewed");
        // Nothing else would free a dead process's jobs, or wake those that a kill switch held.
        setTimeout(reviewSoon, STORE_RETRY_MS).unref();
      });
    };

    kernel.changes.on(JOBS_TOPIC, (kind) => (kind ? workers.get(kind)?.look() : reviewSoon()));
    kernel.changes.on(CANCELLED_TOPIC, async (lease) => {
      await each((worker) => (lease ? worker.cancel((row) => row.lease === lease) : worker.cancelLost()));
      reviewSoon();
    });
    kernel.changes.on("controls", async () => {
      await each((worker) => worker.cancelHalted());
      reviewSoon();
    });
    for (const topic of ["process", "config"]) kernel.changes.on(topic, reviewSoon);

    return {
      api: {
        register<Payload>(kind: JobKind<Payload>) {
          if (workers.has(kind.name)) throw new Error(`The job kind ${kind.name} is registered twice.`);
          workers.set(kind.name, new Worker(kernel, engine, kind as JobKind<unknown>));
          return queueOf<Payload>(engine, kind.name);
        },
        runOnly(kind) {
          only = kind;
        },
      },
      async start() {
        await engine.prepare();
        running = true;
        const kinds = await review();
        await kernel.commit((tx) => engine.open(tx));
        for (const [kind, worker] of workers) if (kind === (only ?? kind)) worker.start(kinds.includes(kind));
      },
      async stop() {
        running = false;
        await each((worker) => worker.stop());
      },
    };
  },
};
