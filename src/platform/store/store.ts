import type { Kysely } from "kysely";

/**
 * Every table, by name. Each owner adds its own by declaration merging. Columns are `text`, `bigint`
 * (read as numbers; times are epoch milliseconds), `double precision` or `Schema.bytes`: the types on
 * which both databases agree. Text from outside goes in as JSON, since PostgreSQL refuses a NUL.
 */
export interface Tables {
  migrations: { id: string; applied_at: number };
}

export type Db = Kysely<Tables>;

export interface Store {
  readonly dialect: "sqlite" | "postgres";
  /** Whether other nodes may write to it too. */
  readonly shared: boolean;
  /** Sees committed data only. Writes go through `transaction`. */
  readonly db: Db;
  /** Resolves once the transaction is durable. */
  transaction<T>(work: (db: Db) => Promise<T>): Promise<T>;
  /** On a shared store: once this transaction commits, other nodes' `onWake` listeners run. A wake-up can be lost. */
  wakeOthers?(db: Db): Promise<void>;
  onWake?(listener: () => void): void;
  /** Empties the write-ahead file, which still holds deleted rows. Call it between transactions. */
  dropJournal?(): void;
  close(): Promise<void>;
}
