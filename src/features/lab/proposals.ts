/** What the lab puts to a person. Nothing here takes effect: decisions.ts does that, from the inbox alone. */
import type { Tx } from "../../kernel/log/committer.ts";
import { findingsOf, withdraw } from "./branches.ts";
import { LAB, listObjects } from "./journal.ts";
import type { Lab } from "./lab.ts";
import type { Authorship, Branch, LabObject } from "./objects.ts";
import { checkSeam } from "./seams.ts";

export type DecisionKind = "promote" | "publish" | "self_modify" | "submit_pr";

interface Proposal {
  readonly kind: DecisionKind;
  readonly subject: LabObject<"branch" | "artifact">;
  /** A new proposal withdraws a pending one of the same kind about the same thing. By default, the subject. */
  readonly about?: string;
  readonly title: string;
  readonly rationale: string;
  readonly evidence?: readonly string[];
  /** What the inbox shows. */
  readonly shown: object;
  readonly warnings?: readonly string[];
}

export async function propose(lab: Lab, tx: Tx, proposal: Proposal, actor = LAB): Promise<LabObject<"decision">> {
  const { kind, subject, about = subject.id, title, rationale, evidence = [], shown, warnings = [] } = proposal;
  const key = `${kind}:${about}`;
  await withdraw(lab, tx, key);
  const id = await lab.kernel.inbox.raise(tx, {
    kind: `lab_${kind}`,
    key: `lab:${key}`,
    agent: actor,
    action: kind,
    input: shown,
    reasons: [
      { rule: `lab:${kind}`, message: rationale },
      ...warnings.map((message) => ({ rule: "lab:review", message })),
    ],
  });
  const place = { mission: subject.mission, branch: subject.branch, kind, key, status: "pending" };
  const fields = { ...place, id, title, subject: subject.id, rationale, evidence, notes: [] };
  return lab.journal.create(tx, "decision", fields, `Asks to ${title}`, actor);
}

export async function proposePromotion(lab: Lab, tx: Tx, branch: Branch, outcome: string): Promise<void> {
  const findings = await findingsOf(tx.db, branch);
  const evidence = findings.map(({ text, quote, url }) => `${text}\n“${quote}”\n${url}`).join("\n\n");
  await propose(lab, tx, {
    kind: "promote",
    subject: branch,
    title: `accept the outcome of: ${branch.title}`,
    rationale: "Approve to accept this outcome, which may earn a draft. A rejection's reason directs the next attempt.",
    evidence: findings.map(({ id }) => id),
    shown: { branch: branch.title, question: branch.intent, outcome, evidence: evidence || "None." },
  });
}

export const versionsOf = (tx: Pick<Tx, "db">, name: string): Promise<LabObject<"artifact">[]> =>
  listObjects(tx.db, "artifact", { key: name });

export interface SeamChange extends Authorship {
  readonly name: string;
  readonly content: string;
  readonly mission?: string;
  readonly branch?: string;
}

/** Loads the diff library outside any step, and gives the step. */
export async function seamProposer(lab: Lab) {
  const { createPatch } = await import("diff");
  return async (tx: Tx, { name, ...change }: SeamChange, actor = LAB): Promise<LabObject<"decision">> => {
    checkSeam(lab.kernel.config, name, change.content);
    const seams = await lab.seams(tx.db);
    const [from, version] = [seams.version(name), ((await versionsOf(tx, name))[0]?.version ?? 0) + 1];
    const title = `${name}, version ${version}`;
    const fields = { ...change, kind: "seam", key: name, status: "proposed", title, version };
    const subject = await lab.journal.create(tx, "artifact", fields, `Wrote ${title}.`, actor);
    const diff = createPatch(
      name,
      `${seams.text(name)}\n`,
      `${subject.content}\n`,
      `version ${from}`,
      `version ${version}`,
    );
    const rationale = `This changes the lab itself, at once. The way back: ambit lab revert ${name} ${from}`;
    const shown = { seam: name, diff };
    return propose(
      lab,
      tx,
      { kind: "self_modify", subject, about: name, title: `adopt ${title}`, rationale, shown },
      actor,
    );
  };
}
