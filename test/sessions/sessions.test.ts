import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { demoFeature } from "../support/demo-feature.ts";
import { startModelServer } from "../support/model-server.ts";
import { onBothStores } from "../support/postgres.ts";
import { refusal } from "../support/project.ts";
import { hasSandbox, soon } from "../support/work.ts";
import { registry, sessionProject, startSessions, withSessions } from "./support.ts";

onBothStores("a session", (storeEnv) => {
  test("goes from lead to worker to review, with one launch a state, and then rests", async () => {
    const node = await startSessions({ env: await storeEnv(), sessions: { runner: { sandbox: hasSandbox } } });
    const { cards, branch, route } = await node.settled(await node.open(), "done");
    expect(cards.map(({ authorAgent, role, summary }) => `${authorAgent} ${role} ${summary}`)).toEqual([
      "planner lead Planned",
      "maker worker Made",
      "planner lead Saw it",
    ]);
    expect([route.intent, await node.launches()]).toEqual(["none", ["planner", "maker", "planner"]]);
    expect(node.project.git("show", `${branch}:made`)).toBe("it");
    expect(node.project.git("status", "--porcelain")).toBe("");
    expect((await node.operator.call("session_list", {})).sessions).toMatchObject([
      { title: "Make it", status: "done" },
    ]);
  });
});

test("sessions wait their turn at an agent's concurrency limit", async () => {
  const node = await startSessions({ lead: 'mkdir "$HOME/busy" && card done Fine && rmdir "$HOME/busy"' });
  const ids = await Promise.all([1, 2, 3, 4].map(() => node.open()));
  for (const id of ids) await node.settled(id, "done");
  expect(await node.launches()).toHaveLength(4);
});

test("a question waits in the inbox, and the answer goes back to whoever asked", async () => {
  const worker =
    'if [ -e asked ]; then echo it > made; card done Made; else touch asked; card needs_decision "Red or blue?"; fi';
  const node = await startSessions({ worker });
  const id = await node.open();
  await node.settled(id, "needs_decision");
  const [item] = await node.inbox();
  expect(item).toMatchObject({ agent: "maker", input: { sessionId: id, summary: "Red or blue?" } });
  await node.operator.call("approve", { id: item.id, reason: "Blue." });
  expect((await node.settled(id, "done")).decisions).toMatchObject([
    { decision: "Approved. Blue.", nextOwner: "worker" },
  ]);
  expect(await node.inbox()).toEqual([]);
});

test.each([
  ["exits without a card", "true", "no_card", 1],
  ["keeps failing", "echo broken >&2; exit 7", "runner_failed", 3],
  ["fails after its card", "card done Made; exit 7", "runner_failed", 1],
  ["never finishes", "card in_progress Busy", "too_many_runs", 3],
])("a worker that %s ends in the inbox", async (_, worker, code, runs) => {
  const node = await startSessions({ worker, sessions: { maxRuns: 4 } });
  const id = await node.open();
  expect((await node.settled(id, "needs_decision")).problem.code).toBe(code);
  expect((await node.launches()).slice(1)).toEqual(Array(runs).fill("maker"));
  const [item] = await node.inbox();
  expect(item.reasons[0].rule).toBe(`session:${code}`);
  await node.operator.call("deny", { id: item.id });
  expect((await node.read(id)).route.intent).toBe("none");
});

test("a session that has used up its budget asks for another", async () => {
  const node = await startSessions({ sessions: { budget: { runs: 2 } } });
  const id = await node.open();
  expect((await node.settled(id, "needs_decision")).problem.code).toBe("budget_exceeded");
  await node.operator.call("approve", { id: (await node.inbox())[0].id });
  expect((await node.settled(id, "done")).cards).toHaveLength(3);
});

test("a session whose agent has used up a total says so, and goes on once that is raised", async () => {
  const node = await startSessions({ config: { agents: { planner: { budget: { runs: 1 } } } } });
  const id = await node.open();
  const { problem } = await node.settled(id, "needs_decision");
  expect(problem).toMatchObject({ code: "no_budget", message: expect.stringContaining("runs: 1 of agent:planner") });
  node.project.configure(readFileSync(node.project.configFile, "utf8").replace("runs: 1", "runs: 2"));
  await node.operator.call("apply_config");
  await node.operator.call("approve", { id: (await node.inbox())[0].id });
  expect((await node.settled(id, "done")).cards).toHaveLength(3);
});

test("a session whose agent was mended while the node was down goes on", async () => {
  const project = sessionProject();
  const first = withSessions(await project.start());
  await first.operator.call("pause");
  const id = await first.open();
  project.write("agent-registry.json", registry({ maker: 7 }));
  await first.operator.call("apply_config");
  await first.operator.call("resume");
  expect((await first.settled(id, "needs_decision")).problem.code).toBe("cannot_launch");
  await first.stop();
  project.write("agent-registry.json", registry());
  expect((await withSessions(await project.serve(["--apply"])).settled(id, "done")).cards).toHaveLength(3);
});

test("a ruling during a pause replaces the run that was waiting", async () => {
  const node = await startSessions();
  await node.operator.call("pause");
  const sessionId = await node.open();
  await node.operator.call("session_decide", { sessionId, decision: "Just make it.", nextOwner: "maker" });
  expect((await node.operator.call("session_board")).runs).toMatchObject([{ agent: "maker", status: "queued" }]);
  await node.operator.call("resume");
  await node.settled(sessionId, "done");
  expect(await node.launches()).toEqual(["maker", "planner"]);
});

test("a session carries on after the node is killed in the middle of a run", async () => {
  const worker = 'mkdir "$HOME/once" && sleep 600; echo it > made; card done Made';
  const project = sessionProject({ worker });
  const first = withSessions(await project.serve());
  const id = await first.open();
  await soon(() => existsSync(join(project.userHome, "once"))).toBe(true);
  await first.stop("SIGKILL");
  expect((await withSessions(await project.serve()).settled(id, "done")).cards).toHaveLength(3);
});

const people = {
  roles: { team: { allow: ["@sessions", "read_labelled"] }, staff: { inherits: ["team"] } },
  agents: { ann: { roles: ["staff"] }, bob: { roles: ["team"] }, cat: { roles: ["team"] }, maker: { roles: ["team"] } },
};

test("identity and roles come from the credential, and labels follow cards", async () => {
  const node = await startSessions({ config: people }, { features: demoFeature().features });
  const [ann, bob, cat, maker] = await Promise.all(Object.keys(people.agents).map((name) => node.agent(name)));
  const sessionId = await node.open({ leadAgent: "ann", workerAgent: "bob" }, ann);
  const card = { sessionId, status: "done", summary: "Done" };
  const code = async (as, action, input) => (await refusal(as.call(action, { sessionId, ...input }))).code;
  expect(await code(cat, "session_append", card)).toBe("forbidden");
  expect(await code(bob, "session_append", { ...card, role: "lead" })).toBe("forbidden");
  expect(await code(bob, "session_append", { ...card, role: "coordinator" })).toBe("forbidden");
  expect(await code(bob, "session_append", { ...card, authorAgent: "ann" })).toBe("forbidden");
  expect(await code(bob, "session_update", { status: "archived" })).toBe("forbidden");
  expect(await code(bob, "session_decide", { decision: "Yes" })).toBe("unknown_action");
  expect(await code(cat, "session_claim_role", { role: "lead", agent: "bob" })).toBe("forbidden");
  expect(await code(maker, "session_claim_role", { role: "lead" })).toBe("role_refused");
  expect((await cat.call("session_claim_role", { sessionId, role: "worker" })).workerAgent).toBe("cat");
  await ann.call("read_labelled", { label: "confidential" });
  await ann.call("session_append", { ...card, status: "blocked", summary: "The secret plan", blockers: ["secret"] });
  expect(JSON.stringify(await cat.call("session_read", { sessionId }))).not.toContain("secret");
  expect(await code(cat, "session_append", card)).toBe("conflict");
  expect((await ann.call("session_update", { sessionId, status: "archived" })).status).toBe("archived");
  expect(await node.inbox()).toEqual([]);
});

test("a session that waits too long for an agent with no runner says so", async () => {
  const node = await startSessions({ config: people, sessions: { idleHours: 0.00001 } });
  const sessionId = await node.open({ leadAgent: "ann", workerAgent: "bob" });
  expect((await node.settled(sessionId, "needs_decision")).problem.code).toBe("idle");
  await (await node.agent("ann")).call("session_append", { sessionId, status: "done", summary: "Here" });
  expect(await node.inbox()).toEqual([]);
});

test("the built-in agent takes both roles, and reaches no other session", async () => {
  let other;
  const server = await startModelServer(({ prompt, turn }) => {
    const sessionId = /session (\w+)\./.exec(prompt)[1];
    const card = prompt.includes("Plan the next") ? { status: "in_progress", nextAction: "Do" } : { status: "done" };
    const calls = [
      { name: "session_read", input: { sessionId: other } },
      { name: "session_append", input: { sessionId, summary: "Turn", ...card } },
    ];
    return turn === 0 ? { calls } : "Posted.";
  });
  const node = await startSessions({ config: { ...people, models: { default: server.model() } } });
  other = await node.open({ leadAgent: "ann", workerAgent: "bob" });
  const { cards } = await node.settled(await node.open({ leadAgent: "agent", workerAgent: "agent" }), "done");
  expect(cards.map(({ role }) => role)).toEqual(["lead", "worker", "lead"]);
  expect(server.requests[1].last).toMatch(/^not_found/);
});

test("the commands open, list, show and rule on a session", async () => {
  const { project, settled } = await startSessions({ lead: "card blocked Stuck" });
  const { id } = (
    await project.cli(["session", "open", "Make it", "--lead", "planner", "--worker", "maker", "--json"])
  ).json();
  await settled(id, "blocked");
  expect((await project.cli(["session", "list"])).stdout).toBe(`${id}  blocked  you  Make it\n`);
  await project.cli(["session", "decide", id, "Leave it", "--next", "user"]);
  expect((await project.cli(["session", "show", id])).stdout).toContain(
    "planner (lead), blocked: Stuck\n\nRuling: Leave it",
  );
  const typo = await project.cli(["session", "open", "x", "--lead", "planer", "--worker", "maker"]);
  expect(typo).toMatchObject({ code: 1, stderr: expect.stringContaining('Did you mean "planner"') });
});
