/** The real Claude Code and Codex as runners. */
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { PROGRAMS } from "../clients/harness.ts";
import { startModelServer } from "../support/model-server.ts";
import { soon, startTasks } from "../support/work.ts";

const exec = (tool, input) => ({ name: "exec", input: `text(await tools.${tool}(${JSON.stringify(input)}))` });
const CLIENTS = {
  "claude-code": {
    command: PROGRAMS.claude,
    provider: "anthropic",
    model: "claude-opus-5-5",
    shell: (command) => ({ name: "Bash", input: { command } }),
    whoami: { name: "mcp__ambit__whoami" },
    subscription: (server) => ({
      env: { ANTHROPIC_BASE_URL: new URL(server.url).origin, CLAUDE_CODE_OAUTH_TOKEN: "made-up-login" },
    }),
  },
  codex: {
    command: PROGRAMS.codex,
    provider: "openai",
    model: "gpt-5.6-sol",
    shell: (cmd) => exec("exec_command", { cmd }),
    whoami: exec("mcp__ambit__whoami", {}),
    subscription: ({ url }) => ({
      args: [
        "-c",
        'model_provider="mock"',
        "-c",
        `model_providers.mock={name="mock",base_url="${url}",wire_api="responses"}`,
      ],
    }),
  },
};

/** Answers the client's own side requests, which offer no tools, apart from the script. */
const scripted = (reply) => {
  let turn = 0;
  return startModelServer(({ path, tools }) =>
    path.endsWith("responses") || tools.length > 0 ? reply(turn++) : "Title",
  );
};

const env = { PATH: `${dirname(process.execPath)}:/usr/bin:/bin` };

/** An empty Codex login in the test's own home. */
function signIn({ project }) {
  const file = join(project.userHome, ".codex/auth.json");
  mkdirSync(dirname(file));
  writeFileSync(file, "{}");
  return file;
}

async function waitsForBudget({ service }, id) {
  const halt = async () => {
    const { waiting, error, status } = await service.get(id);
    return waiting?.code ?? error?.message ?? (status === "succeeded" && status);
  };
  await soon(halt).toBeTruthy();
  expect(await halt()).toBe("budget_exceeded");
}

describe.each(Object.keys(CLIENTS))("%s as a runner", (kind) => {
  const { command, provider, model, shell, whoami, subscription } = CLIENTS[kind];
  const start = (runner, config) =>
    startTasks({
      env,
      config: { runners: { coder: { kind, command, ...runner } }, ...config },
    });
  const spent = async (node, action) =>
    (await node.log({ action, outcome: "succeeded" })).reduce((sum, { cost }) => sum + cost.tokens, 0);

  test("completes a task in the sandbox, calls the node's tools, and never holds the key", async () => {
    const steps = [whoami];
    const server = await scripted((turn) => (steps[turn] ? { calls: [steps[turn]] } : "Added the file."));
    const node = await start({}, { models: { default: server.model(provider, { model }) } });
    steps.push(
      shell(`node -p 6*7 > answer.txt; env; cat ${node.project.home}/master.key; echo x > ${node.project.folder}/x`),
    );
    const task = await node.run({
      runner: "coder",
      prompt: "Add answer.txt",
      checks: ["grep 42 answer.txt"],
      attempts: 1,
      timeoutSeconds: 90,
    });
    expect(task, task.output).toMatchObject({ status: "succeeded", text: "Added the file." });
    expect(node.project.git("diff", "--name-only", "main", task.commit)).toBe("answer.txt");
    expect(node.project.git("status", "--porcelain")).toBe("");
    const seen = server.requests.at(-1).results.join("\n");
    expect(seen).toContain("runner:coder");
    expect(seen).toMatch(/master.key: (No such file|Permission denied)/);
    expect(seen).not.toContain("made-up-model-key");
    expect(await spent(node, "model_relay")).toBe(server.requests.length * 120);
  });

  test("under the default token rate, a long conversation never waits for it", async () => {
    // As a provider counts: four bytes to a token, and all of the last request cached.
    let cached = 0;
    const server = await startModelServer(({ path, tools, body }) => {
      if (!path.endsWith("responses") && tools.length === 0) return "Title";
      const usage = { input: Math.round(JSON.stringify(body).length / 4), cached, output: 200 };
      cached = usage.input;
      return usage.input < 50_000 ? { calls: [shell("seq 100000 102500")], usage } : { text: "Done.", usage };
    });
    const node = await start({}, { models: { default: server.model(provider, { model }) } });
    const task = await node.run({ runner: "coder", prompt: "Count.", attempts: 1 });
    expect(task, task.output).toMatchObject({ status: "succeeded", text: "Done." });
  });

  test("with an API key, a cap is never passed, and the task waits", async () => {
    const server = await scripted(() => ({ calls: [whoami], usage: { input: 1000, output: 4000 } }));
    const price = { input: 1, output: 100 };
    const models = { default: server.model(provider, { model, price, clientOutputTokens: 4000 }) };
    const node = await start({}, { models, modelLimits: { usdPerHour: 1 } });
    const id = await node.add({ runner: "coder", prompt: "Go on for ever." });
    await waitsForBudget(node, id);
    expect((await node.operator.call("list_models")).limits[0].used).toBeCloseTo(0.802, 1);
    expect(await node.service.get(id)).toMatchObject({ status: "queued", attempt: 1 });
  });

  test("on a subscription, its events are metered and the run is ended at the cap", async () => {
    const server = await scripted(async (turn) => {
      await new Promise((resolve) => setTimeout(resolve, 300));
      return turn < 30 ? { calls: [whoami], usage: { input: 9000, output: 1000 } } : "Done.";
    });
    const node = await start({ sandbox: false, model, ...subscription(server) });
    signIn(node);
    const id = await node.add({ runner: "coder", prompt: "Go on.", terms: { budget: { tokens: 25_000 } } });
    await waitsForBudget(node, id);
    expect(await spent(node, "model_usage")).toBeGreaterThanOrEqual(25_000);
    expect(server.requests.length).toBeLessThan(8);
  });
});

test("without the node's sandbox, Codex's own keeps its commands from the user's login and the node's state", async () => {
  const { command, shell, subscription } = CLIENTS.codex;
  const steps = [];
  const server = await scripted((turn) => (steps[turn] ? { calls: [steps[turn]] } : "Done."));
  const runners = { coder: { kind: "codex", command, sandbox: false, ...subscription(server) } };
  const node = await startTasks({ env, config: { runners } });
  const login = signIn(node);
  steps.push(shell(`node -p 6*7 > answer.txt; cat ${login} ${node.project.home}/master.key`));
  const task = await node.run({
    runner: "coder",
    prompt: "Add answer.txt",
    checks: ["grep 42 answer.txt"],
    attempts: 1,
  });
  expect(task, task.output).toMatchObject({ status: "succeeded" });
  expect(
    server.requests
      .at(-1)
      .results.join()
      .match(/No such file|Permission denied/g),
  ).toHaveLength(2);
});
