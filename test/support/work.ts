import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, readFileSync } from "node:fs";
import { expect } from "vitest";
import { tasks } from "../../dist/index.js";
import { findProgram } from "./programs.ts";
import { makeProject } from "./project.ts";

export const hasSandbox = ["bwrap", "socat", "rg"].every((program) => findProgram(program));

export const soon = (read) => expect.poll(read, { timeout: 60_000, interval: 25 });

export const linesOf = (file) => (existsSync(file) ? readFileSync(file, "utf8").split("\n").filter(Boolean) : []);

/** Runners whose prompt is a shell script. */
export const SHELLS = { sh: { command: "sh", sandbox: false }, boxed: { command: "sh" } };

/** A project that is a git repository with one commit. `project.git(...)` runs git in it. */
export function makeRepository({ config = {}, files = {}, ...options } = {}) {
  const project = makeProject({
    config: { ...config, runners: { ...SHELLS, ...config.runners } },
    files: { "README.md": "A project.\n", ...files },
    ...options,
  });
  for (const name of Object.keys(files)) if (name.endsWith(".sh")) chmodSync(project.path(name), 0o755);
  const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"];
  const git = (...args) =>
    execFileSync("git", [...identity, ...args], {
      cwd: project.folder,
      env: project.env,
      encoding: "utf8",
      stdio: "pipe",
    }).trim();
  git("init", "-b", "main");
  git("add", "-A");
  git("commit", "-m", "Start");
  return Object.assign(project, { git });
}

/** A node with a feature that submits tasks. `run` gives a task once it has ended. */
export async function startTasks(options) {
  const project = makeRepository(options);
  let submit;
  const create = (kernel) => {
    submit = kernel.use(tasks).addOrigin({ name: "test" });
    return {};
  };
  const node = await project.start({ features: [{ name: "test", create }] });
  const service = node.kernel.use(tasks);
  const workspace = await service.enclaves.repository();
  const add = (spec) =>
    node.kernel.commit((tx) => submit(tx, { runner: "sh", parent: "operator", workspace, ...spec }));
  const ended = async (id) => {
    await soon(async () => (await service.get(id)).status).toMatch(/succeeded|failed|cancelled/);
    return { ...(await service.get(id)), output: (await service.output(id)).map(({ text }) => text).join("") };
  };
  return { ...node, service, add, ended, run: async (spec) => ended(await add(spec)) };
}

/** Starts a plan, approved in advance unless `more` says otherwise. Gives its id. */
export async function startPlan(node, tasks, more = {}) {
  return (await node.operator.call("start_workflow", { plan: { tasks }, runner: "sh", approve: true, ...more })).id;
}

/** The workflow, once it has ended. */
export async function ended(node, id) {
  await soon(async () => (await node.operator.call("get_workflow", { id })).finished).toBe(true);
  return node.operator.call("get_workflow", { id });
}

/** The pending inbox item of this kind, once there is one. */
export async function pending(node, kind) {
  const find = async () => (await node.operator.call("list_inbox")).find((item) => item.kind === kind);
  await soon(find).toBeDefined();
  return find();
}

export const statuses = ({ tasks }) => Object.fromEntries(tasks.map(({ id, status }) => [id, status]));
