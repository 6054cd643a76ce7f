import { expect, test } from "vitest";
import { demoFeature } from "../support/demo-feature.ts";
import { onBothStores } from "../support/postgres.ts";
import { movableClock, refusal, startProject } from "../support/project.ts";

const configWith = (holdSeconds) => ({
  roles: { staff: { allow: ["read_labelled"], ask: ["send", "note", "look"] } },
  agents: { coder: { roles: ["staff"] } },
  approvals: { holdSeconds, expireMinutes: 10 },
});

onBothStores("approvals", (storeEnv) => {
  const start = async (holdSeconds) => {
    const [{ runs, features }, clock] = [demoFeature(), movableClock()];
    const node = await startProject({
      config: configWith(holdSeconds),
      features,
      now: clock.now,
      env: await storeEnv(),
    });
    const inbox = () => node.operator.call("list_inbox");
    const nextItem = async () => {
      await expect.poll(inbox).toHaveLength(1);
      return (await inbox())[0];
    };
    return { ...node, runs, features, clock, inbox, nextItem, coder: await node.agent("coder") };
  };
  const hold = async (agent, action, input) => {
    const { code, details } = await refusal(agent.call(action, input));
    expect(code).toBe("approval_pending");
    return details.approvalId;
  };

  test.each(["send", "note", "look"])("concurrent duplicates of %s share one approval and run once", async (action) => {
    const { coder, operator, runs, nextItem, log } = await start(30);
    const calls = Array.from({ length: 10 }, (_, n) =>
      coder.request(action, n % 2 ? { text: "x", b: 1 } : { b: 1, text: "x" }),
    );
    await expect.poll(() => log({ outcome: "pending" })).toHaveLength(10);
    const item = await nextItem();
    expect(item).toMatchObject({ agent: "coder", action, input: { text: "x", b: 1 } });
    await operator.call("approve", { id: item.id });
    expect((await Promise.all(calls)).filter(({ replay }) => replay)).toHaveLength(9);
    expect(runs).toHaveLength(1);
  });

  test("an approval survives a restart, fits only its run and input, and is replayed for a minute", async () => {
    const { coder, project, stop, runs, features, clock } = await start(0);
    const id = await hold(coder, "send", { to: "a" });
    await stop();
    const node = await project.start({ features, now: clock.now });
    const [same, otherRun] = [node.as(coder.token), await node.agent("coder")];
    await node.operator.call("approve", { id });
    expect(runs).toEqual([]);
    expect(await hold(same, "send", { to: "b" })).not.toBe(id);
    expect(await hold(otherRun, "send", { to: "a" })).not.toBe(id);
    expect((await refusal(otherRun.call("await_approval", { id }))).code).toBe("not_found");
    expect(await same.request("await_approval", { id })).toEqual({
      result: { done: "send", to: "a" },
      traceId: expect.any(String),
    });
    expect(await same.request("send", { to: "a" })).toMatchObject({ replay: true });
    clock.advance(61_000);
    expect(await same.request("await_approval", { id })).toMatchObject({ replay: true });
    expect(await hold(same, "send", { to: "a" })).not.toBe(id);
    expect(runs).toHaveLength(1);
  });

  test("a denied or expired call never runs, and the agent learns why", async () => {
    const { coder, operator, runs, clock, inbox } = await start(0);
    const [denied, lapsed, unused] = [
      await hold(coder, "send", { n: 1 }),
      await hold(coder, "send", { n: 2 }),
      await hold(coder, "send", { n: 3 }),
    ];
    await operator.call("deny", { id: denied, reason: "Use staging" });
    await operator.call("approve", { id: unused });
    clock.advance(11 * 60_000);
    expect(await refusal(coder.call("send", { n: 1 }))).toMatchObject({
      code: "approval_denied",
      message: expect.stringContaining("Use staging"),
    });
    expect(await inbox()).toEqual([]);
    for (const id of [denied, lapsed]) expect((await refusal(operator.call("approve", { id }))).code).toBe("conflict");
    for (const id of [lapsed, unused])
      expect((await refusal(coder.call("await_approval", { id }))).code).toBe("approval_expired");
    expect(runs).toEqual([]);
  });

  test("a call does not run after its caller has gone, or has lost the right", async () => {
    const { coder, operator, runs, nextItem, log, apply } = await start(30);
    const leaving = new AbortController();
    const call = refusal(coder.call("send", {}, leaving.signal));
    const { id } = await nextItem();
    leaving.abort();
    await call;
    await expect.poll(() => log({ outcome: "denied" })).toMatchObject([{ code: "cancelled" }]);
    await operator.call("approve", { id });
    await apply({ ...configWith(30), roles: { staff: {} } });
    expect((await refusal(coder.call("await_approval", { id }))).code).toBe("unknown_action");
    expect(runs).toEqual([]);
  });

  test("a standing approval covers its rule, scope and path, and can be revoked", async () => {
    const { coder, operator, runs, agent } = await start(0);
    const id = await hold(coder, "send", { path: "src/a" });
    await operator.call("approve", { id, scope: "always", limits: [{ argument: "path", under: "src" }] });
    const otherRun = await agent("coder");
    for (const caller of [coder, coder, otherRun]) await caller.call("send", { path: "src/a" });
    expect(runs).toHaveLength(3);
    for (const path of ["src2/a", "src/../etc", "/src/a", ["src/a", "etc"], 7]) await hold(coder, "send", { path });
    await otherRun.call("read_labelled", { label: "confidential" });
    await hold(otherRun, "send", { path: "src/b" });
    const [standing] = await operator.call("list_standing_approvals");
    await operator.call("revoke_standing_approval", { id: standing.id });
    await operator.call("approve", { id: await hold(coder, "send", { path: "src/c" }), scope: "run" });
    await coder.call("send", { path: "anywhere" });
    await hold(await agent("coder"), "send", { path: "anywhere" });
  });

  test("an approval does not cover a reason that came after it", async () => {
    const { coder, operator, runs } = await start(0);
    const id = await hold(coder, "send", {});
    await operator.call("approve", { id });
    await coder.call("read_labelled", { label: "confidential" });
    expect(await hold(coder, "send", {})).not.toBe(id);
    expect(runs.map(({ name }) => name)).toEqual(["read_labelled"]);
  });
});
