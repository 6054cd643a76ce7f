/** Turns activities that Fedify has verified into calls of the gate. Any other kind is acknowledged and dropped. */
import type { Federation, InboxContext } from "@fedify/fedify";
import { type Activity, Announce, Create, Follow, Note, Undo } from "@fedify/vocab";
import { decodeHTML } from "entities";
import { publicUrl } from "../../kernel/config/server.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { unwrap } from "../../kernel/gate/request.ts";
import { issueCredential } from "../../kernel/identity/credentials.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { peers } from "../../services/peers/index.ts";
import { ACTIVITYPUB, type Arrival, PRINCIPAL, RECEIVE } from "./actions.ts";
import { ACTOR, ACTORS } from "./documents.ts";
import type { Remote } from "./remote.ts";
import { type Account, isBlocked } from "./settings.ts";

/** One request. Fedify answers 500 for whatever a listener throws, so the refusal itself is passed out here. */
export interface Exchange {
  readonly account: Account;
  readonly startedAt: number;
  refusal?: unknown;
}

type Context = InboxContext<Exchange>;

const refuse = (message: string): AmbitError => new AmbitError("forbidden", message);

/** Builds no tree, so nesting costs nothing. The result is only ever shown as text, so a tag that slips by is harmless. */
function textOf(markup: string): string {
  const spacing = (tag: string): string =>
    /^<br\b/i.test(tag) ? "\n" : /^<\/(p|li|blockquote|h\d)>/i.test(tag) ? "\n\n" : "";
  return decodeHTML(markup.replace(/<\/?[a-z][^<>]*>/gi, spacing)).trim();
}

export function listen(kernel: Kernel, federation: Federation<Exchange>, remote: Remote): void {
  const self = (): string => publicUrl(kernel) + ACTOR;
  const call = async (credential: string, action: string, input: unknown): Promise<void> =>
    void unwrap(await kernel.gate.call({ as: { credential }, action, input, via: ACTIVITYPUB, holdSeconds: 0 }));

  async function store(actor: URL, arrival: Arrival): Promise<void> {
    const principal = { kind: "peer", name: PRINCIPAL, roles: [] } as const;
    const terms = { principal, runKey: PRINCIPAL, actions: [RECEIVE], note: "The ActivityPub inbox" };
    await call(await kernel.commit((tx) => issueCredential(tx, terms)), RECEIVE, { actor: actor.href, arrival });
  }

  async function onFollow(context: Context, follow: Follow, actor: URL): Promise<void> {
    if (follow.objectId?.href !== self() || !follow.id) return;
    // The actor's own document names the inbox, never a copy of it inside the activity.
    const follower = await new Follow({ actor }).getActor(context);
    const [inbox, shared] = [follower?.inboxId, follower?.endpoints?.sharedInbox];
    if (inbox?.origin !== actor.origin) throw refuse("A follower's inbox must be on the follower's own server.");
    const sharedInbox = shared?.origin === actor.origin ? shared.href : undefined;
    await store(actor, { kind: "follow", id: follow.id.href, inbox: inbox.href, sharedInbox });
  }

  async function onUndo({ documentLoader, contextLoader }: Context, undo: Undo, actor: URL): Promise<void> {
    // Some servers do not repeat the follow's id, so one that is spelt out counts whatever its id.
    const id = undo.objectId?.href;
    const undone = await undo.getObject({ documentLoader, contextLoader, suppressError: true, crossOrigin: "ignore" });
    if (undone instanceof Follow && undone.objectId?.href === self()) await store(actor, { kind: "unfollow" });
    else if (id && !undone) await store(actor, { kind: "unfollow", id });
  }

  async function onCreate(context: Context, create: Create, actor: URL): Promise<void> {
    if (create.objectId?.origin !== actor.origin) throw refuse("The object is not on its actor's server.");
    const note = await create.getObject(context);
    if (!(note instanceof Note) || !note.id) return;
    if (note.attributionId?.href !== actor.href) throw refuse("The note is attributed to another actor.");
    const target = context.parseUri(note.replyTargetId);
    const slug = target?.type === "object" ? target.values.slug : undefined;
    if (slug === undefined && ![...note.toIds, ...note.ccIds].some(({ href }) => href === self())) return;
    await store(actor, { kind: "note", id: note.id.href, slug, text: textOf(String(note.content ?? "")) });
  }

  /** FederateContext. It counts as a peer's only if it names that peer's DID and is signed at that peer's address. */
  async function onAnnounce(context: Context, announce: Announce, actor: URL): Promise<void> {
    const service = kernel.use(peers);
    if (announce.targetId?.href !== service.did) return;
    const peer = service.find(announce.originId?.href ?? "");
    if (!peer || !service.isActive(peer) || peer.url + ACTOR !== actor.href) throw refuse("Only a peer may do that.");
    await call(peer.credential, "receive_notification", { notification: await announce.toJsonLd(context) });
  }

  const checked =
    <Kind extends Activity>(handler: (context: Context, activity: Kind, actor: URL) => Promise<void>) =>
    async (context: Context, activity: Kind): Promise<void> => {
      const actor = activity.actorId;
      if (!actor || actor.href === self()) return;
      try {
        if (isBlocked(context.data.account, actor.href)) throw refuse("This server is blocked here.");
        await handler(context, activity, actor);
      } catch (error) {
        context.data.refusal = error;
      }
    };

  federation
    .setInboxListeners(`${ACTORS}/{identifier}/inbox`)
    // Repeats are dropped in the store, in the step that takes the first.
    .withIdempotency(() => null)
    .onUnverifiedActivity((context, _activity, reason) => {
      const keyId = "keyId" in reason && reason.keyId;
      if (!keyId || !remote.wasOutOfReach(keyId, context.data.startedAt)) return;
      // A sender gives up on a 401, and this one may be honest.
      context.data.refusal = new AmbitError("unavailable", "The signer's key could not be fetched. Try again.");
    })
    .on(Follow, checked(onFollow))
    .on(Undo, checked(onUndo))
    .on(Create, checked(onCreate))
    .on(Announce, checked(onAnnounce));
}
