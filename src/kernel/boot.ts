import { dirname } from "node:path";
import { type Migrations, migrate } from "../platform/store/migrate.ts";
import { budgetMigrations } from "./budget.ts";
import { Catalog } from "./catalog.ts";
import { Changes } from "./changes.ts";
import type { Config, ConfigLoader } from "./config/load.ts";
import { configMigrations, latestSnapshot, storeSnapshot } from "./config/versions.ts";
import { Controls, controlMigrations } from "./controls.ts";
import type { Core, World } from "./core.ts";
import { Checks } from "./gate/checks.ts";
import { credentialMigrations } from "./identity/credentials.ts";
import { Identity } from "./identity/identity.ts";
import { Inbox, inboxMigrations } from "./inbox/inbox.ts";
import { Permits } from "./inbox/permits.ts";
import { standingMigrations } from "./inbox/standing.ts";
import { labelChecks } from "./labels.ts";
import { Checkpoints } from "./log/checkpoints.ts";
import { Committer } from "./log/committer.ts";
import { LogReader } from "./log/reader.ts";
import { Recovery } from "./log/recovery.ts";
import { logMigrations } from "./log/tables.ts";

export const KERNEL_MIGRATIONS: Migrations = {
  ...logMigrations,
  ...configMigrations,
  ...credentialMigrations,
  ...controlMigrations,
  ...budgetMigrations,
  ...inboxMigrations,
  ...standingMigrations,
};

/** Migrates the store and loads the stored configuration. Only a project's first start takes it from the file. */
export async function bootCore(world: World, loader: ConfigLoader, migrations: Migrations): Promise<Core> {
  const { store, logger, keys, secrets, now, configFile } = world;
  await migrate(store, { ...KERNEL_MIGRATIONS, ...migrations });
  const changes = new Changes(logger);
  const committer = await Committer.open(store, changes, logger, now);
  if (!(await latestSnapshot(store.db))) {
    const { snapshot } = await loader.fromFile(configFile);
    await committer.commit(async (tx) => (await latestSnapshot(tx.db)) ?? storeSnapshot(tx, snapshot, "first start"));
  }
  const loadConfig = async (): Promise<Config> => {
    const stored = await latestSnapshot(store.db);
    if (!stored) throw new Error("The stored configuration has gone.");
    return loader.compile(stored.snapshot, dirname(configFile), stored.version);
  };
  const [controls, catalog, log] = [new Controls(), new Catalog(), new LogReader(store.db)];
  const recovery = new Recovery(store, committer);
  const inbox = new Inbox(store.db, changes, secrets, now);
  const identity = new Identity(store.db, keys, controls, () => core.config, now);
  const core: Core & { config: Config } = {
    ...world,
    config: await loadConfig(),
    tracing: false,
    catalog,
    changes,
    committer,
    controls,
    identity,
    inbox,
    log,
    recovery,
    checks: new Checks((check, err) =>
      logger.error({ err, check: check.name }, "A check failed, so a call was denied"),
    ),
    checkpoints: new Checkpoints(keys, log),
    permits: new Permits(inbox, secrets, recovery.processId),
  };
  core.checks.add(labelChecks);
  await controls.load(store.db);

  const everyoneChanged = (): void => {
    identity.invalidate("");
    catalog.changed();
  };
  for (const topic of ["credential", "renewal"]) changes.on(topic, (id) => identity.invalidate(id));
  changes.on("labels", (run) => identity.relabelled(run));
  changes.on("controls", () => controls.load(store.db).then(everyoneChanged));
  changes.on("config", async () => {
    core.config = await loadConfig();
    everyoneChanged();
  });

  await committer.commit((tx) => identity.bootstrap(tx));
  await recovery.heartbeat();
  return core;
}
