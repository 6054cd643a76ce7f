import { createRequire } from "node:module";
import { CompiledQuery, sql } from "kysely";
import type PgBoss from "pg-boss";
import type { Tx } from "../../kernel/log/committer.ts";
import type { Db, Store } from "../../platform/store/store.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import type { Engine, Ticket } from "./engine.ts";
import { type JobRow, NEVER, NOBODY, nextWaiting } from "./table.ts";

const INSTALL_LOCK = 0x6a6f6273;
/** pg-boss counts a retry only when a dead process's job is taken back, and the worker has its own limit on those. */
const QUEUE_OPTIONS = { retryLimit: 2 ** 31 - 1, retryDelay: 0 };
/** The latest time that both a `Date` and PostgreSQL write the same way. */
const LATEST = Date.UTC(9999, 0);

const through = (db: Db): PgBoss.Db => ({
  executeSql: (text, values = []) => db.executeQuery(CompiledQuery.raw(text, values)),
});

/** A job that is due has no time to wait for, so it starts at once whatever the database's clock says. */
const startOf = ({ run_at }: Ticket, now: number): Date => new Date(run_at <= now ? 0 : Math.min(run_at, LATEST));

/** By key alone, since with a kind as well the planner may read all of that kind's jobs. */
const rowsOf = async (db: Db, keys: readonly string[]): Promise<JobRow[]> =>
  keys.length === 0 ? [] : db.selectFrom("jobs").selectAll().where("key", "in", keys).execute();

/**
 * pg-boss has no index in the order that it hands jobs out, so each fetch would sort all that are due. The planner
 * takes this one once autovacuum has seen that the line is long.
 */
async function indexByAge(db: Db, schema: string): Promise<void> {
  const { rows } = await sql`select from pg_indexes where schemaname = ${schema} and indexname = 'job_by_age'`.execute(
    db,
  );
  if (rows.length > 0) return;
  await sql`create index job_by_age on ${sql.id(schema, "job")} (name, created_on, id) where state < 'active'`.execute(
    db,
  );
}

async function schemaOf(db: Db): Promise<string> {
  const { rows } = await sql<{ name: string }>`select lower(current_schema()) as name`.execute(db);
  return `pgboss_${rows[0]?.name}`;
}

/** pg-boss migrates an older schema of its own, but would run on a newer one. */
export async function refuseNewerSchema(db: Db): Promise<void> {
  const schema = await schemaOf(db);
  const installed = sql`select from information_schema.tables where table_schema = ${schema} and table_name = 'version'`;
  if ((await installed.execute(db)).rows.length === 0) return;
  const { schema: known } = createRequire(import.meta.url)("pg-boss/version.json") as { schema: number };
  const newer = sql<{ version: number }>`select version from ${sql.id(schema, "version")} where version > ${known}`;
  const [found] = (await newer.execute(db)).rows;
  if (!found) return;
  throw new AmbitError(
    "newer_store",
    `The database is from a newer Ambit (${schema} is at version ${found.version}, and this one knows ${known}). Upgrade Ambit.`,
  );
}

/** Makes or upgrades pg-boss's schema, one replica at a time. It runs its own transactions, so the lock is held beside them. */
async function install(store: Store): Promise<(db: Db) => PgBoss> {
  const { default: Boss } = await import("pg-boss");
  // Its supervisor would take a job from a live process once a fixed time had passed, and some jobs run for days.
  const options = { schema: await schemaOf(store.db), supervise: false, schedule: false };
  const bossOn = (db: Db): PgBoss => new Boss({ ...options, db: through(db) });
  await store.transaction(async (db) => {
    // This transaction idles for as long as a migration takes, and no commit waits for it.
    await sql`set local idle_in_transaction_session_timeout = '10min'`.execute(db);
    await sql`select pg_advisory_xact_lock(${INSTALL_LOCK})`.execute(db);
    await bossOn(store.db)
      .start()
      .catch((cause: unknown) => {
        const message = `The job queue needs the right to make the schema ${options.schema}, and failed: ${messageOf(cause)}`;
        throw new AmbitError("bad_database", message, { cause });
      });
    await indexByAge(db, options.schema);
  });
  return bossOn;
}

/**
 * For PostgreSQL: pg-boss, with a queue for each kind. It runs on the connection of the step that calls it, so it needs
 * no pool of its own, and a job is never handed out in the engine without a lease in the `jobs` table.
 */
export class PgBossEngine implements Engine {
  readonly #store: Store;
  readonly #bosses = new WeakMap<Db, PgBoss>();
  #installed: ReturnType<typeof install> | undefined;

  constructor(store: Store) {
    this.#store = store;
  }

  prepare(): ReturnType<typeof install> {
    this.#installed ??= install(this.#store);
    return this.#installed;
  }

  async open(tx: Tx): Promise<void> {
    const boss = await this.#boss(tx);
    const jobs = await tx.db.selectFrom("jobs").select(["id", "kind", "key", "run_at", "owner"]).execute();
    for (const name of new Set(jobs.map((job) => job.kind))) await boss.createQueue(name, { name, ...QUEUE_OPTIONS });
    const waiting = jobs.filter((job) => job.owner === NOBODY && job.run_at !== NEVER);
    // An id that pg-boss already holds is left as it is.
    await boss.insert(
      waiting.map((job) => ({ id: job.id, name: job.kind, data: { key: job.key }, startAfter: startOf(job, tx.now) })),
    );
  }

  async schedule(tx: Tx, job: Ticket): Promise<void> {
    await this.remove(tx, job);
    await this.add(tx, job);
  }

  async add(tx: Tx, job: Ticket): Promise<void> {
    if (job.run_at === NEVER) return;
    const boss = await this.#boss(tx);
    const { id, kind: name, key } = job;
    const send = (): Promise<string | null> => boss.send(name, { key }, { id, startAfter: startOf(job, tx.now) });
    if (await send()) return;
    // A queue is a table, so a kind gets one with its first job. Steps run one at a time, so no replica races this.
    await boss.createQueue(name, { name, ...QUEUE_OPTIONS });
    await send();
  }

  async remove(tx: Tx, { kind, id }: Pick<Ticket, "id" | "kind">): Promise<void> {
    await (await this.#boss(tx)).deleteJob(kind, id);
  }

  async take(tx: Tx, kind: string, limit: number): Promise<{ rows: JobRow[]; askAgainAt: number }> {
    const handed = await (await this.#boss(tx)).fetch<{ key: string }>(kind, { batchSize: limit, priority: false });
    const stored = await rowsOf(
      tx.db,
      handed.map(({ data }) => data.key),
    );
    const rows: JobRow[] = [];
    // They come back in no order.
    for (const id of handed.map((job) => job.id).sort()) {
      const row = stored.find((each) => each.id === id && each.owner === NOBODY);
      if (!row) await this.remove(tx, { kind, id });
      // The database's clock is ahead of this machine's, which is the one that the job will read.
      else if (row.run_at > tx.now) await this.schedule(tx, row);
      else rows.push(row);
    }
    if (handed.length === limit) return { rows, askAgainAt: rows.length === limit ? NEVER : tx.now };
    // pg-boss does not say when its next job is due. The rows do, which spares each replica polling each queue.
    const next = (await nextWaiting(tx.db, { kind, limit })).filter((job) => !rows.some((row) => row.id === job.id));
    // Due, and not handed out: the database's clock is behind, or pg-boss's schema is from before a restore.
    for (const job of next) if (job.run_at <= tx.now) await this.schedule(tx, job);
    return { rows, askAgainAt: next[0]?.run_at ?? NEVER };
  }

  async takeBack(tx: Tx, { kind, id }: Pick<Ticket, "id" | "kind">): Promise<void> {
    await (await this.#boss(tx)).fail(kind, id, { message: "Its process died." });
  }

  /** One for each transaction, since `createQueue` takes no `db` option. */
  async #boss({ db }: Tx): Promise<PgBoss> {
    const boss = this.#bosses.get(db) ?? (await this.prepare())(db);
    this.#bosses.set(db, boss);
    return boss;
  }
}
