// Copies project/ into a scratch repository and runs a goal on it. It needs no key and no network.
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const scratch = mkdtempSync(join(tmpdir(), "ambit-example-"));
const cwd = join(scratch, "project");
const options = { cwd, env: { PATH: process.env.PATH, HOME: scratch, AMBIT_HOME: join(scratch, "state") } };
const run = (program, ...args) => execFileSync(program, args, { ...options, stdio: "inherit" });
const ambit = (...args) => run(process.execPath, join(import.meta.dirname, "../../dist/cli.js"), ...args);

cpSync(join(import.meta.dirname, "project"), cwd, { recursive: true });
run("git", "init", "--quiet", "--initial-branch=main");
run("git", "add", "--all");
run("git", "-c", "user.name=Example", "-c", "user.email=example@ambit.invalid", "commit", "--quiet", "--message=Start");
ambit("serve", "--detach", "--port", "0");
try {
  ambit("run", "Add rate limiting and two routes", "--yes");
  const branch = execFileSync("git", ["for-each-ref", "--format=%(refname:short)", "refs/heads/ambit/*"], options);
  run("git", "merge", String(branch).trim());
  run(process.execPath, "test.js");
  ambit("why", "HEAD");
} finally {
  ambit("stop");
  rmSync(scratch, { recursive: true, force: true });
}
