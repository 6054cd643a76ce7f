/** The runners that have a model behind them, and the proxy that meters coding clients. */
import type { Feature } from "../../kernel/feature.ts";
import { models } from "../../services/models/index.ts";
import { tasks } from "../../services/tasks/index.ts";
import { agentRunner } from "./agent.ts";
import { claudeCode } from "./claude-code.ts";
import { clientRunner } from "./client.ts";
import { codex } from "./codex.ts";
import { ModelProxy } from "./proxy.ts";
import { usageAction } from "./subscription.ts";

export const runners: Feature = {
  name: "runners",
  create(kernel) {
    const [service, kinds] = [kernel.use(models), kernel.use(tasks).runners];
    const [proxy, agent] = [new ModelProxy(kernel, service), agentRunner(service)];
    kinds.addKind(agent.kind);
    for (const client of [claudeCode, codex]) kinds.addKind(clientRunner(kernel, service, proxy, client));
    return {
      actions: [proxy.action(), usageAction(service.meter), ...agent.actions],
      routes: (app) => proxy.routes(app),
    };
  },
};
