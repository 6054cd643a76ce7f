/** The git side of the merge queue. It works on objects and on the workflow's own branch, and never in a checkout. */

import { z } from "zod";
import type { Kernel } from "../../kernel/feature.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import type { Cancellation } from "../../platform/cancellation.ts";
import { clip } from "../../protocols/text.ts";
import { Deferral, type Queue } from "../../services/jobs/index.ts";
import { type Git, JobAction, type Task, type Tasks } from "../../services/tasks/index.ts";
import { reviewerPrompt, verdictJsonSchema } from "./roles.ts";
import { type Errand, runnerOf, type Steps, titleOf } from "./steps.ts";
import { type Step, saveStep, type Workflow } from "./tables.ts";

/** Applies what was found to the workflow and the step, as they stand in the commit step. */
export type Move = (tx: Tx, workflow: Workflow, step: Step) => Promise<void>;

type Branch = NonNullable<Workflow["git"]>;

export const MERGE_DECISION = "merge";
export const mergeKey = (workflow: string): string => `merge:${workflow}`;

const SHOWN_CHARACTERS = 1_000_000;
const CHECKED_OUT_RETRY_MS = 3000;

const mergeInput = z.object({
  workflow: z.string(),
  task: z.string(),
  branch: z.string(),
  commit: z.string(),
  files: z.array(z.string()),
});

export class MergeQueue {
  readonly merge: JobAction<z.output<typeof mergeInput>>;
  readonly #kernel: Kernel;
  readonly #tasks: Tasks;
  readonly #steps: Steps;

  constructor(kernel: Kernel, tasks: Tasks, steps: Steps, queue: Queue<null>) {
    [this.#kernel, this.#tasks, this.#steps] = [kernel, tasks, steps];
    this.merge = new JobAction(kernel, queue, {
      name: "merge_task",
      description: "Move a workflow's branch to a change that is proved and approved. Only the node calls it.",
      input: mergeInput,
      // Work that has been paid for lands, whatever is left of the budget.
      cost: () => ({}),
    });
  }

  /** Does the slow part of the step's status. It is safe to repeat after a crash. */
  async work(workflow: Workflow, step: Step, cancellation: Cancellation): Promise<Move> {
    const branch = workflow.git as Branch;
    const [git, commit] = [this.#tasks.enclaves.git(branch.repository), step.commit as string];
    if (step.status === "rebasing") return this.#rebase(git, workflow, step, branch.head, commit);
    if (step.status === "landing") return this.#land(git, workflow, step, cancellation);
    const diff = await git.diff(branch.head, commit);
    if (step.status === "reviewing") return this.#review(branch, diff);
    return this.#ask(branch, diff, await git.changedFiles(branch.head, commit));
  }

  async #rebase(git: Git, workflow: Workflow, step: Step, head: string, commit: string): Promise<Move> {
    if (step.base === head) return (tx, ...both) => this.#steps.advance(tx, ...both, "passed");
    const { tree, conflicts } = await git.merge(head, commit);
    const [agent = "", message = ""] = (
      await git.run(["log", "-1", "--no-show-signature", "--format=%an%x00%B", commit])
    ).split("\0");
    const empty = tree === (await git.treeOf(head));
    const rebased = empty ? head : await git.commit(tree, head, message.trimEnd(), agent);
    if (!empty) await git.offer(rebased, step.enclave);
    if (conflicts.length === 0) {
      const changes = { base: head, commit: rebased, spent: step.spent ?? commit };
      return (tx, now, same) =>
        this.#steps.advance(tx, now, Object.assign(same, changes), empty ? "unchanged" : "moved");
    }
    // A model can resolve conflict markers. A script cannot, so it does its task again on the new files.
    const resolves = this.#tasks.runners.find(runnerOf(workflow, step))?.kind.resumes;
    const remedy = resolves
      ? "Those files now hold conflict markers. Resolve them, keeping what both sides meant."
      : `Do the task again on the files as they are now. It had made this change:\n${clip(await git.diff(step.base as string, commit), 20_000)}`;
    const objection = {
      code: "merge_conflict",
      message: `The change conflicts with work that was merged meanwhile, in ${conflicts.slice(0, 50).join(", ")}. ${remedy}`,
      conflicts,
      ...(resolves ? { start: rebased } : { conflicted: commit }),
    };
    return (tx, ...both) => this.#steps.advance(tx, ...both, "rejected", objection);
  }

  #review({ repository }: Branch, diff: string): Move {
    return async (tx, workflow, step) => {
      await this.#steps.launch(tx, workflow, step, {
        runner: workflow.roles.reviewer as string,
        type: "reviewer",
        prompt: reviewerPrompt(workflow.goal, step.plan.prompt, diff),
        schema: verdictJsonSchema(),
        workspace: { repository, base: step.commit as string, lookOnly: true },
        data: { step: step.id, role: "reviewer" } satisfies Errand,
      });
      await saveStep(tx, workflow.id, step);
    };
  }

  #ask({ branch }: Branch, diff: string, files: readonly string[]): Move {
    return async (tx, workflow, step) => {
      const { id, goal, agent } = workflow;
      const cut =
        diff.length > SHOWN_CHARACTERS ? ` The diff is cut short. See it all with: git show ${step.commit}` : "";
      const checked = step.plan.check || workflow.checks.length > 0 ? "Its checks pass." : "It has no check.";
      await this.#kernel.inbox.raise(tx, {
        kind: MERGE_DECISION,
        key: mergeKey(id),
        agent,
        action: "merge_task",
        input: {
          workflow: id,
          goal,
          task: step.id,
          branch,
          commit: step.commit,
          files,
          diff: clip(diff, SHOWN_CHARACTERS),
        },
        reasons: [{ rule: "workflow:merge", message: `Merge "${titleOf(step)}" into ${branch}? ${checked}${cut}` }],
        data: { workflow: id, step: step.id },
      });
    };
  }

  async #land(git: Git, workflow: Workflow, step: Step, cancellation: Cancellation): Promise<Move> {
    const [{ branch, head }, commit] = [workflow.git as Branch, step.commit as string];
    await git.obtain(head, commit);
    const tip = await git.commitOf(`refs/heads/${branch}`);
    if (tip && tip !== head && tip !== commit && !(await git.lags(tip, head))) {
      await git.offer(tip);
      // Someone has committed to the branch by hand. Their work stays, and the change goes on top of it.
      return (tx, now, same) => {
        (now.git as Branch).head = tip;
        return this.#steps.advance(tx, now, same, "moved");
      };
    }
    const checkouts = (await git.run(["worktree", "list", "--porcelain"])).split("\n");
    if (tip !== commit && checkouts.includes(`branch refs/heads/${branch}`)) {
      throw new BranchInUse({ ms: CHECKED_OUT_RETRY_MS });
    }
    if (tip !== commit) {
      const task = (await this.#tasks.get(step.tasks[0] as string)) as Task;
      const detail = { workflow: workflow.id, task: step.id, commit };
      const input = { ...detail, branch, files: await git.changedFiles(head, commit) };
      await this.merge.pass(task, { input, detail, cancellation, approval: workflow.held }, async () => {
        await git.publish(branch, commit);
        await git.setBranch(branch, commit, tip);
      });
    }
    return (tx, now, same) => {
      (now.git as Branch).head = commit;
      return this.#steps.advance(tx, now, same, "passed");
    };
  }
}

/** Moving a branch that is checked out would change what that checkout shows. */
export class BranchInUse extends Deferral {}
