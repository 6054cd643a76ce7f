// Installs the last commit outside the checkout, as a packed tarball and from a git URL, and has each serve a call.
// Opt-in, because each install may have to compile SQLite.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

const root = resolve(import.meta.dirname, "..");
const scratch = mkdtempSync(join(tmpdir(), "ambit-package-"));
const run = (command, args, cwd, env) =>
  execFileSync(command, args, { cwd, env, encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] }).trim();

const sources = {
  tarball: () =>
    join(scratch, run("npm", ["pack", "--silent", "--pack-destination", scratch], root).split("\n").at(-1)),
  git: () => `git+file://${root}#${run("git", ["rev-parse", "HEAD"], root)}`,
};

try {
  for (const name of process.argv[2] ? [process.argv[2]] : Object.keys(sources)) {
    const folder = join(scratch, name);
    mkdirSync(folder);
    writeFileSync(
      join(folder, "package.json"),
      JSON.stringify({ private: true, allowScripts: { "better-sqlite3": true } }),
    );
    run("npm", ["install", sources[name]()], folder);
    const echo = { command: process.execPath, args: [join(root, "bench/support/echo-server.js")] };
    const config = {
      name,
      mcpServers: { echo },
      roles: { staff: { allow: ["echo__*"] } },
      agents: { coder: { roles: ["staff"] } },
    };
    writeFileSync(join(folder, "ambit.yaml"), JSON.stringify(config));
    const ambit = (...args) =>
      run(join(folder, "node_modules/.bin/ambit"), args, folder, { PATH: process.env.PATH, HOME: folder });
    const { url } = JSON.parse(ambit("serve", "--detach", "--port", "0", "--json"));
    try {
      assert.match(ambit("call", "echo__echo", '{"text":"installed"}', "--as", "coder"), /installed/);
      assert.match(await (await fetch(`${url}/console/`)).text(), /<script/);
      ambit("log", "verify");
    } finally {
      ambit("stop");
    }
    console.log(`${name}: installed, and served a call`);
  }
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
