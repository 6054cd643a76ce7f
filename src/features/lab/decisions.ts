/** The effects of the inbox's decisions. This is the only place that lets a post be published, or puts a new seam into force. */
import type { DecisionHandler } from "../../kernel/inbox/inbox.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { close, direct, findingsByIds, findingsOf } from "./branches.ts";
import { accept, DRAFT_SLOT, mark, orderDraft } from "./editorial.ts";
import { getObject, listObjects } from "./journal.ts";
import type { Lab } from "./lab.ts";
import type { LabObject } from "./objects.ts";
import type { DecisionKind } from "./proposals.ts";
import { checkSeam } from "./seams.ts";
import { syncCap } from "./standing.ts";

type Decision = LabObject<"decision"> & { readonly resolvedBy: string };
type Effect = (lab: Lab, tx: Tx, decision: Decision) => Promise<unknown>;

/** `content` is null at version 0, so that the default applies even if it changes. */
export async function adopt(lab: Lab, tx: Tx, name: string, version: number, content: string | null, by: string) {
  if (content !== null) checkSeam(lab.kernel.config, name, content);
  const fields = { id: `seam:${name}`, key: name, version, content };
  await lab.journal.create(tx, "seam", fields, `${name} is now at version ${version}.`, by);
  await syncCap(tx, lab.kernel);
  await reconsider(lab, tx);
}

/** Wakes the work that a cap or a threshold held back, after one may have moved. */
export async function reconsider(lab: Lab, tx: Tx): Promise<void> {
  await lab.queues.draft.wakeWaiting(tx, DRAFT_SLOT);
  for (const { id } of await listObjects(tx.db, "mission")) await lab.queues.plan.wake(tx, id);
}

async function settleArtifact(lab: Lab, tx: Tx, { subject, status, resolvedBy }: Decision) {
  const artifact = await getObject(tx.db, subject, "artifact");
  return lab.journal.change(tx, artifact, { status }, `Marked ${status}: ${artifact.title}`, resolvedBy);
}

const EFFECTS: Readonly<Record<DecisionKind, Effect>> = {
  async promote(lab, tx, { subject, status, resolution, resolvedBy }) {
    const before = await getObject(tx.db, subject, "branch");
    const branch = await close(lab, tx, before, "decided", resolvedBy);
    if (status === "approved") return accept(lab, tx, branch);
    if (status !== "rejected") return;
    const fresh = (await findingsOf(tx.db, branch)).filter((each) => each.status === "new" && each.branch === subject);
    await mark(lab, tx, fresh, "rejected");
    if (resolution) await direct(lab, tx, branch, resolution, resolvedBy);
  },
  async publish(lab, tx, decision) {
    const draft = await settleArtifact(lab, tx, decision);
    await lab.queues.draft.wakeWaiting(tx, DRAFT_SLOT);
    const order = { mission: draft.mission, branch: draft.branch, subject: decision.id };
    if (decision.status === "approved") return lab.order(tx, "publish", order, decision.id);
    if (!decision.resolution) return;
    const directions = [...(draft.directions ?? []), decision.resolution];
    const findings = await findingsByIds(tx.db, draft.evidence ?? []);
    await orderDraft(lab, tx, findings, draft.post?.kind ?? "note", {
      branch: draft.branch,
      directions,
      requested: true,
    });
  },
  async self_modify(lab, tx, decision) {
    const { key, version = 0, content } = await settleArtifact(lab, tx, decision);
    if (decision.status === "approved") await adopt(lab, tx, key, version, content, decision.resolvedBy);
  },
  async submit_pr(lab, tx, decision) {
    const { id, mission, branch } = await settleArtifact(lab, tx, decision);
    if (decision.status === "approved") return lab.order(tx, "submit", { mission, branch, subject: id }, id);
    if (decision.resolution)
      await direct(lab, tx, await getObject(tx.db, branch, "branch"), decision.resolution, decision.resolvedBy);
  },
};

export function decisionHandlers(lab: Lab): Record<string, DecisionHandler> {
  const handler: DecisionHandler = async (tx, { id, status: given, reason, decidedBy = "nobody" }) => {
    const pending = await getObject(tx.db, id, "decision");
    const status = given === "denied" ? "rejected" : given;
    const patch = { status, resolution: reason, resolvedBy: decidedBy };
    const summary = `Request ${status}: ${pending.title}`;
    const decision = await lab.journal.change(tx, pending, patch, summary, decidedBy);
    await EFFECTS[pending.kind as DecisionKind](lab, tx, decision as Decision);
  };
  return Object.fromEntries(Object.keys(EFFECTS).map((kind) => [`lab_${kind}`, handler]));
}
