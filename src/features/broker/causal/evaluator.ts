import type { Config } from "../../../kernel/config/load.ts";
import type { Kernel } from "../../../kernel/feature.ts";
import type { Check, Proposal, Verdict } from "../../../kernel/gate/checks.ts";
import type { Tx } from "../../../kernel/log/committer.ts";
import { callOf, type Entry } from "../../../kernel/log/entry.ts";
import { valueAt } from "../../../protocols/json.ts";
import { settingsOf } from "../settings.ts";
import { parseLabel } from "./label.ts";
import { describeConstraint, predict, type Values, violates } from "./model.ts";
import type { Intervention, Model } from "./settings.ts";

/** What the log entry of an intervention holds under `detail.causal`. */
export interface Prediction {
  readonly model: string;
  readonly label: string;
  readonly baseline: Values;
  readonly fixed: Values;
  readonly predicted: Values;
  readonly confidence?: number;
}

export const modelRef = (name: string): string => `urn:ambit:causal-model:${encodeURIComponent(name)}`;
export const predictionOf = (entry: Entry): Prediction | undefined => entry.detail?.causal as Prediction | undefined;

export function interventionOn(config: Config, action: string): (Intervention & { equations: Model }) | undefined {
  const { models, interventions } = settingsOf(config).causal;
  const found = Object.hasOwn(interventions, action) ? interventions[action] : undefined;
  return found && { ...found, equations: models[found.model] as Model };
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

/** Predicts each intervention at the gate, and moves the baseline once it has succeeded. */
export class Evaluator {
  readonly #kernel: Kernel;
  /** The model of each intervention that has started here and not ended, by its call. */
  readonly #running = new Map<string, string>();
  #moving: Promise<unknown> | undefined;

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
  }

  readonly check: Check = {
    name: "outcome",
    appliesTo: ({ name }, config) => interventionOn(config, name) !== undefined,
    decide: (proposal) => this.#decide(proposal),
  };

  /** Hears of each entry that this process commits. */
  ended(entry: Entry): void {
    const prediction = predictionOf(entry);
    if (!prediction) return;
    if (entry.outcome === "started") this.#running.set(callOf(entry.id), prediction.model);
    else this.#running.delete(callOf(entry.id));
    if (entry.outcome !== "succeeded" || entry.code === "replayed") return;
    this.#moving = this.#kernel
      .commit((tx) => setBaselines(tx, prediction.model, prediction.fixed, tx.now))
      .catch((err: unknown) => this.#kernel.logger.error({ err }, "A baseline could not be moved"));
  }

  async observations(model: string): Promise<{ variable: string; value: number; at: number }[]> {
    await this.#moving;
    return this.#kernel.store.db
      .selectFrom("causal_baselines")
      .select(["variable", "value", "at"])
      .where("model", "=", model)
      .execute();
  }

  async #decide({ caller, action, input }: Proposal): Promise<Verdict[]> {
    const intervention = interventionOn(caller.config, action.name);
    if (!intervention) return [];
    const { model, label, equations, constraints } = intervention;
    const binds = constraints.some(({ enforcementLevel }) => enforcementLevel === "strict");
    if (binds && [...this.#running.values()].includes(model)) {
      const message = `Another call is changing ${model}, so this one cannot be predicted. Repeat it once that has ended.`;
      return [{ decision: "deny", rule: `causal:${model}`, code: "intervention_running", message }];
    }
    const observed = (await this.observations(model)).map(({ variable, value }) => [variable, value]);
    const baseline: Values = { ...equations.baseline, ...Object.fromEntries(observed) };
    const lookup = (name: string): number => {
      const value = name.startsWith("input.") ? valueAt({ input }, name.split(".")) : baseline[name];
      return typeof value === "number" || typeof value === "boolean" ? Number(value) : Number.NaN;
    };
    const wanted = Object.fromEntries([...parseLabel(label).assignments].map(([name, value]) => [name, value(lookup)]));
    const predicted = predict(equations, baseline, wanted);
    const fixed = Object.fromEntries(Object.entries(wanted).filter(([, value]) => Number.isFinite(value)));
    const causal: Prediction = { model, label, baseline, fixed, predicted, confidence: equations.confidence };
    const violations = constraints
      .filter((constraint) => violates(constraint, predicted))
      .map((constraint): Verdict => {
        const { variable, enforcementLevel: level } = constraint;
        const message = `Outcome constraints not satisfied: ${describeConstraint(constraint)}, and the prediction is ${predicted[variable] ?? "unknown"}.`;
        return level === "strict"
          ? {
              decision: "deny",
              rule: `outcome:${variable}`,
              code: "outcome_constraint",
              message,
              details: { predicted },
            }
          : { decision: "note", rule: `outcome:${variable}:${level}`, message };
      });
    return [{ decision: "note", rule: `causal:${model}`, message: label, details: { causal } }, ...violations];
  }
}
