/** Backup, restore and the move to PostgreSQL. A backup is a folder: the store as SQLite, the master key and the secrets. */
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { KERNEL_MIGRATIONS } from "../kernel/boot.ts";
import { OPERATOR } from "../kernel/config/core.ts";
import { latestSnapshot } from "../kernel/config/versions.ts";
import { EVERYONE } from "../kernel/controls.ts";
import type { Feature } from "../kernel/feature.ts";
import { mergeTaint } from "../kernel/labels.ts";
import { writeBatch } from "../kernel/log/batch.ts";
import { Checkpoints } from "../kernel/log/checkpoints.ts";
import { LogReader } from "../kernel/log/reader.ts";
import { type Verified, verifyStore } from "../kernel/log/verify.ts";
import { makePrivateFolder } from "../platform/files.ts";
import { type Environment, runningNodes } from "../platform/home.ts";
import { newId } from "../platform/ids.ts";
import { Keys } from "../platform/keys.ts";
import { contains } from "../platform/paths.ts";
import { copyStore } from "../platform/store/copy.ts";
import type { Migrations } from "../platform/store/migrate.ts";
import { openStore } from "../platform/store/open.ts";
import type { Db, Store, Tables } from "../platform/store/store.ts";
import { AmbitError } from "../protocols/problem.ts";
import { FEATURES } from "./features.ts";
import { assertStoreExists } from "./stored-log.ts";

const FILES = ["master.key", "secrets"];
const SQLITE_FILES = ["ambit.db", "ambit.db-wal", "ambit.db-shm"];

/** Where a node's state is, and the application's own features, whose migrations say how to make their tables. */
export interface State {
  readonly home: string;
  readonly env: Environment;
  readonly features: readonly Feature[];
}

const migrationsWith = (features: readonly Feature[]): Migrations =>
  Object.assign({}, KERNEL_MIGRATIONS, ...[...FEATURES, ...features].map((feature) => feature.migrations));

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

function move(names: readonly string[], from: string, to: string): void {
  for (const name of names) if (existsSync(join(from, name))) renameSync(join(from, name), join(to, name));
}

/** In a copy of a store every process is dead, whatever became of it where the copy was made. */
async function markProcessesDead(db: Db): Promise<void> {
  await db.updateTable("processes").set({ seen_at: 0 }).execute();
}

function assertStopped(home: string): void {
  if (runningNodes(home).length > 0) throw new AmbitError("already_running", "Stop the node first: ambit stop");
}

/** Works on a live node. The folder appears only once the copy is whole and its log has verified. */
export async function backUp({ home, env, features }: State, folder: string, project?: string): Promise<Verified> {
  assertStoreExists(home, env);
  if (project && contains(project, folder) && !contains(home, folder)) {
    const message = `A backup holds the master key, and agents and git can read the project. Choose a folder outside ${project}.`;
    throw new AmbitError("invalid_input", message);
  }
  if (existsSync(folder) && !(statSync(folder).isDirectory() && readdirSync(folder).length === 0))
    throw new AmbitError("conflict", `${folder} exists, and is not an empty folder.`);
  const draft = `${folder}.${newId()}.draft`;
  mkdirSync(dirname(folder), { recursive: true });
  makePrivateFolder(draft);
  try {
    copyFiles(home, draft);
    const verified = await using(openStore(draft, {}, "reader"), async (copy) => {
      await using(openStore(home, env, "reader"), (store) => copyStore(store, copy, migrationsWith(features)));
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
  await markProcessesDead(db);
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

type Restriction = Pick<Tables["credentials"], "id" | "revoked_at" | "taint">;

/** What the store that is being replaced knows against each credential. It may be too damaged to say. */
function restrictionsIn(home: string): Promise<Restriction[] | undefined> {
  const read = ({ db }: Store) => db.selectFrom("credentials").select(["id", "revoked_at", "taint"]).execute();
  return using(openStore(home, {}, "reader"), read).catch(() => undefined);
}

/** Going back must not revive a revoked token, or clear a run that has since read something confidential. */
async function keepRestrictions(db: Db, restrictions: readonly Restriction[]): Promise<void> {
  const since = new Map(restrictions.map((each) => [each.id, each]));
  for (const then of await db.selectFrom("credentials").select(["id", "revoked_at", "taint"]).execute()) {
    const now = since.get(then.id) ?? then;
    if (now.revoked_at === then.revoked_at && now.taint === then.taint) continue;
    const taint = JSON.stringify(mergeTaint(JSON.parse(then.taint), JSON.parse(now.taint)));
    const revoked_at = then.revoked_at ?? now.revoked_at;
    await db.updateTable("credentials").set({ revoked_at, taint }).where("id", "=", then.id).execute();
  }
}

/** Gives where a replaced SQLite store was moved to. Nothing is ever deleted. */
export async function restore(
  { home, env, features }: State,
  folder: string,
  replace: boolean,
): Promise<Verified & { replaced?: string; keptRevocations: boolean }> {
  const missing = ["ambit.db", "master.key"].find((name) => !existsSync(join(folder, name)));
  if (missing) throw new AmbitError("not_found", `${folder} is not an Ambit backup: it has no ${missing}.`);
  assertStopped(home);
  return using(openStore(folder, {}, "reader"), async (backup) => {
    const verified = await verify(backup.db, folder);
    const key = join(home, "master.key");
    const otherKey = existsSync(key) && !readFileSync(key).equals(readFileSync(join(folder, "master.key")));
    const occupied = otherKey || existsSync(join(home, "ambit.db"));
    if (occupied && !replace)
      throw new AmbitError("conflict", `${home} already holds a node. Pass --replace to move it aside.`);
    const replaced = occupied ? join(home, `replaced-${newId()}`) : undefined;
    const restrictions = occupied && !otherKey ? await restrictionsIn(home) : undefined;
    // Built beside the state folder's files, and swapped in only when whole.
    const draft = join(home, `restoring-${newId()}`);
    for (const each of [home, draft]) makePrivateFolder(each);
    try {
      copyFiles(folder, draft);
      await using(openStore(draft, env, "reader"), (store) =>
        copyStore(backup, store, migrationsWith(features), async (db) => {
          if (restrictions) await keepRestrictions(db, restrictions);
          await recordRestore(db, verified);
        }),
      );
      if (replaced) {
        makePrivateFolder(replaced);
        move([...FILES, ...SQLITE_FILES], home, replaced);
      }
      copyFiles(draft, home);
      move(SQLITE_FILES, draft, home);
    } finally {
      rmSync(draft, { recursive: true, force: true });
    }
    return { ...verified, replaced, keptRevocations: restrictions !== undefined };
  });
}

/** Afterwards the SQLite file is renamed, so that a start without the URL cannot fork the log. */
export async function moveToPostgres({ home, env, features }: State): Promise<Verified & { kept: string }> {
  if (!env.AMBIT_DATABASE_URL)
    throw new AmbitError("invalid_input", "Set AMBIT_DATABASE_URL to the empty PostgreSQL database to move to.");
  assertStoreExists(home, {});
  assertStopped(home);
  const verified = await using(openStore(home, {}, "node"), async (sqlite) => {
    const before = await verify(sqlite.db, home);
    await using(openStore(home, env, "reader"), (postgres) =>
      copyStore(sqlite, postgres, migrationsWith(features), async (db) => {
        if ((await verify(db, home)).root !== before.root)
          throw new AmbitError("log_invalid", "The copy has another log root.");
        await markProcessesDead(db);
      }),
    );
    return before;
  });
  const kept = join(home, "ambit.db.migrated");
  renameSync(join(home, "ambit.db"), kept);
  return { ...verified, kept };
}
