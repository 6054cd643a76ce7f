/** What the lab hands to the task runner: code tasks, and agent-written behaviours. */
import type { Tx } from "../../kernel/log/committer.ts";
import { clip } from "../../protocols/text.ts";
import { runnerSchema, type Submit, type Task, tasks } from "../../services/tasks/index.ts";
import { endTask } from "./branches.ts";
import { LAB } from "./journal.ts";
import type { Lab } from "./lab.ts";
import type { Branch, Finding, Mission } from "./objects.ts";
import { BEHAVIOUR } from "./seams.ts";
import { labSettings } from "./settings.ts";
import { credentialFor } from "./standing.ts";

const RUNNER = "lab-behaviour";

type Purpose = { mission: string; branch: string } & ({ task: string } | { behaviour: string });

async function ended(lab: Lab, tx: Tx, { spec, status, error, text = "" }: Task): Promise<void> {
  const purpose = spec.data as Purpose;
  const failure = `${error?.code}: ${error?.message}`;
  if ("task" in purpose) {
    if (status === "succeeded")
      return endTask(
        lab,
        tx,
        purpose.task,
        "done",
        "The new test fails without the change, and all checks pass with it.",
      );
    return endTask(lab, tx, purpose.task, "failed", await lab.fault(tx, purpose, "code_task", failure));
  }
  const { behaviour, ...place } = purpose;
  if (status !== "succeeded") await lab.fault(tx, place, "behaviour_failed", `${behaviour}: ${failure}`);
  else if (text.trim()) {
    const remark = clip(text.trim(), 2000);
    await lab.journal.create(tx, "observation", { ...place, kind: "remark", text: remark }, remark, behaviour);
  }
}

/** Call it in the feature's `create`. */
export function joinTasks(lab: Lab): Submit {
  const service = lab.kernel.use(tasks);
  const runner = runnerSchema.parse({ command: process.execPath, args: ["-"], read: [process.execPath] });
  service.runners.addSource((config) =>
    Object.fromEntries(config.read(labSettings).lab.behaviours ? [[RUNNER, runner]] : []),
  );
  return service.addOrigin({ name: LAB, ended: (tx, task) => ended(lab, tx, task) });
}

/** Each gets `input` and prints a remark. A remark is never evidence. */
export async function runBehaviours(lab: Lab, tx: Tx, mission: Mission, branch: Branch, findings: readonly Finding[]) {
  // A runner of that name in the configuration could have no sandbox.
  if (!lab.settings.behaviours || !lab.kernel.use(tasks).runners.find(RUNNER)?.settings.sandbox) return;
  const seams = await lab.seams(tx.db);
  const input = JSON.stringify({ branch: { title: branch.title, intent: branch.intent }, findings });
  for (const behaviour of seams.names().filter((name) => BEHAVIOUR.test(name) && seams.version(name) > 0)) {
    await lab.submit(tx, {
      runner: RUNNER,
      prompt: `globalThis.input = JSON.parse(${JSON.stringify(input)});\n${seams.text(behaviour)}`,
      parent: await credentialFor(tx, mission, "hands"),
      title: behaviour,
      terms: { actions: [], sources: [] },
      attempts: 1,
      timeoutSeconds: seams.setting("sandboxSeconds"),
      data: { behaviour, mission: mission.id, branch: branch.id },
    });
  }
}
