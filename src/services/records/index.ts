/** Small records that need no table of their own, such as contacts and groups, as JSON by kind and id. */
import type { Feature } from "../../kernel/feature.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import type { Db } from "../../platform/store/store.ts";
import { AmbitError } from "../../protocols/problem.ts";

declare module "../../platform/store/store.ts" {
  interface Tables {
    records: { kind: string; id: string; created_at: number; body: string };
  }
}

export const records: Feature = {
  name: "records",
  migrations: {
    "records-1": ({ table }) =>
      table("records", { kind: "text", id: "text", created_at: "bigint", body: "text" }, ["kind", "id"]),
  },
  create: () => ({}),
};

/** The records of one kind. It checks no rights. Every change is announced under `topic`, with the record's id. */
export class Records<Value> {
  readonly topic: string;
  readonly #kind: string;

  constructor(kind: string, topic: string) {
    [this.#kind, this.topic] = [kind, topic];
  }

  /** Oldest first. */
  async all(db: Db): Promise<Value[]> {
    const rows = await this.#rows(db).orderBy("created_at").orderBy("id").execute();
    return rows.map(({ body }) => JSON.parse(body) as Value);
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
    const body = JSON.stringify(value);
    await tx.db
      .insertInto("records")
      .values({ kind: this.#kind, id, created_at: tx.now, body })
      .onConflict((conflict) => conflict.columns(["kind", "id"]).doUpdateSet({ body }))
      .execute();
    tx.announce(this.topic, id);
    return value;
  }

  async remove(tx: Tx, id: string): Promise<void> {
    await tx.db.deleteFrom("records").where("kind", "=", this.#kind).where("id", "=", id).execute();
    tx.announce(this.topic, id);
  }

  #rows(db: Db) {
    return db.selectFrom("records").select("body").where("kind", "=", this.#kind);
  }
}
