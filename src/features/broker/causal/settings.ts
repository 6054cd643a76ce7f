import { z } from "zod";
import { named, type Path, type Validation } from "../../../kernel/config/settings.ts";
import { messageOf } from "../../../protocols/problem.ts";
import { parseLabel } from "./label.ts";
import { causalOrder, variablesOf } from "./model.ts";

const variableName = z.string().regex(/^[A-Za-z]\w{0,63}$/, "A variable has letters, digits and _");
export const variableValues = z.record(variableName, z.number());

const equation = z.strictObject({
  target: variableName,
  parents: z.array(variableName).min(1),
  functionType: z.enum(["linear", "threshold", "multiplicative"]).default("linear"),
  coefficients: z.array(z.number()).optional().describe("One for each parent: weights, or exponents. 1 by default."),
  intercept: z.number().optional(),
  threshold: z.number().default(0),
});

const model = z.strictObject({
  baseline: variableValues.default({}).describe("Values to start from until one is observed."),
  equations: z.array(equation).default([]),
  confidence: z.number().min(0).max(1).optional(),
});

const constraint = z.strictObject({
  variable: variableName,
  operator: z.enum(["<", "<=", ">", ">=", "==", "!="]),
  threshold: z.number(),
  unit: z.string().optional(),
  enforcementLevel: z.enum(["strict", "advisory", "audit-only"]).default("strict"),
});

const intervention = z.strictObject({
  model: z.string(),
  label: z.string().max(1000),
  constraints: z.array(constraint).default([]),
  rollback: z
    .strictObject({ action: z.string(), input: z.record(z.string(), z.unknown()).default({}) })
    .optional()
    .describe("The compensating call. A value $input.NAME or $baseline.NAME is taken from the original."),
});

export const causalSchema = z
  .strictObject({
    models: named(model),
    interventions: z.record(z.string(), intervention).default({}).describe("By action name."),
  })
  .prefault({});

export type Model = z.output<typeof model>;
export type Constraint = z.output<typeof constraint>;
export type Intervention = z.output<typeof intervention>;

function validateModel(given: Model, path: Path, validation: Validation): void {
  const targets = given.equations.map(({ target }) => target);
  for (const [at, { target, parents, coefficients }] of given.equations.entries()) {
    const place = [...path, "equations", at];
    if (coefficients && coefficients.length !== parents.length)
      validation.problem(place, "Give one coefficient for each parent.");
    if (targets.indexOf(target) !== at) validation.problem(place, `${target} has two equations.`);
  }
  if (causalOrder(given).length < targets.length)
    validation.problem([...path, "equations"], "The equations form a cycle.");
}

function validateIntervention(
  { label, constraints }: Intervention,
  of: Model,
  path: Path,
  validation: Validation,
): void {
  const variables = variablesOf(of);
  for (const [at, { variable }] of constraints.entries())
    validation.known([...path, "constraints", at], "variable", variable, variables);
  try {
    const { assignments, reads } = parseLabel(label);
    for (const name of [...assignments.keys(), ...reads.filter((read) => !read.startsWith("input."))])
      validation.known([...path, "label"], "variable", name, variables);
  } catch (error) {
    validation.problem([...path, "label"], messageOf(error));
  }
}

export function validateCausal({ models, interventions }: z.output<typeof causalSchema>, validation: Validation): void {
  for (const [name, each] of Object.entries(models)) validateModel(each, ["causal", "models", name], validation);
  for (const [action, each] of Object.entries(interventions)) {
    const path = ["causal", "interventions", action];
    validation.known([...path, "model"], "model", each.model, Object.keys(models));
    if (Object.hasOwn(models, each.model)) validateIntervention(each, models[each.model] as Model, path, validation);
  }
}
