import type { Duplex } from "node:stream";
import { z } from "zod";
import { defineAction, invalidInput, type Signatures } from "../../kernel/action.ts";
import type { Feature, Kernel } from "../../kernel/feature.ts";
import { cancellationOf, resultFor } from "../../kernel/routes.ts";
import { QUERY_MODES } from "../../protocols/gcp/terms.ts";
import { type Peer, type Peers, peers } from "../../services/peers/index.ts";
import { sources } from "../../services/sources/index.ts";
import { contextActions } from "./actions.ts";
import { remoteSourceCheck } from "./egress.ts";
import { knowledgeFor } from "./knowledge.ts";
import { querySettings } from "./settings.ts";

export { peerSource } from "./peer-source.ts";

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof peerQueryActions> {}
}

/** A question can give away what it is about, so it goes to several organisations only when the caller says so. */
function peersToAsk(service: Peers, wanted: string | undefined): Peer[] {
  if (wanted && wanted !== "*") return [service.active(wanted)];
  const all = service.all().filter((each) => each.url && service.isActive(each));
  if (wanted || all.length <= 1) return all;
  const message = `Name one of ${all.map(({ name }) => name).join(", ")}, or * to send the question to them all`;
  throw invalidInput([{ path: "peer", message }]);
}

const peerQueryActions = (kernel: Kernel) => [
  defineAction({
    name: "query_peer_context",
    group: "peers",
    description: "Ask a peer node a question. With no target, it goes to all that the peer shares with this node.",
    actionType: "Query",
    effect: "read",
    egress: true,
    input: z.object({
      question: z.string().max(10_000),
      peer: z.string().optional().describe("Its name, or * for every peer. Needed if there are several."),
      targetNodeId: z.string().min(1).optional(),
      mode: z.enum(QUERY_MODES).default("text"),
      filters: z.record(z.string(), z.unknown()).optional(),
    }),
    async run({ peer, targetNodeId, ...question }, call) {
      const asked = peersToAsk(kernel.use(peers), peer);
      const { askEverywhere } = await import("./remote.ts");
      return {
        answers: (
          await Promise.all(asked.map((each) => askEverywhere(kernel, call, each, targetNodeId, question)))
        ).flat(),
      };
    },
  }),
];

/** The Graph Context Protocol: role-gated queries of this node's sources, and of its peers'. */
export const contextQuery: Feature = {
  name: "context-query",
  settings: querySettings,
  create(kernel) {
    const sockets = new Set<Duplex>();
    const [listed, unlisted] = [contextActions(kernel, false), contextActions(kernel, true)];
    const provide = (): void => {
      const published = Object.keys(kernel.config.read(querySettings).contextQuery.knowledge).length > 0;
      kernel.catalog.provide("context-query:knowledge", published ? listed : unlisted);
    };
    provide();
    return {
      actions: peerQueryActions(kernel),
      checks: [remoteSourceCheck(kernel.use(sources))],
      start: provide,
      reconfigure: provide,
      publicRoutes(app) {
        app.post("/api/gcp", async (c) => {
          const { answer } = await import("./wire.ts");
          const outer = c.get("caller").kind === "anonymous" ? undefined : c.get("as");
          const { status, body } = await answer(kernel, await c.req.text(), outer, cancellationOf(c));
          return Response.json(body, { status });
        });
      },
      routes(app) {
        app.get("/api/gcp", async (c) => {
          const caller = c.get("caller");
          // A caller with nothing to read is not offered the action, and gets a descriptor that lists nothing.
          if (knowledgeFor(caller).length > 0)
            return Response.json(await resultFor(c, "discover_context", {}, { via: "gcp" }));
          return Response.json((await import("./descriptor.ts")).descriptorFor(kernel, caller, {}));
        });
      },
      upgrades: {
        "/api/gcp"(request, socket, head) {
          sockets.add(socket.on("close", () => sockets.delete(socket)));
          import("./wire.ts")
            .then(({ acceptSocket }) => acceptSocket(kernel, request, socket, head))
            .catch(() => socket.destroy());
        },
      },
      stop() {
        for (const socket of sockets) socket.end(() => socket.destroy());
      },
    };
  },
};
