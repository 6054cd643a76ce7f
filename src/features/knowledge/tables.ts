import type { Migrations } from "../../platform/store/migrate.ts";

declare module "../../platform/store/store.ts" {
  interface Tables {
    wiki_baselines: { page: string; baseline: string };
    /** `body` and `ruling` are JSON. A conflict is open while it has no ruling. */
    source_conflicts: { id: string; agent: string; body: string; ruling: string | null; at: number };
  }
}

export const knowledgeMigrations: Migrations = {
  async "knowledge-1"({ table }) {
    await table("wiki_baselines", { page: "text", baseline: "text" }, ["page"]);
    await table("source_conflicts", { id: "text", agent: "text", body: "text", ruling: "text?", at: "bigint" }, ["id"]);
  },
};
