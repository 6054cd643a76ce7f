import { makeRepository, soon } from "../support/work.ts";

const POST_CARD = `const [status, summary, nextAction] = process.argv.slice(1), env = process.env;
fetch(env.AMBIT_URL + "/api/actions/session_append", {
  method: "POST",
  headers: { authorization: "Bearer " + env.AMBIT_TOKEN },
  body: JSON.stringify({ sessionId: env.AMBIT_SESSION, status, summary, nextAction }),
})`;

/** A runner in which `card STATUS SUMMARY [NEXT]` posts as the run. */
const script = (body) => `#!/bin/sh\ncard() { "${process.execPath}" -e '${POST_CARD}' "$@"; }\n${body}\n`;

const LEAD =
  'if [ "$AMBIT_INTENT" = review ]; then card done "Saw $(cat made)"; else card in_progress Planned "Make it"; fi';

const entry = (runnerPath, capabilities) => ({
  runnerPath,
  capabilities,
  concurrencyLimit: 1,
  enabled: true,
  killSignal: "SIGTERM",
  killGraceMs: 200,
  notify: ["needs_decision", "failure"],
  model: "any-label",
  description: "A test's agent.",
});

export const registry = (more = {}) => {
  const agents = { planner: entry("lead.sh", ["lead", "coordinator"]), maker: entry("worker.sh", ["worker"]), ...more };
  const data = { version: 1, agents, notifications: { macOs: true, terminalBell: false } };
  return JSON.stringify({ _stamp: "[Updated by: test]", data }, null, "\t");
};

export function sessionProject({ lead = LEAD, worker = "echo it > made; card done Made", sessions, config, env } = {}) {
  return makeRepository({
    env,
    files: { "lead.sh": script(lead), "worker.sh": script(worker), "agent-registry.json": registry() },
    config: { sessions: { registry: "agent-registry.json", runner: { sandbox: false }, ...sessions }, ...config },
  });
}

export function withSessions(node) {
  const { operator } = node;
  const read = (sessionId) => operator.call("session_read", { sessionId });
  return {
    ...node,
    read,
    open: async (more, as = operator) =>
      (await as.call("session_open", { title: "Make it", leadAgent: "planner", workerAgent: "maker", ...more })).id,
    /** The session, once it has this status and no run. */
    async settled(id, status) {
      await soon(() => read(id).then((session) => !session.lock?.task && session.status)).toBe(status);
      return read(id);
    },
    launches: async () => (await node.log({ action: "run_task", outcome: "started" })).map(({ agent }) => agent),
    inbox: async () => (await operator.call("list_inbox")).filter(({ kind }) => kind === "session"),
  };
}

export const startSessions = async (options, more) => withSessions(await sessionProject(options).start(more));
