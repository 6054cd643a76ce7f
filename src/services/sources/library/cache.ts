import { rmSync } from "node:fs";
import { join } from "node:path";
import { openSqliteFile, type SqliteDatabase } from "../../../platform/store/sqlite-file.ts";
import type { Analysis } from "./types.ts";

/** Raise this when a change to extraction or analysis makes stored results wrong. */
const FORMAT = 9;
/** Small commits write the same pages again and again, and the log's syncs wait behind those writes. */
const COMMIT_MS = 100;

const TABLES = `
  create table if not exists documents (id integer primary key, root text, path text, stamp text, analysis text, unique (root, path));
  create table if not exists pieces (document integer, start integer, text text, primary key (document, start));
  create table if not exists vectors (key text primary key, vector blob);
  pragma user_version = ${FORMAT}`;

function open(file: string): SqliteDatabase {
  const database = openSqliteFile(file, { timeout: 0 });
  try {
    database.exec(
      "pragma locking_mode = exclusive; pragma journal_mode = wal; pragma synchronous = off; pragma secure_delete = on; pragma cache_size = -4000",
    );
    if (![0, FORMAT].includes(database.pragma("user_version", { simple: true }) as number))
      throw new Error("Another format");
    return database.exec(TABLES);
  } catch (error) {
    database.close();
    throw error;
  }
}

/** Replicas may share a state folder, so each takes the first file that no other holds. A damaged one is made anew. */
function openFree(folder: string, slot = 0): SqliteDatabase {
  const file = join(folder, `index-${slot}.db`);
  try {
    return open(file);
  } catch (error) {
    if ((error as { code?: string }).code === "SQLITE_BUSY") return openFree(folder, slot + 1);
    for (const each of [file, `${file}-wal`]) rmSync(each, { force: true });
    return open(file);
  }
}

/** Documents' text and analysis on disk, so that a restart reads no unchanged file. It can be deleted at any restart. */
export class Cache {
  readonly #database: SqliteDatabase;
  readonly #statements = new Map<string, ReturnType<SqliteDatabase["prepare"]>>();

  constructor(folder: string) {
    this.#database = openFree(folder);
  }

  find(root: string, path: string, stamp: string): { id: number; analysis: Analysis } | undefined {
    const row = this.#sql("select id, analysis from documents where root = ? and path = ? and stamp = ?").get([
      root,
      path,
      stamp,
    ]) as { id: number; analysis: string } | undefined;
    return row && { id: row.id, analysis: JSON.parse(row.analysis) as Analysis };
  }

  /** The text is kept in one piece a passage, so that a search or a page reads only what it shows. */
  put(root: string, path: string, stamp: string, analysis: Analysis, text: string): number {
    this.remove(root, path);
    const { lastInsertRowid } = this.#sql("insert into documents values (null, ?, ?, ?, ?)").run([
      root,
      path,
      stamp,
      JSON.stringify(analysis),
    ]);
    const starts = [0, ...analysis.passages.map(({ from }) => from)];
    for (const [at, from] of starts.entries()) {
      const piece = text.slice(from, starts[at + 1]);
      if (piece) this.#sql("insert into pieces values (?, ?, ?)").run([lastInsertRowid, from, piece]);
    }
    return Number(lastInsertRowid);
  }

  remove(root: string, path: string): void {
    this.#begin();
    const row = this.#sql("delete from documents where root = ? and path = ? returning id").get([root, path]) as
      | { id: number }
      | undefined;
    if (row) this.#sql("delete from pieces where document = ?").run([row.id]);
  }

  paths(root: string): string[] {
    return this.#sql("select path from documents where root = ?").pluck().all([root]) as string[];
  }

  roots(): string[] {
    return this.#sql("select distinct root from documents").pluck().all([]) as string[];
  }

  slice(id: number, from: number, to: number): string {
    const first = "select max(start) from pieces where document = @id and start <= @from";
    const query = `select start, text from pieces where document = @id and start >= (${first}) and start < @to order by start`;
    const pieces = this.#sql(query).all({ id, from, to }) as { start: number; text: string }[];
    const start = pieces[0]?.start ?? 0;
    return pieces
      .map(({ text }) => text)
      .join("")
      .slice(from - start, to - start);
  }

  vector(key: string): Float32Array | undefined {
    const bytes = this.#sql("select vector from vectors where key = ?").pluck().get([key]) as Buffer | undefined;
    return bytes && new Float32Array(new Uint8Array(bytes).buffer);
  }

  putVector(key: string, vector: Float32Array): void {
    this.#begin();
    this.#sql("insert or replace into vectors values (?, ?)").run([key, Buffer.from(vector.buffer)]);
  }

  close(): void {
    this.#commit();
    this.#database.close();
  }

  /** What a crash loses is only read again. */
  #begin(): void {
    if (this.#database.inTransaction) return;
    this.#database.exec("begin");
    setTimeout(() => this.#commit(), COMMIT_MS).unref();
  }

  #commit(): void {
    if (this.#database.open && this.#database.inTransaction) this.#database.exec("commit");
  }

  #sql(text: string): ReturnType<SqliteDatabase["prepare"]> {
    const statement = this.#statements.get(text) ?? this.#database.prepare(text);
    this.#statements.set(text, statement);
    return statement;
  }
}
