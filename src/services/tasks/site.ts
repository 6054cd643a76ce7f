import { realpathSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import type { Kernel } from "../../kernel/feature.ts";
import type { Step } from "../../kernel/log/committer.ts";
import type { Enclave, Enclaves } from "./enclaves/enclaves.ts";
import type { Git } from "./enclaves/git.ts";
import { removeFolder, type Worktree } from "./enclaves/worktree.ts";
import type { Place } from "./launch/sandbox.ts";
import { Hopeless } from "./runner.ts";
import type { Task, Workspace } from "./task.ts";

/** The commit trailer that names the task. */
export const TRAILER = "Ambit-Task";

export const enclaveIdOf = (task: Task): string => task.spec.workspace?.enclave ?? task.id;

/** Goes when the run does. Without a workspace, the run works in it too. */
export const scratchOf = (kernel: Kernel, task: Task): string => join(realpathSync(kernel.home), "runs", task.id);

/** Shows that the script of the task's latest run has finished, and leads to its answer. A run cannot write there. */
export const receiptOf = (kernel: Kernel, task: Task): string =>
  join(scratchOf(kernel, task), `${task.attempt}-${task.launches}.done`);

export async function makePlace(kernel: Kernel, task: Task, site: Site | undefined): Promise<Place> {
  const scratch = scratchOf(kernel, task);
  const home = join(scratch, "home");
  await removeFolder(home);
  await mkdir(join(home, "tmp"), { recursive: true });
  if (site) {
    const { packages, path, repository } = site.worktree;
    return { work: path, home, agent: task.agent, visible: [packages, repository, join(path, ".git")] };
  }
  await mkdir(join(scratch, "work"), { recursive: true });
  return { work: join(scratch, "work"), home, agent: task.agent, visible: [] };
}

/** A task's files in its enclave. */
export class Site {
  readonly workspace: Workspace;
  readonly worktree: Worktree;
  readonly git: Git;
  readonly #task: Task;
  readonly #enclave: Enclave;
  #fresh = false;

  private constructor(enclaves: Enclaves, enclave: Enclave, task: Task, workspace: Workspace) {
    [this.#task, this.#enclave, this.workspace] = [task, enclave, workspace];
    [this.git, this.worktree] = [enclaves.git(workspace.repository), enclaves.worktree(enclave)];
  }

  static async open(
    kernel: Kernel,
    enclaves: Enclaves,
    task: Task,
    workspace: Workspace,
    commit: <T>(step: Step<T>) => Promise<T>,
  ): Promise<Site> {
    const { repository, base } = workspace;
    const [id, agent] = [enclaveIdOf(task), task.agent];
    const did = kernel.identity.didOf({ kind: "agent", name: agent });
    const enclave = await commit(async (tx) => {
      if ((await enclaves.find(id, tx.db))?.status === "sealed")
        throw new Hopeless("enclave_sealed", "Its enclave is sealed.");
      return enclaves.open(tx, { id, agent, did, repository, base, name: task.spec.title, task: task.id });
    });
    const site = new Site(enclaves, enclave, task, workspace);
    await site.git.obtain(base, site.#latest, workspace.conflicted);
    site.#fresh = await site.worktree.ensure(site.#latest);
    return site;
  }

  get #latest(): string {
    return this.#task.commit ?? this.workspace.start ?? this.workspace.base;
  }

  /** Makes the files those of the latest recorded commit. Unfinished work is first put aside, under `refs/ambit/kept/`. */
  async rewind(): Promise<void> {
    if (this.#fresh) return;
    const { branch, id } = this.#enclave;
    const tip = (await this.git.commitOf(`refs/heads/${branch}`)) ?? this.#latest;
    const tree = await this.worktree.snapshot();
    const dirty = tree !== (await this.git.treeOf(tip));
    if (dirty || (tip !== this.#latest && !this.#task.spec.checkOnly)) {
      const kept = dirty ? await this.git.commit(tree, tip, "Keep unfinished work", this.#task.agent) : tip;
      await this.git.putAside(id, kept);
    }
    await this.moveTo(this.#latest);
  }

  async moveTo(commit: string): Promise<void> {
    await this.worktree.restore(commit);
    await this.git.setBranch(this.#enclave.branch, commit);
  }

  /** One commit on the base with all the work so far, or the base itself if nothing has changed. */
  async commit(): Promise<string> {
    const { base, message = this.#task.spec.title ?? "Do a task" } = this.workspace;
    const tree = await this.worktree.snapshot();
    const commit =
      tree === (await this.git.treeOf(base))
        ? base
        : await this.git.commit(tree, base, `${message}\n\n${TRAILER}: ${this.#task.id}`, this.#task.agent);
    await this.git.setBranch(this.#enclave.branch, commit);
    if (commit !== base) await this.git.offer(commit, this.#enclave.id);
    return commit;
  }

  /** Call it once the commit is recorded, so that a late one never moves the branch on a remote. */
  async publish(commit: string): Promise<void> {
    if (commit !== this.workspace.base) await this.git.publish(this.#enclave.branch, commit, true);
  }
}
