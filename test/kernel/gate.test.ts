import { expect, test } from "vitest";
import { demoFeature } from "../support/demo-feature.ts";
import { mcpOverHttp } from "../support/mcp.ts";
import { onBothStores } from "../support/postgres.ts";
import { movableClock, refusal, startProject } from "../support/project.ts";

const config = {
  roles: {
    staff: { allow: ["look", "note*", "strict", "relay"] },
    leads: { inherits: ["staff"], allow: ["@demo"], deny: ["wi*"] },
    all: { allow: ["*", "@*"] },
  },
  agents: {
    coder: { roles: ["staff"] },
    lead: { roles: ["leads"] },
    root: { roles: ["all"] },
    watcher: { type: "observer", roles: ["all"] },
    metered: { roles: ["all"], budget: { callsPerMinute: 10, usdPerDay: 1 } },
  },
  approvals: { holdSeconds: 0 },
};

onBothStores("the gate", (storeEnv) => {
  const start = async (parts, more) => {
    const { runs, features } = demoFeature(parts);
    return { runs, ...(await startProject({ config, features, env: await storeEnv(), ...more })) };
  };
  const offered = async (agent) => (await mcpOverHttp(agent)).names();

  test("offers what roles grant, through inheritance, with deny winning and the type as a bound", async () => {
    const node = await start();
    expect((await offered(await node.agent("coder"))).sort()).toEqual([
      "await_approval",
      "look",
      "note",
      "notes",
      "relay",
      "strict",
      "whoami",
    ]);
    const lead = await offered(await node.agent("lead"));
    expect(lead).toContain("send");
    expect(lead).not.toContain("wipe");
    const watcher = await offered(await node.agent("watcher"));
    expect(watcher).toContain("look");
    expect(watcher).not.toContain("send");
    expect(await node.operator.call("explain", { agent: "lead", action: "wipe" })).toMatchObject({
      decision: "deny",
      rule: "role:leads:deny:wi*",
    });
  });

  test("an action that is not offered looks like one that does not exist, and the log knows why", async () => {
    const node = await start();
    const coder = await node.agent("coder");
    const [hidden, absent] = await Promise.all(
      ["send", "sand"].map(async (name) => ({
        ...(await (await coder.http(`/api/actions/${name}`, { body: {} })).json()),
        traceId: "",
      })),
    );
    expect(JSON.stringify(hidden).replace("send", "sand")).toBe(JSON.stringify(absent));
    expect(await node.log({ action: "send" })).toMatchObject([
      { outcome: "denied", code: "unknown_action", rule: "no-grant" },
    ]);
    expect(node.runs).toEqual([]);
  });

  test("no grant reaches an action that is for people, directly or nested", async () => {
    const node = await start();
    const root = await node.agent("root");
    const forPeople = node.kernel.catalog.all().filter((action) => action.humanOnly);
    expect(forPeople.map(({ name }) => name)).toEqual(
      expect.arrayContaining(["approve", "apply_config", "issue_token"]),
    );
    for (const { name } of forPeople) {
      expect((await refusal(root.call(name))).code).toBe("unknown_action");
      expect((await refusal(root.call("relay", { to: name }))).code).toBe("unknown_action");
    }
  });

  test("logs one entry for a read or a record, two for an act, and none for the operator's reads", async () => {
    const node = await start();
    const root = await node.agent("root");
    await node.operator.call("look");
    await root.call("look");
    await root.call("note", { text: "a" });
    const { traceId } = await root.request("send", { to: "x", password: "hunter2" });
    expect((await node.log()).slice(1).map(({ action, outcome }) => `${action} ${outcome}`)).toEqual([
      "look succeeded",
      "note succeeded",
      "send started",
      "send succeeded",
    ]);
    expect(await node.operator.call("get_trace", { id: traceId })).toMatchObject({
      input: { to: "x", password: "[redacted]" },
      result: { done: "send" },
    });
  });

  test("a failed step spoils no other call in its commit", async () => {
    const node = await start();
    const coder = await node.agent("coder");
    const texts = ["a", "b", "c", "d", "e", "a"];
    const results = await Promise.allSettled(texts.map((text) => coder.call("note", { text, fail: text === "c" })));
    expect(results.filter(({ status }) => status === "rejected")).toHaveLength(2);
    expect(await coder.call("notes")).toEqual(["a", "b", "d", "e"]);
  });

  test("refuses bad input by field, hides internal errors, and denies when a check cannot be evaluated", async () => {
    const broken = {
      name: "broken",
      appliesTo: ({ name }) => name === "look",
      decide: () => Promise.reject(new Error("no")),
    };
    const node = await start({ checks: [broken] });
    const root = await node.agent("root");
    expect(await refusal(root.call("strict", { count: 1.5 }))).toMatchObject({
      code: "invalid_input",
      message: expect.stringContaining("count"),
    });
    expect((await refusal(root.call("strict", { count: 1, cuont: 2 }))).message).toContain("cuont");
    expect(await refusal(root.call("crash"))).toMatchObject({
      code: "internal",
      message: expect.not.stringContaining("internal detail"),
    });
    expect((await refusal(root.call("look"))).code).toBe("check_failed");
    expect((await refusal(root.call("a\0b"))).code).toBe("unknown_action");
  });

  test.each(["look", "send", "note"])(
    "100 concurrent calls of %s against a budget of 10 run exactly 10",
    async (action) => {
      const clock = movableClock();
      const node = await start({}, { now: clock.now });
      const runs = [await node.agent("metered"), await node.agent("metered")];
      const codes = await Promise.all(
        Array.from({ length: 100 }, (_, n) =>
          runs[n % 2].call(action, { text: `${n}` }).then(
            () => "ran",
            (error) => error.code,
          ),
        ),
      );
      expect(codes.filter((code) => code === "budget_exceeded")).toHaveLength(90);
      expect(node.runs).toHaveLength(10);
      clock.advance(62_000);
      await runs[0].call("look");
    },
  );

  test("settles a reservation to the real cost, and keeps spend across a restart", async () => {
    const node = await start();
    const agent = await node.agent("metered");
    await agent.call("spend", { usd: 0.9, actual: 0.1 });
    await agent.call("spend", { usd: 0.9, actual: 0.7 });
    await node.stop();
    const again = (await node.project.start(demoFeature())).as(agent.token);
    expect((await refusal(again.call("spend", { usd: 0.3, actual: 0.3 }))).code).toBe("budget_exceeded");
    expect((await again.call("whoami")).budget).toContainEqual({
      account: "agent:metered",
      name: "usdPerDay",
      limit: 1,
      used: 0.8,
    });
  });

  test("a child is never wider than its parent, spends its budget, starts with its labels and dies with it", async () => {
    const node = await start();
    const parent = await node.agent("lead", { budget: { calls: 4 } });
    await parent.call("read_labelled", { label: "untrusted" });
    const child = await node.agent("root", { parent: parent.id });
    expect((await refusal(child.call("wipe"))).code).toBe("unknown_action");
    expect((await child.call("whoami")).labels).toEqual(["untrusted"]);
    const hanging = refusal(child.call("hang"));
    await expect.poll(() => node.runs.at(-1).name).toBe("hang");
    await child.call("look");
    await child.call("look");
    expect((await refusal(parent.call("look"))).code).toBe("budget_exceeded");
    await node.operator.call("revoke_token", { id: parent.id });
    expect((await hanging).code).toBe("cancelled");
    expect((await refusal(child.call("look"))).status).toBe(401);
  });

  test("a token ends when it expires or its agent is removed", async () => {
    const clock = movableClock();
    const node = await start({}, { now: clock.now });
    const [brief, removed] = [await node.agent("lead", { expiresInSeconds: 60 }), await node.agent("coder")];
    await Promise.all([brief.call("look"), removed.call("look")]);
    clock.advance(61_000);
    await node.apply({ ...config, agents: { lead: config.agents.lead } });
    for (const agent of [brief, removed]) expect((await refusal(agent.call("look"))).code).toBe("unauthenticated");
  });

  test("labels make egress and destruction ask, for that run alone, until the operator clears them", async () => {
    const node = await start();
    const [labelled, other] = [await node.agent("root"), await node.agent("root")];
    await labelled.call("read_labelled", { label: "confidential" });
    expect((await refusal(labelled.call("send"))).code).toBe("approval_pending");
    await labelled.call("wipe");
    await labelled.call("read_labelled", { label: "untrusted" });
    expect((await refusal(labelled.call("wipe"))).code).toBe("approval_pending");
    await other.call("send");
    await node.operator.call("clear_labels", { run: labelled.id });
    await labelled.call("send", { again: true });
  });

  test("pause and halt bind at once and survive a restart; a halt cancels running calls", async () => {
    const node = await start();
    const [root, coder] = [await node.agent("root"), await node.agent("coder")];
    const hanging = refusal(root.call("hang"));
    await expect.poll(() => node.runs).toHaveLength(1);
    await node.operator.call("halt", { agent: "root" });
    expect((await hanging).code).toBe("cancelled");
    await coder.call("look");
    await node.operator.call("pause");
    await node.stop();
    const again = await node.project.start(demoFeature());
    expect((await refusal(again.as(coder.token).call("look"))).code).toBe("paused");
    expect(await again.operator.call("resume")).toEqual({ controls: { root: "halted" } });
    await again.as(coder.token).call("look");
    expect((await refusal(again.as(root.token).call("look"))).code).toBe("halted");
    expect((await refusal(again.operator.call("halt", { agent: "rot" }))).message).toContain('"root"');
  });

  test("logs failed authentication at a bounded rate", async () => {
    const node = await start({}, { now: () => 1_800_000_000_000 });
    const answers = await Promise.all(
      Array.from({ length: 40 }, () => node.as("wrong").http("/api/actions/look", { body: {} })),
    );
    expect(new Set(answers.map(({ status }) => status))).toEqual(new Set([401]));
    expect(await node.log({ action: "authenticate" })).toHaveLength(10);
  });
});
