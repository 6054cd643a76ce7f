/** One small step each UTC day. It is a durable job, so it needs nobody to be looking. */
import type { Tx } from "../../kernel/log/committer.ts";
import { jobs } from "../../services/jobs/index.ts";
import { activate } from "./branches.ts";
import { digest } from "./editorial.ts";
import { LAB, listObjects } from "./journal.ts";
import type { Lab } from "./lab.ts";
import { labState, nextUtcDay, spending, syncCap } from "./standing.ts";
import { recrawl } from "./steering.ts";

const SKIP_PAST_USD = 15;

async function beat(lab: Lab, tx: Tx): Promise<void> {
  const { kernel, journal } = lab;
  const step = (await lab.seams(tx.db)).setting("heartbeat");
  if (step === "off") return;
  const spent = (await spending(tx.db, kernel)).usd >= SKIP_PAST_USD;
  const obstacle = kernel.controls.stateOf([LAB]) ?? (spent ? `over $${SKIP_PAST_USD} spent` : undefined);
  await journal.change(tx, await labState(tx.db), {}, `Heartbeat: ${obstacle ? `skipped, ${obstacle}` : step}.`);
  if (obstacle) return;
  for (const { id: mission } of await listObjects(tx.db, "mission", { status: "active" })) {
    await digest(lab, tx, mission, ["new", "accepted"]);
    if (step === "recrawl") await recrawl(lab, tx, mission, LAB);
    else if (step === "research_direction") await lab.order(tx, "plan", { mission, requested: true }, mission);
    else {
      const [next] = await listObjects(tx.db, "branch", { mission, status: "proposed", kind: "research", after: 0 });
      if (next) await activate(lab, tx, next);
    }
  }
}

/** Gives the step that makes sure that the next beat is queued. */
export function heartbeat(lab: Lab): (tx: Tx) => Promise<unknown> {
  const schedule = (tx: Tx): Promise<unknown> =>
    queue.enqueue(tx, { key: LAB, payload: null, runAt: nextUtcDay(tx.now) });
  const queue = lab.kernel.use(jobs).register<null>({
    name: "lab-heartbeat",
    // A cap that was set for one day ends here, even in a pause.
    whilePaused: true,
    run: async () => async (tx) => {
      await syncCap(tx, lab.kernel);
      await beat(lab, tx);
      await schedule(tx);
    },
    failed: schedule,
  });
  return schedule;
}
