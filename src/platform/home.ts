/** Where a project's state lives, and how its commands find the running node. Loaded by every command: keep it light. */
import { hash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, realpathSync, rmSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, relative, resolve } from "node:path";
import { writePrivateFile } from "./files.ts";

export type Environment = Readonly<Record<string, string | undefined>>;

function* upwards(folder: string): Generator<string> {
  yield folder;
  if (dirname(folder) !== folder) yield* upwards(dirname(folder));
}

export function findConfigFile(from: string): string | undefined {
  return [...upwards(resolve(from))]
    .flatMap((folder) => ["ambit.yaml", "ambit.yml", "ambit.json"].map((name) => join(folder, name)))
    .find((file) => existsSync(file));
}

/** The same folder in the repository's main checkout, so that all worktrees are one project. */
function inMainCheckout(folder: string): string {
  const root = [...upwards(folder)].find((candidate) => existsSync(join(candidate, ".git")));
  if (!root || statSync(join(root, ".git")).isDirectory()) return folder;
  const gitDir = resolve(root, readFileSync(join(root, ".git"), "utf8").replace("gitdir:", "").trim());
  if (!existsSync(join(gitDir, "commondir"))) return folder;
  const common = realpathSync(resolve(gitDir, readFileSync(join(gitDir, "commondir"), "utf8").trim()));
  return join(basename(common) === ".git" ? dirname(common) : common, relative(root, folder));
}

function stateFolder(env: Environment): string {
  const user = env.HOME ?? homedir();
  if (process.platform === "win32") return env.LOCALAPPDATA ?? join(user, "AppData", "Local");
  if (process.platform === "darwin") return join(user, "Library", "Application Support");
  return env.XDG_STATE_HOME || join(user, ".local", "state");
}

/** The default depends on where the project is, never on what its file says: agents can edit the file. */
export function homeFor(projectFolder: string, env: Environment): string {
  if (env.AMBIT_HOME) return resolve(env.AMBIT_HOME);
  const project = inMainCheckout(realpathSync(projectFolder));
  return join(stateFolder(env), "ambit", `${basename(project)}-${hash("sha256", project).slice(0, 12)}`);
}

/** The project's folder in the worktree that `cwd` is in, or else the folder of `configFile`. */
export function checkoutOf(configFile: string, cwd: string): string {
  const [own, nearest] = [dirname(configFile), dirname(findConfigFile(cwd) ?? configFile)];
  return inMainCheckout(realpathSync(nearest)) === inMainCheckout(realpathSync(own)) ? nearest : own;
}

export interface RunningNode {
  readonly url: string;
  readonly pid: number;
  readonly configFile: string;
}

export function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

const recordFile = (home: string, { url }: RunningNode): string => join(home, "nodes", `${new URL(url).port}.json`);

/** A stopping node frees its port first, so the record may be its successor's by now. That one stays. */
export function forgetNode(home: string, node: RunningNode): void {
  for (const [file, { url, pid }] of nodeRecords(home))
    if (url === node.url && pid === node.pid) rmSync(file, { force: true });
}

/** Records a listening node. Gives the function that removes the record. */
export function recordNode(home: string, node: RunningNode): () => void {
  const file = recordFile(home, node);
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  for (const [stale, { pid }] of nodeRecords(home)) if (!isAlive(pid)) rmSync(stale, { force: true });
  writePrivateFile(file, JSON.stringify(node));
  return () => forgetNode(home, node);
}

function nodeRecords(home: string): [file: string, node: RunningNode][] {
  const folder = join(home, "nodes");
  const names = existsSync(folder) ? readdirSync(folder).filter((name) => name.endsWith(".json")) : [];
  return names.flatMap((name): [string, RunningNode][] => {
    const file = join(folder, name);
    try {
      return [[file, JSON.parse(readFileSync(file, "utf8")) as RunningNode]];
    } catch (error) {
      // Its node has stopped since the folder was listed.
      if ((error as NodeJS.ErrnoException).code === "ENOENT") return [];
      throw error;
    }
  });
}

export function runningNodes(home: string): RunningNode[] {
  return nodeRecords(home)
    .map(([, node]) => node)
    .filter((node) => isAlive(node.pid));
}
