import type { Signatures } from "../../kernel/action.ts";
import type { Feature } from "../../kernel/feature.ts";
import { sources } from "../../services/sources/index.ts";
import { contentActions } from "./actions.ts";
import { Graphs } from "./graphs.ts";
import type { Hub } from "./live/hub.ts";
import { egressCheck, membershipActions } from "./membership.ts";
import { INVITATION, replicationActions } from "./replication.ts";
import { graphRoutes } from "./routes.ts";
import { graphSource } from "./source.ts";
import { graphMigrations } from "./storage.ts";
import { Sync } from "./sync.ts";

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof contentActions | typeof membershipActions | typeof replicationActions> {}
}

/** Graphs that people, agents and other nodes edit together, live or apart. */
export const sharedGraphs: Feature = {
  name: "shared-graphs",
  migrations: graphMigrations,
  create(kernel) {
    const graphs = new Graphs(kernel);
    const sync = new Sync(kernel, graphs);
    const source = graphSource(graphs);
    let hub: Promise<Hub> | undefined;
    kernel.use(sources).provide((caller) => {
      const reading = graphs.readable(caller).length > 0 && kernel.catalog.get("read_graph");
      return reading && caller.grant(reading).decision === "allow" ? [source] : [];
    });
    return {
      actions: [
        ...contentActions(graphs),
        ...membershipActions(kernel, graphs, sync),
        ...replicationActions(kernel, graphs, sync),
      ],
      checks: [egressCheck(graphs)],
      decisions: {
        async [INVITATION](tx, { status }, data) {
          const { id, home } = data as { id: string; home: string };
          if (status === "approved" && !graphs.headers.has(id)) await sync.follow(tx, id, home);
        },
      },
      routes: (app) => graphRoutes(app, graphs.peers.did),
      upgrades: {
        "/ws"(request, socket, head) {
          hub ??= import("./live/hub.ts").then(({ Hub }) => new Hub(kernel, graphs));
          hub.then((loaded) => loaded.accept(request, socket, head)).catch(() => socket.destroy());
        },
      },
      start: () => graphs.loadHeaders(),
      stop: async () => (await hub)?.stop(),
    };
  },
};
