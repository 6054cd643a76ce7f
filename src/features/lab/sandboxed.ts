/** What the lab hands to the task runner: code tasks, and agent-written behaviours. */

import { CLEAN } from "../../kernel/labels.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";
import { runnerSchema, type Submit, type Task, tasks } from "../../services/tasks/index.ts";
import { endTask } from "./branches.ts";
import { getObject, LAB } from "./journal.ts";
import type { Lab } from "./lab.ts";
import type { Branch, Finding, LabObject, Mission } from "./objects.ts";
import { proposeRevision, type Revision, versionsOf } from "./proposals.ts";
import { BEHAVIOUR } from "./seams.ts";
import { labSettings } from "./settings.ts";
import { credentialFor } from "./standing.ts";

const RUNNER = "lab-behaviour";

const SAMPLE = {
  branch: { title: "Is the speed claim backed?", intent: "Find how speed was measured." },
  findings: [
    {
      id: "sample",
      text: "The figure comes from one run.",
      quote: "We ran the benchmark once.",
      stance: "context",
      url: "https://example.org/benchmarks",
      title: "Benchmarks",
      digest: "0".repeat(64),
    },
  ],
};

type BehaviourRun = { mission: string; branch: string; behaviour: string; trial?: Revision };
type Purpose = BehaviourRun | { mission: string; branch: string; task: string };

/** `printed` is absent if the trial failed. A diff that is no longer against the version in force is dropped. */
async function tried(lab: Lab, tx: Tx, trial: Revision, printed?: string): Promise<void> {
  const written = await getObject(tx.db, trial.artifact, "artifact");
  const [newest] = await versionsOf(tx, written.key);
  const current = newest?.id === written.id && (await lab.seams(tx.db)).version(written.key) === trial.from;
  const status = printed === undefined ? "refused" : current ? "proposed" : "withdrawn";
  await lab.journal.change(tx, written, { status }, `After its trial, ${written.title} is ${status}.`);
  if (status === "proposed") await proposeRevision(lab, tx, trial, printed || "It printed nothing.");
}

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
  const { behaviour, trial, ...place } = purpose;
  const remark = status === "succeeded" ? clip(text.trim(), 2000) : undefined;
  if (remark === undefined) await lab.fault(tx, place, "behaviour_failed", `${behaviour}: ${failure}`);
  if (trial) await tried(lab, tx, trial, remark);
  else if (remark) {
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

/** A runner of that name in the configuration could have no sandbox. */
const canConfine = (lab: Lab): boolean =>
  lab.settings.behaviours && Boolean(lab.kernel.use(tasks).runners.find(RUNNER)?.settings.sandbox);

async function confine(lab: Lab, tx: Tx, parent: string, code: string, input: object, data: BehaviourRun) {
  await lab.submit(tx, {
    runner: RUNNER,
    prompt: `globalThis.input = JSON.parse(${JSON.stringify(JSON.stringify(input))});\n${code}`,
    parent,
    title: data.behaviour,
    terms: { actions: [], sources: [] },
    attempts: 1,
    timeoutSeconds: (await lab.seams(tx.db)).setting("sandboxSeconds"),
    data,
  });
}

/** Runs a behaviour that nobody has approved yet, so on made-up input. It is proposed only if it ends well. */
export async function tryBehaviour(lab: Lab, tx: Tx, written: LabObject<"artifact">, trial: Revision): Promise<void> {
  if (!canConfine(lab)) throw new AmbitError("seam_refused", `The runner ${RUNNER} has no sandbox.`);
  const { key: behaviour, mission, branch, content } = written;
  const parent = await credentialFor(tx, { id: "trial", taint: CLEAN }, "hands");
  await confine(lab, tx, parent, content, SAMPLE, { behaviour, mission, branch, trial });
}

/** Each gets `input` and prints a remark. A remark is never evidence. */
export async function runBehaviours(lab: Lab, tx: Tx, mission: Mission, branch: Branch, findings: readonly Finding[]) {
  if (!canConfine(lab)) return;
  const seams = await lab.seams(tx.db);
  const input = { branch: { title: branch.title, intent: branch.intent }, findings };
  for (const behaviour of seams.names().filter((name) => BEHAVIOUR.test(name) && seams.version(name) > 0)) {
    const parent = await credentialFor(tx, mission, "hands");
    await confine(lab, tx, parent, seams.text(behaviour), input, { behaviour, mission: mission.id, branch: branch.id });
  }
}
