import { homedir } from "node:os";
import { join } from "node:path";
import type { Feature } from "../../kernel/feature.ts";
import type { Check } from "../../kernel/gate/checks.ts";
import { cancellationOf, jsonBody } from "../../kernel/routes.ts";
import { HOOK_PATH, parseHookEvent } from "../../protocols/hooks.ts";
import { HOST_GROUP, hostActions, reachOf } from "./actions.ts";
import { Documents } from "./documents.ts";
import { Guard } from "./guard.ts";
import { clientHealth, hostMigrations } from "./health.ts";
import { Hook } from "./hook.ts";
import { Reports } from "./reports.ts";

const REPORT_WITHIN_MS = 3_600_000;
const HOOK_FILES = [".claude/settings.json", ".claude/settings.local.json", ".codex/hooks.json", ".codex/config.toml"];

/** Brings the built-in tools of Claude Code and Codex under the gate, through their hooks. */
export const host: Feature = {
  name: "host",
  migrations: hostMigrations,
  create(kernel) {
    const [reports, documents] = [new Reports(), new Documents(kernel)];
    const variables = {
      HOME: kernel.env.HOME ?? homedir(),
      AMBIT_HOME: kernel.home,
      XDG_STATE_HOME: kernel.env.XDG_STATE_HOME,
    };
    const hook = new Hook(kernel, reports, documents, variables.HOME);
    const guard = new Guard(kernel.home, () =>
      [kernel.config.folder, variables.HOME].flatMap((folder) => HOOK_FILES.map((file) => join(folder, file))),
    );
    const check: Check = {
      name: "host",
      appliesTo: ({ group }) => group === HOST_GROUP,
      async decide({ caller, action, input }) {
        const reach = reachOf(action.name, input, caller.folder ?? caller.config.folder, variables);
        const verdict = reach && (guard.verdict(reach) ?? (await documents.verdict(caller, reach)));
        return verdict && [verdict];
      },
    };
    return {
      actions: hostActions(reports, documents, variables),
      checks: [check],
      routes(app) {
        app.post(HOOK_PATH, async (c) => {
          const event = parseHookEvent(await jsonBody(c));
          const longest = Number.parseFloat(c.req.query("hold") ?? "");
          const { holdSeconds } = kernel.config.approvals;
          const request = { caller: c.get("caller"), event, cancellation: cancellationOf(c) };
          return c.json(
            await hook.answer({ ...request, holdSeconds: longest >= 0 ? Math.min(longest, holdSeconds) : holdSeconds }),
          );
        });
      },
      start: () => kernel.every(60_000, "unreported client calls", () => reports.expire(REPORT_WITHIN_MS)),
      health: () => clientHealth(kernel),
    };
  },
};
