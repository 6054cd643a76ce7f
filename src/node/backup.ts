/** Backup, restore and the move to PostgreSQL. A backup is a folder: the store as SQLite, the master key and the secrets. */
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { KERNEL_MIGRATIONS } from "../kernel/boot.ts";
import { OPERATOR } from "../kernel/config/core.ts";
import { latestSnapshot } from "../kernel/config/versions.ts";
import { EVERYONE } from "../kernel/controls.ts";
import { writeBatch } from "../kernel/log/batch.ts";
import { Checkpoints } from "../kernel/log/checkpoints.ts";
import { LogReader } from "../kernel/log/reader.ts";
import { type Verified, verifyStore } from "../kernel/log/verify.ts";
import { makePrivateFolder } from "../platform/files.ts";
import { type Environment, runningNodes } from "../platform/home.ts";
import { newId } from "../platform/ids.ts";
import { Keys } from "../platform/keys.ts";
import { copyStore } from "../platform/store/copy.ts";
import type { Migrations } from "../platform/store/migrate.ts";
import { openStore } from "../platform/store/open.ts";
import type { Db, Store } from "../platform/store/store.ts";
import { AmbitError } from "../protocols/problem.ts";
import { FEATURES } from "./features.ts";
import { assertStoreExists } from "./stored-log.ts";

const MIGRATIONS: Migrations = Object.assign({}, KERNEL_MIGRATIONS, ...FEATURES.map((feature) => feature.migrations));
const FILES = ["master.key", "secrets"];
const SQLITE_FILES = ["ambit.db", "ambit.db-wal", "ambit.db-shm"];

async function using<T>(opening: Promise<Store>, use: (store: Store) => Promise<T>): Promise<T> {
  const store = await opening;
  try {
    return await use(store);
  } finally {
    await store.close();
  }
}

function verify(db: Db, home: string): Promise<Verified> {
  const log = new LogReader(db);
  return verifyStore(log, new Checkpoints(new Keys(home), log), {});
}

function copyFiles(from: string, to: string): void {
  makePrivateFolder(join(to, "secrets"));
  for (const name of FILES)
    if (existsSync(join(from, name))) cpSync(join(from, name), join(to, name), { recursive: true });
}

function assertStopped(home: string): void {
  if (runningNodes(home).length > 0) throw new AmbitError("already_running", "Stop the node first: ambit stop");
}

/** Works on a live node. The folder appears only once the copy is whole and its log has verified. */
export async function backUp(home: string, env: Environment, folder: string): Promise<Verified> {
  assertStoreExists(home, env);
  if (existsSync(folder) && readdirSync(folder).length > 0) throw new AmbitError("conflict", `${folder} is not empty.`);
  const draft = `${folder}.${newId()}.draft`;
  mkdirSync(dirname(folder), { recursive: true });
  makePrivateFolder(draft);
  try {
    copyFiles(home, draft);
    const verified = await using(openStore(draft, {}, "reader"), async (copy) => {
      await using(openStore(home, env, "reader"), (store) => copyStore(store, copy, MIGRATIONS));
      return verify(copy.db, draft);
    });
    renameSync(draft, folder);
    return verified;
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}

/**
 * What happened after the backup is forgotten: a permit may have been used, a job run or a token revoked since.
 * So permits are withdrawn and the node is paused, and the log says where its history was cut.
 */
async function recordRestore(db: Db, { size, root }: Verified): Promise<void> {
  await db
    .updateTable("inbox")
    .set({ status: "withdrawn" })
    .where("kind", "=", "call")
    .where("status", "in", ["pending", "approved"])
    .execute();
  await db
    .insertInto("controls")
    .values({ target: EVERYONE, state: "paused" })
    .onConflict((conflict) => conflict.doNothing())
    .execute();
  // Their processes are dead here, whatever became of them where the backup was made.
  await db.updateTable("processes").set({ seen_at: 0 }).execute();
  const head = await db.selectFrom("log_head").selectAll().executeTakeFirstOrThrow();
  const who = {
    id: newId(),
    agent: OPERATOR,
    kind: "person",
    via: "cli",
    config: (await latestSnapshot(db))?.version ?? 0,
  } as const;
  await writeBatch(
    db,
    head,
    Date.now(),
    [{ ...who, action: "restore", decision: "allow", outcome: "succeeded", detail: { size, root } }],
    [],
  );
}

/** Gives where a replaced SQLite store was moved to. Nothing is ever deleted. */
export async function restore(
  folder: string,
  home: string,
  env: Environment,
  replace: boolean,
): Promise<Verified & { replaced?: string }> {
  if (!existsSync(join(folder, "ambit.db"))) throw new AmbitError("not_found", `${folder} is not an Ambit backup.`);
  assertStopped(home);
  return using(openStore(folder, {}, "reader"), async (backup) => {
    const verified = await verify(backup.db, folder);
    const key = join(home, "master.key");
    const otherKey = existsSync(key) && !readFileSync(key).equals(readFileSync(join(folder, "master.key")));
    const occupied = otherKey || existsSync(join(home, "ambit.db"));
    if (occupied && !replace)
      throw new AmbitError("conflict", `${home} already holds a node. Pass --replace to move it aside.`);
    const replaced = occupied ? join(home, `replaced-${newId()}`) : undefined;
    const swap = (from: string, to: string): void => {
      for (const name of [...FILES, ...SQLITE_FILES])
        if (existsSync(join(from, name))) renameSync(join(from, name), join(to, name));
    };
    // Built beside the state folder's files, and swapped in only when whole.
    const draft = join(home, `restoring-${newId()}`);
    for (const each of [home, draft]) makePrivateFolder(each);
    try {
      copyFiles(folder, draft);
      await using(openStore(draft, env, "reader"), (store) =>
        copyStore(backup, store, MIGRATIONS, (db) => recordRestore(db, verified)),
      );
      if (replaced) {
        makePrivateFolder(replaced);
        swap(home, replaced);
        swap(draft, home);
      } else {
        copyFiles(draft, home);
        for (const name of SQLITE_FILES)
          if (existsSync(join(draft, name))) renameSync(join(draft, name), join(home, name));
      }
    } finally {
      rmSync(draft, { recursive: true, force: true });
    }
    return { ...verified, replaced };
  });
}

/** Afterwards the SQLite file is renamed, so that a start without the URL cannot fork the log. */
export async function moveToPostgres(home: string, url: string): Promise<Verified & { kept: string }> {
  assertStoreExists(home, {});
  assertStopped(home);
  const verified = await using(openStore(home, {}, "node"), async (sqlite) => {
    const before = await verify(sqlite.db, home);
    await using(openStore(home, { AMBIT_DATABASE_URL: url }, "reader"), (postgres) =>
      copyStore(sqlite, postgres, MIGRATIONS, async (db) => {
        if ((await verify(db, home)).root !== before.root)
          throw new AmbitError("log_invalid", "The copy has another log root.");
        await db.updateTable("processes").set({ seen_at: 0 }).execute();
      }),
    );
    return before;
  });
  const kept = join(home, "ambit.db.migrated");
  renameSync(join(home, "ambit.db"), kept);
  return { ...verified, kept };
}
