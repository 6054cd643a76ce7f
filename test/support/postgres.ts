import { afterAll, beforeAll, describe } from "vitest";
import { initdb, startPostgres } from "./postgres-server.ts";

export { initdb, startPostgres };

/** The `env` of a project that must be on SQLite, whichever store the suite runs on. */
export const ON_SQLITE = { AMBIT_DATABASE_URL: undefined };

/** Runs a suite on SQLite and on PostgreSQL. `storeEnv()` gives the `env` of a project with an empty store. */
export function onBothStores(name, suite) {
  describe(`${name} on SQLite`, () => suite(async () => ON_SQLITE));
  describe.skipIf(!initdb)(`${name} on PostgreSQL`, () => {
    let postgres;
    beforeAll(async () => {
      postgres = await startPostgres();
    });
    afterAll(() => postgres?.remove());
    suite(async () => ({ AMBIT_DATABASE_URL: await postgres.newDatabase() }));
  });
}
