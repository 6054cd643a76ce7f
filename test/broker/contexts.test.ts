import { expect, test } from "vitest";
import { onBothStores } from "../support/postgres.ts";
import { movableClock, refusal } from "../support/project.ts";
import { EVERYONE, idsOf, PLAN, speaking, startBroker } from "./support.ts";

onBothStores("contexts", (storeEnv) => {
  test("a traversal's trace is the one that is stored, and all of it outlives a restart", async () => {
    const { node, as, features } = await startBroker({}, { env: await storeEnv() });
    const planner = await as("planner");
    const context = await planner.context({ scope: { domain: "billing" } });
    expect(context).toMatchObject({ agentType: "aat:PlannerAgentType", scope: { domain: "billing" } });
    const { success, trace, result, newContext } = await planner.traverse("emit_plan", PLAN, context.id);
    expect([success, newContext]).toEqual([true, undefined]);
    expect(trace.used).toMatchObject({
      parameters: PLAN,
      contextSnapshot: { contextId: context.id, nonce: context.nonce },
    });
    await node.stop();
    const again = speaking((await node.project.start({ features })).as(planner.token));
    expect(await again.send("/traces")).toEqual({ traces: [trace], count: 1, http: 200 });
    expect((await again.send(`/records/${result.id}`)).content).toEqual(PLAN);
    expect((await again.traverse("emit_plan", PLAN, context.id)).success).toBe(true);
    const after = await again.context();
    expect(after.agentDID).toBe(context.agentDID);
    expect(after.affordances.find(({ id }) => id === "emit_plan").usageSemantics.samples).toBeGreaterThan(0);
  });

  test("traces are filtered, and each agent sees its own unless it audits", async () => {
    const roles = { ...EVERYONE.roles, audit: {} };
    const agents = { ...EVERYONE.agents, nobody: { roles: ["audit"] } };
    const { node, as } = await startBroker(
      { roles, agents, broker: { auditors: ["audit"] } },
      { env: await storeEnv() },
    );
    const [planner, executor, auditor] = [await as("planner"), await as("executor"), await as("nobody")];
    const { trace } = await planner.traverse("emit_plan", PLAN);
    await executor.traverse("scale", { to: 3 });
    const count = async (client, query = "") => (await client.send(`/traces?${query}`)).count;
    const did = trace.wasAssociatedWith.agentDID;
    expect([await count(executor), await count(executor, `agentDID=${did}`), await count(auditor)]).toEqual([1, 0, 2]);
    expect((await executor.send(`/traces/${trace.id}`)).http).toBe(404);
    expect((await auditor.send("/traces?actionType=aat:Act")).traces[0].used.parameters).toEqual({ to: 3 });
    expect(
      await count(speaking(node.operator), `agentDID=${did}&fromTime=${trace.endedAtTime}&toTime=${trace.endedAtTime}`),
    ).toBe(1);
    expect([await count(auditor, "toTime=2020-01-01T00:00:00Z"), await count(auditor, "offset=1")]).toEqual([0, 1]);
    expect((await auditor.send("/traces?limit=many")).code).toBe("invalid_input");
  });
});

test("a context needs a token, is its agent's alone, and expires", async () => {
  const clock = movableClock();
  const { node, as } = await startBroker({}, { now: clock.now });
  const [planner, other] = [await as("planner"), await as("observer")];
  const { id, agentDID } = await planner.context();
  for (const path of ["/context", "/traverse", "/sparql"])
    expect((await fetch(node.url + path, { method: "POST" })).status).toBe(401);
  expect((await other.context({ agentDID })).code).toBe("forbidden");
  expect((await planner.context({ proof: "junk" })).code).toBe("invalid_input");
  expect((await other.traverse("emit_plan", PLAN, id)).code).toBe("context_not_found");
  expect((await planner.traverse("scale", {}, id)).code).toBe("affordance_not_found");
  expect((await planner.traverse("emit_plan", { "@type": "x" }, id)).code).toBe("invalid_input");
  clock.advance(301_000);
  const { error, trace } = await planner.traverse("emit_plan", PLAN, id);
  expect(error).toContain("Context has expired");
  expect(trace.policyEvaluations[0]).toMatchObject({ result: "deny", reason: "context_expired" });
});

test("a dead end offers only RequestCredential, which leads out of it", async () => {
  const { node, as } = await startBroker();
  const agent = await as("nobody");
  const context = await agent.context();
  expect([context.agentType, idsOf(context)]).toEqual(["aat:UnknownAgentType", ["request_credential"]]);
  const ask = () => agent.traverse("request_credential", { credentialType: "all" }, context.id);
  await node.operator.call("approve", { id: (await ask()).result.approvalId });
  const { newContext } = await ask();
  expect(newContext.affordances.find(({ id }) => id === "scale").requiresCredential).toEqual([{ schema: "all" }]);
  expect((await agent.traverse("scale", {}, context.id)).code).toBe("affordance_not_found");
  const { trace } = await agent.traverse("scale", {}, newContext.id);
  expect(trace.used.credentials[0].credentialId).toBe(newContext.verifiedCredentials[0].id);
});

test("a held traversal answers pending, and runs once when repeated after approval", async () => {
  const { node, as, ran } = await startBroker({ roles: { all: { ask: ["scale"] } } });
  const executor = await as("executor");
  const held = await executor.traverse("scale", {});
  expect([held.http, held.trace.generated.outcome.status]).toEqual([202, "pending"]);
  await node.operator.call("approve", { id: held.approvalId });
  for (const _ of [1, 2]) expect((await executor.traverse("scale", {})).success).toBe(true);
  expect(ran).toHaveLength(1);
});

test("a type from a file bounds its agent, and a mistake in one is reported with its line", async () => {
  const type =
    "id: aat:ClerkAgentType\nactionSpace:\n  allowed: [Store, Report]\n  forbidden: [{ name: Report }, Retrieve]\n";
  const config = { agentTypeFiles: ["clerk.yaml"], agents: { clerk: { type: "clerk", roles: ["all"] } } };
  const { node, as } = await startBroker(config, { files: { "clerk.yaml": type } });
  const clerk = await as("clerk");
  expect(idsOf(await clerk.context()).filter((id) => ["store", "report", "retrieve", "scale"].includes(id))).toEqual([
    "store",
  ]);
  expect((await clerk.send("/aat")).aats).toHaveLength(12);
  expect((await clerk.send("/aat/aat:PlannerAgentType")).parallelization.maxConcurrent).toBe(3);
  node.project.write("clerk.yaml", type.replace("forbidden", "forbiden"));
  expect((await refusal(node.operator.call("apply_config"))).message).toContain('clerk.yaml:4: Unknown key "forbiden"');
  node.project.write("clerk.yaml", type.replace("Retrieve", "retrieve"));
  expect((await refusal(node.operator.call("apply_config"))).message).toMatch(/clerk.yaml:4: .*with a capital/);
});

test("usage figures follow how an affordance is really used", async () => {
  const clock = movableClock();
  const { node, as, features } = await startBroker({}, { now: clock.now });
  const observer = await as("observer");
  const report = (more) => observer.traverse("report", { observationRef: "disk", findings: "full", ...more });
  for (const _ of [1, 2]) await report();
  clock.advance(10 * 86_400_000);
  for (const _ of [1, 2]) await report({ status: "error" });
  await node.stop();
  const { affordances } = await speaking(
    (await node.project.start({ features, now: clock.now })).as(observer.token),
  ).context();
  const usageOf = (name) => affordances.find(({ id }) => id === name).usageSemantics;
  expect(usageOf("report")).toMatchObject({ samples: 4, stability: 0.5, drift: 1, polysemy: 0.5 });
  expect(usageOf("flag")).toMatchObject({ samples: 0, stability: 0, drift: 0, polysemy: 0 });
});

test("a traversal with an integer that would be rounded is refused", async () => {
  const { as, ran } = await startBroker();
  const executor = await as("executor");
  const { id } = await executor.context();
  const body = `{"contextId":"${id}","affordanceId":"scale","parameters":{"id":1234567890123456789}}`;
  expect(await executor.send("/traverse", body)).toMatchObject({ http: 400, code: "invalid_input" });
  expect(ran).toEqual([]);
});
