/** Reads a shell command well enough for a guard rail. What a script or a variable hides, this cannot see. */
import { existsSync, readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { matchesGlob } from "../../kernel/identity/rules.ts";
import type { Environment } from "../../platform/home.ts";
import { normalPath } from "./paths.ts";

export interface ShellReading {
  /** Each simple command, from its program on: without assignments, and without wrappers such as `sudo` or `npx`. */
  readonly commands: readonly (readonly string[])[];
  /** Every word, taken as a path. */
  readonly paths: readonly string[];
  /** What a recursive search goes through. */
  readonly searched: readonly string[];
  /** The files that `>` writes to. */
  readonly redirected: readonly string[];
}

const TOKEN = /'([^']*)'|"([^"\\]*(?:\\.[^"\\]*)*)"|\\(.)|(\|\||[;&|()`\n])|([\s<>]+?)|([^'"\\;&|()`\s<>]+|.)/gs;
const WRAPPER =
  /^(sudo|doas|env|exec|command|time|timeout|nohup|nice|setsid|xargs|npx|bunx|pnpx|npm|pnpm|yarn|dlx|node|bun|if|then|else|do|while|until|[{!]|\d+[smh]?)$/;
const SHELL = /^((ba|z|da|k|fi)?sh|eval)$/;
const MAX_NESTING = 4;
const MAX_PATH_LENGTH = 1024;

/** `piped` is set if its input is another command's output. `targets` are its words that follow a `>`. */
type Words = string[] & { piped?: boolean; targets?: string[] };

function simpleCommands(text: string): Words[] {
  const commands: Words[] = [[]];
  let word: string | undefined;
  let redirects = false;
  for (const [, single, double, escaped, separator, space, plain] of `${text}\n`.matchAll(TOKEN)) {
    if (separator === undefined && space === undefined) {
      word = (word ?? "") + (single ?? double?.replace(/\\(["\\$`])/g, "$1") ?? escaped?.replace("\n", "") ?? plain);
      continue;
    }
    const words = commands.at(-1);
    if (word && words) {
      words.push(word);
      words.targets ??= [];
      if (redirects) words.targets.push(word);
    }
    redirects = space === ">" || (redirects && !word);
    word = undefined;
    if (separator) commands.push(Object.assign([], { piped: separator === "|" }));
  }
  return commands.filter((words) => words.length > 0);
}

function fromProgram(words: readonly string[]): readonly string[] {
  const start = words.findIndex((word) => !/^(\w+=|-)/.test(word) && !WRAPPER.test(basename(word)));
  return start === -1 ? [] : words.slice(start);
}

/** A here-document is data, unless a shell reads it or fills a command's output into it. */
function withoutHereDocuments(text: string): string {
  let open: { end: string; literal: boolean } | undefined;
  const lines = text.split("\n");
  const present = new Set(lines.map((line) => line.trim()));
  const isCommand = (line: string): boolean => {
    if (open) {
      if (line.trim() === open.end) open = undefined;
      return open?.literal === false && /\$\(|`/.test(line);
    }
    const [, quote, end] = /(?<!<)<<-? *(['"]?)([A-Za-z_]\w*)\1/.exec(line) ?? [];
    if (end && present.has(end) && !line.split(/[\s|/]/).some((word) => SHELL.test(word)))
      open = { end, literal: quote !== "" };
    return true;
  };
  return lines.filter(isCommand).join("\n");
}

/** With the commands inside `sh -c "…"` and `"$(…)"`. */
function allCommands(text: string, depth = 0): Words[] {
  return simpleCommands(withoutHereDocuments(text)).flatMap((words) => {
    const runsText = SHELL.test(basename(fromProgram(words)[0] ?? ""));
    const inner = words.filter((word) => (runsText && /\s/.test(word)) || word.includes("$("));
    return [words, ...(depth < MAX_NESTING ? inner.flatMap((word) => allCommands(word, depth + 1)) : [])];
  });
}

/** What a star in the last part of a path stands for. */
function matchesOf(path: string): string[] {
  if (!basename(path).includes("*")) return [path];
  try {
    const names = readdirSync(dirname(path)).filter((name) => !name.startsWith(".") || basename(path).startsWith("."));
    return [
      path,
      ...names.filter((name) => matchesGlob(basename(path), name)).map((name) => join(dirname(path), name)),
    ];
  } catch {
    return [path];
  }
}

function searchesFolders([program = "", ...args]: readonly string[]): boolean {
  if (/^(rg|ag|ack)$/.test(basename(program))) return !args.includes("--files");
  if (program === "git") return args[0] === "grep";
  return /^[ef]?grep$/.test(basename(program)) && args.some((arg) => /^(-[a-z]*r|--recursive)/i.test(arg));
}

/** `variables` must have `HOME`. */
export function readShell(text: string, cwd: string, variables: Environment): ShellReading {
  const paths = new Set<string>();
  const seen = new Set<string>();
  const searched: string[] = [];
  const redirected: string[] = [];
  const commands = allCommands(text);
  let folder = cwd;
  const place = (word: string): string => {
    const expanded = word.replace(/\$\{?(\w+)\}?/g, (whole, name: string) =>
      name === "PWD" ? folder : (variables[name] ?? whole),
    );
    return normalPath(expanded, folder, variables.HOME ?? "");
  };
  for (const words of commands) {
    for (const word of words.map((each) => each.replace(/^[\w-]+=/, ""))) {
      if (word === "" || word.length > MAX_PATH_LENGTH || /^-|[\n\0]/.test(word) || seen.has(word)) continue;
      seen.add(word);
      for (const path of matchesOf(place(word))) paths.add(path);
    }
    for (const word of words.targets ?? [])
      if (word.length <= MAX_PATH_LENGTH && !word.includes("\0")) redirected.push(...matchesOf(place(word)));
    const command = fromProgram(words);
    if (searchesFolders(command)) {
      // The first operand is the pattern.
      const operands = command
        .slice(command[0] === "git" ? 2 : 1)
        .filter((word) => !word.startsWith("-"))
        .slice(1);
      const named = operands.flatMap((word) => matchesOf(place(word))).filter((path) => existsSync(path));
      if (named.length > 0) searched.push(...named);
      else if (!words.piped) searched.push(folder);
    }
    const [program, target = "~"] = command;
    if ((program === "cd" || program === "pushd") && target.length <= MAX_PATH_LENGTH) {
      folder = place(target);
      seen.clear();
    }
  }
  return { commands: commands.map(fromProgram), paths: [...paths], searched, redirected };
}
