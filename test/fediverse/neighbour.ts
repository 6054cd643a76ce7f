/** An independent fediverse server on loopback: stock Fedify, with its own fetching, signing and checks. */
import { randomUUID } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { createFederation, generateCryptoKeyPair, MemoryKvStore } from "@fedify/fedify";
import { Activity, Create, Endpoints, Follow, Note, Person } from "@fedify/vocab";
import { serveHttp } from "../support/http.ts";

const USERS = ["ann", "bob"];
const pairs = await Promise.all(USERS.map(() => generateCryptoKeyPair("RSASSA-PKCS1-v1_5")));
export const KEYS = Object.fromEntries(USERS.map((user, at) => [user, pairs[at]]));

/** `received` lists the activities that it has verified. `intercept(request)` may give a status and headers to answer with. */
export async function startNeighbour({ inbox, ...options } = {}) {
  const federation = createFederation({ kv: new MemoryKvStore(), allowPrivateAddress: true, ...options });
  const self = { received: [], intercept: () => undefined };
  federation
    .setActorDispatcher("/users/{identifier}", async (context, user) => {
      return new Person({
        id: context.getActorUri(user),
        preferredUsername: user,
        inbox: inbox ? new URL(inbox) : context.getInboxUri(user),
        endpoints: new Endpoints({ sharedInbox: context.getInboxUri() }),
        publicKey: (await context.getActorKeyPairs(user))[0].cryptographicKey,
      });
    })
    .setKeyPairsDispatcher((_, user) => [KEYS[user]]);
  federation.setInboxListeners("/users/{identifier}/inbox", "/inbox").on(Activity, async (_, activity) => {
    self.received.push(await activity.toJsonLd());
  });
  const server = await serveHttp(async (request, response) => {
    const { method, headers } = request;
    const body = method === "POST" ? await buffer(request) : undefined;
    const forced = self.intercept(request);
    if (forced) return response.writeHead(...forced).end();
    const answer = await federation.fetch(new Request(server.url + request.url, { method, headers, body }), {});
    response.writeHead(answer.status, Object.fromEntries(answer.headers)).end(await answer.text());
  });
  const context = federation.createContext(new URL(server.url));
  const newId = () => new URL(`/objects/${randomUUID()}`, server.url);
  const send = async (user, node, activity) => {
    const recipient = await context.lookupObject(`${node.url}/ap/actors/node`);
    await context.sendActivity({ identifier: user }, recipient, activity);
    return activity;
  };
  return Object.assign(self, server, {
    context,
    newId,
    send,
    got: (type) => self.received.filter((activity) => activity.type === type),
    follow: (user, node) =>
      send(
        user,
        node,
        new Follow({ id: newId(), actor: context.getActorUri(user), object: new URL("/ap/actors/node", node.url) }),
      ),
    write(user, node, fields) {
      const actor = context.getActorUri(user);
      const object = new Note({ id: newId(), attribution: actor, ...fields });
      return send(user, node, new Create({ id: newId(), actor, object }));
    },
  });
}
