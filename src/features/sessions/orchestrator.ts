/** The operator's view of dispatch, and its kill switches. */
import { z } from "zod";
import { defineAction } from "../../kernel/action.ts";
import { idSchema, OPERATOR_READ, OPERATOR_RECORD } from "../../kernel/actions/common.ts";
import { snapshotDigest } from "../../kernel/config/load.ts";
import { nameSchema } from "../../kernel/config/settings.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { type Task, tasks } from "../../services/tasks/index.ts";
import { changeSession } from "./actions.ts";
import type { Registry } from "./registry.ts";
import type { Sessions } from "./sessions.ts";
import { sessionSettings } from "./settings.ts";
import { SESSION } from "./table.ts";

/** What people do to dispatch. */
export const AUDITED: readonly string[] = [
  ...["pause", "resume", "halt", "apply_config"],
  ...["session_decide", "session_claim_role", "session_kill", "session_clear_lock"],
];

const MODES = { live: "live", paused: "paused", halted: "dry-run" } as const;

export function dispatchState({ controls }: Kernel): { mode: string; gateOpen: boolean } {
  const state = controls.stateOf([]);
  return { mode: MODES[state ?? "live"], gateOpen: !state };
}

export const runOf = ({ id, agent, spec, status, waiting, updatedAt }: Task) => ({
  task: id,
  agent,
  sessionId: spec.group ?? "",
  role: spec.env?.AMBIT_ROLE,
  status,
  waiting: waiting?.message,
  startedAt: status === "running" ? new Date(updatedAt).toISOString() : undefined,
});

export function orchestratorActions(
  kernel: Kernel,
  sessions: Sessions,
  registry: Registry,
  recheck: () => Promise<void>,
) {
  const service = kernel.use(tasks);
  const unfinished = { origin: SESSION, status: ["queued", "running"] } as const;
  return [
    defineAction({
      ...OPERATOR_READ,
      name: "session_board",
      description: "Whether sessions are being dispatched, their runs, and the agents that can take part.",
      input: z.object({}),
      async run() {
        const runs = (await service.list(unfinished)).map(runOf);
        const running = runs.filter(({ status }) => status === "running");
        const agents = registry.all().map((agent) => ({
          ...agent,
          runningCount: running.filter((run) => run.agent === agent.name).length,
        }));
        return { ...dispatchState(kernel), runningCount: running.length, runs, agents };
      },
    }),
    defineAction({
      ...OPERATOR_READ,
      name: "session_audit",
      description: "What was done to dispatch, newest first: kill switches, rulings, claims and configuration.",
      input: z.object({ limit: z.int().min(1).max(1000).default(50) }),
      run: ({ limit }) => kernel.log.list({ action: AUDITED, endedOnly: true, limit }),
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "session_kill",
      description:
        "End the runs of one session, or one agent's runs in every session. Each session then waits for a person.",
      input: z.object({ scope: z.enum(["session", "agent"]), target: nameSchema }),
      run: ({ scope, target }, call) =>
        call.commit(async (tx) => {
          if (scope === "session") await sessions.find(tx.db, call.caller, target);
          const doomed = await service.list({ ...unfinished, [scope === "agent" ? "agent" : "group"]: target }, tx.db);
          if (scope === "agent" && doomed.length === 0 && !registry.all().some(({ name }) => name === target)) {
            throw new AmbitError("not_found", `There is no agent ${target}.`);
          }
          for (const { id } of doomed) await service.cancel(tx, id, "A person killed its run.");
          call.annotate({ scope, target });
          return { killed: doomed.map(({ id }) => id) };
        }),
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "session_clear_lock",
      description: "Release a session's lock, so that its present state launches again. It ends no run.",
      input: z.object({ sessionId: idSchema }),
      run: ({ sessionId }, call) =>
        changeSession(sessions, call, sessionId, (tx, caller, session) => sessions.clearLock(tx, caller, session)),
    }),
    defineAction({
      ...OPERATOR_RECORD,
      effect: "act",
      name: "session_reload_registry",
      description: "Apply an edit to the agent registry, if nothing else in the configuration has changed.",
      input: z.object({}),
      async run(_, call) {
        const [applied, onDisk] = [kernel.config.snapshot, kernel.loader.snapshot(kernel.configFile)];
        const file = kernel.config.read(sessionSettings).sessions.registry;
        if (!file) throw new AmbitError("not_found", "No registry is configured. Name one in sessions.registry.");
        const digest = snapshotDigest(onDisk);
        if (digest !== snapshotDigest({ ...applied, files: { ...applied.files, [file]: onDisk.files[file] ?? "" } })) {
          throw new AmbitError("conflict", "More than the registry has changed. Review it all with: ambit apply");
        }
        await call.nested("apply_config", { digest });
        await recheck();
        return { agents: registry.all() };
      },
    }),
  ];
}
