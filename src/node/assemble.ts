import { bootCore } from "../kernel/boot.ts";
import type { World } from "../kernel/core.ts";
import type { Feature, Kernel, Parts } from "../kernel/feature.ts";
import { Gate } from "../kernel/gate/gate.ts";
import type { Diagnostics } from "../platform/logger.ts";
import { Timers } from "../platform/timers.ts";
import { configLoader } from "./features.ts";

/** Boots the kernel and wires each feature into it. Nothing is started. */
export async function assemble(
  world: World,
  features: readonly Feature[],
  diagnostics: Diagnostics,
): Promise<{ kernel: Kernel; timers: Timers }> {
  const loader = configLoader(features);
  for (const feature of features) await feature.checkStore?.(world.store);
  const core = await bootCore(world, loader, Object.assign({}, ...features.map((feature) => feature.migrations)));
  const timers = new Timers(world.logger);
  const created = new Map<Feature, Parts & { api?: unknown }>();
  const parts: Parts[] = [];
  const use = <Api>(feature: Feature<Api>): Api => {
    if (!features.includes(feature)) throw new Error(`The service ${feature.name} is not among the node's features.`);
    if (!created.has(feature)) {
      const part = feature.create(kernel);
      created.set(feature, part);
      parts.push(part);
      core.catalog.provide(feature.name, part.actions ?? []);
      core.checks.add(part.checks ?? []);
      for (const [kind, handler] of Object.entries(part.decisions ?? {})) core.inbox.handlers.set(kind, handler);
    }
    return created.get(feature)?.api as Api;
  };
  const additions: Omit<Kernel, keyof typeof core> = {
    gate: new Gate(core),
    loader,
    parts,
    url: "",
    use,
    commit: (step) => core.committer.commit(step),
    every: (ms, name, task) => timers.every(ms, name, task),
    recentMessages: diagnostics.recent,
  };
  // The same object, not a copy: the core replaces its `config` when another is applied.
  const kernel: Kernel = Object.assign(core, additions);
  for (const feature of features) use(feature);
  return { kernel, timers };
}
