import { existsSync } from "node:fs";
import { join } from "node:path";
import { AmbitError } from "../../protocols/problem.ts";
import type { Environment } from "../home.ts";
import type { Store } from "./store.ts";

/** A `reader` takes no lock, so it can open the store of a running node. */
export async function openStore(home: string, env: Environment, mode: "node" | "reader"): Promise<Store> {
  if (env.AMBIT_DATABASE_URL) return (await import("./postgres.ts")).openPostgres(env.AMBIT_DATABASE_URL);
  if (existsSync(join(home, "ambit.db.migrated")) && !existsSync(join(home, "ambit.db"))) {
    throw new AmbitError("not_found", "This node's store has moved to PostgreSQL. Set AMBIT_DATABASE_URL.");
  }
  return (await import("./sqlite.ts")).openSqlite(home, mode);
}
