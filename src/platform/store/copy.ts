import { sql } from "kysely";
import { AmbitError } from "../../protocols/problem.ts";
import { type Migrations, migrate } from "./migrate.ts";
import { bulkInsert } from "./prepared.ts";
import type { Db, Store } from "./store.ts";

type Row = Record<string, unknown>;

/** Rows can be as large as a message, so few are held at a time. */
const ROWS_AT_ONCE = 128;

async function* pagesOf(db: Db, dialect: Store["dialect"], table: string): AsyncGenerator<Row[]> {
  if (dialect === "postgres") {
    await sql`declare copying no scroll cursor for select * from ${sql.table(table)}`.execute(db);
    for (let more = true; more; ) {
      const { rows } = await sql<Row>`fetch ${sql.lit(ROWS_AT_ONCE)} from copying`.execute(db);
      more = rows.length === ROWS_AT_ONCE;
      yield rows;
    }
    await sql`close copying`.execute(db);
    return;
  }
  let page: Row[] = [];
  for await (const row of db
    .selectFrom(table as "migrations")
    .selectAll()
    .stream()) {
    if (page.push(row) < ROWS_AT_ONCE) continue;
    yield page;
    page = [];
  }
  yield page;
}

async function tableNames(db: Db, dialect: Store["dialect"]): Promise<string[]> {
  const query =
    dialect === "postgres"
      ? sql<{ name: string }>`select tablename as name from pg_tables where schemaname = current_schema()`
      : sql<{ name: string }>`select name from sqlite_master where type = 'table' and name not like 'sqlite_%'`;
  return (await query.execute(db)).rows.map(({ name }) => name);
}

/**
 * Copies one moment of a store, which may be in use, into an empty one of either kind: all of it or none.
 * The copy is at the source's version. `finish` runs in the transaction that writes it.
 */
export async function copyStore(
  from: Store,
  to: Store,
  migrations: Migrations,
  finish?: (db: Db) => Promise<void>,
): Promise<void> {
  if ((await tableNames(to.db, to.dialect)).length > 0) {
    throw new AmbitError("conflict", "The target database is not empty. Nothing was changed.");
  }
  await from.db.transaction().execute(async (source) => {
    if (from.dialect === "postgres") {
      await sql`set transaction isolation level repeatable read read only; set local idle_in_transaction_session_timeout = 0`.execute(
        source,
      );
    }
    const applied = (await source.selectFrom("migrations").select("id").execute()).map(({ id }) => id);
    const unknown = applied.find((id) => !Object.hasOwn(migrations, id));
    if (unknown)
      throw new AmbitError(
        "newer_store",
        `The source has a migration that this Ambit lacks (${unknown}). Upgrade Ambit, or if it is an application's own, name the module that exports its features with --features.`,
      );
    await to.transaction(async (target) => {
      const within = { ...to, transaction: <T>(work: (db: Db) => Promise<T>) => work(target) };
      await migrate(within, Object.fromEntries(Object.entries(migrations).filter(([id]) => applied.includes(id))));
      for (const table of await tableNames(target, to.dialect)) {
        await sql`delete from ${sql.table(table)}`.execute(target);
        let insert: ReturnType<typeof bulkInsert> | undefined;
        for await (const rows of pagesOf(source, from.dialect, table)) {
          if (rows[0]) insert ??= bulkInsert(table as "migrations", Object.keys(rows[0]) as never);
          await insert?.(target, rows.flatMap(Object.values));
        }
      }
      await finish?.(target);
    });
  });
}
