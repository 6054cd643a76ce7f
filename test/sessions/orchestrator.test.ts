import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { isAlive } from "../../src/platform/home.ts";
import { CHROMIUM, expectSound, openConsole } from "../support/browser.ts";
import { refusal } from "../support/project.ts";
import { soon } from "../support/work.ts";
import { registry, sessionProject, startSessions } from "./support.ts";

const api = async ({ operator }, path, body) => (await operator.http(`/api/orchestrator/${path}`, { body })).json();
const STUBBORN = 'trap "" TERM; echo $$ > "$HOME/pid.new"; mv "$HOME/pid.new" "$HOME/pid"; while :; do sleep 1; done';

async function runningPid({ project }) {
  const file = join(project.userHome, "pid");
  await soon(() => existsSync(file)).toBe(true);
  return Number(readFileSync(file, "utf8"));
}

test("the stream tells of a whole session, and of the switches", async () => {
  const node = await startSessions();
  const abort = new AbortController();
  onTestFinished(() => abort.abort());
  const response = await node.operator.http("/api/orchestrator/stream", { signal: abort.signal });
  const chunks = [];
  const keep = new WritableStream({ write: (chunk) => void chunks.push(chunk) });
  response.body
    .pipeThrough(new TextDecoderStream())
    .pipeTo(keep)
    .catch(() => {});
  const heard = () => chunks.join("").match(/(?<=^event: ).*/gm);
  expect(await api(node, "pause", {})).toEqual({ mode: "paused", gateOpen: false });
  const id = await node.open();
  await api(node, "resume", {});
  await node.settled(id, "done");
  node.project.write("agent-registry.json", `${registry()}\n`);
  await api(node, "registry/reload", {});
  const events =
    "audit event gate-changed lock-changed registry-reloaded session-mutated spawn-finished spawn-started tick";
  await soon(() => [...new Set(heard())].sort().join(" ")).toBe(events);
  expect(heard().filter((event) => event === "spawn-started")).toHaveLength(3);
  expect((await api(node, "audit?limit=2")).entries.map(({ action }) => action)).toEqual(["apply_config", "resume"]);
});

test.each(["session", "agent"])(
  "a kill by %s ends the run, and nothing relaunches until the lock is cleared",
  async (scope) => {
    const node = await startSessions({ lead: STUBBORN });
    const sessionId = await node.open();
    const pid = await runningPid(node);
    expect((await api(node, "running")).running).toMatchObject([{ agent: "planner", sessionId, role: "lead" }]);
    expect((await api(node, "kill", { scope, target: "nobody" })).code).toBe("not_found");
    await api(node, "kill", { scope, target: scope === "agent" ? "planner" : sessionId });
    expect((await node.settled(sessionId, "needs_decision")).problem.code).toBe("cancelled");
    await expect.poll(() => isAlive(pid)).toBe(false);
    expect(await node.launches()).toHaveLength(1);
    await api(node, "lock/clear", { sessionId });
    await soon(node.launches).toHaveLength(2);
  },
);

test("a global kill ends every run and leaves dispatch in dry-run until it is resumed", async () => {
  const node = await startSessions({ lead: STUBBORN });
  await node.open();
  const pid = await runningPid(node);
  await api(node, "kill", { scope: "global" });
  await soon(() => api(node, "status")).toMatchObject({ mode: "dry-run", gateOpen: false, runningCount: 0 });
  await expect.poll(() => isAlive(pid)).toBe(false);
  await api(node, "resume", {});
  await soon(async () => (await api(node, "status")).runningCount).toBe(1);
});

test("invalid registry entries are passed over, and a reload mends the sessions that they stopped", async () => {
  const node = await startSessions();
  const worker = { capabilities: ["worker"] };
  const reload = (agents) => {
    node.project.write("agent-registry.json", registry(agents));
    return api(node, "registry/reload", {});
  };
  await api(node, "pause", {});
  const id = await node.open();
  await reload({
    maker: { ...worker, runnerPath: "worker.sh", enabled: false },
    absent: { ...worker, runnerPath: "absent.sh" },
    outside: { ...worker, runnerPath: "/bin/sh" },
    shapeless: 7,
  });
  const { agents } = await api(node, "agents");
  expect(agents.filter(({ validation }) => !validation.valid).map(({ name }) => name)).toEqual([
    "absent",
    "outside",
    "shapeless",
  ]);
  expect(agents[0]).toMatchObject({ name: "planner", capabilities: ["lead"], runningCount: 0 });
  await api(node, "resume", {});
  expect((await node.settled(id, "needs_decision")).problem.message).toBe("maker is disabled in the registry.");
  await reload();
  await node.settled(id, "done");
  node.project.configure({ roles: { all: { allow: ["*"] } } });
  expect((await reload()).code).toBe("conflict");
});

test("a registry that does not parse names its line", async () => {
  const project = sessionProject();
  project.write("agent-registry.json", '{"data": {\n"agents": []}}');
  expect((await refusal(project.start())).message).toMatch(/^agent-registry.json:2: /);
});

test("the routes are the operator's", async () => {
  const node = await startSessions({
    config: { roles: { all: { allow: ["*"] } }, agents: { ann: { roles: ["all"] } } },
  });
  const ann = await node.agent("ann");
  for (const path of ["status", "running", "agents", "audit", "stream"]) {
    expect((await ann.http(`/api/orchestrator/${path}`)).status).toBe(404);
    expect((await fetch(`${node.url}/api/orchestrator/${path}`)).status).toBe(401);
  }
  expect((await ann.http("/api/orchestrator/kill", { body: { scope: "global" } })).status).toBe(404);
  await api(node, "pause", {});
  const claim = await node.operator.http(`/api/sessions/${await node.open()}/claim-role`, {
    body: { agent: "ann", role: "worker" },
  });
  expect(await claim.json()).toMatchObject({ workerAgent: "ann", participants: { ann: "worker" } });
});

test.skipIf(!CHROMIUM)("on the board at /orchestrator, a person opens a session and answers its question", async () => {
  const node = await startSessions({
    worker: 'if [ -e made ]; then card done Made; else echo it > made; card blocked "<b>Which?</b>"; fi',
  });
  const page = await openConsole(node);
  await page.goto(`${node.url}/orchestrator`);
  await page.getByRole("button", { name: "New session" }).click();
  await page.getByLabel("Title").fill("Paint the shed");
  await page.getByLabel("Worker").selectOption("maker");
  await page.getByRole("button", { name: "Open", exact: true }).click();
  await page.getByText("<b>Which?</b>").waitFor();
  await expectSound(page, "session");
  await page.getByLabel("Ruling").fill("The blue one.");
  await page.getByRole("button", { name: "Give ruling" }).click();
  await page.getByText("Saw it").waitFor();
  await page.keyboard.press("Escape");
  await page.getByRole("row", { name: /Paint the shed.*done/ }).waitFor();
  await expectSound(page, "sessions");
});
