import type { Signatures } from "../../kernel/action.ts";
import type { Feature, Finding } from "../../kernel/feature.ts";
import { type ChannelState, channelActions, channelStates } from "./actions.ts";
import { receiveAction } from "./conversations.ts";
import { Listeners } from "./listeners.ts";
import { sendNotices } from "./notices.ts";
import { Post } from "./post.ts";
import { Registry } from "./registry.ts";
import { replyAction } from "./replies.ts";
import { channelSettings } from "./settings.ts";
import { channelMigrations, LINKED_TOPIC } from "./tables.ts";

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof channelActions> {}
}

function findingOf({ id, type, status, detail, links, waiting, problem }: ChannelState): Finding {
  const unlinked = links.length === 0 && type !== "webhook";
  const notes = [
    `${type}, ${status}${detail && `: ${detail}`}`,
    waiting > 0 && `${waiting} waiting to be sent`,
    problem && `at ${problem.at}: ${problem.message}`,
    status === "connected" && unlinked && `no account is linked. Link yours: ambit channel link ${id}`,
  ];
  const well = status === "connected" && !problem && !unlinked;
  return {
    subject: `channel ${id}`,
    status: status === "error" ? "error" : well ? "ok" : "warning",
    message: notes.filter(Boolean).join("; "),
  };
}

/** Slack, Discord, Matrix, email and webhooks: conversations with the node, and approvals, from where people are. */
export const channels: Feature = {
  name: "channels",
  settings: channelSettings,
  migrations: channelMigrations,
  create(kernel) {
    const registry = new Registry(kernel);
    const post = new Post(kernel, registry);
    const listeners = new Listeners(kernel, registry, post);
    let started = false;
    /** A change listener may not wait for a commit. */
    const soon = (task: () => Promise<void>): void => {
      if (started) task().catch((err: unknown) => kernel.logger.error({ err }, "A channel could not be updated"));
    };
    const refresh = async (): Promise<void> => {
      const synced = listeners.sync();
      registry.settled = synced.catch(() => {});
      await synced;
      await sendNotices(kernel, registry, post);
    };
    kernel.changes.on("inbox-new", (id) => soon(() => sendNotices(kernel, registry, post, id)));
    for (const topic of [LINKED_TOPIC, "secret"]) kernel.changes.on(topic, () => soon(refresh));
    return {
      actions: [
        ...channelActions(kernel, registry, post),
        receiveAction(kernel, registry, post),
        replyAction(kernel, post),
      ],
      start() {
        started = true;
        return refresh();
      },
      reconfigure: () => (started ? refresh() : undefined),
      stop() {
        started = false;
      },
      health: async () => (await channelStates(kernel, registry)).map(findingOf),
    };
  },
};
