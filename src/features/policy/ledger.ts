import { type Account, type LimitName, limitsOf, micros, slotOf, type Usage } from "../../kernel/budget.ts";
import type { Entry } from "../../kernel/log/entry.ts";

/** Spend as it was, summed again from the log, since the store keeps only what counts now. Feed it in log order. */
export class Ledger {
  /** By account and limit: the millionths spent, by when they leave the window. */
  readonly #spent = new Map<string, Map<number, number>>();

  add({ cost, ms = 0, at }: Entry, accounts: readonly Account[]): void {
    if (!cost) return;
    const spent = { seconds: ms / 1000, ...cost };
    for (const account of accounts) {
      for (const [name] of limitsOf(account)) {
        const [slots, { meter, until }] = [this.#slots(account, name), slotOf(name, Date.parse(at))];
        slots.set(until, (slots.get(until) ?? 0) + micros(spent[meter]));
      }
    }
  }

  usage(accounts: readonly Account[], now: number): Usage[] {
    return accounts.flatMap((account) =>
      limitsOf(account).map(([name, limit]) => {
        const slots = this.#slots(account, name);
        let used = 0;
        for (const [until, amount] of slots) {
          if (until > now) used += amount;
          else slots.delete(until);
        }
        return { account: account.id, name, limit, used: used / 1e6 };
      }),
    );
  }

  #slots({ id }: Account, name: LimitName): Map<number, number> {
    const key = `${id} ${name}`;
    const slots = this.#spent.get(key) ?? new Map<number, number>();
    this.#spent.set(key, slots);
    return slots;
  }
}
