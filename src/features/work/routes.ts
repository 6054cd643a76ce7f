/** The orchestrator routes of Agent Context Graph. */
import { jsonBody, type RouteContext, type Routes, resultFor } from "../../kernel/routes.ts";

const LEVELS = ["trace", "debug", "info", "warn", "error", "fatal"];

const workflowOf = (c: RouteContext) => resultFor(c, "get_workflow", { id: c.req.param("id") });

export function orchestratorRoutes(app: Routes): void {
  app.post("/goals", async (c) => {
    const workflow = await resultFor(c, "start_workflow", await jsonBody(c));
    return c.json({ ...workflow, workflowId: workflow.id });
  });
  app.get("/workflows", async (c) => c.json({ workflows: await resultFor(c, "list_workflows", {}) }));
  app.get("/workflows/:id", async (c) => c.json(await workflowOf(c)));
  app.get("/workflows/:id/graph", async (c) => {
    const { tasks } = await workflowOf(c);
    return c.json({ nodes: tasks, edges: tasks.flatMap(({ id, needs }) => needs.map((from) => ({ from, to: id }))) });
  });
  app.post("/workflows/:id/cancel", async (c) =>
    c.json(await resultFor(c, "cancel_workflow", { id: c.req.param("id") })),
  );
  app.get("/stats", async (c) => c.json(await resultFor(c, "work_stats", {})));
  app.get("/logs", async (c) => {
    const { level = "trace", component, limit } = c.req.query();
    const messages = await resultFor(c, "node_messages", {});
    const logs = messages
      .filter((message) => LEVELS.indexOf(String(message.level)) >= LEVELS.indexOf(level))
      .filter((message) => !component || (message.component ?? "node") === component);
    return c.json({ logs: logs.slice(-(Math.abs(Number(limit)) || 100)) });
  });
}
