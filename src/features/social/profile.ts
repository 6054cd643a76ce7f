import { z } from "zod";
import { defineAction } from "../../kernel/action.ts";
import { OPERATOR_READ, OPERATOR_RECORD, plainText } from "../../kernel/actions/common.ts";
import type { Account } from "../../kernel/budget.ts";
import { publicUrl } from "../../kernel/config/server.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Db } from "../../platform/store/store.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { type Connections, isLive } from "./connections.ts";
import { CARD_PATH, type Discovery, type Shown } from "./discovery.ts";
import { iso, profileShape, stored } from "./records.ts";

const PUBLIC: Account = { id: "social:card", budget: { callsPerMinute: 600 } };

export function profileActions(kernel: Kernel, connections: Connections, discovery: Discovery) {
  const brokerId = connections.peers.did;
  const own = async (db: Db) => ({
    brokerId,
    ...(await connections.profile(db)),
    webId: `${publicUrl(kernel)}${CARD_PATH}#me`,
    connectionCount: (await connections.list(db)).filter(isLive).length,
    supportedProtocols: ["HTTP"],
  });
  return [
    defineAction({
      ...OPERATOR_READ,
      name: "get_profile",
      description: "Your profile, and who may see it.",
      input: z.object({}),
      run: () => own(kernel.store.db),
    }),
    defineAction({
      ...OPERATOR_RECORD,
      name: "set_profile",
      description: "Change the given fields of your profile.",
      input: z.object(profileShape).partial(),
      run: (fields, call) =>
        call.commit(async (tx) => {
          const earlier = await stored.profile.get(tx.db, "");
          await stored.profile.put(tx, "", { joinedAt: iso(tx.now), ...earlier, ...fields });
          return own(tx.db);
        }),
    }),
    defineAction({
      name: "show_profile",
      group: "peers",
      actionType: "Observe",
      effect: "read",
      unlisted: true,
      description: "As much of the owner's profile as you may see.",
      offeredTo: ({ kind }) => kind === "anonymous" || kind === "peer",
      input: z.object({}),
      // Each read is a log entry, so strangers must not be able to make them without end.
      accounts: (_, { kind }) => (kind === "anonymous" ? [PUBLIC] : []),
      async run(_, { caller }): Promise<Shown> {
        const { displayName, bio, avatar, visibility, acceptsRequests } = await connections.profile();
        const connection = await connections.of(kernel.store.db, caller);
        const shown = { public: true, connections: connection, close: connection?.close, private: false }[visibility];
        if (shown) return { brokerId, displayName, bio, avatar };
        if (acceptsRequests || connection) return { brokerId };
        throw new AmbitError("not_found", "This node shows no profile.");
      },
    }),
    defineAction({
      ...OPERATOR_READ,
      name: "discover_people",
      egress: true,
      description: "Find a node by DID or WebID, or search the profiles of this node's peers.",
      input: z.object({ method: z.enum(["did", "webid", "search"]), query: plainText(2000).trim().min(1) }),
      async run({ method, query }, call) {
        if (method === "search") return { results: await discovery.search(query, call) };
        const found = await (method === "did" ? discovery.byDid(query, call) : discovery.byWebId(query, call));
        return { results: found ? [found] : [] };
      },
    }),
  ];
}
