/** What the lab puts to a person. Nothing here takes effect: decisions.ts does that, from the inbox alone. */
import type { Tx } from "../../kernel/log/committer.ts";
import { findingsOf, withdraw } from "./branches.ts";
import { getObject, LAB, listObjects } from "./journal.ts";
import type { Lab } from "./lab.ts";
import type { Branch, LabObject } from "./objects.ts";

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

/** A written version of a seam, with its diff from the version that was then in force. */
export interface Revision {
  readonly artifact: string;
  readonly from: number;
  readonly diff: string;
  readonly actor: string;
}

/** `trial` is what a behaviour printed in its trial run. */
export async function proposeRevision(lab: Lab, tx: Tx, { artifact, from, diff, actor }: Revision, trial?: string) {
  const subject = await getObject(tx.db, artifact, "artifact");
  const { key: name, title } = subject;
  const rationale = `This changes the lab itself, at once. The way back: ambit lab revert ${name} ${from}`;
  const shown = { seam: name, diff, trial };
  const proposal = { kind: "self_modify", subject, about: name, title: `adopt ${title}`, rationale, shown } as const;
  return propose(lab, tx, proposal, actor);
}
