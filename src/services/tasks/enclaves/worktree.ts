import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdir, readdir, readlink, rename, rm, symlink, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { promisify } from "node:util";
import type { Environment } from "../../../platform/home.ts";
import { shortId } from "../../../platform/ids.ts";
import { Turns } from "../../../platform/waiting.ts";
import { Git, splitAtNul } from "./git.ts";

const chmod = (mode: string, folder: string): Promise<unknown> => promisify(execFile)("chmod", ["-R", mode, folder]);

/** Removes a folder, even one that a run has made read-only. */
export async function removeFolder(folder: string): Promise<void> {
  const remove = (): Promise<void> => rm(folder, { recursive: true, force: true, maxRetries: 3 });
  await remove().catch(() => chmod("u+rwX", folder).then(remove));
}

/** Git fails on reading a worktree that is half made, so this process adds and removes one at a time. */
const registrations = new Turns();

/** An enclave's files. Git is always told where the repository is, and never trusts the `.git` file in the tree. */
export class Worktree {
  readonly packages: string;
  readonly #root: string;
  readonly path: string;
  readonly repository: string;
  readonly #branch: string;
  readonly #admin: string;
  readonly #shared: Git;
  readonly #git: Git;

  constructor(env: Environment, root: string, repository: string, branch: string) {
    [this.#root, this.repository, this.#branch] = [root, repository, branch];
    this.path = join(root, `ambit-${basename(root)}`);
    this.packages = join(root, "node_modules");
    this.#admin = join(repository, "worktrees", basename(this.path));
    this.#shared = new Git(env, ["--git-dir", repository]);
    this.#git = new Git(env, ["-C", this.path, "--git-dir", this.#admin, "--work-tree", this.path]);
  }

  get exists(): boolean {
    return existsSync(join(this.#root, "ready")) && existsSync(this.#admin);
  }

  /** Makes it, unless it is there already. Gives whether it was made. Safe to repeat after a crash at any point. */
  async ensure(start: string): Promise<boolean> {
    if (this.exists) return false;
    await this.remove();
    await mkdir(this.#root, { recursive: true });
    const commit = (await this.#shared.commitOf(`refs/heads/${this.#branch}`)) ?? start;
    await registrations.take(() =>
      this.#shared.run(["worktree", "add", "--no-checkout", "-B", this.#branch, this.path, commit]),
    );
    await this.#git.run(["read-tree", "--reset", "-u", commit]);
    await this.#linkPackages();
    await writeFile(join(this.#root, "ready"), "");
    return commit === start;
  }

  /** Node looks for packages in every folder above, so checks find the project's without an install. */
  async #linkPackages(): Promise<void> {
    const installed = join(dirname(this.repository), "node_modules");
    if (!existsSync(installed)) return;
    await mkdir(this.packages);
    await Promise.all(
      (await readdir(installed)).map((name) => symlink(join(installed, name), join(this.packages, name))),
    );
  }

  /** The tree object of the files as they are now, ignored ones aside. */
  async snapshot(): Promise<string> {
    // Git would enter a repository inside the tree and obey its configuration. Its files count as plain ones.
    for (;;) {
      const untracked = splitAtNul(await this.#git.run(["ls-files", "-z", "--others", "--exclude-standard"]));
      const nested = untracked.filter((path) => path.endsWith("/"));
      if (nested.length === 0) break;
      for (const path of nested) await rename(join(this.path, path, ".git"), join(this.#root, `nested-${shortId()}`));
    }
    const submodules = splitAtNul(await this.#git.run(["ls-files", "-z", "--stage"]))
      .filter((entry) => entry.startsWith("160000"))
      .map((entry) => `:(exclude,literal)${entry.slice(entry.indexOf("\t") + 1)}`);
    await this.#git.run(["add", "--all", "--", ".", ...submodules]);
    return this.#git.run(["write-tree"]);
  }

  /** Makes the files those of `commit`. Anything not yet in a commit is gone, so take a snapshot first. */
  async restore(commit: string): Promise<void> {
    await this.#git.run(["read-tree", "--reset", "-u", commit]);
    await this.#git.run(["clean", "-ffdq"]);
  }

  /** Puts these files in as `commit` has them. */
  async take(commit: string, files: readonly string[]): Promise<void> {
    const args = ["--literal-pathspecs", "restore", "--staged", "--worktree", "--source", commit];
    await this.#git.run([...args, "--pathspec-from-file=-", "--pathspec-file-nul"], { input: files.join("\0") });
  }

  async makeReadOnly(): Promise<void> {
    await chmod("a-w", this.path);
  }

  /** Whether any process has its working folder inside. Only Linux shows this. */
  async isOccupied(): Promise<boolean> {
    if (process.platform !== "linux") return false;
    const pids = (await readdir("/proc")).filter((name) => /^\d+$/.test(name));
    const folders = await Promise.all(pids.map((pid) => readlink(`/proc/${pid}/cwd`).catch(() => "")));
    return folders.some((folder) => `${folder}/`.startsWith(`${this.path}/`));
  }

  /** Removes the files and git's record of them. `git worktree prune` would also touch the user's own worktrees. */
  async remove(): Promise<void> {
    await rm(join(this.#root, "ready"), { force: true });
    await registrations.take(() => removeFolder(this.#admin));
    await removeFolder(this.#root);
  }
}
