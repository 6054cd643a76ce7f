/** Structural causal models. Everything here is arithmetic: no language model predicts anything. */
import type { Constraint, Model } from "./settings.ts";

export type Values = Readonly<Record<string, number>>;
type Equation = Model["equations"][number];

export const variablesOf = ({ baseline, equations }: Model): string[] => [
  ...new Set([...Object.keys(baseline), ...equations.flatMap(({ target, parents }) => [...parents, target])]),
];

/** Parents first. Equations on a cycle are left out. */
export function causalOrder({ equations }: Model): Equation[] {
  const ordered: Equation[] = [];
  for (let waiting = equations; ; ) {
    const unsolved = new Set(waiting.map(({ target }) => target));
    const ready = waiting.filter(({ parents }) => !parents.some((parent) => unsolved.has(parent)));
    if (ready.length === 0) return ordered;
    ordered.push(...ready);
    waiting = waiting.filter((equation) => !ready.includes(equation));
  }
}

function solve({ parents, functionType, coefficients, intercept, threshold }: Equation, values: Values): number {
  const terms = parents.map((parent, at) => [Number(values[parent]), coefficients?.[at] ?? 1] as const);
  if (functionType === "multiplicative")
    return terms.reduce((product, [value, power]) => product * value ** power, intercept ?? 1);
  const sum = terms.reduce((total, [value, weight]) => total + value * weight, intercept ?? 0);
  return functionType === "linear" || Number.isNaN(sum) ? sum : Number(sum >= threshold);
}

/** An intervention fixes its variable and suppresses that variable's equation. What cannot be computed is left out. */
export function predict(model: Model, baseline: Values, fixed: Values, noise: Values = {}): Values {
  const values = { ...baseline, ...fixed };
  for (const equation of causalOrder(model)) {
    const { target } = equation;
    if (!Object.hasOwn(fixed, target)) values[target] = solve(equation, values) + (noise[target] ?? 0);
  }
  return Object.fromEntries(Object.entries(values).filter(([, value]) => Number.isFinite(value)));
}

/** Pearl's three steps: what the equations missed in the real outcome is kept as noise, and the intervention is replaced. */
export function counterfactual(
  model: Model,
  baseline: Values,
  done: Values,
  observed: Values,
  instead: Values,
): Values {
  const actual = { ...baseline, ...done, ...observed };
  const noise: Record<string, number> = {};
  for (const equation of causalOrder(model)) {
    const { target } = equation;
    if (Object.hasOwn(done, target)) continue;
    const expected = solve(equation, actual);
    actual[target] = observed[target] ?? expected;
    noise[target] = equation.functionType === "threshold" ? 0 : actual[target] - expected;
  }
  const background = Object.entries(observed).filter(([name]) => !Object.hasOwn(done, name));
  return predict(model, { ...baseline, ...Object.fromEntries(background) }, instead, noise);
}

const COMPARE: Readonly<Record<Constraint["operator"], (a: number, b: number) => boolean>> = {
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
  "==": (a, b) => a === b,
  "!=": (a, b) => a !== b,
};

/** A variable with no value violates its constraint. */
export function violates({ variable, operator, threshold }: Constraint, values: Values): boolean {
  const value = values[variable];
  return typeof value !== "number" || !COMPARE[operator](value, threshold);
}

export const describeConstraint = ({ variable, operator, threshold, unit }: Constraint): string =>
  `${variable} ${operator} ${threshold}${unit ? ` ${unit}` : ""}`;
