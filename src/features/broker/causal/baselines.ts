import { isDeepStrictEqual } from "node:util";
import { denial, type Stake } from "../../../kernel/gate/checks.ts";
import { Overtaken, type Tx } from "../../../kernel/log/committer.ts";
import type { Db } from "../../../platform/store/store.ts";
import type { Values } from "./model.ts";

export const observations = (db: Db, model: string): Promise<{ variable: string; value: number; at: number }[]> =>
  db.selectFrom("causal_baselines").select(["variable", "value", "at"]).where("model", "=", model).execute();

export async function observedValues(db: Db, model: string): Promise<Values> {
  return Object.fromEntries((await observations(db, model)).map(({ variable, value }) => [variable, value]));
}

export async function setBaselines({ db, announce }: Tx, model: string, values: Values, at: number): Promise<void> {
  for (const [variable, value] of Object.entries(values)) {
    await db
      .insertInto("causal_baselines")
      .values({ model, variable, value, at })
      .onConflict((conflict) => conflict.columns(["model", "variable"]).doUpdateSet({ value, at }))
      .execute();
  }
  announce("baselines");
}

interface Move {
  readonly model: string;
  /** What the prediction started from. */
  readonly observed: Values;
  readonly fixed: Values;
  /** Whether a strict constraint relies on this model's baseline. */
  readonly alone: boolean;
  readonly process: string;
}

async function refuseIfRunning({ db }: Tx, model: string): Promise<void> {
  await db.deleteFrom("causal_runs").where("process", "not in", db.selectFrom("processes").select("id")).execute();
  if (!(await db.selectFrom("causal_runs").select("call").where("model", "=", model).executeTakeFirst())) return;
  const message = `Another call is changing ${model}, so this one cannot be predicted. Repeat it once that has ended.`;
  throw denial({ rule: `causal:${model}`, code: "intervention_running", message });
}

/** Starts a call only from the baseline that it was predicted from, and moves the baseline with its success. */
export const baselineStake = ({ model, observed, fixed, alone, process }: Move): Stake => ({
  async begin(tx, call) {
    if (alone) await refuseIfRunning(tx, model);
    if (!isDeepStrictEqual(await observedValues(tx.db, model), observed)) throw new Overtaken();
    await tx.db.insertInto("causal_runs").values({ call, model, process }).execute();
  },
  async end(tx, call, outcome) {
    await tx.db.deleteFrom("causal_runs").where("call", "=", call).execute();
    if (outcome === "succeeded") await setBaselines(tx, model, fixed, tx.now);
  },
});
