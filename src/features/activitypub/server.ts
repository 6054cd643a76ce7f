/** The node as a Fedify server. Loaded on first use, since Fedify is optional and large. */
import { createFederation, type Federation, type KvStore } from "@fedify/fedify";
import { Create, Note, Service } from "@fedify/vocab";
import { publicUrl } from "../../kernel/config/server.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { ACTOR_ID, ACTORS, createOf, noteOf, POSTS, paragraph } from "./documents.ts";
import { type Exchange, listen } from "./inbox.ts";
import { actorKeys } from "./key.ts";
import { MAX_BYTES, Remote } from "./remote.ts";
import type { Account } from "./settings.ts";
import { countOf, findPost, listPosts } from "./tables.ts";

const PAGE = 20;

/** Fedify would keep only caches here, which strangers could fill. `Remote` has a bounded one. */
const NO_CACHE: KvStore = {
  get: async () => undefined,
  async set() {},
  async delete() {},
  async *list() {},
};

export interface Server {
  readonly remote: Remote;
  answer(request: Request, account: Account): Promise<Response>;
}

function federationOf(kernel: Kernel, remote: Remote): Federation<Exchange> {
  const { db } = kernel.store;
  const loader = (): Remote["load"] => remote.load;
  const federation = createFederation<Exchange>({
    kv: NO_CACHE,
    documentLoaderFactory: loader,
    contextLoaderFactory: loader,
    authenticatedDocumentLoaderFactory: loader,
  });

  federation
    .setActorDispatcher(`${ACTORS}/{identifier}`, async (context, identifier) => {
      if (identifier !== ACTOR_ID) return null;
      const { username, name = kernel.config.name, summary } = context.data.account;
      const [pair] = await context.getActorKeyPairs(identifier);
      return new Service({
        id: context.getActorUri(identifier),
        preferredUsername: username,
        name,
        summary: paragraph(summary),
        url: new URL("/blog", context.origin),
        inbox: context.getInboxUri(identifier),
        outbox: context.getOutboxUri(identifier),
        followers: context.getFollowersUri(identifier),
        manuallyApprovesFollowers: false,
        publicKey: pair?.cryptographicKey,
      });
    })
    .mapHandle(({ data }, username) =>
      username.toLowerCase() === data.account.username.toLowerCase() ? ACTOR_ID : null,
    )
    .setKeyPairsDispatcher((_, identifier) => (identifier === ACTOR_ID ? [remote.keys] : []));

  federation
    .setOutboxDispatcher(`${ACTORS}/{identifier}/outbox`, async (context, identifier, cursor) => {
      if (identifier !== ACTOR_ID || !/^\d{1,9}$/.test(cursor ?? "")) return null;
      const posts = await listPosts(db, Number(cursor), PAGE + 1);
      const items = posts.slice(0, PAGE).map((post) => Create.fromJsonLd(createOf(context.origin, post), context));
      return {
        items: await Promise.all(items),
        nextCursor: posts.length > PAGE ? String(Number(cursor) + PAGE) : null,
      };
    })
    .setCounter(() => countOf(db, "activitypub_posts"))
    .setFirstCursor(() => "0");

  // The public sees how many follow, and not who.
  federation
    .setFollowersDispatcher(`${ACTORS}/{identifier}/followers`, (_, id) => (id === ACTOR_ID ? { items: [] } : null))
    .setCounter(() => countOf(db, "activitypub_followers"));

  federation.setObjectDispatcher(Note, `${POSTS}/{slug}`, async (context, { slug }) => {
    const post = await findPost(db, slug);
    return post ? Note.fromJsonLd(noteOf(context.origin, post), context) : null;
  });
  federation.setObjectDispatcher(Create, `${POSTS}/{slug}/activity`, async (context, { slug }) => {
    const post = await findPost(db, slug);
    return post ? Create.fromJsonLd(createOf(context.origin, post), context) : null;
  });

  listen(kernel, federation, remote);
  return federation;
}

/** The request as it was sent to the public address. So a signature made for another host fails, proxy or not. */
async function asPublic(request: Request, base: string): Promise<Request> {
  const { pathname, search } = new URL(request.url);
  const headers = new Headers(request.headers);
  headers.set("host", new URL(base).host);
  const tooLarge = new AmbitError("too_large", `An activity has at most ${MAX_BYTES / 1024} KB.`);
  if (Number(headers.get("content-length")) > MAX_BYTES) throw tooLarge;
  const body = request.method === "POST" ? await request.arrayBuffer() : undefined;
  if (body && body.byteLength > MAX_BYTES) throw tooLarge;
  return new Request(base + pathname + search, { method: request.method, headers, body });
}

export async function startServer(kernel: Kernel): Promise<Server> {
  const remote = new Remote(kernel, await actorKeys(kernel));
  const federation = federationOf(kernel, remote);
  return {
    remote,
    async answer(request, account) {
      const exchange: Exchange = { account, startedAt: kernel.now() };
      const response = await federation.fetch(await asPublic(request, publicUrl(kernel)), { contextData: exchange });
      if (exchange.refusal) throw exchange.refusal;
      return response;
    },
  };
}
