import { z } from "zod";
import { Deferral } from "../../../services/jobs/index.ts";
import { activate, openBranch, roomFor } from "../branches.ts";
import { listObjects } from "../journal.ts";
import type { Behaviour } from "../lab.ts";

const CLAIMS_AT_ONCE = 150;

export const inquiry = z.object({
  title: z.string().min(1).max(200),
  intent: z.string().min(1).max(4000),
});

const answer = z.object({
  branches: z.array(
    inquiry.extend({
      gap: z.string().max(2000).default(""),
      claim: z.string().optional(),
      routing: z.enum(["research", "code"]).default("research"),
    }),
  ),
});

/** One model call for a whole batch of claims. With no slot free it waits, and the claims stay unplanned. */
export const plan: Behaviour = async (shift) => {
  const { lab, job, db, mission, order } = shift;
  const after = order.requested ? 0 : mission.plannedThrough;
  const unplanned = (from: number, at = db) =>
    listObjects(at, "observation", { kind: "claim", mission: mission.id, after: from, limit: CLAIMS_AT_ONCE });
  const claims = await unplanned(after);
  if (claims.length === 0) return (tx) => lab.journal.change(tx, mission, {}, "There are no new claims to weigh.");
  const room = await roomFor(lab, db, mission.id);
  if (room <= 0) {
    await job.commit((tx) => lab.capped(tx, "maxBranches", "Planning waits: the maxBranches cap is reached."));
    throw new Deferral();
  }
  const existing = (await listObjects(db, "branch", { mission: mission.id, limit: 100 })).map(({ title }) => title);
  const input = { room, existing, claims: claims.map(({ id, text, url }) => ({ id, text, url })) };
  const { branches, ...authorship } = await shift.ask("plan", input, answer);
  return async (tx) => {
    const fresh = branches.filter(({ title }) => !existing.includes(title));
    for (const { routing, gap, title, intent, claim: named } of fresh.slice(0, room)) {
      const claim = claims.find(({ id }) => id === named)?.id;
      const branch = await openBranch(lab, tx, {
        ...authorship,
        mission: mission.id,
        kind: routing,
        title,
        intent,
        claim,
      });
      const place = { mission: mission.id, branch: branch.id, kind: "gap" };
      if (gap) await lab.journal.create(tx, "observation", { ...authorship, ...place, text: gap }, `Gap: ${gap}`);
      if (routing === "research" && lab.settings.authority === "auto") await activate(lab, tx, branch);
    }
    const plannedThrough = Math.max(mission.plannedThrough, claims.at(-1)?.seq ?? 0);
    await lab.journal.change(tx, mission, { plannedThrough }, `Weighed ${claims.length} claims.`);
    if ((await unplanned(plannedThrough, tx.db)).length > 0)
      await lab.order(tx, "plan", { mission: mission.id }, mission.id);
  };
};
