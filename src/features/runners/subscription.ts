/** On a subscription the node sees no request, so it charges what the client reports, and ends the run at a cap. */
import { z } from "zod";
import { defineAction } from "../../kernel/action.ts";
import { type Account, reserve } from "../../kernel/budget.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { unwrap } from "../../kernel/gate/request.ts";
import { MODEL_ACTION } from "../../services/models/actions.ts";
import type { Meter } from "../../services/models/meter.ts";
import type { Spend } from "../../services/models/prices.ts";
import type { Run } from "../../services/tasks/index.ts";

const amount = z.number().min(0).max(1e9);

export const usageAction = (meter: Meter) =>
  defineAction({
    ...MODEL_ACTION,
    effect: "record",
    name: "model_usage",
    description: "Charge your budgets for what a coding client on a subscription has used, at list prices.",
    input: z.object({ tokens: amount, usd: amount.optional() }),
    // It is already spent, so it is charged even where there is no room for it.
    cost: () => ({}),
    accounts: () => [meter.account(), meter.rateAccount()],
    run: (spend, call) => call.settle(spend),
  });

export class SubscriptionMeter {
  readonly #kernel: Kernel;
  readonly #meter: Meter;
  readonly #run: Run;
  readonly #credential: string;
  #charged = { tokens: 0, usd: 0 };
  #charging: Promise<unknown> = Promise.resolve();
  #finishing = false;

  private constructor(kernel: Kernel, meter: Meter, run: Run, credential: string) {
    [this.#kernel, this.#meter, this.#run, this.#credential] = [kernel, meter, run, credential];
  }

  /** Throws `budget_exceeded` unless every budget has room. */
  static async open(kernel: Kernel, meter: Meter, run: Run, credential: string): Promise<SubscriptionMeter> {
    const opened = new SubscriptionMeter(kernel, meter, run, credential);
    await opened.#requireRoom([meter.rateAccount()]);
    return opened;
  }

  /** Takes the run's total so far. */
  report(total: Spend): void {
    const tokens = Math.max(total.tokens - this.#charged.tokens, 0);
    const usd = Math.max((total.usd ?? 0) - this.#charged.usd, 0);
    if (tokens === 0 && usd < 1e-6) return;
    this.#charged = { tokens: this.#charged.tokens + tokens, usd: this.#charged.usd + usd };
    const charge = async (): Promise<void> => {
      const as = { credential: this.#credential };
      const request = { as, action: "model_usage", input: { tokens, usd }, via: "job", parent: this.#run.trace };
      unwrap(await this.#kernel.gate.call(request));
      // Starting again costs more tokens than going on, so the rate ends a run only where no dollar cap can.
      await this.#requireRoom(total.usd === undefined ? [this.#meter.rateAccount()] : []);
    };
    this.#charging = this.#charging.then(charge).catch((error: unknown) => this.#finishing || this.#run.stop(error));
  }

  /** The client has given its answer. Ending it now would save nothing, and lose the answer. */
  finishing(): void {
    this.#finishing = true;
  }

  async close(total: Spend): Promise<void> {
    this.finishing();
    this.report(total);
    await this.#charging;
  }

  async #requireRoom(more: readonly Account[]): Promise<void> {
    const { accounts } = await this.#kernel.identity.authenticate({ credential: this.#credential });
    const all = [...accounts, this.#meter.account(), ...more];
    await this.#kernel.commit((tx) => reserve(tx.db, all, { tokens: 0, usd: 0 }, tx.now));
  }
}
