/** Proof, not claims: the node runs a task's checks itself, on exactly what it has committed. */
import { AmbitError } from "../../protocols/problem.ts";
import { describeExit, type Exit } from "./launch/launcher.ts";
import type { Site } from "./site.ts";
import type { TaskSpec } from "./task.ts";

/** Runs shell commands in turn, up to the first that fails. */
export type Shell = (commands: readonly string[]) => Promise<Exit>;

/** The arguments for `sh` that make it a `Shell`. Each command is an argument, so none can spill into the next. */
export const shellArguments = (commands: readonly string[]): string[] => [
  "-c",
  'for line; do printf "$ %s\\n" "$line"; sh -c "$line" || exit; done',
  "sh",
  ...commands,
];

export async function requirePass(shell: Shell, checks: readonly string[] = []): Promise<void> {
  const exit = checks.length > 0 ? await shell(checks) : undefined;
  if (exit && exit.code !== 0) throw new AmbitError("check_failed", `The check ${describeExit(exit)}`);
}

async function requireResolved(
  { git, workspace: { conflicts = [], conflicted } }: Site,
  commit: string,
): Promise<void> {
  if (conflicts.length === 0) return;
  const search = ["--literal-pathspecs", "grep", "-l", "-E", "^(<{7}|>{7}) [0-9a-f]{40}", commit, "--", ...conflicts];
  const files = (await git.run(search, { allow: [1] })).replaceAll(`${commit}:`, "");
  if (files) throw new AmbitError("unresolved_conflict", `Conflict markers are left in:\n${files}`);
  const changed = new Set(conflicted ? await git.changedFiles(conflicted, commit) : conflicts);
  const overwritten = conflicts.filter((file) => !changed.has(file));
  if (overwritten.length > 0) {
    throw new AmbitError(
      "unresolved_conflict",
      `This overwrites what was merged meanwhile in: ${overwritten.join(", ")}`,
    );
  }
}

/** A test that passes without the fix shows nothing about it. */
async function requireFailureBefore(site: Site, commit: string, spec: TaskSpec, shell: Shell): Promise<void> {
  const { checks = [], failsBefore = [] } = spec;
  const tests = await site.git.changedFiles(site.workspace.base, commit, failsBefore);
  if (tests.length === 0)
    throw new AmbitError("no_new_test", `No test was added or changed in ${failsBefore.join(", ")}.`);
  await site.worktree.restore(site.workspace.base);
  await site.worktree.take(commit, tests);
  if ((await shell(checks.slice(0, 1))).code === 0) {
    throw new AmbitError("test_passes_before", "The new test passes without the fix. Write one that shows the bug.");
  }
}

/** Throws unless the commit is proved. Afterwards the files are the commit's again, whatever the checks wrote. */
export async function prove(site: Site, commit: string, spec: TaskSpec, shell: Shell): Promise<void> {
  await requireResolved(site, commit);
  if (!spec.checks?.length) return;
  try {
    await requirePass(shell, spec.checks);
    if (spec.failsBefore?.length) await requireFailureBefore(site, commit, spec, shell);
  } finally {
    await site.worktree.restore(commit);
  }
}
