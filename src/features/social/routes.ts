/** The social routes of Agent Context Graph, and the two that other nodes use. */
import { publicUrl } from "../../kernel/config/server.ts";
import { AS_ANONYMOUS } from "../../kernel/identity/identity.ts";
import { jsonBody, objectBody, queryInput, type Routes, resultFor } from "../../kernel/routes.ts";
import { CARD_PATH, type Shown, webIdDocument } from "./discovery.ts";
import { LETTER_PATH } from "./letters.ts";

/** Each action's input is the query or the body, with the path's parameters. */
const ROUTES = {
  "GET /profile": "get_profile",
  "PUT /profile": "set_profile",
  "GET /connections": "list_connections",
  "POST /connections/request": "request_connection",
  "POST /connections/:id/accept": "accept_connection",
  "POST /connections/:id/reject": "reject_connection",
  "POST /connections/:id/block": "block_connection",
  "PUT /connections/:id": "update_connection",
  "DELETE /connections/:id": "remove_connection",
  "GET /invites": "list_invites",
  "POST /invites": "create_invite",
  "POST /invites/:code/use": "use_invite",
  "DELETE /invites/:id": "withdraw_invite",
  "GET /groups": "list_groups",
  "POST /groups": "create_group",
  "DELETE /groups/:groupId": "delete_group",
  "POST /groups/:groupId/members": "set_group_member",
  "GET /notifications": "list_social_notifications",
  "PUT /notifications/:id/read": "read_notification",
  "GET /discovery": "discover_people",
};

export function socialRoutes(app: Routes): void {
  for (const [route, action] of Object.entries(ROUTES)) {
    const [method = "", path] = route.split(" ");
    app.on(method, `/social${path}`, async (c) => {
      const given = method === "GET" ? queryInput(c, ["limit"]) : await objectBody(c);
      if (given.unreadOnly === "true" || given.unreadOnly === "false") given.unreadOnly = given.unreadOnly === "true";
      return Response.json(await resultFor(c, action, { ...given, ...c.req.param() }));
    });
  }
}

export function publicSocialRoutes(app: Routes): void {
  app.get(CARD_PATH, async (c) => {
    const shown = (await resultFor(c, "show_profile", {}, { as: AS_ANONYMOUS })) as Shown;
    c.header("vary", "accept");
    if (!c.req.header("accept")?.includes("text/turtle")) return c.json(shown);
    return c.body(await webIdDocument(publicUrl(c.get("kernel")), shown), 200, { "content-type": "text/turtle" });
  });
  app.post(LETTER_PATH, async (c) =>
    Response.json({ result: await resultFor(c, "receive_letter", await jsonBody(c), { as: AS_ANONYMOUS }) }),
  );
}
