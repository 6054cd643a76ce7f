import { notifyDesktop } from "../platform/notify.ts";
import { messageOf } from "../protocols/problem.ts";
import { pruneSpend } from "./budget.ts";
import { MEGABYTE } from "./config/core.ts";
import type { Feature, Finding, Kernel } from "./feature.ts";
import { pruneCredentials } from "./identity/retention.ts";
import { prunePayloads } from "./log/retention.ts";

const DAY_MS = 86_400_000;
/** A replica that falls further behind than this drops all its caches. */
const KEEP_CHANGES_MS = 600_000;
/** At least this long, so that a person can still look up what a token was. */
const KEEP_CREDENTIALS_DAYS = 30;
const NOTIFY_AT_MOST_EVERY_MS = 2000;

/** Only the latest is kept: each is checked to extend the one before. */
async function storeCheckpoint(kernel: Kernel): Promise<void> {
  const { size, note } = await kernel.checkpoints.sign();
  await kernel.commit(async ({ db, now }) => {
    await db
      .insertInto("checkpoints")
      .values({ size, note, at: now })
      .onConflict((conflict) => conflict.doNothing())
      .execute();
    await db.deleteFrom("checkpoints").where("size", "<", size).execute();
  });
}

async function tidy(kernel: Kernel): Promise<void> {
  const { days, megabytes } = kernel.config.retention;
  await kernel.commit(async (tx) => {
    await kernel.inbox.sweep(tx, days * DAY_MS);
    await kernel.permits.closeOrphans(tx);
    await pruneSpend(tx.db, tx.now);
    await tx.db
      .deleteFrom("changes")
      .where("at", "<", tx.now - KEEP_CHANGES_MS)
      .execute();
  });
  await prunePayloads(kernel.committer, days * DAY_MS, megabytes * MEGABYTE);
}

function notifyOfNewItems(kernel: Kernel): void {
  let last = 0;
  kernel.changes.on("inbox-new", async (id) => {
    if (!kernel.config.approvals.notify || kernel.now() - last < NOTIFY_AT_MOST_EVERY_MS) return;
    last = kernel.now();
    const item = await kernel.inbox.get(id);
    if (item) notifyDesktop("Ambit needs a decision", `${item.agent}: ${item.action}. See: ambit inbox`, kernel.env);
  });
}

async function logHealth(kernel: Kernel): Promise<Finding> {
  try {
    const { size } = await kernel.checkpoints.sign();
    return { subject: "log", status: "ok", message: `${size} entries in ${kernel.store.dialect}` };
  } catch (error) {
    return { subject: "log", status: "error", message: messageOf(error) };
  }
}

/** The kernel's background work. */
export const housekeeping: Feature = {
  name: "housekeeping",
  create(kernel) {
    const { changes, gate, committer, controls } = kernel;
    let checkpointed = -1;
    const checkpoint = async (): Promise<void> => {
      if (checkpointed === committer.head.size) return;
      checkpointed = committer.head.size;
      await storeCheckpoint(kernel);
    };
    const forgetCredentials = (): Promise<void> =>
      pruneCredentials(committer, Math.max(KEEP_CREDENTIALS_DAYS, kernel.config.retention.days) * DAY_MS);
    let stopped = false;
    let syncing: Promise<unknown> | undefined;
    const sync = (): Promise<unknown> | undefined => {
      // The committer reports a store that is away, once.
      if (!stopped) syncing = Promise.all([syncing, committer.sync().catch(() => {})]).then(() => {});
      return syncing;
    };
    changes.on("credential", (id) => gate.cancel(({ chain }) => chain.some((link) => link.id === id)));
    changes.on("controls", () =>
      gate.cancel(
        ({ kind, chain }) =>
          kind !== "person" && controls.stateOf(chain.flatMap((link) => link.principal?.name ?? [])) === "halted",
      ),
    );
    notifyOfNewItems(kernel);
    return {
      async start() {
        await Promise.all([tidy(kernel), forgetCredentials()]);
        kernel.every(DAY_MS, "credentials", forgetCredentials);
        kernel.every(2000, "heartbeat", () => kernel.recovery.heartbeat());
        kernel.every(2000, "checkpoint", checkpoint);
        kernel.every(5000, "tidy", () => tidy(kernel));
        kernel.store.onWake?.(sync);
        if (kernel.store.shared) kernel.every(500, "sync", sync);
      },
      async stop() {
        // Leaving wakes this process too, which must not then read a store that has closed.
        stopped = true;
        await syncing;
        await kernel.recovery.leave();
        await checkpoint();
      },
      health: async () => [await logHealth(kernel)],
    };
  },
};
