/** What no role can give a coding client: the means to switch off or act as its own operator. */
import { basename, dirname } from "node:path";
import type { Verdict } from "../../kernel/gate/checks.ts";
import { packageFile } from "../../platform/package.ts";
import { contains, realPath } from "../../platform/paths.ts";

/** What a call names. `searched` are folders whose whole content it can show. */
export interface Reach {
  readonly paths: readonly string[];
  readonly searched?: readonly string[];
  readonly redirected?: readonly string[];
  readonly commands?: readonly (readonly string[])[];
  readonly writes: boolean;
}

const HOOK_SETTINGS =
  /[/\\](\.claude[/\\]settings[\w.]*\.json|\.codex[/\\](hooks\.json|config\.toml)|\.claude\.json|managed-settings\.json)$/i;
/** These may be looked at, but a change could remove the hook or make the relay another agent. */
const WIRING = /[/\\](\.claude|\.codex|\.mcp\.json)$/i;
const LOOKS_ONLY = /^(ls|stat|test|cd|cat|head|tail|wc|grep|git (add|commit|diff|log|show|status))$/;
const HARMLESS = /^(help|doctor|--help|-h|--version|-V)$/;

/** Whether a command leaves the files that it names as they are, redirection aside. */
const looksOnly = ([program = "", ...args]: readonly string[]): boolean =>
  LOOKS_ONLY.test(program === "git" ? `git ${args[0]}` : program) && !args.some((arg) => arg.startsWith("--out"));

const refuse = (rule: string, what: string): Verdict => ({
  decision: "deny",
  rule: `host:${rule}`,
  code: "protected",
  message: `${what} No role grants this. If it is needed, ask the user to do it.`,
});

export class Guard {
  readonly #home: string;
  readonly #program = dirname(realPath(packageFile("dist/cli.js")));
  readonly #settings: () => readonly string[];

  /** `settings` gives the project's hook files, which may be links to files of any name. */
  constructor(home: string, settings: () => readonly string[]) {
    this.#home = realPath(home);
    this.#settings = settings;
  }

  verdict({ paths, searched = [], redirected = [], commands, writes }: Reach): Verdict | undefined {
    if (paths.some((path) => contains(this.#home, path)) || searched.some((folder) => contains(folder, this.#home)))
      return refuse("state-folder", "This reaches Ambit's state folder.");
    if (commands?.some((words) => this.#isOperatorCommand(words, paths)))
      return refuse("operator-command", "The ambit command acts as the operator.");
    const changes = writes && !commands?.every(looksOnly);
    const linked = this.#settings().map((file) => realPath(file));
    const hit =
      redirected.find((path) => WIRING.test(path)) ??
      paths.find(
        (path) =>
          HOOK_SETTINGS.test(path) ||
          linked.includes(path) ||
          (changes && (WIRING.test(path) || (!commands && contains(this.#program, path)))),
      );
    return hit === undefined
      ? undefined
      : refuse("hook-settings", `${hit} is part of how this client is connected to Ambit.`);
  }

  #isOperatorCommand([program = "", verb]: readonly string[], paths: readonly string[]): boolean {
    const name = basename(program);
    const own = /^(cli|ambit-hook)\.js$/.test(name) && paths.some((path) => dirname(path) === this.#program);
    return (own || /^ambit(@.*|\.cmd)?$/.test(name)) && verb !== undefined && !HARMLESS.test(verb);
  }
}
