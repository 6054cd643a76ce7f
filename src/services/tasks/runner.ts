import { unknownName } from "../../kernel/config/document.ts";
import type { Config } from "../../kernel/config/load.ts";
import type { Cancellation } from "../../platform/cancellation.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { Exit, Program } from "./launch/launcher.ts";
import { type RunnerSettings, runnerSchema, taskSettings } from "./settings.ts";
import type { Task } from "./task.ts";

/** One attempt at a task, as its runner sees it. */
export interface Run {
  readonly task: Task;
  readonly settings: RunnerSettings;
  /** The log's id for its launch. */
  readonly trace: string | undefined;
  /** What was wrong with the work so far. */
  readonly feedback: string | undefined;
  /** The prompt, followed by any feedback: what to give a model. */
  readonly briefing: string;
  /** Fires on a kill switch or a time-out. Programs from `exec` are ended by it; the runner must end the rest. */
  readonly cancellation: Cancellation;
  /** Where it works, and a private folder that is its programs' `HOME`. */
  folders(): Promise<{ readonly work: string; readonly home: string }>;
  /** This run's child credential, issued on first use and revoked when the run ends. */
  credential(): Promise<{ readonly id: string; readonly token: string }>;
  /** Adds to the output that is streamed and kept. Secrets are redacted. */
  write(text: string): void;
  /** Runs a program in `work`, confined as `settings` say. The node is reachable at its usual address. */
  exec(program: Program): Promise<Exit>;
  /** Ends the run and its programs. It then fails, or waits, as if `run` had thrown `reason`. */
  stop(reason: unknown): void;
}

export interface RunnerKind {
  readonly name: string;
  /** It can carry on from half-done files, so a retry keeps them. Otherwise they are put aside and it starts afresh. */
  readonly resumes?: boolean;
  /** It touches no files, so it needs no repository or enclave. */
  readonly fileless?: boolean;
  /** Its name is a runner too, with default settings, unless the configuration has one of that name. */
  readonly standalone?: boolean;
  /** Its runs' credentials may call the configured models. */
  readonly usesModels?: boolean;
  /**
   * Gives the answer. A thrown error fails the attempt under its code, and `Hopeless` fails the task at once.
   * `budget_exceeded`, `paused` and `halted` put the task back in the queue.
   */
  run(run: Run): Promise<string>;
}

/** A failure that another attempt would not mend. */
export class Hopeless extends AmbitError {}

export interface Runner {
  readonly kind: RunnerKind;
  readonly settings: RunnerSettings;
}

type Source = (config: Config) => Readonly<Record<string, RunnerSettings>>;

const DEFAULTS = runnerSchema.parse({});

/** The runners that the configuration in force allows. */
export class Runners {
  readonly #kinds = new Map<string, RunnerKind>();
  readonly #sources: Source[] = [(config) => config.read(taskSettings).runners];
  readonly #config: () => Config;

  constructor(config: () => Config) {
    this.#config = config;
  }

  /** Call it in a feature's `create`. */
  addKind(kind: RunnerKind): void {
    this.#kinds.set(kind.name, kind);
  }

  /** More runners, from a file in the applied snapshot. Make each with `runnerSchema.parse`. */
  addSource(source: Source): void {
    this.#sources.push(source);
  }

  names(): string[] {
    const standalone = [...this.#kinds.values()].filter((kind) => kind.standalone).map(({ name }) => name);
    return [...new Set([...this.#sources.flatMap((source) => Object.keys(source(this.#config()))), ...standalone])];
  }

  find(name: string): Runner | undefined {
    for (const source of this.#sources) {
      const listed = source(this.#config());
      const settings = Object.hasOwn(listed, name) ? listed[name] : undefined;
      const kind = settings && this.#kinds.get(settings.kind);
      if (settings) return kind && { kind, settings };
    }
    const kind = this.#kinds.get(name);
    return kind?.standalone ? { kind, settings: DEFAULTS } : undefined;
  }

  get(name: string): Runner {
    const runner = this.find(name);
    if (runner) return runner;
    const advice = "Runners are listed under runners: in ambit.yaml, and take effect with: ambit apply";
    throw new Hopeless("unknown_runner", `${unknownName("runner", name, this.names())} ${advice}`);
  }
}
