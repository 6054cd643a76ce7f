import { expect, test } from "vitest";
import { clientProject } from "../setup/support.ts";
import { fixtureServer } from "../support/mcp.ts";
import { prepareCodex, runClaude, runCodex } from "./harness.ts";
import { startModel } from "./model.ts";

const config = {
  sources: { handbook: { path: "docs", readers: ["staff"] } },
  mcpServers: { fix: fixtureServer() },
  roles: { staff: { allow: ["fix__peek"], ask: ["fix__echo"] } },
  agents: { coder: { roles: ["staff"] } },
  gates: { change: { required: ["handbook/rules.md"], before: ["host__edit"] } },
};
const files = { "docs/rules.md": "# Rules\n\nBe kind.\n" };

const CLIENTS = {
  claude: {
    run: runClaude,
    prepare() {},
    create: (project, name) => ({ tool: "Write", input: { file_path: project.path(name), content: "new\n" } }),
    read: (project, name) => ({ tool: "Read", input: { file_path: project.path(name) } }),
    shell: (command) => ({ tool: "Bash", input: { command } }),
  },
  codex: {
    run: runCodex,
    prepare: prepareCodex,
    create: (_, name) => ({
      tool: "apply_patch",
      input: `*** Begin Patch\n*** Add File: ${name}\n+new\n*** End Patch`,
    }),
    read: (_, name) => ({ tool: "exec_command", input: { cmd: `cat ${name}` } }),
    shell: (cmd) => ({ tool: "exec_command", input: { cmd } }),
  },
};

const mcp = (name, input) => ({ tool: `mcp__ambit__${name}`, input });

/** The node is left stopped, for the client to start. */
async function connected(name, script, options) {
  const project = clientProject({ config, files });
  await project.ambit("connect", name, "--agent", "coder");
  await project.ambit("stop");
  const model = await startModel(script(project));
  await CLIENTS[name].prepare(project, model, options);
  return { project, model };
}

const findingOf = async (project, name) =>
  (await project.cli(["doctor", "--json"])).json().find(({ subject }) => subject === `client ${name}`);

for (const [name, { run, create, read, shell }] of Object.entries(CLIENTS)) {
  test(`${name}: an allowed call, a held one, and an edit that waits for the required reading`, async () => {
    const { project, model } = await connected(name, (project) => [
      mcp("fix__peek", { word: "allowed" }),
      mcp("fix__echo", { word: "held" }),
      create(project, "early.txt"),
      mcp("read_source", { path: "handbook/rules.md" }),
      create(project, "late.txt"),
      shell("ambit token coder"),
    ]);
    const running = run(project, model);
    const inbox = async () => JSON.parse((await project.cli(["inbox", "--json"])).stdout || "[]");
    await expect.poll(inbox, { timeout: 60_000, interval: 250 }).toMatchObject([{ action: "fix__echo" }]);
    await project.ambit("approve", (await inbox())[0].id);
    const { id } = await running;

    const said = ["allowed", "held", "handbook/rules.md", "Be kind", "", "acts as the operator"];
    expect(model.results).toEqual(said.map((text) => expect.stringContaining(text)));
    expect([project.read("early.txt"), project.read("late.txt")]).toEqual([undefined, "new\n"]);

    // The conversation keeps its run, and so its receipt, through a restart of the client, the relay and the node.
    await project.ambit("stop");
    model.steps.push(create(project, "resumed.txt"), mcp("fix__peek", {}));
    await run(project, model, { resume: id });
    expect(project.read("resumed.txt")).toBe("new\n");
    const entries = await project.ambit("log", "--agent", "coder", "--limit", "100");
    expect(new Set(entries.map(({ credential }) => credential)).size).toBe(1);
    const edits = entries.filter(({ action, outcome }) => action === "host__edit" && outcome !== "started");
    expect(edits.map(({ outcome }) => outcome)).toEqual(["denied", "succeeded", "succeeded"]);
    expect(await findingOf(project, name)).toMatchObject({ status: "ok" });
  });

  test(`${name}: reading with its own tools counts, in that conversation alone`, async () => {
    const { project, model } = await connected(name, (project) => [
      read(project, "docs/rules.md"),
      create(project, "a.txt"),
    ]);
    await run(project, model);
    model.steps.push(create(project, "b.txt"));
    await run(project, model);
    expect([project.read("a.txt"), project.read("b.txt")]).toEqual(["new\n", undefined]);
  });
}

test("claude: compacting drops the receipts", async () => {
  const { project, model } = await connected("claude", () => [mcp("read_source", { path: "handbook/rules.md" })]);
  const { id } = await runClaude(project, model);
  await runClaude(project, model, { resume: id, prompt: "/compact" });
  model.steps.push(CLIENTS.claude.create(project, "a.txt"));
  await runClaude(project, model, { resume: id });
  expect(model.results.at(-1)).toContain("Ambit: ");
  expect(project.read("a.txt")).toBeUndefined();
});

test("codex: doctor notices a hook that was never trusted", async () => {
  const { project, model } = await connected("codex", () => [mcp("fix__peek", {})], { trustHooks: false });
  await runCodex(project, model);
  expect(await findingOf(project, "codex")).toMatchObject({
    status: "error",
    message: expect.stringContaining("not firing"),
  });
});
