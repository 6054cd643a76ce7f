import { execFileSync } from "node:child_process";
import { chmodSync } from "node:fs";
import { expect } from "vitest";
import { findProgram } from "./programs.ts";
import { makeProject } from "./project.ts";

export const hasSandbox = ["bwrap", "socat", "rg"].every((program) => findProgram(program));

export const soon = (read) => expect.poll(read, { timeout: 60_000, interval: 25 });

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
