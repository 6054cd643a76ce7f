import { z } from "zod";
import type { Migrations } from "../platform/store/migrate.ts";
import { prepared } from "../platform/store/prepared.ts";
import type { Db } from "../platform/store/store.ts";
import { AmbitError } from "../protocols/problem.ts";

const METERS = ["calls", "tokens", "usd", "seconds", "runs"] as const;
const WINDOWS = { PerMinute: 60_000, PerHour: 3_600_000, PerDay: 86_400_000, "": Number.POSITIVE_INFINITY } as const;

export type Meter = (typeof METERS)[number];
export type Cost = Readonly<Partial<Record<Meter, number>>>;
/** `usdPerDay` is a sliding window; plain `usd` is a total for the account's life. */
export type LimitName = `${Meter}${keyof typeof WINDOWS}`;
export type Budget = Readonly<Partial<Record<LimitName, number>>>;

const LIMITS = Object.fromEntries(
  METERS.flatMap((meter) => Object.entries(WINDOWS).map(([suffix, window]) => [meter + suffix, { meter, window }])),
) as Record<LimitName, { meter: Meter; window: number }>;

/** A key that is left empty is a mistake, and must not mean no limit. */
const amount = z.number().min(0).max(9e9).exactOptional();

const amounts = <Key extends string>(
  keys: readonly Key[],
): z.ZodType<Partial<Record<Key, number>>, Partial<Record<Key, number>>> =>
  z.strictObject(Object.fromEntries(keys.map((key) => [key, amount]))) as never;

export const budgetSchema = amounts(Object.keys(LIMITS) as LimitName[]);
export const costSchema = amounts(METERS);

export interface Account {
  /** Such as `agent:coder` or `credential:ID`. */
  readonly id: string;
  readonly budget: Budget;
}

interface Slot {
  account: string;
  limit_name: LimitName;
  /** When this slot's spend leaves the window. */
  counts_until: number;
}

declare module "../platform/store/store.ts" {
  interface Tables {
    spend: Slot & { micros: number };
  }
}

export const budgetMigrations: Migrations = {
  "budget-1": (schema) =>
    schema.table("spend", { account: "text", limit_name: "text", counts_until: "bigint", micros: "bigint" }, [
      "account",
      "limit_name",
      "counts_until",
    ]),
};

/** What `reserve` took, for `settle`. Plain JSON, so it can be stored. */
export interface Hold {
  readonly slots: readonly Slot[];
  readonly cost: Cost;
}

/** Spend is summed in this many slots a window. A slot counts until all of it has left, so a cap errs on the safe side. */
const SLOTS = 60;
/** Whole millionths add up exactly. */
export const micros = (amount = 0): number => Math.round(amount * 1e6);

const slotsInWindow = prepared((db, args: { account: string; name: LimitName; now: number }) =>
  db
    .selectFrom("spend")
    .select(({ fn }) => [fn.sum<number | null>("micros").as("used"), fn.min<number>("counts_until").as("frees_at")])
    .where("account", "=", args.account)
    .where("limit_name", "=", args.name)
    .where("counts_until", ">", args.now),
);

const addSpend = prepared((db, { account, limit_name, counts_until, micros }: Slot & { micros: number }) =>
  db
    .insertInto("spend")
    .values({ account, limit_name, counts_until, micros })
    .onConflict((conflict) =>
      conflict
        .columns(["account", "limit_name", "counts_until"])
        .doUpdateSet((eb) => ({ micros: eb("spend.micros", "+", eb.ref("excluded.micros")) })),
    ),
);

export const limitsOf = (account: Account): [LimitName, number][] =>
  Object.entries(account.budget) as [LimitName, number][];

/** What a limit counts, and until when it counts what is spent now. */
export function slotOf(name: LimitName, now: number): { meter: Meter; total: boolean; until: number } {
  const { meter, window } = LIMITS[name];
  const [width, total] = [window / SLOTS, window === WINDOWS[""]];
  return { meter, total, until: total ? Number.MAX_SAFE_INTEGER : (Math.floor(now / width) + 1) * width + window };
}

/** Takes `cost` from every account, or throws `budget_exceeded` and takes nothing. Call it inside a commit step. */
export async function reserve(db: Db, accounts: readonly Account[], cost: Cost, now: number): Promise<Hold> {
  const slots: Slot[] = [];
  for (const account of accounts) {
    for (const [name, limit] of limitsOf(account)) {
      const { meter, total, until } = slotOf(name, now);
      const wanted = cost[meter];
      slots.push({ account: account.id, limit_name: name, counts_until: until });
      if (wanted === undefined) continue;
      const [spent] = await slotsInWindow(db, { account: account.id, name, now });
      // A cost of zero is one that is known only afterwards: it needs some room left.
      if ((spent?.used ?? 0) + Math.max(micros(wanted), 1) <= micros(limit)) continue;
      const retryAfterSeconds = total || !spent?.used ? undefined : Math.ceil((spent.frees_at - now) / 1000);
      const advice = retryAfterSeconds ? `Try again in ${retryAfterSeconds} s.` : "Ask the operator to raise it.";
      throw new AmbitError("budget_exceeded", `The budget ${name}: ${limit} of ${account.id} is used up. ${advice}`, {
        details: { rule: `budget:${account.id}:${name}`, retryAfterSeconds },
      });
    }
  }
  await settle(db, { slots, cost: {} }, cost);
  return { slots, cost };
}

/** Corrects a hold to the real cost. A hold that is never settled stays spent. */
export async function settle(db: Db, hold: Hold, actual: Cost): Promise<void> {
  for (const slot of hold.slots) {
    const { meter } = LIMITS[slot.limit_name];
    const difference = micros(actual[meter]) - micros(hold.cost[meter]);
    if (difference !== 0) await addSpend(db, { ...slot, micros: difference });
  }
}

export interface Usage {
  readonly account: string;
  readonly name: LimitName;
  readonly limit: number;
  readonly used: number;
}

export function usageOf(db: Db, accounts: readonly Account[], now: number): Promise<Usage[]> {
  const usage = async (account: string, name: LimitName, limit: number): Promise<Usage> => {
    const [spent] = await slotsInWindow(db, { account, name, now });
    return { account, name, limit, used: (spent?.used ?? 0) / 1e6 };
  };
  return Promise.all(accounts.flatMap((account) => limitsOf(account).map((limit) => usage(account.id, ...limit))));
}

export interface SpendHistory extends Usage {
  /** Absent for a total, which has no window. */
  readonly windowMs?: number;
  /** Oldest first. `ago` is the time since the slot ended, in milliseconds. */
  readonly slots: readonly { readonly ago: number; readonly amount: number }[];
}

export async function spendHistory(db: Db, accounts: readonly Account[], now: number): Promise<SpendHistory[]> {
  const withSlots = async (usage: Usage): Promise<SpendHistory> => {
    const { window } = LIMITS[usage.name];
    if (window === WINDOWS[""]) return { ...usage, slots: [] };
    const rows = await db
      .selectFrom("spend")
      .selectAll()
      .where("account", "=", usage.account)
      .where("limit_name", "=", usage.name)
      .where("counts_until", ">", now)
      .orderBy("counts_until")
      .execute();
    const slots = rows.map((row) => ({ ago: Math.max(0, now + window - row.counts_until), amount: row.micros / 1e6 }));
    return { ...usage, windowMs: window, slots };
  };
  return Promise.all((await usageOf(db, accounts, now)).map(withSlots));
}

export function pruneSpend(db: Db, now: number): Promise<unknown> {
  return db.deleteFrom("spend").where("counts_until", "<", now).execute();
}
