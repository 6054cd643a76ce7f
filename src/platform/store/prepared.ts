/** Queries for hot paths: written in Kysely like any other, and compiled once. */
import { type Compilable, type CompiledQuery, sql } from "kysely";
import type { Db, Tables } from "./store.ts";

type Execute = (sql: string, parameters: readonly unknown[]) => unknown[];

/** A synchronous driver lists its connections here. Kysely's queue for a connection costs more than a small query. */
export const directly = new WeakMap<Db, Execute>();

function execute<Row>(db: Db, query: CompiledQuery, parameters: readonly unknown[]): Row[] | Promise<Row[]> {
  const direct = directly.get(db);
  if (direct) return direct(query.sql, parameters) as Row[];
  return db
    .getExecutor()
    .executeQuery<Row>({ ...query, parameters })
    .then(({ rows }) => rows);
}

/** Compiled SQL differs by database, and one process may hold nodes on both. */
function compiledOnce<T>(compile: (db: Db) => T): (db: Db) => T {
  const byAdapter = new Map<unknown, T>();
  return (db) => {
    const adapter = db.getExecutor().adapter.constructor;
    if (!byAdapter.has(adapter)) byAdapter.set(adapter, compile(db));
    return byAdapter.get(adapter) as T;
  };
}

/** `build` runs once, with placeholders as `args`: pass them to the query, and compute nothing from them. */
export function prepared<Args extends object, Row>(
  build: (db: Db, args: Args) => Compilable<Row>,
): (db: Db, args: Args) => Promise<Row[]> {
  const placeholders = new Proxy({} as Args, { get: (_, name: string) => sql.val(Symbol(name)) });
  const compiled = compiledOnce((db) => build(db, placeholders).compile());
  return async (db, args) => {
    const query = compiled(db);
    const parameters = query.parameters.map((value) =>
      typeof value === "symbol" ? args[value.description as keyof Args] : value,
    );
    return execute<Row>(db, query, parameters);
  };
}

const ROWS_PER_INSERT = 32;

/** Inserts many rows with few statements. `values` holds one row after another, each in the order of `columns`. */
export function bulkInsert<Table extends keyof Tables>(
  table: Table,
  columns: readonly (keyof Tables[Table] & string)[],
): (db: Db, values: readonly unknown[]) => Promise<void> {
  const byRowCount = compiledOnce((): CompiledQuery[] => []);
  const compile = (db: Db, rows: number): CompiledQuery => {
    const tuples = sql.join(Array.from({ length: rows }, () => sql`(${sql.join(columns)})`));
    return sql`insert into ${sql.table(table)} (${sql.join(columns.map((name) => sql.id(name)))}) values ${tuples}`.compile(
      db,
    );
  };
  return async (db, values) => {
    const queries = byRowCount(db);
    const step = ROWS_PER_INSERT * columns.length;
    for (let at = 0; at < values.length; at += step) {
      const parameters = values.slice(at, at + step);
      const rows = parameters.length / columns.length;
      queries[rows] ??= compile(db, rows);
      await execute(db, queries[rows], parameters);
    }
  };
}
