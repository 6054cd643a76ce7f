import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { Environment } from "../../platform/home.ts";

/**
 * What a git command that only reads history prints. Undefined if it fails, as it does outside a repository. Use only
 * commands that leave the working tree alone: those that look at it run filters, which an agent could have set.
 */
export async function gitOutput(
  folder: string,
  args: readonly string[],
  { PATH, HOME }: Environment,
  input?: string,
): Promise<Buffer | undefined> {
  const settings = ["--literal-pathspecs", "-c", "log.showSignature=false", "-c", "core.quotePath=false"];
  const env = { PATH, HOME, GIT_NO_LAZY_FETCH: "1", GIT_ALLOW_PROTOCOL: "" };
  const options = { cwd: folder, env, encoding: "buffer", maxBuffer: 2 ** 28, timeout: 60_000 } as const;
  const running = promisify(execFile)("git", [...settings, ...args], options);
  // Outside a repository git ends before it reads.
  running.child.stdin?.on("error", () => {}).end(input);
  return (await running.catch(() => undefined))?.stdout;
}
