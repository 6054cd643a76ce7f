import { sql } from "kysely";
import type { Db, Tables } from "../../platform/store/store.ts";
import { Frontier, type Hash, leafHash, type Subtrees, type TreeHead } from "../../protocols/merkle.ts";
import type { Taint } from "../labels.ts";
import { frontierOf } from "./batch.ts";
import { callOf, type Entry, type EntryOutcome, type Payload } from "./entry.ts";
import { LOWEST_STORED_LEVEL, RARE_OUTCOMES } from "./tables.ts";

export interface LogFilter {
  readonly agent?: string;
  readonly action?: string | readonly string[];
  readonly outcome?: EntryOutcome;
  /** Leaves out `started` entries, so that each call that has ended shows once. */
  readonly endedOnly?: boolean;
  /** Exclusive bounds on the index. With `after`, entries come oldest first; otherwise newest first. */
  readonly after?: number;
  readonly before?: number;
  readonly limit: number;
  readonly offset?: number;
}

const PAGE = 2000;

const parse = (row: { body: string }): Entry => JSON.parse(row.body) as Entry;

/** Reads committed entries. It checks no rights: that is the job of the action that uses it. */
export class LogReader {
  readonly db: Db;

  constructor(db: Db) {
    this.db = db;
  }

  async head(): Promise<TreeHead> {
    const head = await this.db.selectFrom("log_head").selectAll().executeTakeFirstOrThrow();
    return { size: head.size, root: frontierOf(head).root() };
  }

  async list({ agent, action, outcome, endedOnly, after, before, limit, offset }: LogFilter): Promise<Entry[]> {
    if (typeof action === "object" && action.length === 0) return [];
    let query = this.db.selectFrom("log").select("body");
    if (agent !== undefined) query = query.where("agent", "=", agent);
    if (action !== undefined) query = query.where("action", "in", [action].flat());
    if (outcome) query = query.where("outcome", "=", outcome);
    if (outcome && outcome !== "started" && outcome !== "succeeded")
      query = query.where(sql.raw<boolean>(RARE_OUTCOMES));
    if (endedOnly) query = query.where("outcome", "!=", "started");
    if (after !== undefined) query = query.where("idx", ">", after);
    if (before !== undefined) query = query.where("idx", "<", before);
    query = query.orderBy("idx", after === undefined ? "desc" : "asc");
    return (
      await query
        .limit(limit)
        .offset(offset ?? 0)
        .execute()
    ).map(parse);
  }

  /** All entries of the call that this entry or trace id belongs to, oldest first. */
  async ofCall(id: string): Promise<Entry[]> {
    const rows = await this.db.selectFrom("log").select("body").where("call", "=", callOf(id)).orderBy("idx").execute();
    return rows.map(parse);
  }

  /** The index of the first entry at or after a time; the log's size if there is none. */
  async indexAt(time: number): Promise<number> {
    let [low, high] = [0, (await this.head()).size];
    while (low < high) {
      const middle = Math.floor((low + high) / 2);
      const [entry] = await this.list({ after: middle - 1, limit: 1 });
      [low, high] = entry && Date.parse(entry.at) < time ? [middle + 1, high] : [low, middle];
    }
    return low;
  }

  /** By entry index. A payload that has aged out is absent. An `act` call's input is with its `started` entry. */
  async payloads(indexes: readonly number[]): Promise<Map<number, Payload>> {
    if (indexes.length === 0) return new Map();
    const rows = await this.db.selectFrom("payloads").selectAll().where("idx", "in", indexes).execute();
    return new Map(
      rows.map(({ idx, salt, taint, input, result }) => [
        idx,
        {
          salt,
          taint: taint ? (JSON.parse(taint) as Taint) : undefined,
          input: input ?? undefined,
          result: result ?? undefined,
        },
      ]),
    );
  }

  /** Stored rows `[from, to)` in pages, so that a whole log can be read in bounded memory. */
  async *pages(from: number, to: number): AsyncGenerator<Tables["log"][]> {
    for (let at = from; at < to; at += PAGE) {
      const page = this.db.selectFrom("log").selectAll().where("idx", ">=", at);
      yield await page
        .where("idx", "<", Math.min(at + PAGE, to))
        .orderBy("idx")
        .execute();
    }
  }

  /** For `proveInclusion`, `proveConsistency` and `rangeRoot`. */
  readonly subtrees: Subtrees = async (level, index): Promise<Hash> => {
    if (level >= LOWEST_STORED_LEVEL) {
      const node = this.db.selectFrom("log_nodes").select("hash").where("level", "=", level).where("idx", "=", index);
      return (await node.executeTakeFirstOrThrow()).hash;
    }
    const tree = new Frontier();
    for await (const page of this.pages(index * 2 ** level, (index + 1) * 2 ** level)) {
      for (const row of page) tree.append(leafHash(row.body));
    }
    return tree.root();
  };
}
