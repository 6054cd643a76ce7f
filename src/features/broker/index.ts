import type { Action, Signatures } from "../../kernel/action.ts";
import type { Feature } from "../../kernel/feature.ts";
import { verifiableCredentials } from "../../services/credentials/index.ts";
import { archiveActions } from "./behaviours/archive.ts";
import { invokingActions } from "./behaviours/invoke.ts";
import { planActions } from "./behaviours/plans.ts";
import { questionActions, questionDecisions } from "./behaviours/questions.ts";
import { reportActions } from "./behaviours/reports.ts";
import { verdictActions } from "./behaviours/verdicts.ts";
import { causalActions } from "./causal/actions.ts";
import { outcomeCheck } from "./causal/evaluator.ts";
import { Contexts, contextActions } from "./contexts.ts";
import { BrokerRoutes } from "./routes.ts";
import { brokerSettings, settingsOf } from "./settings.ts";
import { brokerMigrations } from "./tables.ts";
import { Traces, traceActions } from "./traces.ts";
import { Usage } from "./usage.ts";

const BEHAVIOURS = [
  planActions,
  reportActions,
  archiveActions,
  verdictActions,
  questionActions,
  invokingActions,
] as const;
const USAGE_EVERY_MS = 5000;

declare module "../../kernel/action.ts" {
  interface Actions
    extends Signatures<
      (typeof BEHAVIOURS)[number] | typeof causalActions | typeof contextActions | typeof traceActions
    > {}
}

/** Agent Context Graph: the catalog as context graphs, the gate as traversal, and the log as PROV traces. */
export const broker: Feature<{ readonly traces: Traces }> = {
  name: "broker",
  settings: brokerSettings,
  migrations: brokerMigrations,
  create(kernel) {
    const credentials = kernel.use(verifiableCredentials);
    const ownDid = (): string => credentials.issuer().did;
    const [contexts, traces, usage] = [new Contexts(kernel), new Traces(kernel, ownDid), new Usage(kernel)];
    const routes = new BrokerRoutes({ kernel, usage, ownDid }, contexts, traces);
    kernel.committer.onAppend((entries) => {
      for (const entry of entries) routes.ended(entry);
    });
    return {
      api: { traces },
      actions: [
        ...BEHAVIOURS.flatMap<Action>((make) => make(kernel)),
        ...causalActions(kernel, traces),
        ...contextActions(contexts),
        ...traceActions(traces),
      ],
      checks: [outcomeCheck(kernel)],
      decisions: questionDecisions,
      routes: (app) => routes.mount(app),
      start: () => kernel.every(USAGE_EVERY_MS, "usage counts", () => usage.flush()),
      stop: () => usage.flush(),
      health: () =>
        Object.entries(settingsOf(kernel.config).causal.interventions)
          .flatMap(([action, { rollback }]) => [action, rollback?.action ?? action])
          .filter((name, at, all) => all.indexOf(name) === at && !kernel.catalog.get(name))
          .map((name) => ({ subject: "causal", status: "warning", message: `No action is named ${name}.` })),
    };
  },
};
