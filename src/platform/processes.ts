import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { hash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import type { Socket } from "node:net";
import { type Environment, isAlive } from "./home.ts";
import { shortId } from "./ids.ts";
import { waitAtMost } from "./waiting.ts";

/** What a program needs to find its tools and its user's files. Nothing here is a secret. */
const INHERITED = [
  "PATH",
  "HOME",
  "USER",
  "LOGNAME",
  "SHELL",
  "TERM",
  "LANG",
  "LC_ALL",
  "TZ",
  "TMPDIR",
  "NODE_EXTRA_CA_CERTS",
  "SSL_CERT_FILE",
];

/** Marks a child and all that it starts, so that one which leaves its process group is still found. */
const MARKER = "AMBIT_PROCESS";

/** Remembers the last line of groups that it is sent, and kills them when its input closes: when the node dies, however it dies. */
const WATCHDOG =
  'trap "" INT HUP TERM; while read -r line; do groups=$line; done; for group in $groups; do kill -s KILL -- "-$group"; done';

export interface Child {
  /** A program that cannot be started shows in `exited`, so nobody need listen for `error`. */
  readonly process: ChildProcessWithoutNullStreams;
  /** Resolves once the program has ended and what it left running has been killed. Never rejects. */
  readonly exited: Promise<{ code: number | null; signal: NodeJS.Signals | null; error?: Error }>;
  /** Signals the whole tree, and kills what is left after `graceMs`. */
  stop(graceMs?: number, signal?: NodeJS.Signals): Promise<void>;
}

export interface SpawnOptions {
  readonly cwd: string;
  readonly env?: Environment;
  /** The program only waits for another. It is killed last, so that it collects that one and leaves no zombie. */
  readonly wrapper?: boolean;
}

const COLLECT_MS = 300;

function send(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {
    // It has already gone.
  }
}

/** The processes whose marker starts with `prefix`, with their markers. Only Linux shows this. */
function marked(prefix: string): [pid: number, marker: string][] {
  if (process.platform !== "linux") return [];
  return readdirSync("/proc").flatMap((name): [number, string][] => {
    try {
      const variables = /^\d+$/.test(name) ? readFileSync(`/proc/${name}/environ`, "latin1").split("\0") : [];
      const found = variables.find((variable) => variable.startsWith(`${MARKER}=${prefix}`));
      return found ? [[Number(name), found.slice(MARKER.length + 1)]] : [];
    } catch {
      // It has gone, or it is another user's.
      return [];
    }
  });
}

/** A process's parent, and when it started, which tells it from a later one with the same id. */
function lineageOf(pid: number): { parent: number; started: string | undefined } | undefined {
  try {
    const fields = readFileSync(`/proc/${pid}/stat`, "latin1")
      .replace(/^.*\) /s, "")
      .split(" ");
    return { parent: Number(fields[1]), started: fields[19] };
  } catch {
    return undefined;
  }
}

/** Adds all that descend from these processes to `found`: one that has dropped the marker and the group has no other trace. */
function addDescendants(roots: readonly number[], found: Map<number, string | undefined>): void {
  if (process.platform !== "linux") return;
  const all = readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .map((name) => ({ pid: Number(name), ...lineageOf(Number(name)) }));
  const ancestors = new Set(roots);
  for (const ancestor of ancestors) {
    for (const { pid, started } of all.filter(({ parent }) => parent === ancestor)) {
      ancestors.add(pid);
      found.set(pid, started);
    }
  }
}

/** Starts programs that get none of the node's secrets and do not outlive it. */
export class Processes {
  readonly #project: string;
  readonly #env: Environment;
  readonly #running = new Map<number, Child>();
  #watchdog: Socket | undefined;

  constructor(home: string, env: Environment) {
    this.#project = `${hash("sha256", home).slice(0, 16)}:`;
    this.#env = Object.fromEntries(INHERITED.map((name) => [name, env[name]]));
  }

  /** Kills what this project's dead nodes left behind. */
  killOrphans(): void {
    for (const [pid, marker] of marked(this.#project)) {
      if (pid !== process.pid && !isAlive(Number(marker.split(":")[1]))) send(pid, "SIGKILL");
    }
  }

  /** The child leads its own process group, and gets a minimal environment plus `env`. */
  spawn(command: string, args: readonly string[], { cwd, env, wrapper }: SpawnOptions): Child {
    const marker = `${this.#project}${process.pid}:${shortId()}`;
    const started = spawn(command, args, { cwd, env: { ...this.#env, ...env, [MARKER]: marker }, detached: true });
    const { pid } = started;
    const descendants = new Map<number, string | undefined>();
    const signalTree = (signal: NodeJS.Signals, spareLeader = false): void => {
      if (pid === undefined || !this.#running.has(pid)) return;
      const running = started.exitCode === null && started.signalCode === null;
      const known = [...descendants]
        .filter(([each, since]) => lineageOf(each)?.started === since)
        .map(([each]) => each);
      const strays = new Set([...(running ? [pid] : []), ...known, ...marked(marker).map(([each]) => each)]);
      descendants.clear();
      for (const each of strays) descendants.set(each, lineageOf(each)?.started);
      if (strays.size > 0) addDescendants([...strays], descendants);
      if (!spareLeader) send(-pid, signal);
      for (const stray of descendants.keys()) if (stray !== pid) send(stray, signal);
    };
    // A write to a program that has ended is reported by its exit.
    started.stdin.on("error", () => {});
    const exited: Child["exited"] = new Promise((resolve) => {
      started.on("error", (error) => resolve({ code: null, signal: null, error }));
      started.once("exit", (code, signal) => {
        signalTree("SIGKILL");
        this.#track(pid, undefined);
        resolve({ code, signal });
      });
    });
    const child: Child = {
      process: started,
      exited,
      async stop(graceMs = 1000, signal = "SIGTERM") {
        if (signal !== "SIGKILL") {
          signalTree(signal);
          await waitAtMost(graceMs, exited);
        }
        if (wrapper) {
          signalTree("SIGKILL", true);
          await waitAtMost(COLLECT_MS, exited);
        }
        signalTree("SIGKILL");
        await exited;
      },
    };
    this.#track(pid, child);
    return child;
  }

  async stopAll(): Promise<void> {
    await Promise.all([...this.#running.values()].map((child) => child.stop()));
    this.#watchdog?.end();
    this.#watchdog = undefined;
  }

  #track(pid: number | undefined, child: Child | undefined): void {
    if (pid === undefined) return;
    if (child) this.#running.set(pid, child);
    else this.#running.delete(pid);
    if (!this.#watchdog) {
      const watchdog = spawn("/bin/sh", ["-c", WATCHDOG], {
        env: {},
        detached: true,
        stdio: ["pipe", "ignore", "ignore"],
      });
      watchdog.unref();
      this.#watchdog = (watchdog.stdin as Socket).unref().on("error", () => {
        this.#watchdog = undefined;
      });
    }
    this.#watchdog.write(`${[...this.#running.keys()].join(" ")}\n`);
  }
}
