import { streamSSE } from "hono/streaming";
import { z } from "zod";
import { type Actions, parseInput } from "../../../kernel/action.ts";
import type { Parts } from "../../../kernel/feature.ts";
import { unauthenticated } from "../../../kernel/identity/caller.ts";
import { jsonBody, queryInput, type RouteContext, resultFor } from "../../../kernel/routes.ts";
import { openToPublic } from "../actions/view.ts";
import { LAB_TOPIC, noSuch } from "../journal.ts";
import type { Lab } from "../lab.ts";
import { blogRoutes, HEADERS } from "./blog-routes.ts";

const NUMBERS = ["cursor", "after", "before", "limit"];
const READS = {
  "/lab/feed": "get_feed",
  "/lab/entries": "get_feed",
  "/lab/entity": "get_entity",
  "/lab/log": "get_log",
  "/lab/seams": "list_seams",
  "/lab/branches": "list_branches",
  "/lab/errors": "get_errors",
  "/trace": "get_log",
  "/summary": "get_status",
  "/graph": "get_lab_graph",
};
const STREAM_MS = 300_000;

const chatBody = z.strictObject({ branch_id: z.string(), content: z.string() });
const decisionBody = z.strictObject({
  decision_id: z.string(),
  approved: z.boolean(),
  rationale: z.string().optional(),
});

const isShutOut = (c: RouteContext): boolean => c.get("caller").kind === "anonymous" && !openToPublic(c.get("caller"));

async function read<Name extends keyof Actions>(c: RouteContext, name: Name, input: object = queryInput(c, NUMBERS)) {
  if (isShutOut(c)) throw unauthenticated("The notebook is private.");
  return resultFor(c, name, input);
}

/** New feed entries as server-sent events. It ends after five minutes, and a client resumes by `Last-Event-ID`. */
async function stream({ kernel }: Lab, c: RouteContext): Promise<Response> {
  const latest = (await read(c, "get_status", {})).events;
  let after = Number(c.req.header("last-event-id")) || latest;
  return streamSSE(c, async (events) => {
    let changed = true;
    const unlisten = kernel.changes.on(LAB_TOPIC, () => {
      changed = true;
    });
    const until = Date.now() + STREAM_MS;
    await events.write(": open\n\n");
    for (; !events.aborted && !kernel.gate.closed && Date.now() < until; await events.sleep(250)) {
      if (!changed) continue;
      changed = false;
      const feed = await read(c, "get_feed", { after, limit: 500 }).catch(() => undefined);
      if (!feed) break;
      for (const entry of feed.entries) await events.writeSSE({ id: String(entry.seq), data: JSON.stringify(entry) });
      after = feed.entries.at(-1)?.seq ?? after;
      changed ||= feed.next !== undefined;
    }
    unlisten();
  });
}

export function labRoutes(lab: Lab): Pick<Parts, "routes" | "publicRoutes"> {
  return {
    publicRoutes(app) {
      blogRoutes(lab, app);
      app.get("/lab", async (c) => {
        // A browser's session belongs to the console, which has the notebook too.
        if (isShutOut(c) && c.req.header("accept")?.includes("text/html"))
          return c.redirect(`/console/lab${new URL(c.req.url).search}`);
        if (isShutOut(c)) throw unauthenticated("The notebook is private.");
        return c.html(await (await import("./notebook.ts")).notebookPage(lab, c), 200, HEADERS);
      });
      for (const [path, name] of Object.entries(READS))
        app.get(path, async (c) => Response.json(await read(c, name as keyof Actions)));
      app.get("/packs", async (c) =>
        c.json([{ name: "lab", behaviours: (await read(c, "get_lab_graph", { limit: 1 })).behaviours }]),
      );
      app.get("/lab/stream", (c) => stream(lab, c));
      app.get("/healthz", async (c) => {
        if (isShutOut(c)) return c.json({ status: "ok" });
        const { missions: _, counts: __, ...status } = await read(c, "get_status", {});
        return c.json({ status: "ok", ...status });
      });
    },
    routes(app) {
      app.get("/lab/draft", async (c) => c.html((await read(c, "preview_lab_post")).html, 200, HEADERS));
      app.post("/chat", async (c) => {
        const { branch_id, content } = parseInput(chatBody, await jsonBody(c));
        return Response.json(await resultFor(c, "send_chat", { branch_id, message: content }));
      });
      app.post("/lab/decision", async (c) => {
        const { decision_id: id, approved, rationale } = parseInput(decisionBody, await jsonBody(c));
        if ((await read(c, "get_entity", { id })).type !== "decision") throw noSuch("decision", id);
        return Response.json(await resultFor(c, approved ? "approve" : "deny", { id, reason: rationale }));
      });
      for (const verb of ["pause", "resume"])
        app.post(`/lab/${verb}`, async (c) => Response.json(await resultFor(c, `${verb}_lab`, {})));
    },
  };
}
