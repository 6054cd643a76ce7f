/** Orchestration: from a goal or a plan to a reviewed, merged branch. */
import type { Action, Signatures } from "../../kernel/action.ts";
import type { Feature } from "../../kernel/feature.ts";
import { checkpointActions } from "./actions/checkpoints.ts";
import { coordinationActions } from "./actions/coordination.ts";
import { enclaveActions } from "./actions/enclaves.ts";
import { taskActions } from "./actions/tasks.ts";
import { workflowActions } from "./actions/workflows.ts";
import { Engine } from "./engine.ts";
import { orchestratorRoutes } from "./routes.ts";
import { workflowSettings } from "./settings.ts";
import { workMigrations } from "./tables.ts";

const factories = [workflowActions, coordinationActions, taskActions, enclaveActions, checkpointActions] as const;

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<(typeof factories)[number]> {}
}

export const work: Feature = {
  name: "work",
  settings: workflowSettings,
  migrations: workMigrations,
  create(kernel) {
    const engine = new Engine(kernel);
    const actions = [...factories.flatMap<Action>((factory) => factory(engine)), engine.mergeQueue.merge.action];
    return { actions, decisions: engine.decisions, routes: orchestratorRoutes };
  },
};
