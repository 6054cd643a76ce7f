import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import pg from "pg";
import { findProgram } from "./programs.ts";

const DEBIAN = "/usr/lib/postgresql";
const NOBODY = 65534;

export const initdb = findProgram(
  "initdb",
  existsSync(DEBIAN) ? readdirSync(DEBIAN).map((version) => join(DEBIAN, version, "bin")) : [],
);

/** A real PostgreSQL in a scratch folder, reached over a socket in that folder. */
export async function startPostgres() {
  const folder = mkdtempSync(join(tmpdir(), "ambit-pg-"));
  // PostgreSQL refuses to run as root.
  const user = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
  if (user.uid) chownSync(folder, NOBODY, NOBODY);
  const options = { ...user, cwd: folder, env: { HOME: folder } };
  await promisify(execFile)(initdb, ["-D", "data", "-U", "ambit", "-A", "trust", "-E", "UTF8", "--no-sync"], options);
  const urlOf = (database) => `postgresql://ambit@localhost/${database}?host=${folder}`;
  const query = async (sql, url = urlOf("postgres")) => {
    const client = new pg.Client(url);
    await client.connect();
    return client.query(sql).finally(() => client.end());
  };
  let server;
  let databases = 0;
  const start = async () => {
    server = spawn(join(dirname(initdb), "postgres"), ["-D", "data", "-k", folder, "-h", ""], {
      ...options,
      stdio: "ignore",
    });
    while (!(await query("select 1").catch(() => false))) {
      if (server.exitCode !== null) throw new Error("PostgreSQL did not start.");
      await sleep(50);
    }
  };
  /** An immediate shutdown, as in a crash. */
  const crash = async () => server.exitCode === null && server.kill("SIGQUIT") && (await once(server, "exit"));
  await start();
  return {
    start,
    crash,
    urlOf,
    query,
    async newDatabase() {
      const name = `test${++databases}`;
      await query(`create database ${name}`);
      return urlOf(name);
    },
    async remove() {
      await crash();
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
