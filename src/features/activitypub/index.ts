/** The node's account in the fediverse: approved posts go to its followers, and their replies become threads. */
import type { Signatures } from "../../kernel/action.ts";
import { publicUrl } from "../../kernel/config/server.ts";
import type { Feature, Finding } from "../../kernel/feature.ts";
import type { RouteContext } from "../../kernel/routes.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import { Deferral } from "../../services/jobs/index.ts";
import { GiveUp, isTransient, type Outgoing, outbox, retryAfterMs } from "../../services/outbox/index.ts";
import { peers } from "../../services/peers/index.ts";
import { publications } from "../../services/publications/index.ts";
import { ACTIVITYPUB, followerActions, queue, receiveAction } from "./actions.ts";
import { ACTOR, activityOf, createOf, INBOX, POSTS } from "./documents.ts";
import type { Server } from "./server.ts";
import { type Account, activityPubSettings, isBlocked } from "./settings.ts";
import { activityPubMigrations, countOf } from "./tables.ts";

declare module "../../kernel/action.ts" {
  interface Actions extends Signatures<typeof followerActions> {}
}

const MISSING =
  "ActivityPub needs Fedify, which is optional. Install it beside Ambit and restart: " +
  "npm install @fedify/fedify@2.4.5 @fedify/vocab@2.4.5 @fedify/vocab-runtime@2.4.5";
const LONGEST_WAIT_MS = 3_600_000;

/** The inbox says that it is gone for good. */
class Gone extends GiveUp {}

export const activityPub: Feature = {
  name: "activitypub",
  settings: activityPubSettings,
  migrations: activityPubMigrations,
  create(kernel) {
    const configured = (): Account | undefined => kernel.config.read(activityPubSettings).activitypub;
    let loading: Promise<Server> | undefined;
    let latestFailure: { readonly inbox: string; readonly reason: string } | undefined;

    async function open(): Promise<Server & { account: Account }> {
      const account = configured();
      if (!account) throw new AmbitError("not_found", "This node has no activitypub section in its configuration.");
      loading ??= import("./server.ts").then(({ startServer }) => startServer(kernel));
      const server = await loading.catch((cause: NodeJS.ErrnoException) => {
        loading = undefined;
        if (cause.code !== "ERR_MODULE_NOT_FOUND") throw cause;
        throw new AmbitError("unavailable", MISSING, { cause });
      });
      return { ...server, account };
    }

    async function deliver({ to, body }: Outgoing, signal?: AbortSignal): Promise<void> {
      if (!configured()) throw new GiveUp("ActivityPub has been turned off.");
      const { remote, account } = await open();
      if (isBlocked(account, to)) return;
      const { status, headers } = await remote.post(to, body, { signal });
      if (status < 300) return;
      const reason = `It answered ${status}.`;
      if (status === 410) throw new Gone(reason);
      // A 401 is also what a server says when it could not fetch this node's key just then.
      if (!isTransient(status) && status !== 401) throw new GiveUp(reason);
      const wait = retryAfterMs(headers["retry-after"], kernel.now());
      throw wait > 0 ? new Deferral({ ms: Math.min(wait, LONGEST_WAIT_MS) }) : new Error(reason);
    }

    kernel.use(outbox).register({
      name: ACTIVITYPUB,
      async send(message, signal) {
        try {
          await deliver(message, signal);
          if (latestFailure?.inbox === message.to) latestFailure = undefined;
          return undefined;
        } catch (error) {
          const expected = error instanceof Deferral || error instanceof Gone;
          if (!expected) latestFailure = { inbox: message.to, reason: messageOf(error) };
          throw error;
        }
      },
    });
    kernel.use(outbox).listen(ACTIVITYPUB, {
      failed: ({ db }, { to }, error) =>
        error instanceof Gone && db.deleteFrom("activitypub_followers").where("inbox", "=", to).execute(),
    });

    kernel.use(publications).subscribe(async (tx, post) => {
      if (!configured()) return;
      const row = { slug: post.slug, post: JSON.stringify(post), published_at: Date.parse(post.publishedAt) };
      await tx.db.insertInto("activitypub_posts").values(row).execute();
      const activity = createOf(publicUrl(kernel), post);
      const inboxes = await tx.db.selectFrom("activitypub_followers").select("inbox").distinct().execute();
      for (const { inbox } of inboxes) await queue(kernel, tx, inbox, activity);
    });

    kernel.use(peers).protocols.set("ActivityPub", {
      async announce({ name, url, operatorChosen }, { actor: origin, target, object }, call) {
        const { remote } = await open();
        // An activity's objects are IRIs, which a peer's names for its resources need not be.
        const objects = [object].flat().map((urn) => (URL.canParse(String(urn)) ? urn : { type: "Object", name: urn }));
        const body = JSON.stringify(activityOf(publicUrl(kernel), "Announce", { origin, target, object: objects }));
        const { status } = await remote.post(url + INBOX, body, { operatorChosen, signal: call.cancellation.signal });
        if (status < 300) return;
        const message = `${name} answered ${status}. It needs ActivityPub on, and must be able to reach this node.`;
        throw new AmbitError("peer_refused", message, { status: 502, details: { peerStatus: status } });
      },
    });

    async function state(): Promise<Omit<Finding, "subject">> {
      const { account } = await open();
      const { host, protocol } = new URL(publicUrl(kernel));
      const standing = `@${account.username}@${host}, followed by ${await countOf(kernel.store.db, "activitypub_followers")}.`;
      const problems = [
        protocol !== "https:" && "Other servers need an https address: set server.publicUrl.",
        latestFailure && `Delivery to ${latestFailure.inbox} failed. ${latestFailure.reason}`,
      ].filter(Boolean);
      return { status: problems.length > 0 ? "warning" : "ok", message: [standing, ...problems].join(" ") };
    }

    const serve = async (c: RouteContext): Promise<Response> => {
      const { answer, account } = await open();
      return answer(c.req.raw, account);
    };

    return {
      actions: [...followerActions(kernel), receiveAction(kernel)],
      publicRoutes(app) {
        app.get("/.well-known/webfinger", serve);
        for (const path of [`${ACTOR}/*`, `${POSTS}/*`]) app.get(path, serve);
        app.post(INBOX, serve);
      },
      async health() {
        if (!configured()) return [];
        const found = await state().catch((error) => ({ status: "error" as const, message: messageOf(error) }));
        return [{ subject: ACTIVITYPUB, ...found }];
      },
    };
  },
};
