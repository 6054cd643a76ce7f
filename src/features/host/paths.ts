import { isAbsolute, resolve, sep } from "node:path";
import { realPath } from "../../platform/real-path.ts";

/** A path as a tool gives it, made absolute and real. */
export function normalPath(path: string, cwd: string, userHome: string): string {
  const expanded = path.replace(/^~(?=$|[/\\])/, () => userHome);
  return realPath(isAbsolute(expanded) ? resolve(expanded) : resolve(cwd, expanded));
}

export function isWithin(path: string, folder: string): boolean {
  return path === folder || path.startsWith(folder.endsWith(sep) ? folder : folder + sep);
}
