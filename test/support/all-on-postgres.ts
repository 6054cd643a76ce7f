import { startPostgres } from "./postgres-server.ts";

/** With `AMBIT_TEST_STORE=postgres`, every test's project gets a database of its own in one scratch server. */
export async function setup() {
  if (process.env.AMBIT_TEST_STORE !== "postgres") return;
  const postgres = await startPostgres();
  process.env.AMBIT_TEST_POSTGRES = postgres.urlOf("postgres");
  return postgres.remove;
}
