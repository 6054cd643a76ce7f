import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Config } from "../../../kernel/config/load.ts";
import type { Kernel } from "../../../kernel/feature.ts";
import { Cancellation } from "../../../platform/cancellation.ts";
import type { Environment } from "../../../platform/home.ts";
import { waitAtMost } from "../../../platform/waiting.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { Hopeless } from "../runner.ts";
import type { RunnerSettings } from "../settings.ts";
import { type Allowances, filesystemRules, type Place, type SandboxOrder } from "./sandbox.ts";
import { followAnswer, STDOUT_CHARACTERS, wasMissing, witnessed } from "./witness.ts";
import { noSandbox, Wrapper } from "./wrapper.ts";

export interface Program extends Allowances {
  readonly command: string;
  readonly args?: readonly string[];
  readonly env?: Environment;
  /** Standard input, which is then closed: a program that prompts reads its end. */
  readonly input?: string;
  /** In place of the run's private folder. */
  readonly home?: string;
  /** Where to note that the program has exited with 0, and what it printed, even if the node is in no state to notice. */
  readonly receipt?: string;
  /** Takes standard output as it comes, in place of the run's output. */
  onStdout?(text: string): void;
}

export interface Exit {
  readonly code: number | null;
  readonly signal: string | null;
  /** The last megabyte of it. */
  readonly stdout: string;
  /** The end of both streams, for messages. */
  readonly tail: string;
}

/** The run that a program belongs to. */
export interface Setting {
  readonly place: Place;
  readonly settings: RunnerSettings;
  readonly cancellation: Cancellation;
  /** Whether it may call the node. */
  readonly online: boolean;
  graceMs(): number;
  write(text: string): void;
}

const TAIL_CHARACTERS = 8000;
/** A process that escaped could hold the pipes open for ever. */
const DRAIN_MS = 500;
/** In a runner's `env`, these tell the sandbox's own proxy to go through another. */
const UPSTREAM_PROXY = /^(https?|no)_proxy$/i;

export function describeExit({ code, signal, tail }: Exit): string {
  return `${signal ? `was ended by ${signal}` : `exited with ${code}`}.${tail.trim() && `\n${tail.trim()}`}`;
}

/** Starts the programs of runs: with a minimal environment, in the sandbox, and never outliving their run. */
export class Launcher {
  /** What features keep from runs, besides the usual credential files. */
  readonly hidden: ((config: Config) => readonly string[])[] = [];
  readonly #kernel: Kernel;
  readonly #wrappers = new Map<string, Wrapper>();
  #probe: Promise<void> | undefined;

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
  }

  /** Throws `sandbox_unavailable`, with the fix, unless a program can really be confined here. */
  requireSandbox(settings: RunnerSettings): Promise<void> {
    this.#probe ??= this.#trySandbox(settings).catch((error: unknown) => {
      this.#probe = undefined;
      throw error;
    });
    return this.#probe;
  }

  async exec(program: Program, setting: Setting): Promise<Exit> {
    const { settings, place } = setting;
    const own = Object.entries(settings.env).map(([name, value]) => [name, this.#kernel.secrets.expand(value)]);
    const env = { ...Object.fromEntries(own), ...program.env };
    if (!settings.sandbox)
      return this.#spawn(
        { ...program, env: { HOME: program.home ?? this.#kernel.env.HOME, ...env } },
        place.work,
        setting,
      );
    await this.requireSandbox(settings);
    return this.#confined({ ...program, env }, setting);
  }

  async stop(): Promise<void> {
    await Promise.all([...this.#wrappers.values()].map((wrapper) => wrapper.close()));
  }

  async #trySandbox(settings: RunnerSettings): Promise<void> {
    const folder = await mkdtemp(join(tmpdir(), "ambit-"));
    const place = { work: folder, home: folder, visible: [] };
    const quiet = {
      place,
      settings,
      cancellation: new Cancellation(),
      online: false,
      graceMs: () => 0,
      write: () => {},
    };
    const exit = await this.#confined({ command: "true" }, quiet).finally(() => rm(folder, { recursive: true }));
    if (exit.code !== 0) throw noSandbox(exit.tail.trim());
  }

  async #confined(program: Program, setting: Setting): Promise<Exit> {
    const { place, settings, online } = setting;
    const both = (key: keyof Allowances): string[] => [...settings[key], ...(program[key] ?? [])];
    const hidden = this.hidden.flatMap((paths) => paths(this.#kernel.config));
    const order: SandboxOrder = {
      command: program.command,
      args: program.args ?? [],
      cwd: place.work,
      home: program.home ?? place.home,
      node: online ? this.#kernel.url : undefined,
      filesystem: filesystemRules(this.#kernel, place, { read: both("read"), write: both("write") }, hidden),
    };
    const wrapper = this.#wrapperFor(
      [...(online ? [new URL(this.#kernel.url).host] : []), ...both("network")],
      program,
    );
    return wrapper.wrap(order, (line) =>
      this.#spawn({ ...program, command: "/bin/sh", args: ["-c", line] }, wrapper.folder, setting),
    );
  }

  #wrapperFor(hosts: readonly string[], { env = {} }: Program): Wrapper {
    const proxies = Object.fromEntries(Object.entries(env).filter(([name]) => UPSTREAM_PROXY.test(name)));
    const key = JSON.stringify([hosts, proxies]);
    const known = this.#wrappers.get(key);
    const wrapper = known?.usable ? known : new Wrapper(this.#kernel.processes, hosts, proxies);
    this.#wrappers.set(key, wrapper);
    return wrapper;
  }

  async #spawn(program: Program, cwd: string, setting: Setting): Promise<Exit> {
    const { command, args = [], env, input, onStdout, receipt } = program;
    const { cancellation, settings } = setting;
    if (cancellation.cancelled) throw new AmbitError("cancelled", "The run was ended.");
    const child = receipt
      ? this.#kernel.processes.spawn("/bin/sh", witnessed(receipt, command, args), { cwd, env, wrapper: true })
      : this.#kernel.processes.spawn(command, args, { cwd, env });
    const closed = once(child.process, "close").catch(() => {});
    const unlink = cancellation.onCancel(() => void child.stop(setting.graceMs(), settings.killSignal));
    let [stdout, tail] = ["", ""];
    const show = (text: string): void => {
      tail = (tail + text).slice(-TAIL_CHARACTERS);
      setting.write(text);
    };
    const take = (text: string): void => {
      stdout = (stdout.length > 2 * STDOUT_CHARACTERS ? stdout.slice(-STDOUT_CHARACTERS) : stdout) + text;
      (onStdout ?? show)(text);
    };
    const answer = receipt === undefined ? undefined : followAnswer(receipt, take);
    child.process.stdout.setEncoding("utf8").on("data", take);
    child.process.stderr.setEncoding("utf8").on("data", (text: string) => {
      answer?.catchUp();
      show(text);
    });
    child.process.stdin.end(input);
    const { code, signal, error } = await child.exited;
    unlink();
    await answer?.finish();
    if (error || (receipt && wasMissing(receipt)))
      throw new Hopeless(
        "runner_missing",
        `${command} could not be started${error ? ` (${error.message})` : ""}. Is it there, and executable?`,
      );
    await waitAtMost(DRAIN_MS, closed);
    for (const stream of [child.process.stdout, child.process.stderr]) stream.destroy();
    if (cancellation.cancelled) throw new AmbitError("cancelled", "The run was ended.");
    return { code, signal, stdout: stdout.slice(-STDOUT_CHARACTERS), tail };
  }
}
