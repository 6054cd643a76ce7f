import type { Engine } from "./engine.ts";
import { NEVER, nextWaiting } from "./table.ts";

const alreadyInTheRow = async (): Promise<void> => {};

/** For SQLite, which has one process. The line is the `jobs` table's own index, so writing a row is all that it takes. */
export const embeddedEngine: Engine = {
  prepare: alreadyInTheRow,
  open: alreadyInTheRow,
  add: alreadyInTheRow,
  schedule: alreadyInTheRow,
  remove: alreadyInTheRow,
  takeBack: alreadyInTheRow,
  async take(tx, kind, limit) {
    const next = await nextWaiting(tx.db, { kind, limit });
    const rows = next.filter((row) => row.run_at <= tx.now);
    return { rows, askAgainAt: next[rows.length]?.run_at ?? NEVER };
  },
};
