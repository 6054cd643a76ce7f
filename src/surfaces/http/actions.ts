import { publicUrl } from "../../kernel/config/server.ts";
import type { Feature } from "../../kernel/feature.ts";
import { jsonBody, outcomeFor } from "../../kernel/routes.ts";
import { refuseRounding } from "../../protocols/long-integers.ts";
import { openApiDocument } from "./openapi.ts";
import { problemResponse } from "./problems.ts";

/** `POST /api/actions/NAME`, and its descriptions. Each caller is shown only what it is offered. */
export const actionsApi: Feature = {
  name: "actions-api",
  create: (kernel) => ({
    routes(app) {
      app.post("/api/actions/:name", async (c) => {
        const input = await jsonBody(c);
        refuseRounding(await c.req.text());
        const outcome = await outcomeFor(c, c.req.param("name"), input);
        if (!outcome.ok) return problemResponse(kernel, outcome.error, outcome.traceId);
        const body = `{"result":${outcome.json},"traceId":"${outcome.traceId}"${outcome.replay ? ',"replay":true' : ""}}`;
        const headers: Record<string, string> = { "content-type": "application/json" };
        // A peer passes these on to the run that it called for.
        if (outcome.taint.labels.length > 0) headers["ambit-labels"] = outcome.taint.labels.map(encodeURI).join();
        return new Response(body, { headers });
      });
      app.get("/api/actions", (c) =>
        c.json({
          actions: kernel.gate
            .offeredTo(c.get("caller"))
            .map(({ name, group, description, actionType, effect, egress = false, destructive = false, input }) => ({
              name,
              group,
              description,
              actionType,
              effect,
              egress,
              destructive,
              inputSchema: input.jsonSchema(),
            })),
        }),
      );
      app.on("GET", ["/api/openapi.json", "/openapi.json"], (c) =>
        c.json(openApiDocument(kernel.config.name, publicUrl(kernel), kernel.gate.offeredTo(c.get("caller")))),
      );
    },
  }),
};
