import { existsSync } from "node:fs";
import { join } from "node:path";
import { Checkpoints } from "../kernel/log/checkpoints.ts";
import { LogReader } from "../kernel/log/reader.ts";
import type { Environment } from "../platform/home.ts";
import { Keys } from "../platform/keys.ts";
import { openStore } from "../platform/store/open.ts";
import { AmbitError } from "../protocols/problem.ts";

export function assertStoreExists(home: string, env: Environment): void {
  if (env.AMBIT_DATABASE_URL || existsSync(join(home, "ambit.db"))) return;
  throw new AmbitError(
    "not_found",
    `There is no store in ${home}. If the node uses PostgreSQL, set AMBIT_DATABASE_URL here too.`,
  );
}

/** Reads the log straight from the store. It needs no running node, and does not take a running one's word. */
export async function withStoredLog<T>(
  home: string,
  env: Environment,
  use: (log: LogReader, checkpoints: Checkpoints) => Promise<T>,
): Promise<T> {
  const keys = new Keys(home);
  assertStoreExists(home, env);
  const store = await openStore(home, env, "reader");
  try {
    const log = new LogReader(store.db);
    return await use(log, new Checkpoints(keys, log));
  } finally {
    await store.close();
  }
}
