/** The shared-context routes of Agent Context Graph. */
import type { Actions } from "../../kernel/action.ts";
import { jsonBody, objectBody, queryInput, type RouteContext, type Routes, resultFor } from "../../kernel/routes.ts";
import { replicaIdOf } from "./model.ts";

/** Calls an action on the graph in the path. */
const onGraph = <Name extends keyof Actions>(c: RouteContext, name: Name, input: object = {}) =>
  resultFor(c, name, { ...input, id: c.req.param("id") });

const edited = async (c: RouteContext, edit: object): Promise<Response> =>
  Response.json((await onGraph(c, "edit_graph", { edits: [edit] })).items[0]);

export function graphRoutes(app: Routes, did: string): void {
  app.get("/contexts", async (c) => Response.json(await resultFor(c, "list_graphs", {})));
  app.post("/contexts", async (c) => Response.json(await resultFor(c, "create_graph", await jsonBody(c))));
  app.get("/contexts/:id", async (c) => Response.json(await onGraph(c, "read_graph")));
  app.delete("/contexts/:id", async (c) => c.json(await onGraph(c, "delete_graph")));
  app.get("/contexts/:id/history", async (c) =>
    Response.json(await onGraph(c, "graph_history", queryInput(c, ["after", "limit"]))),
  );
  app.post("/contexts/:id/resolve", async (c) =>
    Response.json(await onGraph(c, "resolve_graph_conflict", await objectBody(c))),
  );

  app.post("/contexts/:id/join", async (c) => {
    if (c.get("caller").kind === "person") await onGraph(c, "join_graph", await objectBody(c));
    const { contextId, brokerId } = await onGraph(c, "set_graph_presence");
    const { version, vectorClock } = await onGraph(c, "watch_graph");
    return c.json({ id: replicaIdOf(did), contextId, brokerId, localVersion: version, vectorClock, status: "synced" });
  });
  app.post("/contexts/:id/leave", async (c) => {
    const { contextId } = await onGraph(c, "set_graph_presence", { state: "offline" });
    if (c.get("caller").kind === "person" && (await onGraph(c, "read_graph")).replica) await onGraph(c, "leave_graph");
    return c.json({ success: true, contextId });
  });
  app.post("/contexts/:id/access", async (c) => c.json(await onGraph(c, "share_graph", await objectBody(c))));
  app.delete("/contexts/:id/access/:brokerId", async (c) =>
    c.json(await onGraph(c, "share_graph", { brokerId: c.req.param("brokerId"), level: "none" })),
  );
  app.put("/contexts/:id/presence", async (c) => c.json(await onGraph(c, "set_graph_presence", await objectBody(c))));
  app.get("/contexts/:id/participants", async (c) =>
    c.json({ participants: (await onGraph(c, "watch_graph")).participants }),
  );

  for (const target of ["node", "edge"] as const) {
    const path = `/contexts/:id/${target}s` as const;
    app.get(path, async (c) => {
      const filters = (["type", "sourceId", "targetId"] as const).filter((name) => c.req.query(name) !== undefined);
      const all = (await onGraph(c, "read_graph")).graph[`${target}s`];
      return Response.json({
        [`${target}s`]: all.filter((item) => filters.every((name) => item[name] === c.req.query(name))),
      });
    });
    app.post(path, async (c) => edited(c, { ...(await objectBody(c)), op: `add_${target}` }));
    app.put(`${path}/:item`, async (c) =>
      edited(c, { op: `update_${target}`, id: c.req.param("item"), data: await objectBody(c) }),
    );
    app.delete(`${path}/:item`, async (c) => {
      await edited(c, { op: `delete_${target}`, id: c.req.param("item") });
      return c.json({ success: true, [`${target}Id`]: c.req.param("item") });
    });
  }
}
