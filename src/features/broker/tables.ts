import type { Migrations } from "../../platform/store/migrate.ts";

declare module "../../platform/store/store.ts" {
  interface Tables {
    /** Plans, reports, stored items and verdicts. `ref` is the record or call that one is about. */
    broker_records: {
      id: string;
      kind: string;
      agent: string;
      at: number;
      ref: string | null;
      taint: string | null;
      content: string;
    };
    /** Each distinct set of actions that a context has offered. The context itself is its log entry. */
    context_offers: { digest: string; actions: string };
    causal_baselines: { model: string; variable: string; value: number; at: number };
    /** Interventions that have started and not ended. */
    causal_runs: { call: string; model: string; process: string };
    usage_counts: {
      day: number;
      action: string;
      version: string;
      sense: string;
      uses: number;
      last_at: number;
      example: string;
    };
  }
}

export const brokerMigrations: Migrations = {
  async "broker-1"({ table, index }) {
    await table(
      "broker_records",
      { id: "text", kind: "text", agent: "text", at: "bigint", ref: "text?", taint: "text?", content: "text" },
      ["id"],
    );
    await index("broker_records", ["ref"], { where: "ref is not null" });
    await table("context_offers", { digest: "text", actions: "text" }, ["digest"]);
    await table("causal_baselines", { model: "text", variable: "text", value: "double precision", at: "bigint" }, [
      "model",
      "variable",
    ]);
    await table("causal_runs", { call: "text", model: "text", process: "text" }, ["call"]);
    await table(
      "usage_counts",
      {
        day: "bigint",
        action: "text",
        version: "text",
        sense: "text",
        uses: "bigint",
        last_at: "bigint",
        example: "text",
      },
      ["day", "action", "version", "sense"],
    );
  },
};
