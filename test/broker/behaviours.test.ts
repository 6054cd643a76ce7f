import { expect, test } from "vitest";
import { onBothStores } from "../support/postgres.ts";
import { refusal } from "../support/project.ts";
import { EVERYONE, PLAN, startBroker } from "./support.ts";

const codeOf = async (call) => (await refusal(call)).code;

onBothStores("records", (storeEnv) => {
  test("items are stored, versioned, found, indexed and analysed", async () => {
    const { as } = await startBroker({}, { env: await storeEnv() });
    const [archivist, analyst] = [await as("archivist"), await as("analyst")];
    const store = (content, tags) => archivist.call("store", { content, contentType: "knowledge", tags });
    const [a, b] = [await store({ city: "Zürich\0", load: 2 }, ["swiss"]), await store({ city: "Lyon", load: 6 })];
    const found = async (input) => (await archivist.call("retrieve", input)).records.map(({ id }) => id);
    expect([await found({ query: "ZÜRICH" }), await found({ query: "*", filters: { tags: ["swiss"] } })]).toEqual([
      [a.id],
      [a.id],
    ]);
    expect([await found({ query: b.id }), await found({ query: "Paris" })]).toEqual([[b.id], []]);
    const { next } = await archivist.call("retrieve", { query: "*", limit: 1 });
    expect(await found({ query: "*", before: next })).toEqual([a.id]);
    const version = (contentRef) =>
      archivist.call("store_version", { contentRef, newContent: "moved", changeDescription: "why" });
    expect((await version((await version(a.id)).id)).version).toBe(3);
    expect(await archivist.call("get_record", { id: a.id })).toMatchObject({
      content: { content: { load: 2 } },
      related: [{}, {}],
    });
    expect((await archivist.call("index_records", { contentRefs: [a.id, b.id] })).index.lyon).toEqual([b.id]);
    expect((await archivist.call("summarize", { sources: [b.id] })).outline[0].opening).toContain("Lyon");
    const { statistics } = await analyst.call("analyze", { dataSources: [a.id, b.id], analysisType: "load" });
    expect(statistics["content.load"]).toEqual({ count: 2, min: 2, max: 6, sum: 8, mean: 4 });
    expect(await codeOf(version("urn:uuid:none"))).toBe("not_found");
  });

  test("a plan gets one verdict, from someone else, even if two race", async () => {
    const agents = { ...EVERYONE.agents, both: { roles: ["all"] } };
    const { as } = await startBroker({ agents }, { env: await storeEnv() });
    const [author, arbiter, reviewer] = [await as("both"), await as("arbiter"), await as("reviewer")];
    const { id } = await author.call("emit_plan", PLAN);
    const approve = (client, proposalRef = id) => client.call("approve_proposal", { proposalRef, rationale: "Sound" });
    expect([await codeOf(approve(author)), await codeOf(approve(arbiter, "urn:uuid:none"))]).toEqual([
      "forbidden",
      "not_found",
    ]);
    expect((await arbiter.call("list_proposals")).plans).toMatchObject([{ id }]);
    const raced = await Promise.allSettled([approve(arbiter), approve(reviewer)]);
    expect(raced.map(({ status }) => status).sort()).toEqual(["fulfilled", "rejected"]);
    expect((await author.call("get_record", { id })).related).toMatchObject([{ kind: "Approve" }]);
    expect((await arbiter.call("list_proposals")).plans).toEqual([]);
  });
});

test("what a labelled run keeps reaches only its source's readers, and labels them", async () => {
  const roles = { all: { allow: ["*"] }, cleared: { inherits: ["all"] } };
  const { as } = await startBroker({
    roles,
    agents: { a: { roles: ["cleared"] }, b: { roles: ["all"] } },
    broker: { auditors: ["all"] },
  });
  const [writer, reader, outsider] = [await as("a"), await as("a"), await as("b")];
  await writer.call("read_secret");
  const { id } = await writer.call("store", { content: "the secret", contentType: "knowledge" });
  await refusal(writer.call("the secret"));
  expect(await (await outsider.http("/sparql/queries/action-distribution", { body: {} })).text()).not.toContain(
    "the secret",
  );
  expect((await outsider.call("retrieve", { query: "secret" })).records).toEqual([]);
  expect(await codeOf(outsider.call("summarize", { sources: [id] }))).toBe("not_found");
  expect(JSON.stringify(await outsider.send("/traces"))).not.toMatch(/the.{1,3}secret/);
  expect((await reader.call("retrieve", { query: "secret" })).records).toHaveLength(1);
  expect((await reader.call("whoami")).labels).toEqual(["confidential"]);
});

test("Act runs a granted action through the gate, and reports a failure as one", async () => {
  const { as, ran } = await startBroker({ roles: { all: { allow: ["act", "scale"], ask: ["reset"] } } });
  const executor = await as("executor");
  const act = (actionRef, more) => executor.traverse("act", { actionRef, target: "web", ...more });
  expect((await act("scale", { dryRun: true })).result.result.decision).toBe("allow");
  expect([(await act("send")).code, (await act("reset")).code]).toEqual(["unknown_action", "approval_pending"]);
  expect(ran).toEqual([]);
  expect((await act("scale", { actionParams: { to: 2 } })).success).toBe(true);
  expect(await act("scale", { actionParams: { fail: true } })).toMatchObject({ http: 200, success: false });
  expect(ran[0]).toEqual(["scale", { to: 2 }]);
});

test("QueryData searches a source that the agent may read, and no other", async () => {
  const sources = { open: { path: "open", readers: ["all"] }, closed: { path: "closed" } };
  const files = { "open/a.md": "# Refunds\nRefunds take a week.", "closed/b.md": "# Refunds\nThe reserve is small." };
  const analyst = await (await startBroker({ sources }, { files })).as("analyst");
  const query = (sourceRef) => analyst.traverse("query_data", { query: "refunds", sourceRef });
  expect((await query("open")).result.results).toMatchObject([{ path: "open/a.md" }]);
  expect(JSON.stringify(await query("closed"))).not.toContain("reserve");
});

test("a question goes to the inbox, and its answer comes back as a record", async () => {
  const { node, as } = await startBroker();
  const planner = await as("planner");
  const { id, inboxId } = await planner.call("request_info", { query: "Which region?" });
  await node.operator.call("approve", { id: inboxId, reason: "Europe" });
  expect((await planner.call("get_record", { id })).related).toMatchObject([
    { agent: "operator", content: { answer: "Europe" } },
  ]);
});

test("an arbiter decides only the asks routed to it: none from a label, none of its own line", async () => {
  const roles = { all: { allow: ["*"], ask: ["scale", "reset", "send"] }, cleared: {} };
  const agents = {
    judge: { type: "arbiter", roles: ["all", "cleared"] },
    idle: { type: "arbiter", roles: ["all"] },
    coder: { roles: ["all", "cleared"] },
  };
  const { as, ran } = await startBroker({
    roles,
    agents,
    arbiters: { judge: { actions: ["scale", "send", "request_*"] } },
  });
  const [judge, coder] = [await as("judge"), await as("coder")];
  const hold = async (client, action, input = {}) => (await refusal(client.call(action, input))).details.approvalId;
  const approve = (client, proposalRef) => client.call("approve_proposal", { proposalRef, rationale: "Fine" });
  const routed = await hold(coder, "scale");
  expect(await codeOf(approve(await as("idle"), routed))).toBe("not_found");
  expect(await codeOf(approve(await as("judge", { parent: coder.id }), routed))).toBe("not_found");
  expect(await codeOf(approve(judge, await hold(coder, "reset")))).toBe("not_found");
  expect((await judge.call("list_proposals")).calls).toMatchObject([{ id: routed }]);
  await approve(judge, routed);
  await coder.call("scale");
  await judge.call("deny_proposal", { proposalRef: await hold(coder, "scale", { to: 99 }), reason: "Too many" });
  expect((await refusal(coder.call("scale", { to: 99 }))).message).toContain("Too many");
  await coder.call("read_secret");
  expect(await codeOf(approve(judge, await hold(coder, "send")))).toBe("not_found");
  expect(ran.map(([name]) => name)).toEqual(["scale", "read_secret"]);
});

test("an arbiter cannot decide a call of its own, or of its descendants", async () => {
  const agents = { judge: { type: "arbiter", roles: ["all"] }, coder: { roles: ["all"] } };
  const { as } = await startBroker({
    roles: { all: { allow: ["*"], ask: ["read_secret"] } },
    agents,
    arbiters: { judge: { actions: ["*"] } },
  });
  const judge = await as("judge");
  for (const caller of [judge, await as("judge"), await as("coder", { parent: judge.id })]) {
    const proposalRef = (await refusal(caller.call("read_secret"))).details.approvalId;
    expect(await codeOf(judge.call("approve_proposal", { proposalRef, rationale: "Fine" }))).toBe("not_found");
  }
});

test("a plan that does not compose, or that no type permits, is rejected with the step named", async () => {
  const { as } = await startBroker({
    agents: { planner: EVERYONE.agents.planner, executor: EVERYONE.agents.executor },
  });
  const planner = await as("planner");
  const emit = (steps, given) =>
    planner
      .call("emit_plan", {
        goal: "g",
        given,
        steps: steps.map((step) => ({ rationale: "r", ...(step.action ? step : { action: step }) })),
      })
      .then(
        ({ kind }) => kind,
        ({ message }) => message,
      );
  expect(await emit(["CreateEnclave", "scale", "aat:RollbackAction", "DestroyEnclave"])).toBe("EmitPlan");
  expect(await emit(["CreateEnclave", "DestroyEnclave", "SealEnclave"])).toMatch(
    /^Step 3 \(SealEnclave\): It needs Enclave/,
  );
  expect([await emit(["SealEnclave"], ["Enclave"]), await emit(["Set things up", "SealEnclave"])]).toEqual([
    "EmitPlan",
    "EmitPlan",
  ]);
  expect(await emit(["scale", "Deploy"])).toMatch(/^Step 2 \(Deploy\): No agent/);
  expect(await emit([{ action: "scale", agentType: "planner" }])).toContain("planner does not permit");
  expect(
    await emit([
      { action: "scale", agentType: "executor" },
      { action: "Deploy", agentType: "deployer" },
    ]),
  ).toContain("does not hand work");
});

test("the protocol's optional parameters are taken, and do what they say", async () => {
  const { as } = await startBroker();
  const [archivist, analyst] = [await as("archivist"), await as("analyst")];
  const store = async (content, contentType) => (await archivist.traverse("store", { content, contentType })).result.id;
  const first = await store({ load: 1 }, "knowledge");
  const dataSources = [first, await store({ load: 5, follows: first }, "artifact")];
  expect((await archivist.traverse("index_records", { indexType: "graph" })).result.index).toEqual({
    [first]: [dataSources[1]],
  });
  const found = await archivist.traverse("retrieve", { query: "*", filters: { contentType: "knowledge" } });
  expect(found.result.records.map(({ id }) => id)).toEqual([first]);
  const analyze = async (more) =>
    (await analyst.traverse("analyze", { dataSources, analysisType: "trend", ...more })).result.statistics;
  expect(
    await analyze({ filters: { contentType: "artifact" }, timeRange: { start: "2020-01-01T00:00:00Z" } }),
  ).toMatchObject({ "content.load": { count: 1, sum: 5 } });
  expect(await analyze({ timeRange: { end: "2020-01-01T00:00:00Z" } })).toEqual({});
  const report = {
    reportType: "weekly",
    title: "Load",
    sections: ["It rose"],
    format: "markdown",
    includeCharts: true,
  };
  expect((await analyst.traverse("keep_report", report)).success).toBe(true);
  const semanticLayerRef = (await analyst.context()).knowledgeGraphRef.queryEndpoint;
  const ask = (more) =>
    analyst.traverse("query_data", { query: "SELECT * { ?s ?p ?o }", semanticLayerRef, resultFormat: "json", ...more });
  const { result } = await ask({ queryLanguage: "sparql", maxRows: 2, timeoutSeconds: 60 });
  expect([result.results.bindings.length, result.truncated]).toEqual([2, true]);
  expect((await ask({ semanticLayerRef: "urn:other" })).code).toBe("not_found");
  const endless = `SELECT (COUNT(*) AS ?n) { ${[..."abcdef"].map((v) => `?${v}1 ?${v}2 ?${v}3 .`).join(" ")} }`;
  expect((await ask({ query: endless, timeoutSeconds: 0.1 })).error).toContain("0.1 s (timeoutSeconds)");
}, 60_000);
