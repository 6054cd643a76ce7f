/** What agents and people remember between conversations. */
import type { Call, Signatures } from "../../kernel/action.ts";
import type { Feature } from "../../kernel/feature.ts";
import { Overtaken } from "../../kernel/log/committer.ts";
import { type Source, sources } from "../../services/sources/index.ts";
import { FORGOTTEN_TOPIC, memoryActions, type Recalled } from "./actions.ts";
import { memoryMigrations, versionsOf } from "./memories.ts";

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof memoryActions> {}
}

/** Through the gate, so that whatever restricts `recall` restricts the source too. */
async function recall(call: Call, input: object): Promise<{ path: string; text: string; score?: number }[]> {
  const { memories } = (await call.nested("recall", input)) as { memories: Recalled[] };
  // This call's result is kept beside the log, which must not happen once the memory is forgotten.
  call.onRecord(async ({ db }) => {
    for (const { id } of memories) if ((await versionsOf(db, id)).length === 0) throw new Overtaken();
  });
  return memories.map(({ id, content, score }) => ({ path: id, text: content, score }));
}

const SOURCE: Source = {
  name: "memory",
  kind: "memory",
  description: "What you have remembered, and what was shared with you. Name this source to search it.",
  adapter: {
    search: ({ query, limit }, call) => recall(call, { query, limit }),
    read: async (id, call) => (/^m\w{1,99}$/.test(id) ? (await recall(call, { id }))[0] : undefined),
  },
};

export const memory: Feature = {
  name: "memory",
  migrations: memoryMigrations,
  create(kernel) {
    kernel.use(sources).provide((caller) => {
      const action = kernel.catalog.get("recall");
      return caller.kind !== "person" && action && caller.isOffered(action) ? [SOURCE] : [];
    });
    kernel.changes.on(FORGOTTEN_TOPIC, () => kernel.store.dropJournal?.());
    return { actions: memoryActions(kernel) };
  },
};
