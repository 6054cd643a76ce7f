import { join } from "node:path";
import Database from "better-sqlite3";
import { Kysely, SqliteDialect } from "kysely";
import { AmbitError } from "../../protocols/problem.ts";
import { directly } from "./prepared.ts";
import { openSqliteFile, type SqliteDatabase } from "./sqlite-file.ts";
import type { Db, Store, Tables } from "./store.ts";

const CACHED_STATEMENTS = 500;

/** Kysely prepares a statement on every query; this hands it the same one again. */
function withStatementCache(database: SqliteDatabase): Db {
  const statements = new Map<string, Database.Statement>();
  const prepare = (sql: string): Database.Statement => {
    let statement = statements.get(sql);
    if (!statement) {
      if (statements.size >= CACHED_STATEMENTS) statements.clear();
      statement = database.prepare(sql);
      statements.set(sql, statement);
    }
    return statement;
  };
  const db = new Kysely<Tables>({ dialect: new SqliteDialect({ database: { prepare, close: () => {} } }) });
  directly.set(db, (sql, parameters) => {
    const statement = prepare(sql);
    if (statement.reader) return statement.all(parameters);
    statement.run(parameters);
    return [];
  });
  return db;
}

/** The operating system drops this lock when its holder dies, however it dies. */
function lockHome(home: string): SqliteDatabase {
  const lock = openSqliteFile(join(home, "node.lock"), { timeout: 500 });
  try {
    lock.pragma("journal_mode = MEMORY");
    return lock.exec("BEGIN EXCLUSIVE");
  } catch (cause) {
    lock.close();
    if ((cause as { code?: string }).code !== "SQLITE_BUSY") throw cause;
    throw new AmbitError("already_running", "A node is already running for this project. Stop it with: ambit stop");
  }
}

export function openSqlite(home: string, mode: "node" | "reader"): Store {
  const file = join(home, "ambit.db");
  const lock = mode === "node" ? lockHome(home) : undefined;
  const writer = openSqliteFile(file);
  for (const pragma of ["journal_mode = WAL", "synchronous = FULL", "secure_delete = ON", "temp_store = MEMORY"]) {
    writer.pragma(pragma);
  }
  const reader = new Database(file, { readonly: true });
  for (const connection of [writer, reader]) connection.pragma("cache_size = -4000");
  const writerDb = withStatementCache(writer);
  const [begin, commit] = [writer.prepare("BEGIN IMMEDIATE"), writer.prepare("COMMIT")];
  return {
    dialect: "sqlite",
    shared: false,
    db: withStatementCache(reader),
    async transaction(work) {
      begin.run();
      try {
        const result = await work(writerDb);
        commit.run();
        return result;
      } catch (error) {
        // SQLite has already rolled back after some errors, such as a full disk.
        if (writer.inTransaction) writer.exec("ROLLBACK");
        throw error;
      }
    },
    dropJournal: () => void writer.pragma("wal_checkpoint(TRUNCATE)"),
    async close() {
      for (const connection of [reader, writer, lock]) connection?.close();
    },
  };
}
