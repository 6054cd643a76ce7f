import { z } from "zod";
import { type Call, defineAction } from "../../../kernel/action.ts";
import { unknownName } from "../../../kernel/config/document.ts";
import type { Kernel } from "../../../kernel/feature.ts";
import type { Entry } from "../../../kernel/log/entry.ts";
import { urnOf } from "../../../protocols/acg.ts";
import { isObject, valueAt } from "../../../protocols/json.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { BROKER, confidence, instant, reference, text } from "../behaviours/common.ts";
import { invoke } from "../behaviours/invoke.ts";
import { insertRecord, keep, recordsAbout } from "../records.ts";
import { settingsOf } from "../settings.ts";
import type { Traces } from "../traces.ts";
import { setBaselines } from "./baselines.ts";
import { interventionOn, predictionOf } from "./evaluator.ts";
import { counterfactual, describeConstraint, type Values, variablesOf, violates } from "./model.ts";
import { type Model, variableValues } from "./settings.ts";

function modelNamed({ caller }: Call, name: string, values: Values): Model {
  const { models } = settingsOf(caller.config).causal;
  const model = Object.hasOwn(models, name) ? models[name] : undefined;
  if (!model) throw new AmbitError("not_found", unknownName("model", name, Object.keys(models)));
  const stray = Object.keys(values).find((variable) => !variablesOf(model).includes(variable));
  if (stray) throw new AmbitError("invalid_input", unknownName("variable", stray, variablesOf(model)));
  return model;
}

async function succeeded(traces: Traces, call: Call, ref: string): Promise<Entry> {
  const entry = await traces.entry(call.caller, ref);
  // A retry that was answered with a stored result is the same call, and must not be undone a second time.
  if (typeof entry.detail?.replayOf === "string") return succeeded(traces, call, entry.detail.replayOf);
  if (entry.outcome !== "succeeded")
    throw new AmbitError("conflict", `That call did not take effect: it is ${entry.outcome}.`);
  return entry;
}

function filled(template: unknown, original: { input: unknown; baseline: Values }): unknown {
  if (Array.isArray(template)) return template.map((each) => filled(each, original));
  if (isObject(template))
    return Object.fromEntries(Object.entries(template).map(([key, each]) => [key, filled(each, original)]));
  if (typeof template !== "string" || !/^\$(input|baseline)\./.test(template)) return template;
  const value = valueAt(original, template.slice(1).split("."));
  if (value === undefined)
    throw new AmbitError("conflict", `The rollback needs ${template}, which the trace does not have.`);
  return value;
}

/** A record with a fixed id claims the rollback before it runs, so that it runs once even across a crash. */
async function rollBack(kernel: Kernel, traces: Traces, call: Call, entry: Entry, reason: string) {
  const [rollback, prediction] = [interventionOn(call.caller.config, entry.action)?.rollback, predictionOf(entry)];
  if (!rollback || !prediction)
    throw new AmbitError("irreversible", `No compensating action is declared for ${entry.action}.`);
  const [original] = await traces.parameters(call, [entry]);
  const input = filled(rollback.input, { input: original, baseline: prediction.baseline });
  const id = `rollback-${entry.id}`;
  await call.commit(async (tx) => {
    if (await tx.db.selectFrom("broker_records").select("id").where("id", "=", id).executeTakeFirst())
      throw new AmbitError("conflict", "That call has been rolled back, or a rollback of it has begun.");
    const { name: agent, taint } = call.caller;
    await insertRecord(tx, {
      id,
      kind: "RollbackAction",
      agent,
      taint,
      ref: entry.id,
      content: { reason, traceId: urnOf(call.id) },
    });
  });
  const release = (): Promise<unknown> =>
    call.commit(({ db }) => db.deleteFrom("broker_records").where("id", "=", id).execute());
  const outcome = await invoke(kernel, call, rollback.action, input).catch(async (error: unknown) => {
    if (error instanceof AmbitError && error.code !== "outcome_unknown") await release();
    throw error;
  });
  const restored = Object.entries(prediction.baseline).filter(([name]) => Object.hasOwn(prediction.fixed, name));
  await (outcome.success
    ? call.commit((tx) => setBaselines(tx, prediction.model, Object.fromEntries(restored), tx.now))
    : release());
  return outcome;
}

export const causalActions = (kernel: Kernel, traces: Traces) => [
  defineAction({
    ...BROKER,
    name: "record_baseline",
    actionType: "Report",
    description: "Record the observed values of a causal model's variables. Predictions start from them.",
    input: z.object({ model: reference, values: variableValues }),
    run({ model, values }, call) {
      modelNamed(call, model, values);
      return call.commit((tx) => setBaselines(tx, model, values, tx.now).then(() => ({ model, values })));
    },
  }),
  defineAction({
    ...BROKER,
    name: "report_outcome",
    actionType: "ReportOutcome",
    description:
      "Report what was observed after a call, by its trace id. The reply lists the constraints that this breaks.",
    input: z.object({
      interventionRef: reference,
      outcomeVariables: variableValues,
      observedAt: instant,
      causalModelRef: reference.optional(),
      confidence: confidence.optional(),
    }),
    async run(content, call) {
      const { interventionRef, outcomeVariables: observed } = content;
      const entry = await succeeded(traces, call, interventionRef);
      const intervention = interventionOn(call.caller.config, entry.action);
      const broken = intervention?.constraints.filter(
        (each) => Object.hasOwn(observed, each.variable) && violates(each, observed),
      );
      const more = {
        violations: broken?.map(describeConstraint) ?? [],
        predictedOutcomes: predictionOf(entry)?.predicted,
        reversible: Boolean(intervention?.rollback),
      };
      return keep(call, { kind: "ReportOutcome", ref: entry.id, content }, more);
    },
  }),
  defineAction({
    ...BROKER,
    name: "rollback_action",
    actionType: "RollbackAction",
    effect: "act",
    description: "Undo one of your calls, by making the compensating call that the operator declared for it.",
    input: z.object({
      traceId: reference,
      rollbackReason: text,
      originalActionRef: reference.optional(),
      cascadeRollback: z.literal(false, "Roll back each call by its own trace, latest first").optional(),
      preserveTrace: z.literal(true).optional(),
    }),
    failed: ({ success }: { success: boolean }) => !success,
    async run({ traceId, rollbackReason }, call) {
      const entry = await succeeded(traces, call, traceId);
      if (call.caller.kind !== "person" && entry.agent !== call.caller.name)
        throw new AmbitError("forbidden", "Only your own calls can be rolled back.");
      return rollBack(kernel, traces, call, entry, rollbackReason);
    },
  }),
  defineAction({
    ...BROKER,
    name: "counterfactual",
    actionType: "Analyze",
    effect: "read",
    description: "Ask what would have come of a traced intervention, had it set other values.",
    input: z.object({
      traceId: reference,
      interventions: variableValues.describe(
        "In place of the real ones. Empty asks what doing nothing would have given.",
      ),
      actualOutcomes: variableValues.optional().describe("By default those last reported, and else the prediction."),
    }),
    async run({ traceId, interventions, actualOutcomes }, call) {
      const entry = await succeeded(traces, call, traceId);
      const prediction = predictionOf(entry);
      if (!prediction) throw new AmbitError("not_found", "That call was not an intervention.");
      const model = modelNamed(call, prediction.model, interventions);
      const report = (await recordsAbout(kernel.store.db, call, entry.id)).findLast(
        ({ kind }) => kind === "ReportOutcome",
      );
      const observed = actualOutcomes ?? (report?.content.outcomeVariables as Values | undefined) ?? {};
      const [actual, predictedOutcomes] = [prediction.fixed, interventions].map((fixed) =>
        counterfactual(model, prediction.baseline, prediction.fixed, observed, fixed),
      ) as [Values, Values];
      const effects = Object.entries(predictedOutcomes).map(([name, value]) => [name, value - Number(actual[name])]);
      return {
        predictedOutcomes,
        actualOutcomes: actual,
        causalEffect: Object.fromEntries(effects) as Values,
        confidence: model.confidence,
      };
    },
  }),
];
