/** The broker's small records, such as contacts and routines, as JSON by kind and id. */
import type { Tx } from "../../kernel/log/committer.ts";
import type { Migrations } from "../../platform/store/migrate.ts";
import type { Db } from "../../platform/store/store.ts";
import { AmbitError } from "../../protocols/problem.ts";

declare module "../../platform/store/store.ts" {
  interface Tables {
    personal_records: { kind: string; id: string; body: string };
  }
}

export const personalMigrations: Migrations = {
  "personal-1": ({ table }) => table("personal_records", { kind: "text", id: "text", body: "text" }, ["kind", "id"]),
};

/** Every change is announced under the topic `personal-KIND`. */
export class Records<Value> {
  readonly topic: string;
  readonly #kind: string;

  constructor(kind: string) {
    [this.#kind, this.topic] = [kind, `personal-${kind}`];
  }

  async all(db: Db): Promise<Value[]> {
    return (await this.#rows(db).orderBy("id").execute()).map(({ body }) => JSON.parse(body) as Value);
  }

  async get(db: Db, id: string): Promise<Value | undefined> {
    const row = await this.#rows(db).where("id", "=", id).executeTakeFirst();
    return row && (JSON.parse(row.body) as Value);
  }

  async require(db: Db, id: string): Promise<Value> {
    const value = await this.get(db, id);
    if (value === undefined) throw new AmbitError("not_found", `There is no ${this.#kind} ${id}.`);
    return value;
  }

  async put(tx: Tx, id: string, value: Value): Promise<Value> {
    await this.remove(tx, id);
    const row = { kind: this.#kind, id, body: JSON.stringify(value) };
    await tx.db.insertInto("personal_records").values(row).execute();
    return value;
  }

  async remove(tx: Tx, id: string): Promise<void> {
    await tx.db.deleteFrom("personal_records").where("kind", "=", this.#kind).where("id", "=", id).execute();
    tx.announce(this.topic, id);
  }

  #rows(db: Db) {
    return db.selectFrom("personal_records").select("body").where("kind", "=", this.#kind);
  }
}
