/** Finds and deletes the copies of a memory that the node keeps beside the log and in the inbox. */
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import type { Db } from "../../platform/store/store.ts";
import type { Memory } from "./memories.ts";

/** Calls that only carry text to or from a model. */
const CARRIER_GROUPS = ["memory", "sources", "models"];
const PAGE = 100;
/** Shorter text turns up by chance, so it counts only as a whole value. */
const SHORTEST_PHRASE = 12;

/** JSON may hold JSON, each level with its own backslashes. */
const unescaped = (json: string): string => json.replaceAll("\\", "");

interface Kept {
  readonly agent: string;
  readonly action: string;
}

/**
 * A person's forgetting reaches every copy. An agent's reaches only the calls that carry memories, or it could erase
 * the record of a deed by remembering its arguments and then forgetting them.
 */
export class Copies {
  readonly #kernel: Kernel;
  readonly #caller: Caller;
  readonly #id: string;
  readonly #phrases: readonly string[];
  readonly #carriers: readonly string[] | undefined;
  #searchedTo = -1;

  constructor(kernel: Kernel, caller: Caller, id: string, versions: readonly Memory[]) {
    [this.#kernel, this.#caller, this.#id] = [kernel, caller, id];
    this.#phrases = [...new Set(versions.map(({ content }) => content))].map((content) =>
      unescaped(JSON.stringify(content).slice(...(content.length < SHORTEST_PHRASE ? [] : [1, -1]))),
    );
    const carriers = kernel.catalog.all().filter(({ group }) => CARRIER_GROUPS.includes(group));
    this.#carriers = caller.kind === "person" ? undefined : carriers.map(({ name }) => name);
  }

  /** The indexes of the payloads that hold it, among those written since the last search. Call it outside a step. */
  async payloads(): Promise<number[]> {
    const found: number[] = [];
    const { db } = this.#kernel.store;
    for (const end = (await this.#kernel.log.head()).size - 1; this.#searchedTo < end; await nextTurn()) {
      const rows = await this.#page(db);
      for (const row of rows) if (this.#holds(row, `${row.input}\n${row.result}`)) found.push(row.idx);
      this.#searchedTo = rows.at(-1)?.idx ?? end;
    }
    return found;
  }

  /** Their salts go with them, so the digests in the log confirm no guess. Gives how many copies went. */
  async erase(tx: Tx, payloads: readonly number[]): Promise<number> {
    for (let at = 0; at < payloads.length; at += PAGE) {
      await tx.db
        .deleteFrom("payloads")
        .where("idx", "in", payloads.slice(at, at + PAGE))
        .execute();
    }
    let erased = payloads.length;
    const calls = tx.db.selectFrom("inbox").selectAll().where("kind", "=", "call").where("status", "!=", "running");
    for (const item of await (this.#carriers ? calls.where("action", "in", this.#carriers) : calls).execute()) {
      const outcome = item.outcome ? this.#kernel.secrets.unseal(item.outcome, item.id) : "";
      if (item.action === "forget" || !this.#holds(item, `${item.input}\n${outcome}`, true)) continue;
      await tx.db.deleteFrom("inbox").where("id", "=", item.id).execute();
      tx.announce("inbox", item.id);
      erased++;
    }
    return erased;
  }

  #page(db: Db) {
    const rows = db
      .selectFrom("payloads")
      .innerJoin("log", "log.idx", "payloads.idx")
      .select(["payloads.idx", "agent", "action", "input", "result"])
      .where("payloads.idx", ">", this.#searchedTo);
    return rows.orderBy("payloads.idx").limit(PAGE).execute();
  }

  /** The memory tools' own payloads name memories by id alone, and stay as the record of who recalled what. */
  #holds({ agent, action }: Kept, json: string, inInbox = false): boolean {
    if (this.#carriers && !this.#carriers.includes(action)) return false;
    if (json.includes(this.#id) && (inInbox || this.#kernel.catalog.get(action)?.group !== "memory")) return true;
    if (this.#carriers && agent !== this.#caller.name) return false;
    const text = unescaped(json);
    return this.#phrases.some((phrase) => text.includes(phrase));
  }
}
