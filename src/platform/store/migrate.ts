import { type CreateTableBuilder, sql } from "kysely";
import { AmbitError } from "../../protocols/problem.ts";
import type { Db, Store } from "./store.ts";

/** A column is its SQL type, then `?` if it may be null. `serial` is a whole-number primary key that the writer supplies. */
type ColumnType = "text" | "bigint" | "double precision" | "bytes";
type Columns = Readonly<Record<string, ColumnType | `${ColumnType}?` | "serial">>;

export interface Schema {
  readonly db: Db;
  table(name: string, columns: Columns, primaryKey?: readonly string[]): Promise<void>;
  index(table: string, columns: readonly string[], options?: { unique?: boolean; where?: string }): Promise<void>;
}

/** By id, such as `gateway-1`, in the order to run. A released migration never changes. */
export type Migrations = Readonly<Record<string, (schema: Schema) => Promise<void>>>;

function schemaFor(db: Db, dialect: Store["dialect"]): Schema {
  // In SQLite only an `integer` primary key is the row id, which needs no second tree.
  const native: Record<string, string> =
    dialect === "sqlite"
      ? { bytes: "blob", serial: "integer primary key" }
      : { bytes: "bytea", serial: "bigint primary key", text: 'text collate "C"' };
  return {
    db,
    async table(name, columns, primaryKey) {
      let table: CreateTableBuilder<string, string> = db.schema.createTable(name);
      for (const [column, declared] of Object.entries(columns)) {
        const type = declared.replace("?", "");
        table = table.addColumn(column, sql.raw(native[type] ?? type), (c) => (type === declared ? c.notNull() : c));
      }
      await (primaryKey ? table.addPrimaryKeyConstraint(`${name}_key`, [...primaryKey]) : table).execute();
    },
    async index(table, columns, { unique, where } = {}) {
      let index = db.schema
        .createIndex(`${table}_by_${columns.join("_")}`)
        .on(table)
        .columns([...columns]);
      if (unique) index = index.unique();
      await (where ? index.where(sql.raw<boolean>(where)) : index).execute();
    },
  };
}

const MIGRATION_LOCK = 0x616d6269;

/** Runs what is missing, all or nothing. A store that a newer version has migrated is refused untouched. */
export function migrate(store: Store, migrations: Migrations): Promise<void> {
  return store.transaction(async (db) => {
    if (store.dialect === "postgres") await sql`select pg_advisory_xact_lock(${MIGRATION_LOCK})`.execute(db);
    await sql`create table if not exists migrations (id text primary key, applied_at bigint not null)`.execute(db);
    const done = (await db.selectFrom("migrations").select("id").execute()).map((row) => row.id);
    const unknown = done.find((id) => !Object.hasOwn(migrations, id));
    if (unknown) {
      throw new AmbitError(
        "newer_store",
        `The database is from a newer Ambit, or from an application with features of its own (migration ${unknown}). Upgrade Ambit, or start that application.`,
      );
    }
    for (const [id, migration] of Object.entries(migrations)) {
      if (done.includes(id)) continue;
      await migration(schemaFor(db, store.dialect));
      await db.insertInto("migrations").values({ id, applied_at: Date.now() }).execute();
    }
  });
}
