/** The research lab: an agent that investigates claims, and publishes only with evidence and a person's approval. */
import type { Signatures } from "../../kernel/action.ts";
import type { Feature } from "../../kernel/feature.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import { publications } from "../../services/publications/index.ts";
import { operatorActions } from "./actions/operator.ts";
import { ownActions } from "./actions/own.ts";
import { readingActions } from "./actions/reading.ts";
import { steeringActions } from "./actions/steering.ts";
import { endTask } from "./branches.ts";
import { decisionHandlers, reconsider } from "./decisions.ts";
import { heartbeat } from "./heartbeat.ts";
import { findObject, getObject, type Journal, LAB } from "./journal.ts";
import { type BehaviourName, Lab, type Order } from "./lab.ts";
import { proposePromotion } from "./proposals.ts";
import { joinTasks } from "./sandboxed.ts";
import { labSettings } from "./settings.ts";
import { syncCap } from "./standing.ts";
import { labMigrations } from "./tables.ts";
import { labRoutes } from "./web/routes.ts";

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof operatorActions | typeof readingActions | typeof steeringActions> {}
}

/** Work that fails for good never leaves its branch hanging. */
async function mishap(lab: Lab, tx: Tx, name: BehaviourName, order: Order, reason: string): Promise<void> {
  const branch = await findObject(tx.db, order.branch ?? "", "branch");
  if (!branch) return;
  if (name === "research" || name === "code") return endTask(lab, tx, order.subject ?? "", "failed", reason);
  if (name !== "interpret") return lab.say(tx, branch, "notice", reason);
  const task = await getObject(tx.db, order.subject ?? "", "task");
  await proposePromotion(lab, tx, branch, `${task.text}\n\nIt could not be interpreted. ${reason}`);
}

export const researchLab: Feature<{ readonly journal: Journal }> = {
  name: LAB,
  settings: labSettings,
  migrations: labMigrations,
  create(kernel) {
    const lab: Lab = new Lab(kernel, (...details) => mishap(lab, ...details), joinTasks);
    const stops: (() => void)[] = [];
    kernel.use(publications);
    /** The configuration may have moved a cap. */
    const follow = async (): Promise<void> => {
      if (!(await findObject(kernel.store.db, LAB))) return;
      await kernel.commit(async (tx) => {
        await syncCap(tx, kernel);
        await reconsider(lab, tx);
      });
    };
    return {
      api: { journal: lab.journal },
      actions: [
        ...operatorActions(lab, heartbeat(lab)),
        ...readingActions(lab),
        ...steeringActions(lab),
        ...ownActions(lab, (stop) => stops.push(stop)),
      ],
      decisions: decisionHandlers(lab),
      ...labRoutes(lab),
      start: follow,
      reconfigure: follow,
      stop() {
        for (const stop of stops) stop();
      },
    };
  },
};
