/** How affordances are really used. Traversals are counted in memory and added to daily rows, so history is never read. */
import type { Kernel } from "../../kernel/feature.ts";
import type { Tables } from "../../platform/store/store.ts";
import { urnOf } from "../../protocols/acg.ts";

type Row = Tables["usage_counts"];
type Distribution = ReadonlyMap<string, number>;

export interface UsageSemantics {
  readonly stability: number;
  readonly drift: number;
  readonly polysemy: number;
  readonly evidenceWindow: string;
  readonly samples: number;
  readonly lastObservedAt?: string;
  readonly usageExamples?: readonly string[];
}

const DAY_MS = 86_400_000;
const STALE_MS = 60_000;
const WINDOW_DAYS = 30;
const RECENT_DAYS = 7;
const UNUSED: UsageSemantics = { stability: 0, drift: 0, polysemy: 0, evidenceWindow: `P${WINDOW_DAYS}D`, samples: 0 };

const sum = (values: Iterable<number>): number => [...values].reduce((a, b) => a + b, 0);
const usesIn = (rows: readonly Row[]): number => sum(rows.map(({ uses }) => uses));
const entropy = (shares: Iterable<number>): number => sum([...shares].map((p) => (p > 0 ? -p * Math.log2(p) : 0)));
const rounded = (value: number): number => Math.round(Math.abs(value) * 1000) / 1000;

function grouped<Key>(rows: readonly Row[], keyOf: (row: Row) => Key): Map<Key, Row[]> {
  const groups = new Map<Key, Row[]>();
  for (const row of rows) groups.get(keyOf(row))?.push(row) ?? groups.set(keyOf(row), [row]);
  return groups;
}

function distribution(rows: readonly Row[]): Distribution {
  const total = usesIn(rows);
  return new Map([...grouped(rows, ({ sense }) => sense)].map(([sense, some]) => [sense, usesIn(some) / total]));
}

/** The formulas are in docs/broker.md. */
function measure(rows: readonly Row[], today: number): UsageSemantics {
  const [all, samples] = [distribution(rows), usesIn(rows)];
  const shares = (some: readonly Row[]): number[] => {
    const part = distribution(some);
    return [...all.keys()].map((sense) => part.get(sense) ?? 0);
  };
  const overall = [...all.values()];
  const variation = (day: Row[]): number => sum(shares(day).map((p, at) => Math.abs(p - (overall[at] ?? 0)))) / 2;
  const periods = [...grouped(rows, ({ day }) => day > today - RECENT_DAYS).values()].map(shares);
  const [a = [], b = a] = periods;
  const latest = rows.toSorted((x, y) => y.last_at - x.last_at).slice(0, 5);
  return {
    ...UNUSED,
    samples,
    stability: rounded(
      1 - sum([...grouped(rows, ({ day }) => day).values()].map((day) => (variation(day) * usesIn(day)) / samples)),
    ),
    drift: rounded(entropy(a.map((p, at) => (p + (b[at] ?? 0)) / 2)) - (entropy(a) + entropy(b)) / 2),
    polysemy: rounded(1 - 2 ** -entropy(overall)),
    lastObservedAt: new Date(latest[0]?.last_at ?? 0).toISOString(),
    usageExamples: latest.map(({ example }) => urnOf(example)),
  };
}

export class Usage {
  /** Replaced when the figures are read again. */
  measured: ReadonlyMap<string, UsageSemantics> | undefined;
  readonly #kernel: Kernel;
  #loadedAt = 0;
  #pending = new Map<string, Row>();

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
  }

  of(action: string, version: string): UsageSemantics {
    return this.measured?.get(`${action} ${version}`) ?? UNUSED;
  }

  /** A sense is the names of the arguments that were given, and how the call ended. */
  count(action: string, version: string, sense: string, example: string): void {
    const now = this.#kernel.now();
    const day = Math.floor(now / DAY_MS);
    const key = `${day} ${action} ${version} ${sense}`;
    this.#pending.set(key, {
      day,
      action,
      version,
      sense,
      uses: (this.#pending.get(key)?.uses ?? 0) + 1,
      last_at: now,
      example,
    });
  }

  /** Writes what was counted, if anything was, and reads the figures again. */
  async flush(): Promise<void> {
    const rows = [...this.#pending.values()];
    // Days pass and other replicas count, so old figures are dropped for the next context to read again.
    if (this.#kernel.now() - this.#loadedAt > STALE_MS) this.measured = undefined;
    if (rows.length === 0) return;
    this.#pending = new Map();
    await this.#kernel.commit(async ({ db, now }) => {
      await db
        .deleteFrom("usage_counts")
        .where("day", "<=", Math.floor(now / DAY_MS) - WINDOW_DAYS)
        .execute();
      for (const row of rows) {
        const { uses, last_at, example } = row;
        await db
          .insertInto("usage_counts")
          .values(row)
          .onConflict((conflict) =>
            conflict
              .columns(["day", "action", "version", "sense"])
              .doUpdateSet((eb) => ({ uses: eb("usage_counts.uses", "+", uses), last_at, example })),
          )
          .execute();
      }
    });
    await this.load();
  }

  async load(): Promise<void> {
    this.#loadedAt = this.#kernel.now();
    const today = Math.floor(this.#loadedAt / DAY_MS);
    const rows = await this.#kernel.store.db
      .selectFrom("usage_counts")
      .selectAll()
      .where("day", ">", today - WINDOW_DAYS)
      .execute();
    this.measured = new Map(
      [...grouped(rows, ({ action, version }) => `${action} ${version}`)].map(([key, some]) => [
        key,
        measure(some, today),
      ]),
    );
  }
}
