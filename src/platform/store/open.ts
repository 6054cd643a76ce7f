import type { Environment } from "../home.ts";
import type { Store } from "./store.ts";

/** A `reader` takes no lock, so it can open the store of a running node. */
export async function openStore(home: string, env: Environment, mode: "node" | "reader"): Promise<Store> {
  if (env.AMBIT_DATABASE_URL) return (await import("./postgres.ts")).openPostgres(env.AMBIT_DATABASE_URL);
  return (await import("./sqlite.ts")).openSqlite(home, mode);
}
