import { z } from "zod";
import { defineAction, type Signatures } from "../../kernel/action.ts";
import { defineSettings } from "../../kernel/config/settings.ts";
import type { Feature } from "../../kernel/feature.ts";
import { resultFor } from "../../kernel/routes.ts";
import { AmbitError } from "../../protocols/problem.ts";
import type { Metrics } from "./metrics.ts";
import type { Traces } from "./traces.ts";

const settings = defineSettings({
  telemetry: z
    .strictObject({
      metrics: z
        .boolean()
        .default(false)
        .describe("Serve Prometheus metrics at /metrics, to people and to agents granted @monitoring."),
      traces: z
        .strictObject({ url: z.url({ protocol: /^https?$/ }), headers: z.record(z.string(), z.string()).default({}) })
        .optional()
        .describe("An OTLP/HTTP endpoint, such as http://127.0.0.1:4318/v1/traces."),
    })
    .prefault({}),
});

const metricsActions = (metrics: () => Metrics | undefined) => [
  defineAction({
    name: "read_metrics",
    group: "monitoring",
    description: "This replica's metrics, in Prometheus's text format.",
    actionType: "Observe",
    effect: "read",
    unlisted: true,
    whilePaused: true,
    input: z.object({}),
    keepResult: () => ({}),
    run: () =>
      metrics()?.text() ??
      Promise.reject(new AmbitError("not_found", "Metrics are off. Set telemetry.metrics to true.")),
  }),
];

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof metricsActions> {}
}

/** Metrics and traces. Both are views of the log, and cost nothing until they are configured. */
export const telemetry: Feature = {
  name: "telemetry",
  settings,
  create(kernel) {
    let metrics: Metrics | undefined;
    let traces: Traces | undefined;
    kernel.committer.onAppend((entries) => {
      if (!metrics && !traces) return;
      for (const entry of entries) {
        if (entry.outcome !== "started") metrics?.observe(entry);
        if (entry.outcome !== "started" && entry.outcome !== "pending") traces?.observe(entry);
      }
    });
    const stop = async (): Promise<void> => {
      const old = traces;
      [traces, kernel.tracing] = [undefined, false];
      await old?.stop().catch((err: unknown) => kernel.logger.warn({ err }, "The last traces could not be sent"));
    };
    const configure = async (): Promise<void> => {
      const wanted = kernel.config.read(settings).telemetry;
      metrics = wanted.metrics ? (metrics ?? (await import("./metrics.ts")).createMetrics(kernel)) : undefined;
      await stop();
      if (!wanted.traces) return;
      const headers = Object.entries(wanted.traces.headers).map(([name, value]) => [
        name,
        kernel.secrets.expand(value),
      ]);
      traces = (await import("./traces.ts")).createTraces(
        kernel.config.name,
        wanted.traces.url,
        Object.fromEntries(headers),
      );
      kernel.tracing = true;
    };
    return {
      actions: metricsActions(() => metrics),
      routes(app) {
        app.get("/metrics", async (c) =>
          c.text(String(await resultFor(c, "read_metrics", {})), 200, { "content-type": "text/plain; version=0.0.4" }),
        );
      },
      // A missing secret for the exporter must not keep the node from starting.
      start: () => configure().catch((err: unknown) => kernel.logger.error({ err }, "Telemetry could not be started")),
      reconfigure: configure,
      stop,
    };
  },
};
