/** When findings earn a draft. */
import type { Tx } from "../../kernel/log/committer.ts";
import { findingsOf } from "./branches.ts";
import { listObjects } from "./journal.ts";
import type { Lab } from "./lab.ts";
import type { Branch, Finding } from "./objects.ts";

/** What automatic drafts wait for while too many are pending. */
export const DRAFT_SLOT = "draft-slot";

export async function mark(lab: Lab, tx: Tx, findings: readonly Finding[], status: string): Promise<void> {
  for (const finding of findings)
    if (finding.status !== status)
      await lab.journal.change(tx, finding, { status }, `Finding ${status}: ${finding.text}`);
}

/** The draft is discussed on the branch of its last finding, unless one is named. */
export async function orderDraft(
  lab: Lab,
  tx: Tx,
  findings: readonly Finding[],
  kind: string,
  more: { branch?: string; directions?: readonly string[]; requested?: boolean } = {},
): Promise<void> {
  const { mission, branch } = findings.at(-1) as Finding;
  await mark(lab, tx, findings, "used");
  await lab.order(tx, "draft", { mission, branch, text: kind, evidence: findings.map(({ id }) => id), ...more });
}

/** Turns the findings that no draft has used into one post, if there are enough. */
export async function digest(lab: Lab, tx: Tx, mission: string, status: readonly string[]): Promise<void> {
  const seams = await lab.seams(tx.db);
  const queued = (await listObjects(tx.db, "observation", { mission, status, after: 0, limit: 50 })) as Finding[];
  const accepted = queued.every((finding) => finding.status === "accepted");
  const pooled = accepted && new Set(queued.map(({ branch }) => branch)).size > 1;
  if (pooled && queued.length >= seams.setting("researchMinEvidence")) await orderDraft(lab, tx, queued, "research");
  else if (queued.length >= seams.setting("digestMinFindings")) await orderDraft(lab, tx, queued, "note");
}

/** An accepted branch with enough evidence gets its own post. Thinner ones are pooled. */
export async function accept(lab: Lab, tx: Tx, branch: Branch): Promise<void> {
  const findings = await findingsOf(tx.db, branch);
  const unused = findings.filter(({ status }) => status !== "used");
  if (unused.length === 0) return;
  if (findings.length >= (await lab.seams(tx.db)).setting("researchMinEvidence"))
    return orderDraft(lab, tx, findings, branch.kind === "code" ? "build" : "research", { branch: branch.id });
  await mark(lab, tx, unused, "accepted");
  await digest(lab, tx, branch.mission, ["accepted"]);
}
