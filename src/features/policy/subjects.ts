/** The paths and shell commands in a call's input, in the forms that a rule should see. */
import { homedir } from "node:os";
import { isAbsolute, posix, resolve, sep } from "node:path";
import { realPath, within } from "../../platform/paths.ts";
import { isObject } from "../../protocols/json.ts";

const PATH_KEY =
  /^(source|destination|src|dest|dst|cwd)$|(^|[_-])((file|dir|work|root|base|full)?(path|dir)|file|directory|folder)(_?name)?s?$/;
const LONE_PARENT_STEP = /(^|[\\/])\.\.([\\/]|$)/;
const URL_LIKE = /^[a-z][a-z0-9+.-]*:\/\//i;

/** What is written or run, where `../lib` is only text. */
const TEXT_KEY = /^(command|cmd|contents?|text|body|message|patch|(old|new)_?(string|str|text|source))$/i;

const snakeCase = (key: string): string => key.replace(/(?<=[a-z])(?=[A-Z])/g, "_").toLowerCase();

export const isNamedPath = (key: string, text: string): boolean => text !== "" && PATH_KEY.test(snakeCase(key));

/** A server reads `%2e` in a URL as a dot. */
const withDots = (text: string): string => (URL_LIKE.test(text) ? text.replace(/%2e/gi, ".") : text);

/** Whether text in a field of any name has a `..` step, and so may be a path. */
export const climbs = (key: string, text: string): boolean =>
  LONE_PARENT_STEP.test(withDots(text)) && !TEXT_KEY.test(key);

const isFileUrl = (key: string, text: string): boolean => text.startsWith("file://") && !TEXT_KEY.test(key);

const isPath = (key: string, text: string): boolean =>
  isNamedPath(key, text) || ((isFileUrl(key, text) || climbs(key, text)) && !text.includes("\n"));

/** A URL keeps its scheme and host, unless it climbs, as only a path in disguise would. */
export function normalPath(given: string): string {
  const text = withDots(given);
  return URL_LIKE.test(text) && !LONE_PARENT_STEP.test(text) ? given : posix.normalize(text.replaceAll("\\", "/"));
}

const MAX_PATH_LENGTH = 4096;

function seenFrom(folder: string, path: string): string {
  const inside = within(folder, path);
  return inside === undefined ? path.replaceAll(sep, "/") : inside || ".";
}

function collectPaths(value: unknown, key: string, found: Set<string>): Set<string> {
  if (typeof value === "string" && isPath(key, value)) found.add(value);
  else if (Array.isArray(value)) for (const each of value) collectPaths(each, key, found);
  else if (isObject(value)) for (const [name, inner] of Object.entries(value)) collectPaths(inner, name, found);
  return found;
}

export const writtenPaths = (input: unknown): string[] => [...collectPaths(input, "", new Set())];

/** A path as written and with its links followed: relative inside `folder`, and absolute outside it. */
export function resolvePath(text: string, folder: string): string[] {
  if (text.length > MAX_PATH_LENGTH) throw new Error(`A path is over ${MAX_PATH_LENGTH} characters.`);
  const local = text.startsWith("file://") ? decodeURIComponent(new URL(text).pathname) : text;
  const expanded = local.replaceAll("\\", "/").replace(/^~(?=\/|$)/, homedir());
  const real = realPath(folder);
  const unresolved = isAbsolute(expanded) ? expanded : `${real}/${expanded}`;
  const written = seenFrom(folder, resolve(folder, expanded));
  return [isAbsolute(written) ? seenFrom(real, written) : written, seenFrom(real, realPath(unresolved))];
}

/** Words before a command that do not change which program it is. */
const PREFIX =
  /^(?:\w+=\S*|sudo|env|command|exec|time|nohup|nice|xargs|eval|if|then|else|elif|do|while|until|[!{]|(?:ba|z|da)?sh -\w*c) /;

/**
 * Each command of a shell line, without quotes and with single spaces. It splits inside quotes too, since a shell may
 * run what is there: a rule sees too many commands, never too few. A command with a prefix is given with and without it.
 */
export function shellCommands(input: unknown): string[] {
  const given = isObject(input) ? (input.command ?? input.cmd) : undefined;
  if (given === undefined) return [];
  const line = [given]
    .flat()
    .join(" ")
    .replaceAll("\\\n", "")
    .replace(/\d?>&\d/g, "");
  return line.split(/[;&|\n\r()`]+/).flatMap((piece) => {
    const command = piece
      .replace(/["'\\]|\$$/g, "")
      .replace(/\s+/g, " ")
      .trim();
    let bare = command;
    while (PREFIX.test(bare)) bare = bare.replace(PREFIX, "");
    return [command, bare.replace(/^\/(usr\/(local\/)?)?s?bin\//, "")].filter(Boolean);
  });
}
