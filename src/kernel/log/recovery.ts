import { readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { isAlive } from "../../platform/home.ts";
import { shortId } from "../../platform/ids.ts";
import { Slots } from "../../platform/slots.ts";
import type { Db, Store, Tables } from "../../platform/store/store.ts";
import type { Committer, Step, Tx } from "./committer.ts";
import { callOf, type Entry } from "./entry.ts";

/** A replica on another machine counts as dead after this long without a heartbeat. */
const SILENCE_MS = 30_000;

/** Names the processes whose ids this one can look up. Containers, and machines made from one image, can share a host name. */
function pidScope(): string {
  if (process.platform !== "linux") return hostname();
  return `${readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim()} ${readlinkSync("/proc/self/ns/pid")}`;
}

/** Makes sure that every `started` entry gets an outcome: the real one, or `unknown` if its process died. */
export class Recovery {
  /** This process, in `started` entries and wherever else work has an owner. */
  readonly processId = shortId();
  readonly #host: string;
  readonly #store: Store;
  readonly #committer: Committer;
  /** The log's size before each open call started. */
  readonly #open = new Slots<number>();
  readonly #unrecorded = new Map<string, { step: Step<unknown>; close: () => void }>();
  #reported = -1;

  constructor(store: Store, committer: Committer) {
    [this.#store, this.#committer] = [store, committer];
    this.#host = store.shared ? pidScope() : hostname();
  }

  /** Call it before appending a `started` entry, and what it gives once the outcome is committed. */
  open(): () => void {
    return this.#open.add(this.#committer.head.size);
  }

  /** Takes the outcome of an open call that could not be written, and writes it once the store works again. */
  recordLater(call: string, step: Step<unknown>, close: () => void): void {
    this.#unrecorded.set(call, { step, close });
  }

  /** The ids of the processes that are running, this one included. Work that any other owns can be taken over. */
  async liveProcesses(): Promise<string[]> {
    return (await this.#store.db.selectFrom("processes").select("id").execute()).map((row) => row.id);
  }

  /** Reports this process alive, and closes the calls of dead ones. A death is announced as `process`. */
  async heartbeat(): Promise<void> {
    for (const [call, { step, close }] of this.#unrecorded) {
      // A commit that was reported as failed may have landed, if the connection was lost at the last moment.
      await this.#committer.commit(async (tx) => (await isOpen(tx, call)) && step(tx));
      this.#unrecorded.delete(call);
      close();
    }
    const openFrom = this.#open.values().reduce((a, b) => Math.min(a, b), this.#committer.head.size);
    if (openFrom === this.#reported && !this.#store.shared && this.#committer.workingSince !== undefined) return;
    await this.#committer.commit(async (tx) => {
      const self = { host: this.#host, pid: process.pid, seen_at: tx.now, open_from: openFrom };
      await tx.db
        .insertInto("processes")
        .values({ id: this.processId, ...self })
        .onConflict((conflict) => conflict.column("id").doUpdateSet(self))
        .execute();
      const others = await tx.db.selectFrom("processes").selectAll().where("id", "!=", this.processId).execute();
      for (const other of others) if (this.#isDead(other, tx.now)) await bury(tx, other);
    });
    this.#reported = openFrom;
  }

  async leave(): Promise<void> {
    await this.heartbeat();
    await this.#committer.commit((tx) => bury(tx, { id: this.processId, open_from: this.#reported }));
  }

  #isDead({ host, pid, seen_at }: Tables["processes"], now: number): boolean {
    // Silence while the store was away is nobody's fault. A copied store marks its processes as never seen.
    const heardUntil = seen_at && Math.max(seen_at, this.#committer.workingSince ?? now);
    return !this.#store.shared || heardUntil < now - SILENCE_MS || (host === this.#host && !isAlive(pid));
  }
}

async function isOpen({ db }: Tx, call: string): Promise<boolean> {
  const entries = await db.selectFrom("log").select(["idx", "outcome"]).where("call", "=", call).execute();
  return entries.sort((a, b) => a.idx - b.idx).at(-1)?.outcome === "started";
}

/** The `started` entries, from this index on, that have no outcome yet: all, or those of some actions. */
export async function openCalls(db: Db, from: number, actions?: readonly string[]): Promise<Entry[]> {
  const unfinished = await db
    .selectFrom("log as started")
    .select("body")
    .where("idx", ">=", from)
    .where("outcome", "=", "started")
    .$if(actions !== undefined, (query) => query.where("action", "in", actions ?? []))
    .where(({ not, exists, selectFrom }) =>
      not(
        exists(
          selectFrom("log")
            .select("idx")
            .whereRef("log.call", "=", "started.call")
            .whereRef("log.idx", ">", "started.idx"),
        ),
      ),
    )
    .execute();
  return unfinished.map((row) => JSON.parse(row.body) as Entry);
}

async function bury(tx: Tx, dead: { id: string; open_from: number }): Promise<void> {
  for (const entry of await openCalls(tx.db, dead.open_from)) {
    if (entry.process !== dead.id) continue;
    tx.append({ ...entry, id: callOf(entry.id), outcome: "unknown", code: "outcome_unknown", process: undefined });
  }
  await tx.db.deleteFrom("processes").where("id", "=", dead.id).execute();
  tx.announce("process", dead.id);
}
