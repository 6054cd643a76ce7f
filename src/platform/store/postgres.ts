import { Kysely, PostgresDialect } from "kysely";
import pg from "pg";
import type { Store, Tables } from "./store.ts";

export function openPostgres(url: string): Store {
  const types = new pg.TypeOverrides();
  for (const type of [pg.types.builtins.INT8, pg.types.builtins.NUMERIC]) types.setTypeParser(type, Number);
  const pool = new pg.Pool({ connectionString: url, types, max: 8, connectionTimeoutMillis: 5000 });
  // A lost connection fails the query that uses it, and the pool makes another. Unheard, the event would end the process.
  pool.on("error", () => {}).on("connect", (client) => client.on("error", () => {}));
  const db = new Kysely<Tables>({ dialect: new PostgresDialect({ pool }) });
  return {
    dialect: "postgres",
    shared: true,
    db,
    transaction: (work) => db.transaction().execute(work),
    close: () => db.destroy(),
  };
}
