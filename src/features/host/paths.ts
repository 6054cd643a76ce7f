import { isAbsolute, resolve } from "node:path";
import { realPath } from "../../platform/paths.ts";

/** A path as a tool gives it, made absolute and real. */
export function normalPath(path: string, cwd: string, userHome: string): string {
  const expanded = path.replace(/^~(?=$|[/\\])/, () => userHome);
  return realPath(isAbsolute(expanded) ? resolve(expanded) : resolve(cwd, expanded));
}
