import type { Migrations } from "../../platform/store/migrate.ts";
import type { ObjectType, Place } from "./objects.ts";

declare module "../../platform/store/store.ts" {
  interface Tables {
    /** The record. `lab_objects` and `lab_counts` are derived from it. */
    lab_events: { seq: number; type: ObjectType; mission: string; branch: string; body: string };
    lab_objects: Place & { id: string; type: ObjectType; seq: number; body: string };
    lab_counts: { mission: string; type: ObjectType; status: string; count: number };
    lab_pages: { digest: string; text: string };
    /** What an unfinished job has already paid for. */
    lab_steps: { job: string; step: string; value: string };
  }
}

export const labMigrations: Migrations = {
  async "lab-1"({ table, index }) {
    const place = { type: "text", mission: "text", branch: "text" } as const;
    await table("lab_events", { seq: "serial", ...place, body: "text" });
    await index("lab_events", ["branch", "seq"]);
    await index("lab_events", ["type", "seq"]);
    const state = { kind: "text", status: "text", key: "text" } as const;
    await table("lab_objects", { id: "text", seq: "bigint", ...place, ...state, body: "text" }, ["id"]);
    for (const column of ["branch", "status", "key", "kind"]) await index("lab_objects", ["type", column, "seq"]);
    await index("lab_objects", ["type", "seq"]);
    await table("lab_counts", { mission: "text", type: "text", status: "text", count: "bigint" }, [
      "mission",
      "type",
      "status",
    ]);
    await table("lab_pages", { digest: "text", text: "text" }, ["digest"]);
    await table("lab_steps", { job: "text", step: "text", value: "text" }, ["job", "step"]);
  },
};
