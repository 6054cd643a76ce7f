/** Code tasks. The task runner does the work and the proof; the commands come only from the configuration. */
import type { Step } from "../../../kernel/log/committer.ts";
import { tasks } from "../../../services/tasks/index.ts";
import { endTask } from "../branches.ts";
import { keepText } from "../crawl/pages.ts";
import { getObject } from "../journal.ts";
import type { Behaviour } from "../lab.ts";
import type { Branch, LabObject } from "../objects.ts";
import { propose } from "../proposals.ts";
import type { Shift } from "../shift.ts";
import { credentialFor } from "../standing.ts";

export const code: Behaviour = async ({ lab, db, mission, order, seams }) => {
  const task = await getObject(db, order.subject ?? "", "task");
  const branch = await getObject(db, task.branch, "branch");
  const settings = lab.settings.code;
  if (!settings)
    return (tx) => endTask(lab, tx, task.id, "blocked", "Capability gap: code tasks need lab.code in ambit.yaml.");
  const service = lab.kernel.use(tasks);
  // Throws if there is no such runner.
  service.runners.get(settings.runner);
  const workspace = { ...(await service.enclaves.repository()), message: branch.title };
  const rule = `Add or change a test under ${settings.tests.join(", ")} that fails without your change.`;
  return async (tx) => {
    const run = await lab.submit(tx, {
      runner: settings.runner,
      prompt: [branch.intent, ...task.directions, rule].join("\n\n"),
      parent: await credentialFor(tx, mission, "hands"),
      title: branch.title,
      workspace,
      checks: settings.checks,
      failsBefore: settings.tests,
      attempts: 2,
      timeoutSeconds: seams.setting("sandboxSeconds"),
      data: { task: task.id, mission: mission.id, branch: branch.id },
    });
    await lab.journal.change(tx, task, { run }, "Handed the task to an enclave.");
  };
};

/** The one way to a pull request: a task that the runner proved. Gives the step that records its change. */
export async function provedChange(
  { lab }: Shift,
  task: LabObject<"task">,
  branch: Branch,
): Promise<Step<unknown> | undefined> {
  const service = lab.kernel.use(tasks);
  const run = task.run ? await service.get(task.run) : undefined;
  if (run?.status !== "succeeded" || !run.commit || !run.spec.workspace) return undefined;
  const { repository, base } = run.spec.workspace;
  const change = { repository, base, commit: run.commit };
  const diff = await service.enclaves.git(repository).diff(base, run.commit);
  return async (tx) => {
    const place = { mission: task.mission, branch: task.branch };
    const [text, url] = [task.text ?? "", `commit:${change.commit}`];
    const citation = { text, quote: text, url, title: "The node's own test run", digest: await keepText(tx, text) };
    const finding = await lab.journal.create(
      tx,
      "observation",
      { ...place, ...citation, kind: "finding", status: "new" },
      text,
    );
    const fields = { ...place, kind: "code_change", status: "proposed", title: branch.title, content: diff, change };
    const subject = await lab.journal.create(tx, "artifact", fields, `Proved a change: ${branch.title}`);
    const { repository: remote, base: onto } = lab.settings.github;
    if (!remote) return;
    await propose(lab, tx, {
      kind: "submit_pr",
      subject,
      about: branch.id,
      title: `open a pull request: ${branch.title}`,
      rationale: `Approve to open a pull request on ${remote} against ${onto}. ${text}`,
      evidence: [finding.id],
      shown: { title: branch.title, diff },
    });
  };
}

export const submit: Behaviour = async (shift) => {
  const { lab, db, order } = shift;
  const artifact = await getObject(db, order.subject ?? "", "artifact");
  const { url } = await shift.once("open", () =>
    shift.call<{ url: string }>("lab_open_pull_request", { id: artifact.id }),
  );
  return (tx) => lab.journal.change(tx, artifact, { status: "submitted", url }, `Opened ${url}`);
};
