import { existsSync, lstatSync, readlinkSync, realpathSync } from "node:fs";
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from "node:path";

const MAX_LINKS = 40;

/** Where an absolute path really leads, links followed, whether or not its end exists yet. */
export function realPath(path: string, links = 0): string {
  // Most words of a command are no file, and asking first is much cheaper than an exception.
  if (existsSync(path)) return realpathSync.native(path);
  if (dirname(path) === path) return path;
  const real = join(realPath(dirname(path), links), basename(path));
  try {
    // Writing to a link whose target is missing creates the target.
    if (links < MAX_LINKS && lstatSync(real, { throwIfNoEntry: false })?.isSymbolicLink())
      return realPath(resolve(dirname(real), readlinkSync(real)), links + 1);
  } catch {
    // It is inside something that is no folder, or its name is too long: it leads nowhere else.
  }
  return real;
}

/** The path of `file` within `folder`: empty for the folder itself, and undefined outside it. */
export function within(folder: string, file: string): string | undefined {
  const inner = relative(folder, file);
  return inner === ".." || inner.startsWith(`..${sep}`) || isAbsolute(inner) ? undefined : inner.replaceAll(sep, "/");
}

/** Whether `file` is `folder` or lies below it. Links are not followed: give real paths. */
export const contains = (folder: string, file: string): boolean => within(folder, file) !== undefined;
