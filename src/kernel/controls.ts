import type { Migrations } from "../platform/store/migrate.ts";
import type { Db } from "../platform/store/store.ts";
import type { Tx } from "./log/committer.ts";

export type ControlState = "paused" | "halted";

/** The target that stands for the whole node. */
export const EVERYONE = "*";

declare module "../platform/store/store.ts" {
  interface Tables {
    controls: { target: string; state: ControlState };
  }
}

export const controlMigrations: Migrations = {
  "controls-1": (schema) => schema.table("controls", { target: "text", state: "text" }, ["target"]),
};

/** The kill switches, by agent name. A change is announced as `controls`. */
export class Controls {
  #states = new Map<string, ControlState>();

  async load(db: Db): Promise<void> {
    this.#states = new Map(Object.entries(await readControls(db)));
  }

  all(): Record<string, ControlState> {
    return Object.fromEntries(this.#states);
  }

  /** The strictest switch on the node or on any of these agents. */
  stateOf(agents: readonly string[]): ControlState | undefined {
    const states = [EVERYONE, ...agents].map((target) => this.#states.get(target));
    return states.includes("halted") ? "halted" : states.find(Boolean);
  }

  /** A pause never softens a halt. */
  async set(tx: Tx, target: string, state: ControlState): Promise<void> {
    await tx.db
      .insertInto("controls")
      .values({ target, state })
      .onConflict((conflict) => conflict.column("target").doUpdateSet({ state }).where("controls.state", "=", "paused"))
      .execute();
    tx.announce("controls");
  }

  async lift(tx: Tx, target: string): Promise<void> {
    await tx.db.deleteFrom("controls").where("target", "=", target).execute();
    tx.announce("controls");
  }
}

export async function readControls(db: Db): Promise<Record<string, ControlState>> {
  const rows = await db.selectFrom("controls").selectAll().execute();
  return Object.fromEntries(rows.map((row) => [row.target, row.state]));
}
