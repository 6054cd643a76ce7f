import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import type { Command } from "commander";
import { AmbitClient } from "../client/client.ts";
import { parseExactly } from "../platform/exact-json.ts";
import { findConfigFile, homeFor, type RunningNode, runningNodes } from "../platform/home.ts";
import { Keys } from "../platform/keys.ts";
import { AmbitError } from "../protocols/problem.ts";
import { say } from "./output.ts";
import { send } from "./send.ts";

const OPERATOR_TOKEN = process.env.AMBIT_OPERATOR_TOKEN?.trim() || undefined;
/** A named operator may work on a node on another machine. The local operator's token is never sent there. */
const REMOTE = OPERATOR_TOKEN && process.env.AMBIT_URL?.trim();

/** The project that a command is about, and the way to its node. */
export class Project {
  readonly json: boolean;
  readonly #given: string | undefined;

  constructor(command: Command) {
    const { config, json = false } = command.optsWithGlobals<{ config?: string; json?: boolean }>();
    [this.#given, this.json] = [config, json];
  }

  /** The file named with `--config`, or the nearest one, if there is any. */
  get foundConfigFile(): string | undefined {
    return this.#given === undefined ? findConfigFile(process.cwd()) : resolve(this.#given);
  }

  get configFile(): string {
    const file = this.foundConfigFile;
    if (file && existsSync(file)) return file;
    throw new AmbitError(
      "no_config",
      `There is no ${file ?? "ambit.yaml here or in any folder above"}. Make one with: ambit init`,
    );
  }

  get home(): string {
    return homeFor(process.env.AMBIT_HOME ? "." : dirname(this.configFile), process.env);
  }

  get hasNode(): boolean {
    return Boolean(REMOTE) || runningNodes(this.home).length > 0;
  }

  node(): Pick<RunningNode, "url"> {
    if (REMOTE) return { url: REMOTE };
    const nodes = runningNodes(this.home);
    const named = process.env.AMBIT_URL?.trim().replace(/\/$/, "");
    // A command that was meant for another node must not act on this one.
    if (named && !nodes.some(({ url }) => url === named))
      throw new AmbitError("unauthenticated", `AMBIT_URL is ${named}. Set AMBIT_OPERATOR_TOKEN for it, or unset it.`);
    const [node] = nodes;
    if (!node)
      throw new AmbitError("not_running", "No node is running for this project. Start one: ambit serve --detach");
    return node;
  }

  /** The operator's client, unless a token is given. */
  client(token?: string, node: Pick<RunningNode, "url"> = this.node()): AmbitClient {
    return new AmbitClient({
      url: node.url,
      token: token ?? OPERATOR_TOKEN ?? new Keys(this.home).operatorToken(),
      fetch: send,
      parse: parseExactly,
    });
  }

  /** Prints `value` under `--json`, and otherwise its description for a person. */
  print<T>(value: T, describe: (value: T) => string): void {
    if (this.json) process.stdout.write(`${JSON.stringify(value)}\n`);
    else say(describe(value));
  }
}

/** Makes a Commander action from a handler that takes the project, then the arguments, then the options. */
export function inProject<Args extends unknown[]>(handler: (project: Project, ...args: Args) => unknown) {
  return async function (this: Command, ...args: unknown[]): Promise<void> {
    await handler(new Project(this), ...(args as Args));
  };
}
