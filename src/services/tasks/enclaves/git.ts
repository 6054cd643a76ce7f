import { execFile } from "node:child_process";
import { rm } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { Environment } from "../../../platform/home.ts";
import { AmbitError, messageOf } from "../../../protocols/problem.ts";

/** Agents write the files that git works on here, so nothing among them may make it run a program. */
const SAFE = [
  "core.hooksPath=/dev/null",
  "core.fsmonitor=false",
  "submodule.recurse=false",
  "gc.auto=0",
  "core.quotePath=false",
];

/** A git that was killed leaves its lock. Only the node writes to Ambit's own refs and worktrees, so it may break those. */
const OWN_LOCK =
  /Unable to create '(.*\/(?:refs\/(?:heads\/)?ambit\/[\w/-]+|worktrees\/ambit-[\w-]+\/\w+)\.lock)': File exists/;
const LOCK_PATIENCE_MS = 1000;

export interface GitOptions {
  readonly input?: string;
  readonly env?: Environment;
  /** Exit codes besides zero that are an answer. */
  readonly allow?: readonly number[];
}

export interface Merge {
  /** With conflict markers in the files that `conflicts` names. */
  readonly tree: string;
  readonly conflicts: readonly string[];
}

export const splitAtNul = (text: string): string[] => text.split("\0").filter(Boolean);

/** The `git` program, on a repository that only this machine works in. No method here touches a working tree. */
export class Git {
  readonly #where: readonly string[];
  readonly #env: Environment;

  /** `where` is git's own options for finding the repository. */
  constructor(env: Environment, where: readonly string[]) {
    const { PATH, HOME, XDG_CONFIG_HOME, SSH_AUTH_SOCK } = env;
    this.#env = { PATH, HOME, XDG_CONFIG_HOME, SSH_AUTH_SOCK, LC_ALL: "C", GIT_TERMINAL_PROMPT: "0" };
    this.#where = where;
  }

  /** Gives the output without its last newline. */
  async run(args: readonly string[], options: GitOptions = {}): Promise<string> {
    try {
      return await this.#execute(args, options);
    } catch (error) {
      const lock = OWN_LOCK.exec(messageOf(error))?.[1];
      if (!lock) throw error;
      await sleep(LOCK_PATIENCE_MS);
      await rm(lock, { force: true });
      return this.#execute(args, options);
    }
  }

  #execute(args: readonly string[], { input, env, allow = [] }: GitOptions): Promise<string> {
    const all = [...this.#where, ...SAFE.flatMap((setting) => ["-c", setting]), ...args];
    const options = { env: { ...this.#env, ...env }, maxBuffer: 256 * 1024 * 1024, timeout: 600_000, cwd: "/" };
    return new Promise((resolve, reject) => {
      const child = execFile("git", all, options, (error, stdout, stderr) => {
        if (!error || allow.includes(Number(error.code))) resolve(stdout.replace(/\n$/, ""));
        else if (error.code === "ENOENT") reject(new AmbitError("git_missing", "Install git 2.38 or later."));
        else reject(new AmbitError("git_failed", `git ${args[0]} failed: ${stderr.trim() || error.message}`));
      });
      child.stdin?.on("error", () => {}).end(input);
    });
  }

  /** The commit that a name stands for, if any. */
  async commitOf(name: string): Promise<string | undefined> {
    const args = ["rev-parse", "--verify", "--quiet", "--end-of-options", `${name}^{commit}`];
    return (await this.run(args, { allow: [1] })) || undefined;
  }

  /** Resolves once these commits can be read. Call it before passing another machine's commit to `run`. */
  async obtain(..._commits: readonly (string | undefined)[]): Promise<void> {}

  /** Lets other machines obtain a commit. Call it before the store names the commit. */
  async offer(_commit: string, _enclave?: string): Promise<void> {}

  /** Shows a branch to other machines. Unless forced, it only moves forward. */
  async publish(_branch: string, _commit: string, _force?: boolean): Promise<void> {}

  /** Whether a branch is at `tip` only because another machine has moved it on to `head`. */
  async lags(_tip: string, _head: string): Promise<boolean> {
    return false;
  }

  /** Takes an enclave's branch and offers back from other machines. */
  async withdraw(_enclave: string, _branch: string): Promise<void> {}

  async treeOf(commit: string): Promise<string> {
    await this.obtain(commit);
    return this.run(["rev-parse", `${commit}^{tree}`]);
  }

  commit(tree: string, parent: string, message: string, agent: string): Promise<string> {
    const email = `${agent.replace(/[^\w.-]/g, "-")}@ambit.invalid`;
    const env = {
      GIT_AUTHOR_NAME: agent,
      GIT_AUTHOR_EMAIL: email,
      GIT_COMMITTER_NAME: "Ambit",
      GIT_COMMITTER_EMAIL: "node@ambit.invalid",
    };
    return this.run(["commit-tree", "--no-gpg-sign", "-p", parent, tree], {
      input: `${message.replaceAll("\0", "")}\n`,
      env,
    });
  }

  /** With `from`, fails unless the branch is still there. */
  async setBranch(branch: string, commit: string, from?: string): Promise<void> {
    await this.run(["update-ref", `refs/heads/${branch}`, commit, ...(from ? [from] : [])], {
      env: { GIT_COMMITTER_NAME: "Ambit" },
    });
  }

  /** Keeps a commit that no branch will hold. */
  async putAside(enclave: string, commit: string): Promise<void> {
    await this.run(["update-ref", `refs/ambit/kept/${enclave}/${commit.slice(0, 12)}`, commit]);
  }

  async merge(ours: string, theirs: string): Promise<Merge> {
    await this.obtain(ours, theirs);
    const args = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs];
    const [tree = "", ...conflicts] = splitAtNul(await this.run(args, { allow: [1] }));
    return { tree, conflicts };
  }

  async diff(from: string, to: string): Promise<string> {
    await this.obtain(from, to);
    return this.run(["diff-tree", "--patch", "--find-renames", "--no-ext-diff", "--no-textconv", from, to]);
  }

  async changedFiles(from: string, to: string, pathspecs: readonly string[] = []): Promise<string[]> {
    await this.obtain(from, to);
    return splitAtNul(await this.run(["diff-tree", "-r", "--name-only", "-z", from, to, "--", ...pathspecs]));
  }
}
