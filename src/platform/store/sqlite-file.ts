/** Apart from the store, so that a worker thread can open a file without loading the query builder. */
import { existsSync, writeFileSync } from "node:fs";
import Database from "better-sqlite3";
import { AmbitError, messageOf } from "../../protocols/problem.ts";

export type SqliteDatabase = Database.Database;

/** Opens an owner-only database file. SQLite gives its journal files the same permissions. */
export function openSqliteFile(file: string, options: Database.Options = {}): SqliteDatabase {
  // Only a new file is touched: closing any handle to a file drops all of this process's locks on it.
  if (!existsSync(file)) writeFileSync(file, "", { mode: 0o600, flag: "a" });
  try {
    return new Database(file, options);
  } catch (cause) {
    if (!/bindings file|NODE_MODULE_VERSION/.test(messageOf(cause))) throw cause;
    const fix = "npm rebuild better-sqlite3 --allow-scripts=better-sqlite3";
    throw new AmbitError("unavailable", `SQLite is not built for this Node. Where Ambit is installed, run: ${fix}`, {
      cause,
    });
  }
}
