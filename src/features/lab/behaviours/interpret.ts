import { z } from "zod";
import type { Tx } from "../../../kernel/log/committer.ts";
import { clip } from "../../../protocols/text.ts";
import { findingsOf, openBranch, roomFor } from "../branches.ts";
import { getObject, listObjects } from "../journal.ts";
import type { Behaviour, Lab } from "../lab.ts";
import { type Branch, OPEN_BRANCH } from "../objects.ts";
import { proposePromotion } from "../proposals.ts";
import { provedChange } from "./code.ts";
import { inquiry } from "./plan.ts";

/** No setting or seam moves this. */
const MAX_REPAIRS = 3;

const answer = z.object({
  summary: z.string().min(1).max(8000),
  followUp: inquiry.nullish(),
  defect: z.string().max(4000).nullish(),
});

/** A repair is only proposed, and only for the project's own repository. A person starts it. */
async function selfRepair(lab: Lab, tx: Tx, { mission, id }: Branch, defect: string): Promise<void> {
  if (!lab.settings.code) return;
  if ((await listObjects(tx.db, "branch", { key: "repair", status: OPEN_BRANCH })).length >= MAX_REPAIRS)
    return lab.capped(tx, "repairs", `No repair is proposed: ${MAX_REPAIRS} are already open.`);
  const title = `Repair: ${clip(defect, 100)}`;
  await openBranch(lab, tx, { mission, kind: "code", key: "repair", parent: id, title, intent: defect });
}

export const interpret: Behaviour = async (shift) => {
  const { lab, db, mission, order } = shift;
  const task = await getObject(db, order.subject ?? "", "task");
  const branch = await getObject(db, task.branch, "branch");
  const recordChange = await provedChange(shift, task, branch);
  const findings = (await findingsOf(db, branch)).map(({ text, quote, url, stance }) => ({ text, quote, url, stance }));
  const input = {
    question: branch.intent,
    directions: branch.directions,
    status: task.status,
    outcome: task.text,
    findings,
  };
  const { summary, followUp, defect, ...authorship } = await shift.ask("interpret", input, answer);
  return async (tx) => {
    const place = { mission: mission.id, branch: branch.id, kind: "interpretation" };
    await recordChange?.(tx);
    await lab.journal.create(tx, "evaluation", { ...authorship, ...place, subject: task.id, text: summary }, summary);
    await proposePromotion(lab, tx, branch, `${summary}\n\n${task.text}`);
    if (defect) await selfRepair(lab, tx, branch, defect);
    if (followUp && (await roomFor(lab, tx.db, mission.id)) > 0)
      await openBranch(lab, tx, {
        ...followUp,
        ...authorship,
        mission: mission.id,
        kind: "research",
        parent: branch.id,
      });
  };
};
