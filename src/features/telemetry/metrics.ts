import { Counter, Gauge, Histogram, Registry } from "prom-client";
import type { Kernel } from "../../kernel/feature.ts";
import type { Entry } from "../../kernel/log/entry.ts";

export interface Metrics {
  observe(entry: Entry): void;
  text(): Promise<string>;
}

/** Counts the entries that this process commits. */
export function createMetrics(kernel: Kernel): Metrics {
  const registry = new Registry();
  const registers = [registry];
  const calls = new Counter({
    name: "ambit_calls_total",
    help: "Calls by how they ended.",
    labelNames: ["agent", "action", "outcome"],
    registers,
  });
  const spend = new Counter({
    name: "ambit_spend_total",
    help: "What calls cost, by meter.",
    labelNames: ["agent", "meter"],
    registers,
  });
  const buckets = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60];
  const durations = new Histogram({
    name: "ambit_call_seconds",
    help: "How long handlers ran.",
    labelNames: ["group"],
    buckets,
    registers,
  });
  const gauge = (name: string, help: string, read: () => number | Promise<number>): Gauge =>
    new Gauge({
      name,
      help,
      registers,
      async collect() {
        this.set(await read());
      },
    });
  gauge("ambit_log_entries", "The size of the log.", () => kernel.committer.head.size);
  gauge("ambit_inbox_pending", "Decisions that wait for a person.", async () => (await kernel.inbox.pending()).length);
  gauge("ambit_replicas", "Processes that use the store.", async () => (await kernel.recovery.liveProcesses()).length);
  gauge("ambit_config_version", "The configuration in force.", () => kernel.config.version);
  gauge("process_resident_memory_bytes", "Resident memory.", () => process.memoryUsage.rss());
  gauge(
    "process_cpu_seconds",
    "Processor time used.",
    () => Object.values(process.cpuUsage()).reduce((a, b) => a + b) / 1e6,
  );
  return {
    observe({ agent: name, kind, action: called, outcome, ms, cost = {} }) {
      // Callers choose these names, so only known ones become labels.
      const action = kernel.catalog.get(called);
      const agent = Object.hasOwn(kernel.config.agents, name) ? name : `(${kind})`;
      calls.inc({ agent, action: action?.name ?? "(unknown)", outcome });
      if (action && ms !== undefined) durations.observe({ group: action.group }, ms / 1000);
      for (const [meter, amount] of Object.entries(cost))
        if (amount > 0 && meter !== "calls") spend.inc({ agent, meter }, amount);
    },
    text: () => registry.metrics(),
  };
}
