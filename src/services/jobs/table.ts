import type { ExpressionBuilder, ExpressionWrapper, SqlBool } from "kysely";
import type { Migrations } from "../../platform/store/migrate.ts";
import { prepared } from "../../platform/store/prepared.ts";
import type { Tables } from "../../platform/store/store.ts";

/** Ambit's record of a job, on either engine, and all that a backup needs. It is deleted when the job is done. */
export interface JobRow {
  /** Its name in the engine. */
  id: string;
  kind: string;
  key: string;
  payload: string;
  agent: string | null;
  /** `NEVER` while it runs, unless it has been replaced since. */
  run_at: number;
  /** The process that runs it, or `NOBODY`. */
  owner: string;
  /** Names one run of the job. A write that carries an older lease is late, and is refused. */
  lease: string;
  waits_for: string | null;
  /** What its current run has missed, as one of `WOKEN`. */
  woken: number;
  failures: number;
  crashes: number;
}

declare module "../../platform/store/store.ts" {
  interface Tables {
    jobs: JobRow;
  }
}

export const NOBODY = "";
export const NEVER = Number.MAX_SAFE_INTEGER;

/** `withOthers`: jobs of its kind that waited for something were woken. It may have been about to wait for the same. */
export const WOKEN = { no: 0, byKey: 1, withOthers: 2 } as const;

export const jobMigrations: Migrations = {
  async "jobs-1"({ table, index }) {
    await table(
      "jobs",
      {
        id: "text",
        kind: "text",
        key: "text",
        payload: "text",
        agent: "text?",
        run_at: "bigint",
        owner: "text",
        lease: "text",
        waits_for: "text?",
        woken: "bigint",
        failures: "bigint",
        crashes: "bigint",
      },
      ["key", "kind"],
    );
    await index("jobs", ["kind", "owner", "run_at"]);
    await index("jobs", ["waits_for"], { where: "waits_for is not null" });
  },
};

type Id = Pick<JobRow, "kind" | "key">;
type Leased = Id & Pick<JobRow, "lease">;
type Condition = (eb: ExpressionBuilder<Tables, "jobs">) => ExpressionWrapper<Tables, "jobs", SqlBool>;

const isJob =
  ({ kind, key }: Id): Condition =>
  (eb) =>
    eb.and([eb("kind", "=", kind), eb("key", "=", key)]);

type Fresh = Id & Pick<JobRow, "id" | "payload" | "agent" | "run_at" | "waits_for">;

export const insertJob = prepared((db, { id, kind, key, payload, agent, run_at, waits_for }: Fresh) =>
  db
    .insertInto("jobs")
    .values({
      id,
      kind,
      key,
      payload,
      agent,
      run_at,
      waits_for,
      owner: NOBODY,
      lease: "",
      woken: WOKEN.no,
      failures: 0,
      crashes: 0,
    })
    .onConflict((conflict) => conflict.doNothing())
    .returning("key"),
);

export const replaceJob = prepared((db, args: Fresh) =>
  db
    .updateTable("jobs")
    .set({ payload: args.payload, agent: args.agent, run_at: args.run_at, waits_for: args.waits_for, failures: 0 })
    .where(isJob(args))
    .returning(["id", "owner"]),
);

export const nextWaiting = prepared((db, args: { kind: string; limit: number }) =>
  db
    .selectFrom("jobs")
    .selectAll()
    .where("kind", "=", args.kind)
    .where("owner", "=", NOBODY)
    .where("run_at", "<", NEVER)
    .orderBy("run_at")
    .limit(args.limit),
);

export const countRunning = prepared((db, { kind }: { kind: string }) =>
  db
    .selectFrom("jobs")
    .select(({ fn }) => fn.countAll<number>().as("count"))
    .where("kind", "=", kind)
    .where("owner", ">", NOBODY),
);

export const takeJob = prepared((db, args: Leased & { owner: string }) =>
  db
    .updateTable("jobs")
    .set({ owner: args.owner, lease: args.lease, run_at: NEVER, waits_for: null, woken: WOKEN.no })
    .where(isJob(args)),
);

export const leasedJob = prepared((db, args: Leased) =>
  db.selectFrom("jobs").select(["run_at", "woken"]).where(isJob(args)).where("lease", "=", args.lease),
);

export const putBack = prepared((db, args: Id & Pick<JobRow, "run_at" | "waits_for" | "failures">) =>
  db
    .updateTable("jobs")
    .set({ owner: NOBODY, lease: "", run_at: args.run_at, waits_for: args.waits_for, failures: args.failures })
    .where(isJob(args)),
);

export const deleteJob = prepared((db, args: Id) =>
  db.deleteFrom("jobs").where(isJob(args)).returning(["id", "lease"]),
);

/** Finds nothing if the run is late, or if the job has been replaced and must run again. */
export const deleteFinished = prepared((db, args: Leased) =>
  db.deleteFrom("jobs").where(isJob(args)).where("lease", "=", args.lease).where("run_at", "=", NEVER).returning("key"),
);

export const waitingFor = prepared((db, args: { kind: string; waits_for: string; limit: number }) =>
  db
    .selectFrom("jobs")
    .select("key")
    .where("waits_for", "=", args.waits_for)
    // Written so that the planner takes the small index on `waits_for`, not the one on `kind`.
    .where((eb) => eb(eb.fn.coalesce("kind", "kind"), "=", args.kind))
    .limit(args.limit),
);

export const alertRunning = prepared((db, { kind }: { kind: string }) =>
  db
    .updateTable("jobs")
    .set({ woken: WOKEN.withOthers })
    .where("kind", "=", kind)
    .where("owner", ">", NOBODY)
    .where("woken", "=", WOKEN.no),
);

export const wakeJob = prepared((db, args: Id & { now: number }) =>
  db
    .updateTable("jobs")
    .set((eb) => ({
      woken: WOKEN.byKey,
      waits_for: null,
      run_at: eb
        .case()
        .when(eb.and([eb("owner", "=", NOBODY), eb("run_at", ">", args.now)]))
        .then(args.now)
        .else(eb.ref("run_at"))
        .end(),
    }))
    .where(isJob(args))
    .returning(["id", "owner", "run_at"]),
);
