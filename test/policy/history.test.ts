import { expect, test } from "vitest";
import { parse } from "yaml";
import { onBothStores } from "../support/postgres.ts";
import { movableClock, startProject } from "../support/project.ts";
import { attempt, BASE, example, tools } from "./support.ts";

const roles = { staff: { allow: ["payments__*", "files__*", "web__*"], ask: ["shell__*"] }, leads: {} };

async function withHistory(env) {
  const node = await startProject({ config: { ...BASE, roles }, features: [tools], env });
  const coder = await node.agent("coder");
  for (const amount of [5, 500, 5000]) await coder.call("payments__refund", { amount });
  await attempt(coder, "db__drop");
  await attempt(coder, "shell__run");
  await node.operator.call("approve", { id: (await node.operator.call("list_inbox"))[0].id });
  await coder.call("shell__run", {});
  await coder.call("whoami");
  await node.operator.call("revoke_token", { id: coder.id });
  return node;
}

onBothStores("replay", (storeEnv) => {
  test("lists the calls whose decision would change, by agent and rule", async () => {
    const node = await withHistory(await storeEnv());
    expect(await node.operator.call("replay_history")).toEqual({ calls: 7, changed: 0, unchecked: 0, groups: [] });
    node.project.write("p.cedar", example("amounts").replace(/@id\("costly-day.*/s, ""));
    node.project.configure({ ...BASE, policies: ["p.cedar"] });
    const { groups } = (await node.project.cli(["replay", "--json"])).json();
    expect(groups.map(({ agent, rule, from, to, count }) => [agent, rule, from, to, count].join(" ")).sort()).toEqual([
      "coder policy:large-refund allow ask 1",
      "coder policy:refund-cap allow deny 1",
      "coder role:staff:allow:@tools ask allow 2",
      "coder role:staff:allow:@tools deny allow 1",
    ]);
    expect((await node.project.cli(["apply", "--yes"])).stdout).toContain(
      "5 of 7 recorded calls would be decided differently",
    );
  });
});

test("what cannot be decided again is counted, not guessed", async () => {
  const node = await withHistory();
  node.project.write("p.cedar", example("amounts"));
  node.project.configure({ ...BASE, roles, policies: ["p.cedar"] });
  await node.kernel.commit(({ db }) => db.deleteFrom("payloads").execute());
  expect(await node.operator.call("replay_history")).toMatchObject({ changed: 0, unchecked: 3 });
});

test("a policy on spend is replayed with what had been spent by then, and as the gate decides it", async () => {
  const clock = movableClock();
  const node = await startProject({ config: BASE, features: [tools], now: clock.now });
  const refunds = async (count) => {
    const [coder, outcomes] = [await node.agent("coder"), []];
    while (outcomes.length < count) outcomes.push(await attempt(coder, "payments__refund", { amount: 1, fee: 2.5 }));
    clock.advance(25 * 3_600_000);
    return outcomes;
  };
  await refunds(5);
  await refunds(4);
  node.project.write("p.cedar", example("amounts"));
  node.project.configure({ ...BASE, policies: ["p.cedar"] });
  const groups = [{ rule: "policy:costly-day", from: "allow", to: "ask", count: 3 }];
  expect(await node.operator.call("replay_history")).toMatchObject({ calls: 9, unchecked: 0, groups });
  expect(await node.operator.call("replay_history", { last: 2 })).toMatchObject({ calls: 1, changed: 1 });
  await node.operator.call("apply_config");
  expect(await refunds(4)).toEqual(["ran", "ran", "ran", "approval_pending"]);
  expect(await node.operator.call("replay_history")).toMatchObject({ calls: 13, changed: 3 });
});

test("a suggested role allows all that the agent did, and nothing else", async () => {
  const node = await withHistory();
  const suggested = parse((await node.project.cli(["suggest"])).stdout).roles;
  expect(suggested["coder-used"]).toEqual({ allow: ["payments__refund"], ask: ["shell__run"] });
  node.project.configure({ roles: suggested, agents: { coder: { roles: ["coder-used"] } } });
  expect((await node.operator.call("replay_history")).changed).toBe(0);
});
