import fc from "fast-check";
import { expect, test } from "vitest";
import { party } from "../credentials/support.ts";
import { movableClock } from "../support/project.ts";
import { idsOf, PLAN, startBroker } from "./support.ts";

/** By action: its type, and a valid input. */
const ACTIONS = {
  emit_plan: ["EmitPlan", PLAN],
  store: ["Store", { content: "x", contentType: "knowledge" }],
  report: ["Report", { observationRef: "x", findings: "y" }],
  retrieve: ["Retrieve", { query: "none" }],
  scale: ["Act", {}],
};
const NAMES = Object.keys(ACTIONS);
const someTypes = fc.subarray(NAMES.map((name) => ACTIONS[name][0]));
const world = fc.record({
  allowed: someTypes,
  forbidden: fc.oneof(fc.constant([]), someTypes),
  own: fc.subarray(NAMES),
  denied: fc.subarray(NAMES, { maxLength: 1 }),
  claimed: fc.subarray(NAMES, { minLength: 2 }),
  flaw: fc.constantFrom(
    "none",
    "unsigned",
    "altered",
    "expired",
    "unreadable expiry",
    "revoked",
    "borrowed",
    "untrusted",
  ),
  ending: fc.constantFrom("expires", "is revoked"),
});

async function credentialWith(flaw, node) {
  const issue = (more) =>
    node.operator.call("issue_credential", { subject: "agent", type: "claimed", validForSeconds: 100, ...more });
  const credential = await issue(
    flaw === "borrowed" ? { subject: party().did } : flaw === "expired" ? { validForSeconds: 0.001 } : {},
  );
  if (flaw === "revoked") await node.operator.call("revoke_credential", { id: credential.id });
  if (flaw === "untrusted") return party().issue(credential.credentialSubject.id, "claimed");
  const changes = {
    unsigned: { proof: undefined },
    altered: { validUntil: "2099-01-01T00:00:00Z" },
    "unreadable expiry": { validUntil: "soon" },
  };
  return { ...credential, ...changes[flaw] };
}

test("over random types, roles and credentials, exactly what is granted is offered, runs and is traced", async () => {
  const clock = movableClock();
  const { node, as } = await startBroker({}, { now: clock.now });
  const holds = fc.asyncProperty(world, async ({ allowed, forbidden, own, denied, claimed, flaw, ending }) => {
    node.project.write("type.json", JSON.stringify({ id: "aat:RandomAgentType", actionSpace: { allowed, forbidden } }));
    const roles = { own: { allow: own, deny: denied }, claimed: { allow: claimed } };
    await node.apply({ agentTypeFiles: ["type.json"], roles, agents: { agent: { type: "random", roles: ["own"] } } });
    const [agent, credential] = [await as("agent"), await credentialWith(flaw, node)];
    clock.advance(10);
    const offeredWith = (granted) =>
      NAMES.filter((name) => {
        const [type] = ACTIONS[name];
        return (
          granted.includes(name) &&
          !denied.includes(name) &&
          !forbidden.includes(type) &&
          (allowed.includes(type) || name === "retrieve")
        );
      });
    const context = await agent.context({ credentials: [credential] });
    const traces = [];
    const check = async (expected) => {
      for (const name of NAMES) {
        const { success, trace } = await agent.traverse(name, ACTIONS[name][1], context.id);
        expect(success, name).toBe(expected.includes(name));
        traces.unshift(trace.id);
      }
    };
    const offered = offeredWith(flaw === "none" ? [...own, ...claimed] : own);
    expect(idsOf(context).sort()).toEqual([...offered, "request_credential"].sort());
    await check(offered);
    if (flaw === "none") {
      if (ending === "expires") clock.advance(101_000);
      else await node.operator.call("revoke_credential", { id: credential.id });
      await check(offeredWith(own));
    }
    expect((await agent.send(`/traces?limit=${traces.length}`)).traces.map(({ id }) => id)).toEqual(traces);
  });
  const everything = {
    allowed: NAMES.map((name) => ACTIONS[name][0]),
    forbidden: [],
    own: [],
    denied: [],
    claimed: NAMES,
    flaw: "none",
  };
  const examples = ["expires", "is revoked"].map((ending) => [{ ...everything, ending }]);
  await fc.assert(holds, { seed: 7, numRuns: 50, examples });
}, 90_000);

test("no built-in type is offered what it forbids, and each has something to do", async () => {
  const { node, as } = await startBroker();
  for (const name of Object.keys(node.kernel.config.agents).filter((each) => each !== "nobody")) {
    const agent = await as(name);
    const { scope, agentType } = await agent.context();
    const { allowed, forbidden } = (await agent.send(`/aat/${agentType}`)).actionSpace;
    expect(forbidden.filter((action) => scope.actions.includes(action.name))).toEqual([]);
    expect(
      allowed.some((action) => scope.actions.includes(action.name)),
      name,
    ).toBe(true);
  }
});
