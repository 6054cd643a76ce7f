import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { AmbitClient } from "../../dist/client.js";

export const ROOT = resolve(import.meta.dirname, "../..");
export const CLI = join(ROOT, "dist/cli.js");

const [children, folders] = [new Set(), []];
process.on("exit", () => {
  for (const child of children) child.kill("SIGKILL");
  for (const folder of folders) rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
});
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

/** Removed when the benchmark ends. */
export function scratchFolder() {
  folders.push(mkdtempSync(join(tmpdir(), "ambit-bench-")));
  return folders.at(-1);
}

/** A Node program that ends with the benchmark. End a benchmark with `process.exit()`. */
export function startProgram(args, options = {}) {
  const child = spawn(process.execPath, args, {
    stdio: ["pipe", "pipe", "inherit"],
    ...options,
    env: { PATH: process.env.PATH, ...options.env },
  });
  const exited = once(child, "exit");
  children.add(child);
  return Object.assign(child, {
    stop: () => (child.kill() ? exited : undefined),
    /** Resident memory in MB. */
    memory: () => Number(execFileSync("ps", ["-o", "rss=", "-p", String(child.pid)])) / 1024,
  });
}

/** Starts a program that listens on 127.0.0.1. `argsFor` is given a free port. */
export async function startServer(argsFor, options) {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await new Promise((closed) => probe.close(closed));
  const child = startProgram(argsFor(String(port)), { stdio: ["pipe", "ignore", "inherit"], ...options });
  for (;;) {
    const socket = connect(port, "127.0.0.1");
    const up = await once(socket, "connect").catch(() => false);
    socket.destroy();
    if (up) return Object.assign(child, { url: `http://127.0.0.1:${port}` });
    if (child.exitCode !== null) throw new Error(`${argsFor("PORT").join(" ")} did not start.`);
    await sleep(50);
  }
}

/** `ambit serve` with default settings in a scratch project. Pass an earlier node's `root` to restart it. */
export async function startAmbit(config, { files = {}, root = scratchFolder(), env: more } = {}) {
  const folder = join(root, "project");
  for (const [name, content] of Object.entries({
    "ambit.yaml": JSON.stringify({ name: "bench", ...config }),
    ...files,
  })) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  const env = { PATH: process.env.PATH, HOME: root, AMBIT_HOME: join(root, "state"), ...more };
  const flags = process.env.BENCH_PROFILE ? ["--cpu-prof", `--cpu-prof-dir=${process.env.BENCH_PROFILE}`] : [];
  const began = performance.now();
  const child = startProgram([...flags, CLI, "serve", "--port", "0", "--json", "--apply"], { cwd: folder, env });
  const [line] = await once(createInterface(child.stdout), "line");
  const readyMs = performance.now() - began;
  const { url } = JSON.parse(line);
  const cli = (...args) =>
    execFileSync(process.execPath, [CLI, ...args], { cwd: folder, env, encoding: "utf8" }).trim();
  const operator = new AmbitClient({
    url,
    token: JSON.parse(cli("call", "issue_token", '{"parent":"operator"}', "--json")).token,
  });
  const token = async (agent) => (await operator.call("issue_token", { agent })).token;
  return Object.assign(child, { url, root, folder, env, readyMs, cli, operator, token });
}
