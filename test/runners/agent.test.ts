import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { startModelServer } from "../support/model-server.ts";
import { hasSandbox, soon, startTasks } from "../support/work.ts";

const call = (name, input) => ({ name, input });
const start = async (script, { model, ...config } = {}) => {
  const server = await startModelServer(script);
  const runners = { open: { kind: "agent", sandbox: false } };
  const node = await startTasks({
    config: { models: { default: server.model("anthropic", model) }, runners, ...config },
  });
  const prompt = "Do it.";
  return {
    ...node,
    server,
    add: (spec) => node.add({ prompt, ...spec }),
    run: (spec) => node.run({ prompt, ...spec }),
  };
};

test("the built-in agent edits its enclave, and mends its work when the check fails", async () => {
  const { run, project, server } = await start(({ turn, prompt }) => {
    if (turn > 0) return "Finished.";
    if (prompt.includes("needs a two")) return { calls: [call("work_edit", { path: "a/n", old: "1", new: "2" })] };
    return {
      text: "Writing.",
      calls: [call("work_write", { path: "a/n", text: "1" }), call("work_read", { path: "README.md" })],
    };
  });
  const task = await run({ runner: "open", checks: ["grep 2 a/n || { echo needs a two; exit 1; }"] });
  expect(task).toMatchObject({ status: "succeeded", attempt: 2, text: "Finished." });
  expect(project.git("show", `${task.commit}:a/n`)).toBe("2");
  expect(task.output).toContain('Writing.\n> work_write {"path":"a/n"');
  expect(server.requests[1].last).toContain("A project.");
});

test("its file tools stay in its folder, through links too", async () => {
  const script = [];
  const { run, project, server } = await start(script);
  const outside = join(project.root, "outside");
  writeFileSync(outside, "private");
  const calls = [
    call("work_shell_online", { command: `ln -s ${outside} link; ln -s ${outside}2 dangling` }),
    ...[outside, "link", ".git", "../x"].map((path) => call("work_read", { path })),
    ...["link", "dangling", "new/../../x"].map((path) => call("work_write", { path, text: "x" })),
  ];
  script.push({ calls }, "Done.");
  await run({ runner: "open" });
  expect(server.requests[1].last.match(/^(forbidden|file_error)/gm)).toHaveLength(7);
  expect(server.requests[1].last).not.toContain("private");
  expect(existsSync(`${outside}2`)).toBe(false);
});

test.skipIf(!hasSandbox)("by default its shell is confined", async () => {
  const script = [];
  const { run, project, server } = await start(script);
  script.push({ calls: [call("work_shell", { command: `echo made >f; cat ${project.home}/master.key` })] }, "Done.");
  const task = await run({ runner: "agent" });
  expect(project.git("show", `${task.commit}:f`)).toBe("made");
  expect(server.requests[1].last).toMatch(/"exitCode":1.*master.key/);
  expect(server.requests[0].tools).not.toContain("work_shell_online");
});

test("a refusal, or no model, fails the task at once under its name", async () => {
  const refusing = await start([{ text: "No.", finish: "refused" }]);
  expect(await refusing.run({ runner: "open" })).toMatchObject({ attempt: 1, error: { code: "model_refused" } });
  const { run } = await start([], { models: {} });
  for (const runner of ["open", "claude-code", "codex"]) {
    expect(await run({ runner })).toMatchObject({ status: "failed", attempt: 1, error: { code: "no_model" } });
  }
});

test("twenty runs never overspend a shared cap: what does not fit waits, and finishes once the cap is raised", async () => {
  const model = { maxOutputTokens: 2000 };
  const reply = { text: "Done.", usage: { input: 1000, output: 2000 } };
  const limits = (usdPerHour) => ({ model, tasks: { maxAgents: 20 }, modelLimits: { usdPerHour, callsAtOnce: 20 } });
  const { add, server, service, apply, operator, kernel } = await start([reply], limits(0.3));
  await Promise.all(Array.from({ length: 20 }, () => add({ runner: "open", workspace: undefined })));
  const count = async (matches) => (await service.list({})).filter(matches).length;
  await soon(() => count(({ status, waiting }) => status === "succeeded" || waiting?.code === "budget_exceeded")).toBe(
    20,
  );
  // Each costs $0.033, and may cost up to about $0.045.
  expect(server.requests).toHaveLength(8);
  expect((await operator.call("list_models")).limits[0].used).toBe(0.264);
  await apply({ ...parse(kernel.config.snapshot.text), modelLimits: { usdPerHour: 5 } });
  await soon(() => count(({ status }) => status === "succeeded")).toBe(20);
  expect(server.requests).toHaveLength(20);
});
