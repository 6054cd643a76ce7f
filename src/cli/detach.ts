import { spawn } from "node:child_process";
import { closeSync, existsSync, openSync, readFileSync, statSync } from "node:fs";
import { connect } from "node:net";
import { dirname, join } from "node:path";
import { makePrivateFolder } from "../platform/files.ts";
import { type Environment, forgetNode, type RunningNode, runningNodes } from "../platform/home.ts";
import { packageFile } from "../platform/package.ts";
import { AmbitError, messageOf } from "../protocols/problem.ts";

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

const RIVAL_WAIT_MS = 20_000;

/** After a crash or a reboot, a node's record can name a process id that another program now has. */
function isRefusing({ url }: RunningNode): Promise<boolean> {
  const { hostname, port } = new URL(url);
  return new Promise((resolve) => {
    const socket = connect(Number(port || 80), hostname.replace(/^\[|\]$/g, ""), () => {
      socket.destroy();
      resolve(false);
    }).on("error", (error: NodeJS.ErrnoException) => resolve(error.code === "ECONNREFUSED"));
  });
}

/** The project's node. If none runs, one is started; with no terminal it keeps its stored snapshot. */
export async function ensureNode(configFile: string, home: string): Promise<RunningNode> {
  const until = Date.now() + RIVAL_WAIT_MS;
  for (;;) {
    const [node] = runningNodes(home);
    if (node && !(await isRefusing(node))) return node;
    if (node) {
      forgetNode(home, node);
      continue;
    }
    // A node with another store would be at its first start, and would apply whatever the file says now.
    if (hasRun(home) && !existsSync(join(home, "ambit.db")) && !process.env.AMBIT_DATABASE_URL)
      throw new AmbitError(
        "not_started",
        "The node is not running, and AMBIT_DATABASE_URL is not set here. Start it: ambit serve --detach",
      );
    try {
      return await startDetached(configFile, home, []);
    } catch (error) {
      // A client starts its hook and its relay together, and only one of them gets to start the node.
      if (!messageOf(error).includes("[already_running]") || Date.now() > until) throw error;
    }
  }
}

export const hasRun = (home: string): boolean => existsSync(join(home, "nodes"));
