import type { Config } from "../../../kernel/config/load.ts";
import type { Kernel } from "../../../kernel/feature.ts";
import type { Check, Verdict } from "../../../kernel/gate/checks.ts";
import type { Entry } from "../../../kernel/log/entry.ts";
import { valueAt } from "../../../protocols/json.ts";
import { settingsOf } from "../settings.ts";
import { baselineStake, observedValues } from "./baselines.ts";
import { parseLabel } from "./label.ts";
import { describeConstraint, predict, type Values, violates } from "./model.ts";
import type { Constraint, Intervention, Model } from "./settings.ts";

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

const isStrict = ({ enforcementLevel }: Constraint): boolean => enforcementLevel === "strict";

/** Predicts each intervention at the gate. */
export const outcomeCheck = (kernel: Kernel): Check => ({
  name: "outcome",
  appliesTo: ({ name }, config) => interventionOn(config, name) !== undefined,
  async decide({ caller, action, input }) {
    const intervention = interventionOn(caller.config, action.name);
    if (!intervention) return [];
    const { model, label, equations, constraints } = intervention;
    const observed = await observedValues(kernel.store.db, model);
    const baseline: Values = { ...equations.baseline, ...observed };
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
        return isStrict(constraint)
          ? {
              decision: "deny",
              rule: `outcome:${variable}`,
              code: "outcome_constraint",
              message,
              details: { predicted },
            }
          : { decision: "note", rule: `outcome:${variable}:${level}`, message };
      });
    const alone = Object.values(settingsOf(caller.config).causal.interventions).some(
      (each) => each.model === model && each.constraints.some(isStrict),
    );
    const stake = baselineStake({ model, observed, fixed, alone, process: kernel.recovery.processId });
    return [{ decision: "note", rule: `causal:${model}`, message: label, details: { causal }, stake }, ...violations];
  },
});
