import { execFileSync } from "node:child_process";
import { hash } from "node:crypto";
import { existsSync, realpathSync } from "node:fs";
import { join } from "node:path";
import type { Kernel } from "../../../kernel/feature.ts";
import type { Tx } from "../../../kernel/log/committer.ts";
import type { Db, Tables } from "../../../platform/store/store.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { Deferral, type Jobs, type Queue } from "../../jobs/index.ts";
import { logChore } from "../chores.ts";
import { taskSettings } from "../settings.ts";
import { findTask } from "../table.ts";
import { hasEnded } from "../task.ts";
import { Clone, remoteOf, SHARED } from "./exchange.ts";
import { Git } from "./git.ts";
import { Worktree } from "./worktree.ts";

/** A git worktree on a branch of its own, bound to one agent. */
export interface Enclave {
  readonly id: string;
  readonly status: Tables["enclaves"]["status"];
  readonly agent: string;
  readonly did: string;
  readonly repository: string;
  readonly branch: string;
  readonly base: string;
  readonly expiresAt: number;
  readonly name?: string;
  readonly scope?: readonly string[];
  /** The latest task to work in it. */
  readonly task?: string;
  /** Once it is destroyed: its commit whose work is safe elsewhere. */
  readonly spent?: string;
}

export type NewEnclave = Omit<Enclave, "status" | "branch" | "expiresAt"> & { readonly ttlSeconds?: number };

/** How to end an enclave. `spent` is a commit whose work is safe elsewhere, so that its branch can go too. */
interface Reclaim {
  readonly id: string;
  readonly spent?: string;
}

const BUSY_RETRY_MS = 60_000;
const COMMON_FOLDER = ["rev-parse", "--path-format=absolute", "--git-common-dir"];

const enclaveOf = ({ body, status }: Tables["enclaves"]): Enclave => ({ ...JSON.parse(body), status });

export class Enclaves {
  readonly #kernel: Kernel;
  readonly #reclaims: Queue<Reclaim>;
  #clone: string | undefined;

  constructor(kernel: Kernel, jobs: Jobs) {
    this.#kernel = kernel;
    this.#reclaims = jobs.register<Reclaim>({
      name: "enclave-reclaim",
      concurrency: 2,
      run: async ({ payload: { id, spent } }) => {
        const enclave = await this.get(id);
        if (await this.#isBusy(enclave)) throw new Deferral({ ms: BUSY_RETRY_MS });
        const keptOnBranch = await this.dismantle({ ...enclave, spent });
        if (spent && spent !== enclave.base) await this.git(enclave.repository).withdraw(id, enclave.branch);
        return (tx) => {
          const detail = { enclave: id, task: enclave.task ?? null, keptOnBranch: keptOnBranch ?? null };
          logChore(kernel, tx, { action: "remove_enclave", agent: enclave.agent, detail });
          return this.#save(tx, { ...enclave, spent, status: "destroyed" });
        };
      },
    });
  }

  git(repository: string): Git {
    const [folder, remote] = [this.folderOf(repository), repository === SHARED && remoteOf(this.#kernel)];
    return remote ? new Clone(this.#kernel, folder, remote) : new Git(this.#kernel.env, ["--git-dir", folder]);
  }

  /** Where a repository is on this machine. */
  folderOf(repository: string): string {
    if (repository !== SHARED) return repository;
    const { config, env } = this.#kernel;
    const options = { cwd: config.folder, env: { PATH: env.PATH, HOME: env.HOME }, encoding: "utf8" } as const;
    this.#clone ??= execFileSync("git", COMMON_FOLDER, options).trimEnd();
    return this.#clone;
  }

  worktree({ id, repository, branch }: Enclave): Worktree {
    const root = join(realpathSync(this.#kernel.home), "enclaves", id);
    return new Worktree(this.#kernel.env, root, this.folderOf(repository), branch);
  }

  /** As `locate`, for tasks to work in, on whichever machine. */
  async repository(from?: string, remote?: string): Promise<{ repository: string; base: string }> {
    const shared = remoteOf(this.#kernel);
    if (!shared) return this.locate(from, remote);
    if (remote)
      throw new AmbitError("conflict", "While tasks.remote is set, tasks work only in the project's repository.");
    const { base } = await this.locate(from);
    await new Clone(this.#kernel, this.folderOf(SHARED), shared).begin(base);
    return { repository: SHARED, base };
  }

  /** The project's repository on this machine, or an allowed remote one, with the commit that `from` names there. */
  async locate(from = "HEAD", remote?: string): Promise<{ repository: string; base: string }> {
    const { folder } = this.#kernel.config;
    const local = new Git(this.#kernel.env, remote ? ["--git-dir", await this.#mirror(remote)] : ["-C", folder]);
    const repository = await local.run(COMMON_FOLDER).catch((error: AmbitError) => {
      if (!error.message.includes("not a git repository")) throw error;
      throw new AmbitError(
        "not_a_repository",
        `${folder} is not in a git repository. Make one: git init, then commit.`,
      );
    });
    const base = await local.commitOf(from);
    if (base) return { repository, base };
    if (from !== "HEAD") throw new AmbitError("not_found", `The repository has no branch or commit "${from}".`);
    throw new AmbitError("no_commits", "The repository has no commits yet. Work starts from a commit, so make one.");
  }

  async find(id: string, db: Db = this.#kernel.store.db): Promise<Enclave | undefined> {
    const row = await db.selectFrom("enclaves").selectAll().where("id", "=", id).executeTakeFirst();
    return row && enclaveOf(row);
  }

  async get(id: string): Promise<Enclave> {
    const enclave = await this.find(id);
    if (!enclave) throw new AmbitError("not_found", `There is no enclave ${id}.`);
    return enclave;
  }

  /** Those that are not destroyed, newest first. */
  async list(): Promise<Enclave[]> {
    const rows = this.#kernel.store.db.selectFrom("enclaves").selectAll().where("status", "!=", "destroyed");
    return (await rows.orderBy("created_at", "desc").execute()).map(enclaveOf);
  }

  /** Records an enclave, or renews one for another task. Its files come with `worktree().ensure()`. */
  async open(tx: Tx, { ttlSeconds, ...wanted }: NewEnclave): Promise<Enclave> {
    const life = ttlSeconds ?? this.#kernel.config.read(taskSettings).tasks.enclaveHours * 3600;
    const branch = `ambit/enclave/${wanted.id}`;
    const enclave: Enclave = { ...wanted, branch, status: "active", expiresAt: tx.now + life * 1000 };
    await this.#save(tx, enclave);
    await this.#reclaims.enqueue(tx, {
      key: enclave.id,
      payload: { id: enclave.id },
      runAt: enclave.expiresAt,
      replace: true,
    });
    return enclave;
  }

  /** Destroys an enclave soon, if there is one of this id. */
  async reclaim(tx: Tx, id: string, spent?: string): Promise<void> {
    if (await this.find(id, tx.db))
      await this.#reclaims.enqueue(tx, { key: id, payload: { id, spent }, replace: true });
  }

  /** Commits its files to its branch, and makes them read-only. */
  async seal(enclave: Enclave): Promise<Enclave> {
    await this.#requireIdle(enclave);
    if (enclave.repository === SHARED && !this.worktree(enclave).exists)
      throw new AmbitError("conflict", "Its files are on another machine, so it cannot be sealed from here.");
    const tip = await this.#keepFiles(enclave);
    const globs = enclave.scope
      ?.filter((each) => each.startsWith("file:"))
      .map((each) => `:(glob,exclude)${each.slice(5)}`);
    const outside =
      tip && globs?.length ? await this.git(enclave.repository).changedFiles(enclave.base, tip, globs) : [];
    if (outside.length > 0) {
      throw new AmbitError(
        "out_of_scope",
        `Undo the changes outside its scope first: ${outside.slice(0, 20).join(", ")}`,
      );
    }
    await this.worktree(enclave).makeReadOnly();
    return this.#kernel.commit((tx) => this.#save(tx, { ...enclave, status: "sealed" }));
  }

  /** Removes its files. Gives the branch that keeps its work, unless there is none that is unmerged. */
  async destroy(enclave: Enclave): Promise<string | undefined> {
    await this.#requireIdle(enclave);
    const kept = await this.dismantle(enclave);
    await this.#kernel.commit(async (tx) => {
      await this.#reclaims.cancel(tx, enclave.id);
      await this.#save(tx, { ...enclave, status: "destroyed" });
    });
    return kept;
  }

  async #save(tx: Tx, enclave: Enclave): Promise<Enclave> {
    const values = { agent: enclave.agent, status: enclave.status, body: JSON.stringify(enclave) };
    await tx.db
      .insertInto("enclaves")
      .values({ id: enclave.id, created_at: tx.now, ...values })
      .onConflict((conflict) => conflict.column("id").doUpdateSet(values))
      .execute();
    tx.announce("enclave", enclave.id);
    return enclave;
  }

  async #isBusy(enclave: Enclave): Promise<boolean> {
    const task = enclave.task ? await findTask(this.#kernel.store.db, enclave.task) : undefined;
    return (task !== undefined && !hasEnded(task)) || this.worktree(enclave).isOccupied();
  }

  async #requireIdle(enclave: Enclave): Promise<void> {
    if (enclave.status === "destroyed") throw new AmbitError("conflict", `The enclave ${enclave.id} is destroyed.`);
    if (await this.#isBusy(enclave)) {
      throw new AmbitError("enclave_busy", "A task or a process is still working in the enclave. End it first.", {
        status: 409,
      });
    }
  }

  /** Commits whatever is uncommitted to the enclave's branch. Gives the branch's tip. */
  async #keepFiles(enclave: Enclave): Promise<string | undefined> {
    const [git, worktree] = [this.git(enclave.repository), this.worktree(enclave)];
    const tip = await git.commitOf(`refs/heads/${enclave.branch}`);
    if (!worktree.exists) return tip;
    const [tree, parent] = [await worktree.snapshot(), tip ?? enclave.base];
    if (tree === (await git.treeOf(parent))) return tip;
    const commit = await git.commit(
      tree,
      parent,
      `Keep the files of enclave ${enclave.name ?? enclave.id}`,
      enclave.agent,
    );
    await git.setBranch(enclave.branch, commit);
    return commit;
  }

  /** Removes its files from this machine, and gives the branch that keeps any unmerged work. */
  async dismantle(enclave: Enclave): Promise<string | undefined> {
    const { id, repository, base, spent = base } = enclave;
    const git = this.git(repository);
    const tip = await this.#keepFiles(enclave);
    if (tip && tip !== base && spent === base) await git.offer(tip, id);
    const worktree = this.worktree(enclave);
    if (!tip) return void (await worktree.remove());
    const holders = async (): Promise<string[]> =>
      (await git.run(["for-each-ref", "--format=%(refname)", "--contains", tip, "refs/heads"])).split("\n");
    const merged = tip === spent || (await holders()).some((ref) => !ref.startsWith("refs/heads/ambit/enclave/"));
    // Its work was merged from another machine, so what is here is an attempt that was given up.
    const givenUp = !merged && repository === SHARED && spent !== base;
    // Before the folder goes, since only a folder brings a later sweep back here.
    if (givenUp) await git.putAside(id, tip);
    await worktree.remove();
    if (!merged && !givenUp) return enclave.branch;
    await git.run(["update-ref", "-d", `refs/heads/${enclave.branch}`, tip]);
    return undefined;
  }

  /** A bare copy in the state folder. Remote branches have their own names there, and Ambit's are left alone. */
  async #mirror(url: string): Promise<string> {
    const { config, home, env } = this.#kernel;
    if (!config.read(taskSettings).tasks.repositories.includes(url)) {
      throw new AmbitError(
        "forbidden",
        "That repository is not allowed. The operator lists them under tasks.repositories.",
      );
    }
    const folder = join(realpathSync(home), "repositories", hash("sha256", url).slice(0, 16));
    if (!existsSync(folder)) await new Git(env, []).run(["clone", "--bare", "--quiet", "--", url, folder]);
    else
      await this.git(folder).run(["fetch", "--quiet", "--", url, "+refs/heads/*:refs/heads/*", "^refs/heads/ambit/*"]);
    return folder;
  }
}
