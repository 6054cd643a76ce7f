/** Hand-off sessions: a lead and a worker take turns on one goal, and a person is asked whenever neither can go on. */
import type { Signatures } from "../../kernel/action.ts";
import type { Feature, Finding } from "../../kernel/feature.ts";
import { tasks } from "../../services/tasks/index.ts";
import { sessionActions } from "./actions.ts";
import { CANNOT_LAUNCH, Dispatch } from "./dispatch.ts";
import { orchestratorActions } from "./orchestrator.ts";
import { Registry } from "./registry.ts";
import { orchestratorRoutes } from "./routes.ts";
import { Sessions } from "./sessions.ts";
import { sessionSettings } from "./settings.ts";
import { listSessions, loadSession, SESSION, sessionMigrations } from "./table.ts";

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof sessionActions | typeof orchestratorActions> {}
}

export const sessions: Feature = {
  name: "sessions",
  settings: sessionSettings,
  migrations: sessionMigrations,
  create(kernel) {
    const registry = new Registry(kernel.use(tasks).runners, () => kernel.config);
    const dispatch = new Dispatch(kernel, registry);
    const api = new Sessions(kernel, registry, dispatch);
    let stopping = false;
    /** Gives the sessions whose agent could not be launched another try. */
    const recheck = async (): Promise<void> => {
      registry.recheck();
      for (const { id, problem } of await listSessions(kernel.store.db, ["needs_decision"])) {
        if (problem?.code !== CANNOT_LAUNCH) continue;
        await kernel.commit(async (tx) => {
          const session = await loadSession(tx.db, id);
          if (session.problem?.code === CANNOT_LAUNCH) await dispatch.advance(tx, { ...session, problem: undefined });
        });
      }
    };
    return {
      actions: [...sessionActions(kernel, api), ...orchestratorActions(kernel, api, registry, recheck)],
      decisions: { [SESSION]: (tx, item, id) => api.decided(tx, item, String(id)) },
      routes: (app) => orchestratorRoutes(kernel, app, () => stopping),
      publicRoutes: (app) => void app.get("/orchestrator", (c) => c.redirect("/console/sessions")),
      start: recheck,
      reconfigure: recheck,
      stop() {
        stopping = true;
      },
      health: () =>
        registry
          .all()
          .flatMap(({ name, validation }) =>
            validation.errors.map(
              (message): Finding => ({ subject: `registry agent ${name}`, status: "error", message }),
            ),
          ),
    };
  },
};
