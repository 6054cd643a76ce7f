/** From a new text for a seam to the inbox. A behaviour goes by way of a trial run. */
import type { Tx } from "../../kernel/log/committer.ts";
import { LAB } from "./journal.ts";
import type { Lab } from "./lab.ts";
import type { Authorship, LabObject } from "./objects.ts";
import { proposeRevision, versionsOf } from "./proposals.ts";
import { tryBehaviour } from "./sandboxed.ts";
import { BEHAVIOUR, checkSeam } from "./seams.ts";

export interface SeamChange extends Authorship {
  readonly name: string;
  readonly content: string;
  readonly mission?: string;
  readonly branch?: string;
}

/** Loads the diff library outside any step, and gives the step. That gives the decision, or the artifact on trial. */
export async function seamProposer(lab: Lab) {
  const { createPatch } = await import("diff");
  return async (tx: Tx, { name, ...change }: SeamChange, actor = LAB): Promise<LabObject<"decision" | "artifact">> => {
    checkSeam(lab.kernel.config, name, change.content);
    const seams = await lab.seams(tx.db);
    const [from, version] = [seams.version(name), ((await versionsOf(tx, name))[0]?.version ?? 0) + 1];
    const [title, status] = [`${name}, version ${version}`, BEHAVIOUR.test(name) ? "draft" : "proposed"];
    const fields = { ...change, kind: "seam", key: name, status, title, version };
    const written = await lab.journal.create(tx, "artifact", fields, `Wrote ${title}.`, actor);
    const [before, after] = [`${seams.text(name)}\n`, `${written.content}\n`];
    const diff = createPatch(name, before, after, `version ${from}`, `version ${version}`);
    const revision = { artifact: written.id, from, diff, actor };
    if (status === "proposed") return proposeRevision(lab, tx, revision);
    await tryBehaviour(lab, tx, written, revision);
    return written;
  };
}
