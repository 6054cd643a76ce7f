// Plays each scenario on a scratch node, and writes what the node answered into this folder.
// After a build: node examples/golden-path/record.js && npx biome format --write examples/golden-path
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { defineAction, startNode, z } from "../../dist/index.js";

/** By file: the agent's type, and the action types that its role grants. */
const SCENARIOS = {
  planner: ["planner", "EmitPlan", "RevisePlan"],
  observer: ["observer", "Flag", "Summarize"],
  arbiter: ["arbiter", "Approve", "Deny"],
  archivist: ["archivist", "Store", "Version"],
  coordinator: ["coordinator", "StartWorkflow", "CompleteWorkflow"],
  "delegated-planning": ["planner", "ValidatePlan", "RequestInfo"],
  infrastructure: ["executor", "CreateEnclave", "SealEnclave", "Checkpoint"],
  federation: ["coordinator", "FederateContext", "EstablishTrust"],
  "peer-query": ["observer", "Query"],
  "causal-affordance": ["deployer", "Scale"],
  "causal-intervention": ["deployer", "Scale", "ReportOutcome", "RollbackAction"],
  "request-credential": ["assistant"],
};

/** The service that the causal scenarios act on. It exists only in this script. */
const pool = { replicas: 2 };
const scale = defineAction({
  name: "scale_pool",
  group: "pool",
  description: "Set the number of replicas.",
  actionType: "Scale",
  effect: "act",
  input: z.object({ replicas: z.int().min(1) }),
  run: (wanted) => Object.assign(pool, wanted),
});
const causal = {
  models: {
    pool: { baseline: { replicas: 2 }, equations: [{ target: "cost", parents: ["replicas"], coefficients: [12] }] },
  },
  interventions: {
    scale_pool: {
      model: "pool",
      label: "do(replicas := input.replicas)",
      constraints: [{ variable: "cost", operator: "<=", threshold: 100, unit: "USD a day" }],
      rollback: { action: "scale_pool", input: { replicas: "$baseline.replicas" } },
    },
  },
};

const folder = mkdtempSync(join(tmpdir(), "ambit-golden-"));
const configFile = join(folder, "ambit.yaml");
const server = { publicUrl: "https://ambit.example" };
const configure = (values) =>
  writeFileSync(configFile, JSON.stringify({ name: "golden-path", server, causal, ...values }));
configure({});
const features = [{ name: "pool", create: () => ({ actions: [scale] }) }];
const node = await startNode({
  configFile,
  port: 0,
  features,
  env: { HOME: folder, AMBIT_HOME: join(folder, "state") },
});

async function post(token, path, body = {}) {
  const headers = { authorization: `Bearer ${token}` };
  return (await fetch(node.url + path, { method: "POST", headers, body: JSON.stringify(body) })).json();
}
const operator = async (action, input) => (await post(node.operatorToken, `/api/actions/${action}`, input)).result;
const save = (name, document) =>
  writeFileSync(join(import.meta.dirname, `${name}.json`), `${JSON.stringify(document)}\n`);

/** Opens an agent's context, saves it, and gives a function that traverses it. */
async function play(agent, file = agent) {
  const { token } = await operator("issue_token", { agent });
  const context = await post(token, "/context");
  save(file, context);
  return (affordanceId, parameters) => post(token, "/traverse", { contextId: context.id, affordanceId, parameters });
}

const namesOf = (type) => {
  const names = node.kernel.catalog
    .all()
    .flatMap(({ name, actionType, humanOnly }) => (actionType === type && !humanOnly ? name : []));
  if (names.length === 0) throw new Error(`No action has the type ${type}.`);
  return names;
};
const each = (make) =>
  Object.fromEntries(Object.entries(SCENARIOS).map(([name, scenario]) => [name, make(name, ...scenario)]));
configure({
  roles: each((_name, _type, ...types) => ({ allow: types.flatMap(namesOf) })),
  agents: each((name, type, ...types) => ({ type, roles: types.length > 0 ? [name] : [] })),
  approvals: { notify: false },
});
await operator("apply_config");

const traverse = {};
for (const agent of Object.keys(SCENARIOS)) traverse[agent] = await play(agent);
const steps = [{ action: "scale_pool", rationale: "The queue grows faster than two replicas drain it" }];
save("trace", (await traverse.planner("emit_plan", { goal: "Clear the backlog", steps })).trace);
save("refusal-trace", (await traverse["causal-intervention"]("scale_pool", { replicas: 40 })).trace);
save("intervention-trace", (await traverse["causal-intervention"]("scale_pool", { replicas: 4 })).trace);
await play("causal-intervention");
const ask = () => traverse["request-credential"]("request_credential", { credentialType: "observer" });
await operator("approve", { id: (await ask()).result.approvalId });
save("credential-granted", (await ask()).newContext);

await node.stop();
rmSync(folder, { recursive: true });
