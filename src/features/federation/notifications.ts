/** W3C Linked Data Notifications, as receiver and as sender. Only peers may write to the inbox. */
import { z } from "zod";
import { defineAction } from "../../kernel/action.ts";
import { idSchema } from "../../kernel/actions/common.ts";
import { publicUrl } from "../../kernel/config/server.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { UNTRUSTED } from "../../kernel/labels.ts";
import { jsonBody, type RouteContext, type Routes, resultFor } from "../../kernel/routes.ts";
import { newId } from "../../platform/ids.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { type Peer, peers } from "../../services/peers/index.ts";

const INBOX = "/federation/inbox";
const LDP = "http://www.w3.org/ns/ldp";
const JSON_LD = "application/ld+json";
const MAX_BYTES = 64 * 1024;
const KEPT_PER_PEER = 500;

export const notificationActions = (kernel: Kernel) => [
  defineAction({
    name: "receive_notification",
    group: "notifications",
    description: "Put a JSON-LD notification in this node's inbox. It is stored, and never acted on.",
    actionType: "Store",
    effect: "record",
    unlisted: true,
    offeredTo: (caller) => caller.kind === "peer" && kernel.use(peers).of(caller) !== undefined,
    input: z.object({ notification: z.union([z.looseObject({}), z.array(z.looseObject({}))]) }),
    run({ notification }, call) {
      const [id, sender, body] = [newId(), call.caller.name, JSON.stringify(notification)];
      if (Buffer.byteLength(body) > MAX_BYTES) throw new AmbitError("too_large", "A notification has at most 64 KB.");
      return call.commit(async ({ db, announce }) => {
        await db.insertInto("peer_notifications").values({ id, sender, body }).execute();
        const newest = db
          .selectFrom("peer_notifications")
          .select("id")
          .where("sender", "=", sender)
          .orderBy("id", "desc")
          .limit(KEPT_PER_PEER);
        await db.deleteFrom("peer_notifications").where("sender", "=", sender).where("id", "not in", newest).execute();
        announce("federation");
        return { id };
      });
    },
  }),
  defineAction({
    name: "list_notifications",
    group: "federation",
    description: "Notifications from peers, newest first. A peer sees only its own.",
    actionType: "Observe",
    effect: "read",
    input: z.object({ id: idSchema.optional(), limit: z.int().min(1).max(500).default(100) }),
    async run({ id, limit }, call) {
      let query = kernel.store.db.selectFrom("peer_notifications").selectAll().orderBy("id", "desc").limit(limit);
      if (id) query = query.where("id", "=", id);
      if (kernel.use(peers).of(call.caller)) query = query.where("sender", "=", call.caller.name);
      const rows = await query.execute();
      if (rows.length > 0) call.holds(UNTRUSTED);
      return { notifications: rows.map(({ body, ...row }) => ({ ...row, notification: JSON.parse(body) as unknown })) };
    },
  }),
];

export function notificationRoutes(kernel: Kernel, app: Routes): void {
  const inbox = (): string => publicUrl(kernel) + INBOX;
  const send = (value: unknown, headers = {}): Response =>
    Response.json(value, { headers: { "content-type": JSON_LD, "accept-post": JSON_LD, ...headers } });
  const list = async (c: RouteContext) =>
    (
      (await resultFor(c, "list_notifications", c.req.param())) as {
        notifications: { id: string; notification: unknown }[];
      }
    ).notifications;
  app.get("/federation", () =>
    send(
      { "@context": LDP, "@id": `${publicUrl(kernel)}/federation`, inbox: inbox() },
      { link: `<${inbox()}>; rel="${LDP}#inbox"` },
    ),
  );
  app.post(INBOX, async (c) => {
    if (!c.req.header("content-type")?.startsWith(JSON_LD))
      throw new AmbitError("unsupported_type", `Send ${JSON_LD}.`, { status: 415 });
    const { id } = (await resultFor(c, "receive_notification", { notification: await jsonBody(c) })) as { id: string };
    return c.body(null, 201, { location: `${inbox()}/${id}` });
  });
  app.get(INBOX, async (c) =>
    send({ "@context": LDP, "@id": inbox(), contains: (await list(c)).map(({ id }) => `${inbox()}/${id}`) }),
  );
  app.get(`${INBOX}/:id`, async (c) => {
    const [found] = await list(c);
    if (!found) throw new AmbitError("not_found", "There is no such notification.");
    return send(found.notification);
  });
}

const INBOX_LINK = /<([^>]+)>[^,<]*rel="?[^",]*ldp#inbox/;

/** Finds the peer's inbox by its `Link` header. The notification goes to the peer's own address, whatever host that names. */
export async function sendNotification(kernel: Kernel, peer: Peer, activity: JsonObject): Promise<void> {
  const { outbound } = kernel.use(peers);
  for (const place of ["/federation", ""]) {
    const link = INBOX_LINK.exec((await outbound.send(peer, place)).headers.link ?? "")?.[1];
    if (!link || !URL.canParse(link, peer.url)) continue;
    const { pathname, search } = new URL(link, peer.url);
    const base = new URL(peer.url ?? "").pathname.replace(/\/$/, "");
    if (!pathname.startsWith(`${base}/`)) continue;
    const body = JSON.stringify({ "@context": "https://www.w3.org/ns/activitystreams", ...activity });
    const { status } = await outbound.send(peer, pathname.slice(base.length) + search, {
      body,
      headers: { "content-type": JSON_LD },
    });
    if (status === 201 || status === 202) return;
  }
  throw new AmbitError("peer_refused", `${peer.name} has no inbox that took the notification.`, { status: 502 });
}
