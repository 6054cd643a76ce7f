import { execFileSync } from "node:child_process";
import { readdirSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { demoFeature } from "../support/demo-feature.ts";
import { ON_SQLITE } from "../support/postgres.ts";
import { makeProject, refusal, startProject } from "../support/project.ts";

const fileAllowing = (pattern) =>
  `name: acme\nroles:\n  staff: { allow: [${pattern}] }\nagents:\n  coder: { roles: [staff] }\n`;

test.each([
  ["name: a\nagnets: {}\n", /ambit\.yaml:2: Unknown key "agnets"\. Did you mean "agents"/],
  ["name: a\nroles:\n  staff:\n    alow: []\n", /:4: Unknown key "alow"\. Did you mean "allow"/],
  [
    "name: a\nroles:\n  staff:\nagents:\n  coder:\n    roles: [staf]\n",
    /:6: Unknown role "staf"\. Did you mean "staff"/,
  ],
  ["name: a\nagents:\n  coder: { type: obsever }\n", /:3: .*Did you mean "observer"/],
  ["name: a\nagents:\n  coder: { budget: { callsPerMin: 1 } }\n", /:3: .*Did you mean "callsPerMinute"/],
  ["name: a\nagents:\n  coder:\n    budget:\n      usdPerDay:\n", /:5: .*usdPerDay: this is required/],
  ["name: a\nroles:\n  a: { inherits: [b] }\n  b: { inherits: [a] }\n", /:3: .*inherits from itself/],
  ["name: a\nroles:\n  a: { allow: [@memory] }\n", /:3: .*in quotes/],
  ["name: a\nroles:\n  a: { allow: look }\n", /:3: roles\.a\.allow: expected a list/],
  ["name: a\nmcpServers:\n  files: { args: [x] }\n", /:3: .*either a command or a url/],
  ["name: a\nagents:\n  operator: {}\n", /:3: .*reserved/],
  ["name: a\nname: b\n", /:2: Map keys must be unique/],
  ["", /:1: name: this is required/],
  ["name: a\nroles:\n  a: { deny: [“files__write_*”] }\n", /:3: The curly quotes/],
  ["name: a\nroles:\n  a:\n    deny:\n      - files__write_*, files__move_*\n", /:5: .*an item of its own/],
  ["name: a\nroles:\n  a: { deny: [files__write files__move] }\n", /:3: .*an item of its own/],
  ['name: a\nroles:\n  a: { ask: ["files__write "] }\n', /:3: .*no spaces around it/],
  ["```yaml\nname: a\n```\n", /:1: .*Remove the ``` lines/],
  ["name:\u00a0a\nroles: {}\n", /:1: .*no-break space/],
])("a wrong file gives its line and the fix: %j", async (config, message) => {
  expect((await refusal(makeProject({ files: { "ambit.yaml": config } }).start())).message).toMatch(message);
});

test.each([
  `\uFEFF${fileAllowing("look").replaceAll("\n", "\r\n")}`,
  `\uFEFF${JSON.stringify({ name: "acme", roles: { staff: { allow: ["look"] } }, agents: { coder: { roles: ["staff"] } } }, null, "\t").replaceAll("\n", "\r\n")}`,
  `${fileAllowing("look")}mcpServers:\n  # none yet\n`,
])("a file loads as people save it: %j", async (config) => {
  const node = await startProject({ config, ...demoFeature() });
  expect(await (await node.agent("coder")).call("look")).toEqual({ done: "look" });
});

test("an edit grants nothing, even after a restart, until a person applies it", async () => {
  const project = makeProject({ config: fileAllowing("") });
  const decision = async () => (await project.cli(["explain", "coder", "whoami", "--json"])).json().decision;
  const first = await project.serve();
  project.configure(fileAllowing("").replace("allow: []", "deny: [whoami]"));
  await expect
    .poll(() => first.operator.call("list_inbox"))
    .toMatchObject([{ action: "apply_config", input: { diff: expect.stringContaining("+  staff: { deny") } }]);
  await first.stop();
  const second = await project.serve();
  await expect.poll(second.stderr).toContain("Keeping the stored snapshot");
  expect((await project.cli(["apply"])).code).toBe(1);
  expect(await decision()).toBe("allow");
  expect((await project.cli(["apply", "--yes"])).stdout).toContain("Version 2 is in force");
  expect([await decision(), await second.operator.call("list_inbox")]).toEqual(["deny", []]);

  project.configure("name: acme\nrolse: {}\n");
  expect(await project.cli(["apply", "--yes"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("ambit.yaml:2"),
  });
  await second.stop();
  project.configure(fileAllowing(""));
  await project.serve(["--apply"]);
  expect(await decision()).toBe("allow");
});

test("approving an edit applies what was shown, and a later edit is a new item", async () => {
  const node = await startProject({ config: fileAllowing(""), ...demoFeature() });
  const itemFor = async (pattern) => {
    node.project.configure(fileAllowing(pattern));
    await expect.poll(async () => JSON.stringify(await node.operator.call("list_inbox"))).toContain(`[${pattern}]`);
    return (await node.operator.call("list_inbox"))[0].id;
  };
  const [seen, swapped] = [await itemFor("look"), await itemFor("wipe")];
  expect((await refusal(node.operator.call("approve", { id: seen }))).code).toBe("conflict");
  await node.operator.call("approve", { id: swapped });
  expect(await (await node.agent("coder")).call("wipe")).toEqual({ done: "wipe" });
});

test("an edit that is applied while the node is still looking at it does not reach the inbox", async () => {
  const { kernel, project, operator } = await startProject({ config: fileAllowing(""), ...demoFeature() });
  const raised = [];
  kernel.changes.on("inbox-new", (id) => void raised.push(id));
  const { loader } = kernel;
  vi.spyOn(loader, "compile").mockImplementationOnce(async (...given) => {
    await operator.call("apply_config");
    return loader.compile(...given);
  });
  project.configure(fileAllowing("look"));
  await expect.poll(() => kernel.config.version).toBe(2);
  project.configure(fileAllowing("wipe"));
  await expect.poll(async () => JSON.stringify(await operator.call("list_inbox"))).toContain("[wipe]");
  expect(raised).toHaveLength(1);
});

test("a node's record that has gone since its folder was listed stops no command", async () => {
  const { project, url } = await startProject({ config: {} });
  symlinkSync("gone", join(project.home, "nodes/1.json"));
  expect((await project.cli(["url"])).stdout.trim()).toBe(url);
});

test("a detached node serves all worktrees of its project from one private folder, until it is stopped", async () => {
  const project = makeProject({ config: fileAllowing(""), env: { ...ON_SQLITE, AMBIT_HOME: undefined } });
  const git = (...args) =>
    execFileSync("git", ["-c", "user.name=t", "-c", "user.email=t@example.org", ...args], {
      cwd: project.folder,
      env: project.env,
      stdio: "ignore",
    });
  for (const args of [["init"], ["add", "."], ["commit", "-m", "start"], ["worktree", "add", "../other"]]) git(...args);
  expect(await project.cli(["token", "coder"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("ambit serve"),
  });
  const { url } = (await project.cli(["serve", "--detach", "--port", "0", "--json"])).json();
  onTestFinished(() => project.cli(["stop"]));
  expect((await project.cli(["serve", "--port", "0"])).stderr).toContain("already running");
  const { stdout } = await project.cli(["token", "coder"], { cwd: join(project.root, "other") });
  expect(stdout).toMatch(/^ambit_\S+\n$/);
  expect((await project.cli(["call", "whoami", "--as", "coder", "--json"])).json().name).toBe("coder");
  expect((await project.cli(["call", "whoami", "{oops"])).code).toBe(2);
  expect((await project.cli(["doctor"])).code).toBe(0);
  const state = join(
    project.userHome,
    process.platform === "darwin" ? "Library/Application Support" : ".local/state",
    "ambit",
  );
  const home = join(state, ...readdirSync(state));
  for (const name of ["", "master.key", "ambit.db", "ambit.db-wal"])
    expect(statSync(join(home, name)).mode & 0o077).toBe(0);
  await project.cli(["stop"]);
  await expect(fetch(`${url}/health`)).rejects.toThrow();
});

test("an agent's text cannot disguise itself in the inbox", async () => {
  const config = {
    roles: { staff: { ask: ["send"] } },
    agents: { coder: { roles: ["staff"] } },
    approvals: { holdSeconds: 0 },
  };
  const { project } = await startProject({ config, ...demoFeature() });
  await project.cli(["call", "send", JSON.stringify({ to: "a\u202eb\u009b2J\u{e0041}" }), "--as", "coder"]);
  expect((await project.cli(["inbox"])).stdout).toContain("a\\u{202e}b\\u{9b}2J\\u{e0041}");
  const [{ id }] = (await project.cli(["inbox", "--json"])).json();
  await project.cli(["approve", id]);
  expect(
    (await project.cli(["call", "await_approval", JSON.stringify({ id }), "--as", "coder", "--json"])).json().done,
  ).toBe("send");
});

test("a JSON file may have comments, and its mistakes keep their lines", async () => {
  const project = makeProject({
    files: { "ambit.json": '{\n  // "old": 1,\n  "name": "a//b", /* x */\n  "rolse": {}\n}' },
  });
  expect((await refusal(project.start({ configFile: project.path("ambit.json") }))).message).toMatch(
    /^ambit\.json:4: Unknown key "rolse"[^\n]*$/,
  );
});

test("applying a restriction that matches no action says so", async () => {
  const { project } = await startProject({ config: {} });
  project.configure({ roles: { staff: { ask: ["host_shell", "host__edit"], deny: ["@memory"] } } });
  const { code, stderr } = await project.cli(["apply", "--yes"]);
  expect([code, stderr.trim()]).toEqual([
    0,
    'warning  role staff  "host_shell" matches no action, so it holds nothing back. The nearest is host__shell.',
  ]);
});
