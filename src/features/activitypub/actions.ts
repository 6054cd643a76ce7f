import { z } from "zod";
import { defineAction, type RunnableAction } from "../../kernel/action.ts";
import { OPERATOR_READ, OPERATOR_RECORD, plainText } from "../../kernel/actions/common.ts";
import { publicUrl } from "../../kernel/config/server.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import type { Tx } from "../../kernel/log/committer.ts";
import type { JsonObject } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { outbox } from "../../services/outbox/index.ts";
import { STRANGER_BUDGET, takeFromStranger } from "../../services/threads/strangers.ts";
import { ACTOR, activityOf, noteId } from "./documents.ts";
import { countOf, findPost } from "./tables.ts";

/** The outbox's transport and topic, and the surface that the gate is called from. */
export const ACTIVITYPUB = "activitypub";
export const RECEIVE = "receive_activity";
/** Whom the log shows for all that strangers send. No configured agent or peer can have a name with a slash. */
export const PRINCIPAL = "activitypub/inbox";
const MAX_FOLLOWERS = 10_000;
const ALL_SERVERS = { id: ACTIVITYPUB, budget: { callsPerMinute: 1200 } };

const link = plainText(2000);
const arrivalSchema = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("follow"), id: link, inbox: link, sharedInbox: link.optional() }),
  // Without `id`, whichever follow stands.
  z.object({ kind: z.literal("unfollow"), id: link.optional() }),
  z.object({ kind: z.literal("note"), id: link, slug: link.optional(), text: z.string() }),
]);
export type Arrival = z.output<typeof arrivalSchema>;

export function queue(kernel: Kernel, tx: Tx, inbox: string, activity: JsonObject, key?: string): Promise<boolean> {
  const message = { transport: ACTIVITYPUB, topic: ACTIVITYPUB, to: inbox, body: JSON.stringify(activity), key };
  return kernel.use(outbox).send(tx, message);
}

async function follow(kernel: Kernel, tx: Tx, actor: string, given: Arrival & { kind: "follow" }): Promise<void> {
  await tx.db.deleteFrom("activitypub_followers").where("actor", "=", actor).execute();
  if ((await countOf(tx.db, "activitypub_followers")) >= MAX_FOLLOWERS) {
    throw new AmbitError("forbidden", `This account takes at most ${MAX_FOLLOWERS} followers.`);
  }
  const row = { actor, inbox: given.sharedInbox ?? given.inbox, follow: given.id, followed_at: tx.now };
  await tx.db.insertInto("activitypub_followers").values(row).execute();
  const base = publicUrl(kernel);
  const object = { id: given.id, type: "Follow", actor, object: base + ACTOR };
  // One waiting answer a follower, however often it asks.
  const key = `${ACTIVITYPUB}:accept:${actor}`;
  await kernel.use(outbox).cancel(tx, key);
  await queue(kernel, tx, given.inbox, activityOf(base, "Accept", { to: [actor], object }), key);
}

async function take(kernel: Kernel, tx: Tx, caller: Caller, actor: string, arrival: Arrival): Promise<void> {
  if (arrival.kind === "follow") return follow(kernel, tx, actor, arrival);
  if (arrival.kind === "unfollow") {
    const theirs = tx.db.deleteFrom("activitypub_followers").where("actor", "=", actor);
    await (arrival.id ? theirs.where("follow", "=", arrival.id) : theirs).execute();
    return;
  }
  const post = arrival.slug === undefined ? undefined : await findPost(tx.db, arrival.slug);
  const about = post ? noteId(publicUrl(kernel), post.slug) : actor;
  const title = post ? `Replies to ${post.title}` : `ActivityPub: ${actor}`;
  const thread = { key: [ACTIVITYPUB, about], title, data: { activitypub: about } };
  await takeFromStranger(kernel, tx, caller, thread, { id: arrival.id, account: actor, text: arrival.text });
}

export const receiveAction = (kernel: Kernel): RunnableAction =>
  defineAction({
    name: RECEIVE,
    group: "activitypub",
    description: "Store a follow, its end or a note whose signature has been checked. Only the node calls this.",
    actionType: "Store",
    effect: "record",
    unlisted: true,
    whilePaused: true,
    onlyVia: ACTIVITYPUB,
    offeredTo: ({ kind, name }) => kind === "peer" && name === PRINCIPAL,
    input: z.object({ actor: link.pipe(z.url()), arrival: arrivalSchema }),
    keepInput: ({ actor, arrival: { kind, id } }) => ({ actor, kind, id }),
    accounts: ({ actor }) => [
      { id: `${ACTIVITYPUB}/${new URL(actor).hostname}`, budget: STRANGER_BUDGET },
      ALL_SERVERS,
    ],
    run: ({ actor, arrival }, call) =>
      call.commit((tx) => take(kernel, tx, call.caller, actor, arrival).then(() => ({ taken: arrival.kind }))),
  });

export const followerActions = (kernel: Kernel) => [
  defineAction({
    ...OPERATOR_READ,
    name: "list_followers",
    description: "The fediverse accounts that follow this node, newest first.",
    input: z.object({ limit: z.int().min(1).max(MAX_FOLLOWERS).default(100) }),
    async run({ limit }) {
      const newest = kernel.store.db.selectFrom("activitypub_followers").selectAll().orderBy("followed_at", "desc");
      const rows = await newest.limit(limit).execute();
      return rows.map(({ actor, inbox, followed_at }) => ({
        actor,
        inbox,
        since: new Date(followed_at).toISOString(),
      }));
    },
  }),
  defineAction({
    ...OPERATOR_RECORD,
    name: "remove_follower",
    description: "Stop sending posts to a fediverse account, and tell its server.",
    input: z.object({ actor: link }),
    run: ({ actor }, call) =>
      call.commit(async (tx) => {
        const theirs = tx.db.deleteFrom("activitypub_followers").where("actor", "=", actor);
        const row = await theirs.returningAll().executeTakeFirst();
        if (!row) throw new AmbitError("not_found", "There is no such follower. See: ambit call list_followers");
        const base = publicUrl(kernel);
        const object = { id: row.follow, type: "Follow", actor, object: base + ACTOR };
        await queue(kernel, tx, row.inbox, activityOf(base, "Reject", { to: [actor], object }));
        return { removed: actor };
      }),
  }),
];
