import { expect, test } from "vitest";
import { onBothStores } from "../support/postgres.ts";
import { refusal } from "../support/project.ts";
import { EVERYONE, startBroker } from "./support.ts";

const model = {
  baseline: { replicas: 2, load: 100 },
  equations: [
    { target: "slow", parents: ["latency"], functionType: "threshold", threshold: 200 },
    {
      target: "latency",
      parents: ["load", "replicas"],
      functionType: "multiplicative",
      coefficients: [1, -1],
      intercept: 8,
    },
    { target: "cost", parents: ["replicas"], coefficients: [10] },
  ],
};
const scale = {
  model: "web",
  label: "do(replicas := replicas + input.by)",
  constraints: [
    { variable: "cost", operator: "<=", threshold: 60 },
    { variable: "latency", operator: "<", threshold: 150, enforcementLevel: "advisory" },
  ],
  rollback: { action: "reset", input: { replicas: "$baseline.replicas", undo: "$input.by" } },
};
const causal = { models: { web: model }, interventions: { scale } };

onBothStores("causal semantics", (storeEnv) => {
  test("predict, block, observe, ask what if, and roll back once", async () => {
    const { as, ran } = await startBroker({ causal }, { env: await storeEnv() });
    const executor = await as("executor");
    expect(
      (await executor.context()).affordances.find(({ id }) => id === "scale").causalSemantics.interventionLabel,
    ).toBe(scale.label);
    expect(await executor.traverse("scale", { by: 5 })).toMatchObject({
      code: "outcome_constraint",
      predicted: { cost: 70 },
    });
    expect((await executor.traverse("scale", { by: "many" })).error).toContain("unknown");
    const { trace } = await executor.traverse("scale", { by: 2 });
    expect(trace.causalEvaluation.predictedOutcomes).toEqual({
      replicas: 4,
      load: 100,
      latency: 200,
      slow: 1,
      cost: 40,
    });
    expect(trace.policyEvaluations.at(-1).policyRef).toBe("urn:ambit:rule:outcome:latency:advisory");
    expect((await executor.traverse("scale", { by: 3 })).code).toBe("outcome_constraint");
    expect((await executor.context()).baselineObservations).toMatchObject([{ variable: "replicas", observedValue: 4 }]);

    const outcome = {
      interventionRef: trace.id,
      outcomeVariables: { latency: 230 },
      observedAt: trace.endedAtTime,
      confidence: 1,
    };
    expect((await executor.call("report_outcome", outcome)).violations).toEqual(["latency < 150"]);
    const whatIf = await executor.call("counterfactual", { traceId: trace.id, interventions: { replicas: 8 } });
    expect(whatIf).toMatchObject({
      predictedOutcomes: { latency: 130 },
      causalEffect: { latency: -100, cost: 40, slow: -1 },
    });

    const rollBack = () => executor.call("rollback_action", { traceId: trace.id, rollbackReason: "Slow" });
    await rollBack();
    expect((await refusal(rollBack())).code).toBe("conflict");
    expect(ran).toEqual([
      ["scale", { by: 2 }],
      ["reset", { replicas: 2, undo: 2 }],
    ]);
    await (await as("observer")).call("record_baseline", { model: "web", values: { load: 50 } });
    expect((await executor.traverse("scale", { by: 3 })).trace.causalEvaluation.predictedOutcomes.latency).toBe(80);
  });
});

test("a model or label that cannot be evaluated is refused when applied", async () => {
  const { node } = await startBroker({ causal });
  const apply = async (changes) =>
    (await refusal(node.apply({ ...EVERYONE, causal: { ...causal, ...changes } }))).message;
  expect(await apply({ interventions: { scale: { ...scale, label: "do(replica := 2)" } } })).toContain(
    'Did you mean "replicas"',
  );
  expect(await apply({ interventions: { scale: { ...scale, label: "do(replicas := (2)" } } })).toContain(
    'Expected ")"',
  );
  expect(
    await apply({ models: { web: { equations: [...model.equations, { target: "replicas", parents: ["cost"] }] } } }),
  ).toContain("cycle");
});

test("two calls that each keep a constraint cannot break it by overlapping", async () => {
  let finish;
  const finished = new Promise((resolve) => {
    finish = resolve;
  });
  const { node, ran } = await startBroker({ causal }, { meanwhile: () => ran.length === 1 && finished });
  const executor = await node.agent("executor");
  const first = executor.call("scale", { by: 3 });
  await expect.poll(() => ran).toHaveLength(1);
  expect((await refusal(executor.call("scale", { by: 3 }))).code).toBe("intervention_running");
  finish();
  await first;
  expect((await refusal(executor.call("scale", { by: 3 }))).code).toBe("outcome_constraint");
  await executor.call("scale", { by: 1 });
});

onBothStores("interventions that start together", (storeEnv) => {
  test("only one runs, whichever replica each is sent to", async () => {
    const env = await storeEnv();
    const { node, ran, features } = await startBroker({ causal }, { env });
    const nodes = [node, env.AMBIT_DATABASE_URL ? await node.project.start({ features }) : node];
    const { token } = await node.agent("executor");
    const scaleOn = (at) => nodes[at % 2].as(token).call("scale", { by: 3 });
    const outcomes = await Promise.allSettled(Array.from({ length: 12 }, (_, at) => scaleOn(at)));
    expect(ran).toHaveLength(1);
    for (const { reason } of outcomes.filter(({ status }) => status === "rejected"))
      expect(["intervention_running", "outcome_constraint"]).toContain(reason.code);
    expect((await refusal(scaleOn(1))).code).toBe("outcome_constraint");
  });

  test("one that failed, or whose process died, holds up no other", async () => {
    const { node, ran } = await startBroker({ causal }, { env: await storeEnv() });
    const executor = await node.agent("executor");
    await executor.call("scale", { by: 3, fail: true });
    const left = { call: "cut-short", model: "web", process: "dead" };
    await node.kernel.commit(({ db }) => db.insertInto("causal_runs").values(left).execute());
    await executor.call("scale", { by: 3 });
    expect(ran).toHaveLength(2);
  });
});
