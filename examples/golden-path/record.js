// Plays each scenario on a scratch node, and writes what the node answered into this folder.
// After a build: node examples/golden-path/record.js && npx biome format --write examples/golden-path
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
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

async function post(url, token, body = {}) {
  const headers = { authorization: `Bearer ${token}` };
  return (await fetch(url, { method: "POST", headers, body: JSON.stringify(body) })).json();
}

const scratch = mkdtempSync(join(tmpdir(), "ambit-golden-"));
const started = [];

async function start(name, fixed, features) {
  const folder = join(scratch, name);
  const configFile = join(folder, "ambit.yaml");
  mkdirSync(join(folder, "notes"), { recursive: true });
  writeFileSync(join(folder, "notes/pool.md"), "The pool was last resized on Tuesday.");
  const configure = (values) => writeFileSync(configFile, JSON.stringify({ name, ...fixed, ...values }));
  configure({});
  const env = { HOME: folder, AMBIT_HOME: join(scratch, `${name}-state`) };
  const node = await startNode({ configFile, port: 0, features, env });
  started.push(node);
  async function operator(action, input) {
    const reply = await post(`${node.url}/api/actions/${action}`, node.operatorToken, input);
    if (reply.code) throw new Error(`${action}: ${reply.detail}`);
    return reply.result;
  }
  return { name, node, configure, operator };
}

/** `near` gives `far` the role `partner`, then `far` takes all that `near` shares with it. */
async function federate(far, near) {
  const { invitation } = await far.operator("invite_peer", { name: near.name, url: near.node.url });
  await near.operator("add_peer", { name: far.name, invitation, url: far.node.url, roles: ["partner"] });
  const { resources } = await far.operator("federate_context", { targetBrokerDID: near.name, resourceURNs: ["*"] });
  return resources.map(({ action }) => action);
}

const server = { publicUrl: "https://ambit.example" };
const origin = await start("golden-path", { server, causal }, [{ name: "pool", create: () => ({ actions: [scale] }) }]);
const { node, configure, operator } = origin;
/** The scratch nodes' ports change from run to run, so each is written as a name. */
function save(name, document) {
  const named = (text, each) => text.replaceAll(each.url, `https://${each.kernel.config.name}.example`);
  writeFileSync(join(import.meta.dirname, `${name}.json`), `${started.reduce(named, JSON.stringify(document))}\n`);
}

/** Opens an agent's context, saves it, and gives a function that traverses it. */
async function play(agent, file = agent) {
  const { token } = await operator("issue_token", { agent });
  const context = await post(`${node.url}/context`, token);
  save(file, context);
  return (affordanceId, parameters) =>
    post(`${node.url}/traverse`, token, { contextId: context.id, affordanceId, parameters });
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

// The holder's notes reach this node by way of the relay, and nothing else connects the two.
const holder = await start("holder", {
  sources: { notes: { path: "notes", readers: ["partner"] } },
  roles: { partner: {} },
});
const relay = await start("relay", { roles: { partner: { allow: ["@peers"] } } });
configure({ server: {} });
await operator("apply_config");
await federate(relay, holder);
const allow = await federate(origin, relay);
configure({
  roles: { remote: { allow } },
  agents: { "multi-hop-federation": { type: "observer", roles: ["remote"] } },
});
await operator("apply_config");
const answer = await (await play("multi-hop-federation"))(allow[0], { question: "resized" });
if (!answer.success) throw new Error(answer.error);
save("multi-hop-trace", answer.trace);

for (const each of started) await each.stop();
rmSync(scratch, { recursive: true });
