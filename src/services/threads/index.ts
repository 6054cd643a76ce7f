/** Ordered, attributed messages under one set of rules for members and labels. Features put their own actions in front. */
import { z } from "zod";
import { defineAction, type Signatures } from "../../kernel/action.ts";
import { idSchema, OPERATOR_READ } from "../../kernel/actions/common.ts";
import type { Feature } from "../../kernel/feature.ts";
import { threadMigrations } from "./tables.ts";
import { Threads } from "./threads.ts";

export type { Thread, ThreadMessage } from "./tables.ts";
export { memberOf, THREAD_TOPIC, type Threads } from "./threads.ts";

/** Paging fields for an action that reads a thread. */
export const pageFields = {
  after: z.int().min(0).optional().describe("Give the messages after this number. Without it, the latest ones."),
  before: z.int().min(1).optional(),
  limit: z.int().min(1).max(1000).optional(),
};

const threadActions = (api: Threads) => [
  defineAction({
    ...OPERATOR_READ,
    name: "list_threads",
    description: "Threads of every kind, or of one, the most recently changed first.",
    input: z.object({ kind: idSchema.optional(), before: z.iso.datetime().optional(), limit: pageFields.limit }),
    run: (filter, call) => api.list(call, filter),
  }),
  defineAction({
    ...OPERATOR_READ,
    name: "read_thread",
    description: "A thread and a page of its messages.",
    input: z.object({ id: idSchema, ...pageFields }),
    run: async ({ id, ...page }, call) => ({
      ...(await api.get(call, id)),
      messages: await api.messages(call, id, page),
    }),
  }),
];

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof threadActions> {}
}

export const threads: Feature<Threads> = {
  name: "threads",
  migrations: threadMigrations,
  create(kernel) {
    const api = new Threads(kernel.store.db, kernel.secrets);
    return { api, actions: threadActions(api) };
  },
};
