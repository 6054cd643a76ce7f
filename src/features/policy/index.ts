import { z } from "zod";
import { defineAction, type Signatures } from "../../kernel/action.ts";
import { OPERATOR_READ, plainText } from "../../kernel/actions/common.ts";
import { usageOf } from "../../kernel/budget.ts";
import { unknownName } from "../../kernel/config/document.ts";
import type { Config } from "../../kernel/config/load.ts";
import type { Feature, Kernel } from "../../kernel/feature.ts";
import type { Check } from "../../kernel/gate/checks.ts";
import { matchesAction } from "../../kernel/identity/rules.ts";
import { describeReplay } from "../../protocols/replay-summary.ts";
import { replay } from "./replay.ts";
import { policiesOf, policySettings } from "./settings.ts";
import { suggest } from "./suggest.ts";

/** `ambit apply` should not wait long. `ambit replay` reads everything. */
const PREVIEW_ENTRIES = 20_000;

const span = {
  agent: plainText(300).optional(),
  since: z.union([z.iso.datetime({ offset: true }), z.iso.date()]).optional(),
  last: z.int().min(1).optional().describe("Read only this many of the latest log entries."),
};

const policyActions = (kernel: Kernel) => [
  defineAction({
    ...OPERATOR_READ,
    name: "replay_history",
    description: "List the recorded calls that a configuration would decide differently. Nothing runs.",
    input: z.object({
      ...span,
      file: plainText(4096).optional().describe("By default the configuration file as it is on disk."),
      examples: z.int().min(0).max(100_000).default(10).describe("Calls to list in each group."),
    }),
    run: async ({ file = kernel.configFile, examples, ...rest }) =>
      replay(kernel, await kernel.loader.fromFile(file), rest, examples),
  }),
  defineAction({
    ...OPERATOR_READ,
    name: "suggest_roles",
    description: "The narrowest role that would have allowed what each agent did.",
    input: z.object(span),
    run: (input) => suggest(kernel, input),
  }),
];

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof policyActions> {}
}

function cedarCheck({ store }: Kernel): Check {
  return {
    name: "policy",
    appliesTo: (action, config) => Boolean(policiesOf(config)?.on(action).length),
    decide(proposal) {
      const { caller, action, now } = proposal;
      const policies = policiesOf(caller.config);
      if (!policies?.uses(action, "spend")) return policies?.decide(proposal);
      return usageOf(store.db, caller.accounts, now).then((usage) => policies.decide(proposal, usage));
    },
    describe: (action, config) =>
      (policiesOf(config)?.on(action) ?? [])
        .filter(({ level }) => level !== "audit-only")
        .map(({ id, level, message }) => ({
          rule: `policy:${id}`,
          message: message ?? id,
          advisory: level === "advisory",
        })),
  };
}

/** A server's tools are known only once it runs, so a pattern that matches nothing cannot be an error. */
function idlePatterns({ catalog }: Kernel, config: Config): string[] {
  const actions = catalog.all();
  const names = actions.map(({ name }) => name);
  return (policiesOf(config)?.policies ?? []).flatMap(({ id, patterns }) =>
    patterns
      .filter((pattern) => !actions.some((action) => matchesAction(pattern, action)))
      .map(
        (pattern) =>
          `The policy ${id} matches nothing yet. ${unknownName("action", pattern, names).split(" Valid:")[0]}`,
      ),
  );
}

/** Cedar rules on arguments, time, labels and spend; and what history says about a configuration. */
export const policy: Feature = {
  name: "policy",
  settings: policySettings,
  create: (kernel) => ({
    actions: policyActions(kernel),
    checks: [cedarCheck(kernel)],
    async preview(proposed) {
      const summary = await replay(kernel, proposed, { last: PREVIEW_ENTRIES }, 3);
      const partial = (await kernel.log.head()).size > PREVIEW_ENTRIES;
      return [
        ...(summary.calls > 0 ? describeReplay(summary) : []),
        ...(partial ? [`That covers the latest ${PREVIEW_ENTRIES} log entries. For all of them: ambit replay`] : []),
        ...idlePatterns(kernel, proposed),
      ];
    },
    health: () =>
      idlePatterns(kernel, kernel.config).map((message) => ({ subject: "policies", status: "warning", message })),
  }),
};
