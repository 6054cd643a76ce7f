import { CompiledQuery, Kysely, PostgresDialect } from "kysely";
import pg from "pg";
import type { Store, Tables } from "./store.ts";

const CHANNEL = "ambit_changes";
const MAX_PREPARED = 300;
const RELISTEN_MS = 1000;

/** Names each insert and update, so that the server parses and plans it once a connection. Reads keep plans that fit their values. */
function preparing(client: pg.PoolClient, names: Map<string, string>): void {
  const query = client.query.bind(client) as (config: unknown, values?: unknown) => unknown;
  client.query = ((text: unknown, values?: unknown) => {
    if (typeof text !== "string" || !/^(insert|update) /.test(text)) return query(text, values);
    if (!names.has(text) && names.size < MAX_PREPARED) names.set(text, `s${names.size}`);
    return query({ name: names.get(text), text, values });
  }) as never;
}

export function openPostgres(url: string): Store {
  const types = new pg.TypeOverrides();
  for (const type of [pg.types.builtins.INT8, pg.types.builtins.NUMERIC]) types.setTypeParser(type, Number);
  // A replica that freezes while it holds the log's head must not hold up the others for ever.
  const settings = {
    connectionString: url,
    types,
    connectionTimeoutMillis: 5000,
    keepAlive: true,
    idle_in_transaction_session_timeout: 30_000,
  };
  const pool = new pg.Pool({ ...settings, max: 8 });
  const names = new Map<string, string>();
  // A lost connection fails the query that uses it, and the pool makes another. Unheard, the event would end the process.
  pool
    .on("error", () => {})
    .on("connect", (client) =>
      preparing(
        client.on("error", () => {}),
        names,
      ),
    );
  const db = new Kysely<Tables>({ dialect: new PostgresDialect({ pool }) });
  let listener: pg.Client | undefined;
  let closed = false;
  const listen = (woken: () => void): void => {
    if (closed) return;
    const client = new pg.Client(settings).on("error", () => {}).on("notification", woken);
    client.once("end", () => setTimeout(listen, RELISTEN_MS, woken).unref());
    listener = client;
    client
      .connect()
      .then(() => client.query(`listen ${CHANNEL}`))
      .then(woken, () => client.end());
  };
  return {
    dialect: "postgres",
    shared: true,
    db,
    transaction: (work) => db.transaction().execute(work),
    wakeOthers: async (tx) => void (await tx.executeQuery(CompiledQuery.raw(`notify ${CHANNEL}`))),
    onWake: listen,
    async close() {
      closed = true;
      await Promise.all([listener?.end(), db.destroy()]);
    },
  };
}
