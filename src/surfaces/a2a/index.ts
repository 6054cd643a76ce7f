import { z } from "zod";
import { type Action, defineAction } from "../../kernel/action.ts";
import { defineSettings, named } from "../../kernel/config/settings.ts";
import type { Feature, Kernel } from "../../kernel/feature.ts";
import type { RouteContext } from "../../kernel/routes.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { remoteUrl } from "../../services/peers/index.ts";
import { defineSourceKind } from "../../services/sources/index.ts";
import { A2A_PATH, agentCard } from "./card.ts";

declare module "../../platform/store/store.ts" {
  interface Tables {
    a2a_tasks: { id: string; run: string; context: string; process: string; state: number; at: number; task: string };
  }
}

const remoteAgent = z.strictObject({
  url: remoteUrl.describe("Where /.well-known/agent-card.json is."),
  headers: z.record(z.string(), z.string()).default({}),
  description: z.string().max(1000).optional(),
  labels: z.array(z.string()).default(["untrusted"]).describe("What its answers label a run with."),
  timeoutSeconds: z.number().positive().max(86_400).default(300),
});
export type RemoteAgent = z.output<typeof remoteAgent>;

const settings = defineSettings({ a2aAgents: named(remoteAgent) });

/** The description is the operator's, so a change to the agent's card cannot change a tool list. */
function remoteAction(kernel: Kernel, name: string, agent: RemoteAgent): Action {
  return defineAction({
    name: `a2a__${name}`,
    group: "a2a",
    description: agent.description ?? `Send a message to the A2A agent ${name}, and wait for its task.`,
    actionType: "Delegate",
    effect: "act",
    egress: true,
    destructive: true,
    input: z
      .object({
        text: z.string().optional(),
        data: z.record(z.string(), z.unknown()).optional(),
        taskId: z.string().optional().describe("To answer a task that needs input."),
        contextId: z.string().optional(),
      })
      .refine(({ text, data }) => text !== undefined || data, "Give text or data"),
    run: async (input, call) => (await import("./remote.ts")).askAgent(kernel, agent, input, call),
    failed: ({ state }) => ["failed", "rejected", "canceled"].includes(state),
  });
}

/** A remote agent as a source: a search is a question to it, and its answer is the one hit. */
export const a2aSource = defineSourceKind({
  kind: "a2a",
  options: z.object({ agent: z.string() }),
  validate: ({ agent }, at, validation) =>
    validation.known([...at, "agent"], "A2A agent", agent, Object.keys(validation.read(settings).a2aAgents)),
  open: ({ agent }, kernel) => ({
    remote: true,
    async search({ query }, call) {
      const remote = call.caller.config.read(settings).a2aAgents[agent] as RemoteAgent;
      const { state, text, data } = await (await import("./remote.ts")).askAgent(kernel, remote, { text: query }, call);
      if (state !== "completed")
        throw new AmbitError("agent_failed", `The agent's task ended as ${state}.`, { status: 502 });
      return [{ path: "answer", text: [text, ...data.map((each) => JSON.stringify(each))].join("\n").trim() }];
    },
  }),
});

/** A2A both ways: the catalog as skills, and remote agents as actions. */
export const a2a: Feature = {
  name: "a2a",
  settings,
  migrations: {
    async "a2a-1"({ table, index }) {
      await table(
        "a2a_tasks",
        { id: "text", run: "text", context: "text", process: "text", state: "bigint", at: "bigint", task: "text" },
        ["id"],
      );
      await index("a2a_tasks", ["run", "at"]);
      await index("a2a_tasks", ["at"]);
    },
  },
  create(kernel) {
    let handler: Promise<(c: RouteContext) => Promise<Response>> | undefined;
    const provide = (): void => {
      const agents = Object.entries(kernel.config.read(settings).a2aAgents);
      kernel.catalog.provide(
        "a2a:remote",
        agents.map(([name, agent]) => remoteAction(kernel, name, agent)),
      );
    };
    return {
      start: provide,
      reconfigure: provide,
      publicRoutes: (app) =>
        void app.get("/.well-known/agent-card.json", (c) =>
          c.json(agentCard(kernel, c.get("caller")), 200, { "cache-control": "private, no-cache" }),
        ),
      routes: (app) =>
        void app.post(A2A_PATH, async (c) => {
          handler ??= import("./server.ts").then(({ a2aHandler }) => a2aHandler(kernel));
          return (await handler)(c);
        }),
    };
  },
};
