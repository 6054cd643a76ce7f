import { spawn } from "node:child_process";
import { closeSync, openSync, readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { makePrivateFolder } from "../platform/files.ts";
import type { Environment, RunningNode } from "../platform/home.ts";
import { packageFile } from "../platform/package.ts";
import { AmbitError } from "../protocols/problem.ts";

/** Starts `ambit serve` in the background. Resolves once it is ready, with what it said while starting. */
export function startDetached(
  configFile: string,
  home: string,
  flags: readonly string[],
  env: Environment = process.env,
): Promise<RunningNode & { said: string }> {
  makePrivateFolder(home);
  const logFile = join(home, "node.log");
  const log = openSync(logFile, "a", 0o600);
  const before = statSync(logFile).size;
  const said = (): string => readFileSync(logFile).subarray(before).toString().trim();
  const child = spawn(process.execPath, [packageFile("dist/cli.js"), "serve", "--config", configFile, ...flags], {
    cwd: dirname(configFile),
    env: { ...env, AMBIT_HOME: home },
    detached: true,
    stdio: ["ignore", "ignore", log, "ipc"],
  });
  closeSync(log);
  return new Promise((resolve, reject) => {
    child.once("error", reject);
    child.once("exit", () => reject(new AmbitError("not_started", `The node did not start.\n${said()}`)));
    child.once("message", (node) => {
      child.disconnect();
      child.unref();
      resolve({ ...(node as RunningNode), said: said() });
    });
  });
}
