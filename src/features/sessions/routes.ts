/** ContextForge's `/api/orchestrator/*`. */
import { streamSSE } from "hono/streaming";
import type { Kernel } from "../../kernel/feature.ts";
import { jsonBody, objectBody, type RouteContext, type Routes, resultFor, streamTicks } from "../../kernel/routes.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { TASK_TOPIC, tasks } from "../../services/tasks/index.ts";
import { EVENT_TOPIC } from "./dispatch.ts";
import { AUDITED, dispatchState, runOf } from "./orchestrator.ts";
import { SESSION, SESSION_TOPIC } from "./table.ts";

const BASE = "/api/orchestrator";
const FLUSH_MS = 100;
const FLUSHES_PER_TICK = 150;
/** A reader that falls this far behind is dropped, and reconnects. */
const MAX_BACKLOG = 10_000;

const board = (c: RouteContext) => resultFor(c, "session_board", {});

function subscribe(kernel: Kernel, send: (event: string, data: object) => void): (() => void)[] {
  const { changes, committer } = kernel;
  const started = new Set<string>();
  return [
    changes.on(SESSION_TOPIC, (sessionId) => send("session-mutated", { sessionId })),
    changes.on("controls", () => send("gate-changed", dispatchState(kernel))),
    changes.on("config", () => send("registry-reloaded", { version: kernel.config.version })),
    changes.on(EVENT_TOPIC, (json) => {
      const { event, ...data } = JSON.parse(json || "{}") as JsonObject;
      if (event) send(String(event), data);
    }),
    changes.on(TASK_TOPIC, async (id) => {
      const task = await kernel.use(tasks).get(id);
      if (task?.origin !== SESSION || task.status !== "running") return void started.delete(id);
      if (!started.has(id)) send("spawn-started", runOf(task));
      started.add(id);
    }),
    committer.onAppend((entries) => {
      for (const entry of entries)
        if (AUDITED.includes(entry.action) && entry.outcome !== "started") send("audit", entry);
    }),
  ];
}

async function eventStream(kernel: Kernel, c: RouteContext, isStopping: () => boolean): Promise<Response> {
  await board(c);
  return streamSSE(c, async (stream) => {
    const backlog: { event: string; data: string }[] = [];
    const send = (event: string, data: object): void => {
      if (backlog.length < MAX_BACKLOG) backlog.push({ event, data: JSON.stringify(data) });
      else stream.abort();
    };
    const subscriptions = subscribe(kernel, send);
    try {
      for await (const flush of streamTicks(c, stream, FLUSH_MS, isStopping)) {
        if (flush % FLUSHES_PER_TICK === 0) send("tick", { at: new Date(kernel.now()), ...dispatchState(kernel) });
        for (const message of backlog.splice(0)) await stream.writeSSE(message);
      }
    } finally {
      for (const unsubscribe of subscriptions) unsubscribe();
    }
  });
}

export function orchestratorRoutes(kernel: Kernel, app: Routes, isStopping: () => boolean): void {
  const answer = async (c: RouteContext, action: string, input: unknown): Promise<Response> =>
    Response.json(await resultFor(c, action, input));
  const flip = async (c: RouteContext, action: string): Promise<Response> => {
    await resultFor(c, action, {});
    return Response.json(dispatchState(kernel));
  };
  app.get(`${BASE}/status`, async (c) => {
    const { mode, gateOpen, runningCount } = await board(c);
    // Routing is part of each change, so it is never behind.
    return Response.json({ mode, gateOpen, runningCount, lastTickAt: new Date(kernel.now()) });
  });
  app.get(`${BASE}/running`, async (c) => c.json({ running: (await board(c)).runs.filter((run) => run.startedAt) }));
  app.get(`${BASE}/agents`, async (c) => Response.json({ agents: (await board(c)).agents }));
  app.get(`${BASE}/audit`, async (c) =>
    Response.json({ entries: await resultFor(c, "session_audit", { limit: Number(c.req.query("limit") ?? 50) }) }),
  );
  app.get(`${BASE}/stream`, (c) => eventStream(kernel, c, isStopping));
  for (const action of ["pause", "resume"]) app.post(`${BASE}/${action}`, (c) => flip(c, action));
  app.post(`${BASE}/kill`, async (c) => {
    const body = await objectBody(c);
    return body.scope === "global" ? flip(c, "halt") : answer(c, "session_kill", body);
  });
  app.post(`${BASE}/lock/clear`, async (c) => answer(c, "session_clear_lock", await jsonBody(c)));
  app.post(`${BASE}/registry/reload`, (c) => answer(c, "session_reload_registry", {}));
  app.post("/api/sessions/:id/claim-role", async (c) =>
    answer(c, "session_claim_role", { ...(await objectBody(c)), sessionId: c.req.param("id") }),
  );
}
