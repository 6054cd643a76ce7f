import jsonld from "jsonld";
import { Parser, Store } from "n3";
import { expect, test } from "vitest";
import { PREFIXES } from "../../src/protocols/acg.ts";
import { onBothStores } from "../support/postgres.ts";
import { PLAN, speaking, startBroker } from "./support.ts";

async function withHistory(config, options) {
  const { node, as } = await startBroker(config, options);
  const [planner, executor] = [await as("planner"), await as("executor")];
  const { trace } = await planner.traverse("emit_plan", PLAN);
  await planner.traverse("emit_plan", {});
  await planner.traverse('a "quoted" <name>', {});
  await executor.traverse("act", { actionRef: "scale" });
  return { node, planner, executor, trace, operator: speaking(node.operator) };
}

const turtleOf = async (client, path, accept = "text/turtle") =>
  (await client.http(path, { headers: { accept } })).text();
const graphOf = async (...args) => new Store(new Parser().parse(await turtleOf(...args)));

test("SPARQL is real, and covers only the traces that the caller may see", async () => {
  const { planner, operator, trace } = await withHistory();
  const values = async (client, query) =>
    (await client.send("/sparql", { query })).results.bindings.map((row) => Object.values(row)[0].value);
  const count = (pattern) => `SELECT (COUNT(*) AS ?n) { ${pattern} }`;
  expect(await values(planner, count("?t a prov:Activity ; prov:wasAssociatedWith/acg:agentDID ?did"))).toEqual(["3"]);
  expect(await values(operator, count('?t prov:wasAssociatedWith/acg:agentName ?a FILTER (?a != "operator")'))).toEqual(
    ["5"],
  );
  expect(await values(planner, 'SELECT ?g { GRAPH ?g { ?g prov:generated/acg:outcomeStatus "success" } }')).toEqual([
    trace.id,
  ]);
  expect(await planner.send("/sparql", { query: 'ASK { ?a acg:agentName "executor" } # SERVICE' })).toMatchObject({
    type: "ask",
    boolean: false,
  });
  const standard = {
    body: "CONSTRUCT WHERE { ?t a prov:Activity }",
    headers: { "content-type": "application/sparql-query", accept: "text/turtle" },
  };
  expect(new Parser().parse(await (await planner.http("/sparql", standard)).text())).toHaveLength(3);
  expect((await planner.call("query_data", { query: "ASK { ?s ?p ?o }" })).boolean).toBe(true);
});

test("SPARQL refuses updates, SERVICE, too much history and too much time", async () => {
  const { node, planner, operator } = await withHistory({ broker: { sparqlTraces: 3 } });
  const codeOf = async (client, query, more) => (await client.send("/sparql", { query, ...more })).code;
  for (const query of ["DELETE WHERE { ?s ?p ?o }", "SELECT * { SERVICE SILENT <urn:x> { ?s ?p ?o } }", "SELECT {"])
    expect(await codeOf(planner, query), query).toBe("invalid_query");
  expect(await codeOf(operator, "ASK {}")).toBe("too_many_traces");
  expect(await codeOf(operator, "ASK {}", { agentDID: "executor" })).toBeUndefined();
  await node.apply({ agents: { planner: {} }, broker: { sparqlSeconds: 0.5 } });
  expect(
    await codeOf(planner, `SELECT (COUNT(*) AS ?n) { ${[..."abcdef"].map((v) => `?${v}1 ?${v}2 ?${v}3`).join(". ")} }`),
  ).toBe("timeout");
});

onBothStores("named queries", (storeEnv) => {
  test("answer whatever the limit on SPARQL", async () => {
    const { planner, executor, operator, trace } = await withHistory(
      { broker: { sparqlTraces: 1 } },
      { env: await storeEnv() },
    );
    const rows = async (client, name, body = {}) => (await client.http(`/sparql/queries/${name}`, { body })).json();
    expect(await rows(planner, "agent-summary")).toEqual([{ agent: "planner", count: 3, success: 1, failure: 2 }]);
    expect((await rows(planner, "action-distribution"))[0]).toMatchObject({ actionType: "EmitPlan", count: 2 });
    expect((await rows(operator, "failed-actions")).map(({ code }) => code)).toEqual([
      "affordance_not_found",
      "invalid_input",
    ]);
    expect(await rows(operator, "traces-by-agent", { agentDID: trace.wasAssociatedWith.agentDID })).toHaveLength(3);
    expect([(await rows(operator, "traces-in-range")).code, await rows(operator, "causal-interventions")]).toEqual([
      "invalid_input",
      [],
    ]);
    const inner = (await rows(executor, "trace-lineage")).find(({ parent }) => parent);
    expect((await rows(executor, "trace-lineage", { traceId: inner.trace })).map(({ action }) => action)).toEqual([
      "scale",
      "act",
    ]);
    expect((await planner.send("/sparql/queries")).queries).toHaveLength(7);
  });
});

test("our Turtle parses in N3, and our JSON-LD expands offline to the same facts", async () => {
  const { node, planner, operator, trace } = await withHistory();
  for (const path of ["/ontology", "/shacl", "/hydra", "/rdf"])
    expect((await graphOf(operator, path)).size, path).toBeGreaterThan(50);
  expect(await turtleOf(planner, "/hydra")).not.toContain("issue_token");
  const quads = await graphOf(planner, "/rdf", "application/n-quads");
  expect(await planner.send("/rdf/stats")).toMatchObject({ quads: quads.size, traces: 3, agents: 1, graphs: 3 });

  const offline = {
    safe: true,
    documentLoader: async (documentUrl) => ({ documentUrl, document: { "@context": {} } }),
  };
  const { parameters: _, ...used } = trace.used;
  const facts = new Parser().parse(
    await jsonld.toRDF({ ...trace, used }, { ...offline, format: "application/n-quads" }),
  );
  const predicates = (some) => some.map(({ predicate }) => predicate.value).sort();
  expect(predicates(quads.getQuads(null, null, null, trace.id))).toEqual(predicates(facts));
  expect(quads.getObjects(`${trace.id}#used`, `${PREFIXES.acg}contextId`, trace.id)).toHaveLength(1);
  const { http: __, ...context } = await planner.context();
  const entry = await (await fetch(node.url)).json();
  for (const document of [trace, context, entry]) expect(await jsonld.expand(document, offline)).toHaveLength(1);
  expect(entry).toMatchObject({ "@type": "hydra:EntryPoint", context: `${node.url}/context` });
});
