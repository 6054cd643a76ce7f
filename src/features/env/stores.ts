/** The places where a variable's value can be. No value leaves this feature in a result or an error. */
import { existsSync, lstatSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { isDeepStrictEqual } from "node:util";
import type { Kernel } from "../../kernel/feature.ts";
import { readText, writePrivateFile } from "../../platform/files.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { Git } from "../../services/tasks/index.ts";
import type { StoreConfig } from "./settings.ts";

export interface SecretStore {
  readonly remote: boolean;
  get(name: string): Promise<string | undefined>;
  /** `undefined` deletes it. */
  set(name: string, value: string | undefined): Promise<void>;
}

const COMMAND_TIMEOUT_MS = 60_000;
/** The exit code with which a store's `get` says that a variable is not set. */
const NOT_SET = 3;

const failure = (message: string): AmbitError => new AmbitError("store_failed", message, { status: 502 });

type Parse = (content: string) => Record<string, string>;

/** Node's own `parseEnv` misreads tabs, lines of spaces and a comment on the last line. */
const parser = async (): Promise<Parse> => (await import("dotenv")).parse;

/** Changes one variable and keeps every other line. Gives nothing if the result would not read back as intended. */
function withVariable(parse: Parse, content: string, name: string, value: string | undefined): string | undefined {
  const entry = new RegExp(
    `^([ \\t]*(?:export[ \\t]+)?)${name}(?:[ \\t]*=|:[ \\t])[ \\t]*(?:"[^"]*"|'[^']*'|\`[^\`]*\`)?.*(\\r?\\n|$)`,
    "gm",
  );
  const newline = content.includes("\r\n") ? "\r\n" : "\n";
  const quote = ["'", '"', "`"].find((mark) => !value?.includes(mark));
  const line = value === undefined ? "" : `${name}=${quote}${value}${quote}${newline}`;
  const { [name]: old, ...others } = parse(content);
  const changed =
    old === undefined
      ? content + (/(^|\n)$/.test(content) ? "" : newline) + line
      : content.replace(entry, (_, start: string) => line && start + line);
  const intended = value === undefined ? others : { ...others, [name]: value };
  return isDeepStrictEqual(parse(changed), intended) ? changed : undefined;
}

/** A secret in a file that git does not ignore is one `git add` from being published. */
async function requireIgnored({ env }: Kernel, path: string, file: string): Promise<void> {
  const git = new Git(env, ["-C", dirname(path)]);
  const inRepository = (await git.run(["rev-parse", "--is-inside-work-tree"]).catch(() => "")) === "true";
  if (inRepository && !(await git.run(["check-ignore", "--", path], { allow: [1] })))
    throw failure(`Git would commit ${file}, so no secret is written to it. Add it to .gitignore, and untrack it.`);
}

function dotenvStore(kernel: Kernel, file: string): SecretStore {
  const path = resolve(kernel.config.folder, file);
  let values: Promise<Map<string, string>> | undefined;
  const read = (): string => {
    if (!existsSync(path)) return "";
    // Writing would replace the link with a copy of whatever it points to.
    if (!lstatSync(path).isFile()) throw failure(`${file} is not a plain file.`);
    const content = readText(path);
    if (/[\0\ufffd]/.test(content)) throw failure(`${file} is not UTF-8 text. Save it as UTF-8.`);
    return content;
  };
  return {
    remote: false,
    async get(name) {
      values ??= parser().then((parse) => new Map(Object.entries(parse(read()))));
      return (await values).get(name);
    },
    async set(name, value) {
      await requireIgnored(kernel, path, file);
      const changed = withVariable(await parser(), read(), name, value);
      if (changed === undefined) throw failure(`${name} cannot be written to ${file} so that it reads back the same.`);
      writePrivateFile(path, changed);
    },
  };
}

/** Runs `COMMAND get|set|delete NAME`. Values go through standard input and output, never the arguments. */
function commandStore(kernel: Kernel, command: string, args: readonly string[]): SecretStore {
  const run = async (verb: string, name: string, input = ""): Promise<string | undefined> => {
    const child = kernel.processes.spawn(command, [...args, verb, name], { cwd: kernel.config.folder });
    const timer = setTimeout(() => void child.stop(), COMMAND_TIMEOUT_MS);
    child.process.stdin.end(input);
    // What it prints about a failure may hold the value.
    child.process.stderr.resume();
    const [output, { code, signal, error }] = await Promise.all([text(child.process.stdout), child.exited]);
    clearTimeout(timer);
    if (code === 0) return output.replace(/\r?\n$/, "");
    if (code === NOT_SET && verb !== "set") return undefined;
    throw failure(`"${command} ${verb} ${name}" failed: ${error?.message ?? signal ?? `exit code ${code}`}.`);
  };
  return {
    remote: true,
    get: (name) => run("get", name),
    set: async (name, value) => void (await run(value === undefined ? "delete" : "set", name, value)),
  };
}

/** A file is read once, so make a new one for each call. */
export function storeOf(kernel: Kernel, { file, command = "", args }: StoreConfig): SecretStore {
  return file ? dotenvStore(kernel, file) : commandStore(kernel, command, args);
}

export function nodeStore(kernel: Kernel): SecretStore {
  return {
    remote: false,
    get: async (name) => kernel.secrets.stored(name),
    async set(name, value) {
      if (value === undefined) kernel.secrets.delete(name);
      else kernel.secrets.set(name, value);
      await kernel.commit((tx) => tx.announce("secret", name));
    },
  };
}
