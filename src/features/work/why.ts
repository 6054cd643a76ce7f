import { AmbitError } from "../../protocols/problem.ts";
import { servedBefore } from "../../services/sources/index.ts";
import { type Git, TRAILER } from "../../services/tasks/index.ts";
import type { Engine } from "./engine.ts";
import type { Errand } from "./steps.ts";
import { findWorkflow, loadStep } from "./tables.ts";

/** The same for two commits that make the same change, as after a cherry-pick or a rebase. */
async function patchId(git: Git, commit: string): Promise<string | undefined> {
  const patch = await git.run(["diff-tree", "--patch", "--binary", "--no-commit-id", commit]).catch(() => "");
  return (await git.run(["patch-id", "--stable"], { input: `${patch}\n` })).split(" ")[0] || undefined;
}

/** Anyone can type a trailer, so the commit is also compared with the change that the node recorded. */
export async function explainCommit({ kernel, tasks }: Engine, name: string, remote?: string) {
  const { db } = kernel.store;
  const { repository, base: commit } = await tasks.enclaves.locate(name, remote);
  const git = tasks.enclaves.git(repository);
  const trailers = await git.run([
    "log",
    "-1",
    "--no-show-signature",
    `--format=%(trailers:key=${TRAILER},valueonly)`,
    commit,
  ]);
  const id = trailers.trim().split("\n").at(-1);
  const task = id ? await tasks.get(id) : undefined;
  if (!task)
    throw new AmbitError(
      "not_found",
      id ? "This node has no record of that task." : `No task made this commit: it has no ${TRAILER} trailer.`,
    );

  const workflow = task.origin === "workflow" ? await findWorkflow(db, task.spec.group ?? "") : undefined;
  const step = workflow && (await loadStep(db, workflow.id, (task.spec.data as Errand).step ?? ""));
  const recorded = [step?.commit, task.commit].filter((each) => each !== undefined);
  const [own, ...others] = recorded.includes(commit)
    ? []
    : await Promise.all([commit, ...recorded].map((each) => patchId(git, each)));
  const related = step ? await Promise.all(step.tasks.map((each) => tasks.get(each))) : [task];
  const advance = workflow?.preapproved && step?.status === "done" ? workflow.approval : undefined;
  const runs = related.flatMap((each) => each?.runs ?? []);
  const served = await Promise.all(
    runs.map((credential) => servedBefore(db, { credential, index: Number.MAX_SAFE_INTEGER })),
  );
  return {
    commit,
    matchesRecord: recorded.includes(commit) || (own !== undefined && others.includes(own)),
    goal: workflow?.goal,
    workflow: workflow?.id,
    startedBy: workflow?.agent,
    task: step?.id ?? task.id,
    status: step?.status ?? task.status,
    prompt: task.spec.prompt,
    agent: task.agent,
    did: kernel.identity.didOf({ kind: "agent", name: task.agent }),
    runner: task.spec.runner,
    checks: [...new Set(related.flatMap((each) => (each?.status === "succeeded" && each.spec.checks) || []))],
    approvals: [
      ...(workflow?.approval ? [{ of: "plan", ...workflow.approval }] : []),
      ...[...(step?.approvals ?? []), ...(advance ? [advance] : [])].map((approval) => ({ of: "merge", ...approval })),
    ],
    documents: served.flat(),
  };
}
