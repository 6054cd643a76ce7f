import { z } from "zod";
import { defineAction, type Signatures } from "../../kernel/action.ts";
import { OPERATOR_READ } from "../../kernel/actions/common.ts";
import type { Feature } from "../../kernel/feature.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { connectionActions } from "./connection-actions.ts";
import { Connections, REQUEST } from "./connections.ts";
import { Discovery } from "./discovery.ts";
import { groupActions } from "./groups.ts";
import { KEPT_NOTIFICATIONS, notificationActions } from "./notifications.ts";
import { profileActions } from "./profile.ts";
import { receivingActions } from "./receive.ts";
import { socialMigrations, stored } from "./records.ts";
import { publicSocialRoutes, socialRoutes } from "./routes.ts";

const exportActions = () => [
  defineAction({
    ...OPERATOR_READ,
    name: "export_social",
    description: "Your profile, connections, invites, groups and notifications. Invite codes are left out.",
    input: z.object({}),
    async run(_, call): Promise<JsonObject> {
      const { invites } = (await call.nested("list_invites", {})) as { invites: JsonObject[] };
      return Object.assign(
        { profile: await call.nested("get_profile", {}) },
        await call.nested("list_connections", {}),
        { invites: invites.map(({ code: _code, url: _url, ...invite }) => invite) },
        await call.nested("list_groups", {}),
        await call.nested("list_social_notifications", { limit: KEPT_NOTIFICATIONS }),
      );
    },
  }),
];

declare module "../../kernel/action.ts" {
  interface Actions
    extends Signatures<
      | typeof profileActions
      | typeof connectionActions
      | typeof groupActions
      | typeof notificationActions
      | typeof exportActions
    > {}
}

/** Profiles, connections, invites and groups between people's nodes. */
export const social: Feature = {
  name: "social",
  migrations: socialMigrations,
  create(kernel) {
    const [connections, discovery] = [new Connections(kernel), new Discovery(kernel)];
    return {
      actions: [
        ...profileActions(kernel, connections, discovery),
        ...connectionActions(kernel, connections, discovery),
        ...receivingActions(kernel, connections),
        ...groupActions(kernel, connections),
        ...notificationActions(kernel),
        ...exportActions(),
      ],
      decisions: {
        async [REQUEST](tx, { status }, did) {
          const [connection] = await connections.list(tx.db, String(did));
          if (!connection?.card) return;
          if (status !== "expired") await connections.decide(tx, connection, status === "approved" ? [] : "reject");
          // Strangers' requests that nobody answered leave nothing behind.
          else if (connection.state !== "requested") await stored.connections.remove(tx, connection.brokerId);
        },
      },
      routes: socialRoutes,
      publicRoutes: publicSocialRoutes,
    };
  },
};
