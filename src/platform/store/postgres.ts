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
/**
 * A replica that freezes while it holds the log's head holds up the others for this long. It must be well under the
 * time after which a worker that cannot commit ends its runs.
 */
const FROZEN_MS = 15_000;
/**
 * The server drops a replica that has frozen, or whose machine has stopped answering even in mid-statement. Its own
 * default is hours. These are sent as a query, since a pooler refuses them at login.
 */
const WATCH_CLIENT = `set idle_in_transaction_session_timeout = ${FROZEN_MS}; set tcp_user_timeout = ${SILENCE_MS};
  set tcp_keepalives_idle = 5; set tcp_keepalives_interval = 1; set tcp_keepalives_count = 5`;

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

/** Listens until the connection is lost. Gives since when the server is out of reach, unless it only ended or refused this one. */
async function listenOn(client: pg.Client, woken: () => void): Promise<number | undefined> {
  let [askedAt, connected] = [performance.now(), false];
  try {
    await client.connect();
    connected = true;
    await client.query(`${WATCH_CLIENT}; listen ${CHANNEL}`);
    woken();
    for (;;) {
      await sleep(PING_MS, undefined, { ref: false });
      askedAt = performance.now();
      await client.query("select");
    }
  } catch (error) {
    const unreachable = connected ? messageOf(error) === "Query read timeout" : !(error instanceof pg.DatabaseError);
    return unreachable ? askedAt : undefined;
  }
}

export async function openPostgres(url: string): Promise<Store> {
  // The driver takes anything else for a database on its default host.
  if (!/^postgres(ql)?:\/\//.test(url)) throw unusable("it must start with postgresql://, with no quotes around it.");
  const types = new pg.TypeOverrides();
  for (const type of [pg.types.builtins.INT8, pg.types.builtins.NUMERIC]) types.setTypeParser(type, Number);
  const settings = {
    connectionString: url,
    types,
    connectionTimeoutMillis: 5000,
    keepAlive: true,
    keepAliveInitialDelayMillis: SILENCE_MS / 2,
  };
  // Not Kysely's `onCreateConnection`, which never gives back a connection that fails in it.
  const pool = new pg.Pool({ ...settings, max: 8, verify: (client, done) => client.query(WATCH_CLIENT, done) });
  const names = new Map<string, string>();
  const connectedAt = new Map<pg.PoolClient, number>();
  // A lost connection fails the query that uses it, and the pool makes another. Unheard, the event would end the process.
  pool
    .on("error", () => {})
    .on("connect", (client) => {
      connectedAt.set(
        client.on("error", () => {}),
        performance.now(),
      );
      preparing(client, names);
    })
    .on("remove", (client) => connectedAt.delete(client));
  const db = new Kysely<Tables>({ dialect: new PostgresDialect({ pool }) });
  await assertUsable(db).catch((error: unknown) => db.destroy().then(() => Promise.reject(error)));
  let listener: pg.Client | undefined;
  let closed = false;
  const listen = (woken: () => void): void => {
    if (closed) return;
    const client = new pg.Client({ ...settings, connectionTimeoutMillis: SILENCE_MS, query_timeout: SILENCE_MS });
    client.on("error", () => {}).on("notification", woken);
    listener = client;
    void listenOn(client, woken).then((lostAt = 0) => {
      // The pool's queries would wait as long as the ping, and every commit behind them. So would a polite goodbye.
      for (const [each, at] of connectedAt) if (at < lostAt) each.connection.stream.destroy();
      client.connection.stream.destroy();
      setTimeout(listen, RELISTEN_MS, woken).unref();
    });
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
