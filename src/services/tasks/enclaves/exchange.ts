/** Work passes between machines as commits on a git remote. The store names each commit, so no branch is ever trusted. */
import { resolve } from "node:path";
import type { Kernel } from "../../../kernel/feature.ts";
import { AmbitError, messageOf } from "../../../protocols/problem.ts";
import { taskSettings } from "../settings.ts";
import { Git } from "./git.ts";

/** Stands in the store for the project's repository, where each machine has its own clone. */
export const SHARED = "shared";

export const REMOTE_UNAVAILABLE = "remote_unavailable";

const FETCH = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-maintenance"];

/** A name, a URL or a path. Git runs in no particular folder, so a relative path is resolved here. */
export function remoteOf({ config }: Kernel): string | undefined {
  const { remote } = config.read(taskSettings).tasks;
  return remote?.startsWith(".") ? resolve(config.folder, remote) : remote;
}

/** This machine's clone of a shared repository. */
export class Clone extends Git {
  readonly #remote: string;
  readonly #present = new Set<string>();

  constructor(kernel: Kernel, folder: string, remote: string) {
    super(kernel.env, ["--git-dir", folder]);
    this.#remote = remote;
  }

  override async obtain(...commits: readonly (string | undefined)[]): Promise<void> {
    for (const commit of commits) {
      if (!commit || this.#present.has(commit)) continue;
      // A fetch that was cut short can leave a commit without its files, so this looks at all that it needs.
      const whole = ["rev-list", "--quiet", "--objects", commit, "--not", "--branches", "--remotes"];
      await this.run(whole).catch(() => this.#reach(FETCH, [commit]));
      this.#present.add(commit);
    }
  }

  /** The ref is named after the commit, so a worker that has been given up for dead can overwrite nothing. */
  override async offer(commit: string, enclave = "base"): Promise<void> {
    const ref = `refs/ambit/commits/${enclave}/${commit}`;
    // Of two that push the same ref at once, one is refused, and then finds it there.
    await this.#push([`${commit}:${ref}`]).catch(() => this.#push([`${commit}:${ref}`]));
  }

  override async publish(branch: string, commit: string, force = false): Promise<void> {
    await this.#push([`${force ? "+" : ""}${commit}:refs/heads/${branch}`]);
  }

  override async lags(tip: string, head: string): Promise<boolean> {
    return (await this.run(["merge-base", tip, head], { allow: [1] })) === tip;
  }

  override async withdraw(enclave: string, branch: string): Promise<void> {
    const listed = await this.#reach(["ls-remote"], [`refs/ambit/commits/${enclave}/*`, `refs/heads/${branch}`]);
    const refs = listed.match(/refs\/\S+/g) ?? [];
    if (refs.length > 0) await this.#push(refs.map((ref) => `:${ref}`));
  }

  /** Work starts only from what the remote already shows. Offering any other commit would publish its history unasked. */
  async begin(base: string): Promise<void> {
    const tips = (await this.#reach(["ls-remote", "--heads", "--tags"], [])).match(/^\w+/gm) ?? [];
    const unpushed = async (): Promise<number> => {
      const input = [base, ...tips.map((tip) => `^${tip}`), ""].join("\n");
      return Number(await this.run(["rev-list", "--count", "--ignore-missing", "--stdin"], { input }));
    };
    // Others may have built on it since this clone last fetched.
    if (tips.length > 0 && (await unpushed()) > 0) await this.#reach(FETCH, tips);
    const count = await unpushed();
    if (count > 0) {
      const commits = count === 1 ? "1 commit that is" : `${count} commits that are`;
      const message = `The work would start from ${commits} not on tasks.remote, where workers fetch it. Push first.`;
      throw new AmbitError("unpushed", message, { status: 409 });
    }
    // The ref keeps it there if its branch is rewritten.
    await this.offer(base);
  }

  async check(): Promise<void> {
    await this.#reach(["ls-remote"], ["HEAD"]);
  }

  #push(refspecs: readonly string[]): Promise<string> {
    return this.#reach(["push", "--quiet", "--no-follow-tags", "--no-signed"], refspecs);
  }

  #reach(command: readonly string[], refs: readonly string[]): Promise<string> {
    return this.run([...command, "--", this.#remote, ...refs]).catch((error: unknown) => {
      throw new AmbitError(REMOTE_UNAVAILABLE, `The git remote (tasks.remote) cannot be used: ${messageOf(error)}`);
    });
  }
}
