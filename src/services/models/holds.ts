import type { Kernel } from "../../kernel/feature.ts";
import type { Entry } from "../../kernel/log/entry.ts";
import { openCalls } from "../../kernel/log/recovery.ts";

/** The account of the node's own model limits. */
export const NODE_ACCOUNT = "models";

/** Whether an entry is the outcome of a call that ran, and so had a reservation. */
const endsCall = ({ ms, outcome }: Entry): boolean => ms !== undefined || outcome === "unknown";

/**
 * The model calls, on any replica, that hold part of a budget which has refused a request. A call reserves in the
 * commit of its `started` entry and settles in that of its outcome, so the log tells, and no other call pays for it.
 */
export class Holds {
  readonly #kernel: Kernel;
  readonly #actions: readonly string[];
  readonly #rule: string;
  #unread: number;

  /** `rule` is the refusal's, and `since` is the log's size at some time before it. */
  constructor(kernel: Kernel, actions: readonly string[], rule: string, since: number) {
    [this.#kernel, this.#actions, this.#rule, this.#unread] = [kernel, actions, rule, since];
  }

  /** Ask this before `anySettled`, so that one of the two sees a call which ends in between. */
  async anyOpen(): Promise<boolean> {
    const { db } = this.#kernel.store;
    const processes = await db.selectFrom("processes").select("open_from").execute();
    const from = Math.min(this.#unread, ...processes.map(({ open_from }) => open_from));
    return this.#anyCounts(await openCalls(db, from, this.#actions));
  }

  /** Since the refusal, or since this was last asked. */
  async anySettled(): Promise<boolean> {
    const rows = await this.#kernel.store.db
      .selectFrom("log")
      .select("body")
      .where("action", "in", this.#actions)
      .where("idx", ">=", this.#unread)
      .execute();
    const entries = rows.map(({ body }) => JSON.parse(body) as Entry);
    for (const { index } of entries) this.#unread = Math.max(this.#unread, index + 1);
    return this.#anyCounts(entries.filter(endsCall));
  }

  async #anyCounts(calls: readonly Entry[]): Promise<boolean> {
    const refusedBy = (id: string): boolean => this.#rule.startsWith(`budget:${id}:`);
    for (const credential of new Set(calls.flatMap((call) => call.credential ?? []))) {
      if (refusedBy(NODE_ACCOUNT)) return true;
      try {
        const { accounts } = await this.#kernel.identity.authenticate({ credential });
        if (accounts.some(({ id }) => refusedBy(id))) return true;
      } catch {
        // Its run has ended, and may have shared the budget.
        return true;
      }
    }
    return false;
  }
}
