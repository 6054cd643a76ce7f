import { setTimeout as sleep } from "node:timers/promises";
import { CompiledQuery, Kysely, PostgresDialect, sql } from "kysely";
import pg from "pg";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import type { Db, Store, Tables } from "./store.ts";

const CHANNEL = "ambit_changes";
const MAX_PREPARED = 300;
const RELISTEN_MS = 1000;
const PING_MS = 1000;
/** A server that takes this long over a ping is gone. The network may not say so for many minutes. */
const SILENCE_MS = 10_000;

/** Names each insert and update, so that the server parses and plans it once a connection. Reads keep plans that fit their values. */
function preparing(client: pg.PoolClient, names: Map<string, string>): void {
  const query = client.query.bind(client) as (config: unknown, values?: unknown) => unknown;
  client.query = ((text: unknown, values?: unknown) => {
    if (typeof text !== "string" || !/^\s*(insert|update) /i.test(text)) return query(text, values);
    if (!names.has(text) && names.size < MAX_PREPARED) names.set(text, `s${names.size}`);
    return query({ name: names.get(text), text, values });
  }) as never;
}

const unusable = (why: string, cause?: unknown): AmbitError =>
  new AmbitError("bad_database", `AMBIT_DATABASE_URL cannot be used: ${why}`, { cause });

/** In another encoding, one agent's text could fail the commit that it shares with everyone else's calls. */
async function assertUsable(db: Db): Promise<void> {
  const { rows } = await sql<{ server_encoding: string }>`show server_encoding`.execute(db).catch((cause) => {
    const invalid = cause.code === "ERR_INVALID_URL";
    throw unusable(
      invalid ? "it is no URL. Percent-encode the password, or give it as PGPASSWORD." : messageOf(cause),
      cause,
    );
  });
  const encoding = rows[0]?.server_encoding;
  if (encoding !== "UTF8")
    throw unusable(`the database's encoding is ${encoding}. Make one with: createdb -E UTF8 -T template0`);
}

/** Resolves when the server has stopped answering, and rejects if only this connection has ended. */
async function untilSilent(client: pg.Client): Promise<void> {
  try {
    for (;;) await sleep(PING_MS, undefined, { ref: false }).then(() => client.query("select"));
  } catch (error) {
    if (messageOf(error) !== "Query read timeout") throw error;
  }
}

export async function openPostgres(url: string): Promise<Store> {
  // The driver takes anything else for a database on its default host.
  if (!/^postgres(ql)?:\/\//.test(url)) throw unusable("it must start with postgresql://, with no quotes around it.");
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
  const connections = new Set<pg.PoolClient>();
  // A lost connection fails the query that uses it, and the pool makes another. Unheard, the event would end the process.
  pool
    .on("error", () => {})
    .on("connect", (client) => {
      connections.add(client.on("error", () => {}));
      preparing(client, names);
    })
    .on("remove", (client) => connections.delete(client));
  const db = new Kysely<Tables>({ dialect: new PostgresDialect({ pool }) });
  await assertUsable(db).catch((error: unknown) => db.destroy().then(() => Promise.reject(error)));
  let listener: pg.Client | undefined;
  let closed = false;
  const listen = (woken: () => void): void => {
    if (closed) return;
    const client = new pg.Client({ ...settings, query_timeout: SILENCE_MS });
    client.on("error", () => {}).on("notification", woken);
    client.once("end", () => setTimeout(listen, RELISTEN_MS, woken).unref());
    listener = client;
    client
      .connect()
      .then(() => client.query(`listen ${CHANNEL}`))
      .then(woken)
      .then(() => untilSilent(client))
      // Their queries would wait as long as the ping, and every commit behind them.
      .then(() => Promise.all([client, ...connections].map((each) => each.end())))
      .catch(() => client.end());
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
