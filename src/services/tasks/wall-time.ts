import { type Account, type Hold, reserve, settle } from "../../kernel/budget.ts";
import type { Kernel } from "../../kernel/feature.ts";

const SLICE_MS = 1000;

/** Buys a run's wall time a second ahead, so that runs which share a cap cannot pass it. Gives the function that ends this. */
export async function meterWallTime(
  kernel: Kernel,
  accounts: readonly Account[],
  exhausted: (error: unknown) => void,
): Promise<() => Promise<void>> {
  const buy = (): Promise<Hold> =>
    kernel.commit((tx) => reserve(tx.db, accounts, { seconds: SLICE_MS / 1000 }, tx.now));
  let latest: Promise<Hold | undefined> = Promise.resolve(await buy());
  let since = performance.now();
  const timer = setInterval(() => {
    since = performance.now();
    latest = buy().catch((error: unknown) => void exhausted(error));
  }, SLICE_MS);
  return async () => {
    clearInterval(timer);
    const [seconds, hold] = [Math.min(performance.now() - since, SLICE_MS) / 1000, await latest];
    if (hold) await kernel.commit((tx) => settle(tx.db, hold, { seconds }));
  };
}

export const capsWallTime = ({ budget }: Account): boolean =>
  Object.keys(budget).some((name) => name.startsWith("seconds"));
