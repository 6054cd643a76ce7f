import { signRequest } from "@fedify/fedify";
import { Announce, Follow, Undo } from "@fedify/vocab";
import { expect, test } from "vitest";
import { publications } from "../../dist/index.js";
import { QUICK, SLUG, startLab } from "../lab/support.ts";
import { cable } from "../support/cable.ts";
import { serveHttp } from "../support/http.ts";
import { pair } from "../support/peers.ts";
import { onBothStores } from "../support/postgres.ts";
import { makeProject, refusal, startProject } from "../support/project.ts";
import { soon } from "../support/work.ts";
import { KEYS, startNeighbour } from "./neighbour.ts";
import { conversations, finding } from "./support.ts";

const ACTOR = "/ap/actors/node";
const allowing = (neighbour, activitypub = {}) => ({ activitypub, network: { allow: [neighbour.host] } });
const followers = async (node) => (await node.operator.call("list_followers")).map(({ actor }) => actor);
const drained = (node) => soon(() => node.operator.call("list_outbox")).toEqual([]);
const get = async (url) => (await fetch(url, { headers: { accept: "application/activity+json" } })).json();

function publish({ kernel, url }, slug, more) {
  const post = { slug, title: slug, summary: "", url: `${url}/posts/${slug}`, publishedAt: new Date().toISOString() };
  return kernel.commit((tx) => kernel.use(publications).announce(tx, { ...post, ...more }));
}

async function followed(options) {
  const neighbour = await startNeighbour(options);
  const node = await startProject({ config: allowing(neighbour) });
  const follow = await neighbour.follow("ann", node);
  await drained(node);
  return { neighbour, node, follow };
}

onBothStores("ActivityPub", (storeEnv) => {
  test("an independent server follows, receives an approved post and replies", async () => {
    const neighbour = await startNeighbour();
    const config = allowing(neighbour, { username: "kiln" });
    const lab = await startLab({ lab: { ...QUICK, researchMinEvidence: 1 }, config, env: await storeEnv() });
    const handle = `kiln@${new URL(lab.url).host}`;
    const { links } = await get(`${lab.url}/.well-known/webfinger?resource=acct:${handle}`);
    expect(links).toContainEqual({ rel: "self", href: lab.url + ACTOR, type: "application/activity+json" });
    const follow = await neighbour.follow("ann", lab);
    await neighbour.follow("bob", lab);
    await soon(() => neighbour.got("Accept").map(({ object }) => object.id)).toContain(follow.id.href);

    await lab.drafted();
    expect((await get(`${lab.url}${ACTOR}/outbox`)).totalItems).toBe(0);
    await lab.approve("publish");
    await drained(lab);
    const [{ object: note }] = neighbour.got("Create");
    expect(note).toMatchObject({
      url: `${lab.url}/posts/${SLUG}`,
      content: expect.stringContaining("<p>Two milliseconds"),
    });
    expect(neighbour.requests.filter(({ url }) => url === "/inbox")).toHaveLength(1);
    expect((await get(note.id)).content).toBe(note.content);

    const content = "<p>Is it <b>1 &lt; 2</b>?<br>Say.</p><img src=x onerror=alert(1)><p>Thanks</p>";
    const reply = await neighbour.write("ann", lab, { content, replyTarget: new URL(note.id) });
    await neighbour.send("ann", lab, reply);
    await neighbour.write("ann", lab, { content: "About something else" });
    expect(await conversations(lab)).toMatchObject([
      {
        title: "Replies to Two milliseconds, if the cache is warm",
        text: "Is it 1 < 2?\nSay.\n\nThanks",
        role: "stranger",
        data: { from: "stranger", account: `${neighbour.url}/users/ann` },
        taint: { labels: ["untrusted"] },
      },
    ]);
    expect(await get(`${lab.url}${ACTOR}/followers`)).toMatchObject({ totalItems: 2 });
    expect(JSON.stringify(await get(`${lab.url}${ACTOR}/followers`))).not.toContain(neighbour.host);
    expect((await finding(lab, "activitypub")).message).toContain(`@${handle}, followed by 2.`);
  });
});

test("an activity that is unsigned, wrongly signed or another's is refused", async () => {
  const [neighbour, unlisted] = [await startNeighbour(), await startNeighbour()];
  const node = await startProject({ config: allowing(neighbour) });
  const [ann, inbox] = [`${neighbour.url}/users/ann`, `${node.url}${ACTOR}/inbox`];
  const activity = (more) =>
    JSON.stringify({
      ...{ "@context": "https://www.w3.org/ns/activitystreams", id: neighbour.newId(), type: "Follow" },
      ...{ actor: ann, object: node.url + ACTOR, ...more },
    });
  async function deliver(body, { user = "ann", owner = ann, signed = body, to = inbox, spec } = {}) {
    const request = new Request(to, {
      method: "POST",
      body: signed,
      headers: { "content-type": "application/activity+json" },
    });
    const { headers } = user
      ? await signRequest(request, KEYS[user].privateKey, new URL(`${owner}#main-key`), { spec })
      : request;
    return (await fetch(inbox, { method: "POST", body, headers })).status;
  }
  expect(await deliver(activity(), { user: null })).toBe(401);
  expect(await deliver(activity(), { user: "bob" })).toBe(401);
  expect(await deliver(activity(), { user: "bob", owner: `${neighbour.url}/users/bob` })).toBe(401);
  expect(await deliver(activity(), { signed: activity() })).toBe(401);
  expect(await deliver(activity(), { to: `${unlisted.url}${ACTOR}/inbox` })).toBe(401);
  const note = {
    id: neighbour.newId(),
    type: "Note",
    to: node.url + ACTOR,
    content: `${"<b>".repeat(60_000)}Hello`,
    attributedTo: ann,
  };
  for (const wrong of [{ attributedTo: `${neighbour.url}/users/bob` }, { id: unlisted.newId() }])
    expect(await deliver(activity({ type: "Create", object: { ...note, ...wrong } }))).toBe(403);
  for (const junk of ["", "{", "[]", "null", "{}"]) expect(await deliver(junk), junk).toBe(400);
  expect(await deliver(activity({ summary: "x".repeat(300_000) }))).toBe(413);

  // A private address that the operator has not listed is reached neither for a key nor for a context.
  const outsider = `${unlisted.url}/users/ann`;
  expect(await deliver(activity({ actor: outsider }), { owner: outsider })).toBe(401);
  expect(await deliver(activity({ "@context": `${unlisted.url}/context` }))).toBeGreaterThanOrEqual(400);
  expect(unlisted.requests).toEqual([]);
  expect([await followers(node), await conversations(node)]).toEqual([[], []]);

  expect(await deliver(activity(), { spec: "rfc9421" })).toBe(202);
  expect(await deliver(activity({ type: "Create", object: note }))).toBe(202);
  expect([await followers(node), await conversations(node)]).toMatchObject([[ann], [{ text: "Hello" }]]);
  await node.apply(allowing(neighbour, { blocked: ["127.0.0.1"] }));
  expect(await deliver(activity())).toBe(403);
});

test("a follower cannot aim deliveries elsewhere, and a signer whose server is down is told to try again", async () => {
  const other = await serveHttp((_, response) => response.end());
  const neighbour = await startNeighbour({ inbox: other.url });
  const node = await startProject({ config: { activitypub: {}, network: { allow: [neighbour.host, other.host] } } });
  neighbour.intercept = () => [503];
  expect((await refusal(neighbour.follow("ann", node))).statusCode).toBe(503);
  neighbour.intercept = () => undefined;
  expect((await refusal(neighbour.follow("ann", node))).statusCode).toBe(403);
  expect(other.requests).toEqual([]);
});

test("a post stays text, outlasts a 429 and a 503, and the outbox has pages", async () => {
  const { neighbour, node } = await followed();
  const answers = [[429, { "retry-after": "1" }], [503]];
  neighbour.intercept = ({ method }) => method === "POST" && answers.shift();
  await publish(node, "first", { title: '<a class="mention">@all</a>', summary: "1 < 2 & <script>" });
  await drained(node);
  const [{ object }] = neighbour.got("Create");
  expect(object.content).toMatch(
    /^<p>&lt;a class=&quot;mention&quot;&gt;@all&lt;\/a&gt;<\/p><p>1 &lt; 2 &amp; &lt;script&gt;/,
  );
  expect(object.tag).toBeUndefined();

  neighbour.intercept = () => [400];
  await publish(node, "second");
  await drained(node);
  expect((await finding(node, "activitypub")).message).toContain("/inbox failed. It answered 400.");
  neighbour.intercept = () => [410];
  await publish(node, "third");
  await soon(() => followers(node)).toEqual([]);

  for (let n = 0; n < 18; n++) await publish(node, `more-${n}`);
  const first = await get((await get(`${node.url}${ACTOR}/outbox`)).first);
  expect(first.orderedItems).toHaveLength(20);
  expect((await get(first.next)).orderedItems).toMatchObject([{ type: "Create", object: { id: object.id } }]);
});

test("only the follower or the operator ends a follow", async () => {
  const { neighbour, node, follow } = await followed();
  const undo = (user, object = follow) =>
    neighbour.send(user, node, new Undo({ id: neighbour.newId(), actor: neighbour.context.getActorUri(user), object }));
  await undo("bob");
  expect(await followers(node)).toHaveLength(1);
  await undo("ann");
  expect(await followers(node)).toEqual([]);
  const again = await neighbour.follow("ann", node);
  await undo("ann", again.id);
  await neighbour.follow("bob", node);
  await undo("bob", new Follow({ actor: neighbour.context.getActorUri("bob"), object: follow.objectId }));
  expect(await followers(node)).toEqual([]);
  await neighbour.follow("bob", node);
  await node.operator.call("remove_follower", { actor: `${neighbour.url}/users/bob` });
  await soon(() => neighbour.got("Reject")).toHaveLength(1);
  expect(await followers(node)).toEqual([]);
});

test("FederateContext travels by ActivityPub, between peers alone", async () => {
  const config = { activitypub: {}, sources: { kiln: { path: "kiln", readers: ["partner"] } }, roles: { partner: {} } };
  const start = () => startProject({ config, files: { "kiln/log.md": "The last firing was on Tuesday." } });
  const [alpha, beta] = [await start(), await start()];
  await pair(alpha, beta, { aGives: { protocols: ["ActivityPub"] }, bGives: { roles: ["partner"] } });
  const wanted = { targetBrokerDID: "beta", resourceURNs: ["knowledge:kiln"], federationProtocol: "ActivityPub" };
  const [{ action }] = (await alpha.operator.call("federate_context", wanted)).resources;
  expect((await alpha.operator.call(action, { question: "firing" })).result[0].text).toContain("Tuesday");
  const { notifications } = await beta.operator.call("list_notifications");
  expect(notifications).toMatchObject([
    { sender: "peer:alpha", notification: { type: "Announce", object: ["knowledge:kiln"] } },
  ]);

  const neighbour = await startNeighbour();
  await beta.apply({ ...config, ...allowing(neighbour) });
  const [origin, target] = ["origin", "target"].map((field) => new URL(notifications[0].notification[field]));
  const posing = new Announce({ id: neighbour.newId(), actor: neighbour.context.getActorUri("ann"), origin, target });
  expect((await refusal(neighbour.send("ann", beta, posing))).statusCode).toBe(403);
  await beta.apply({ ...config, activitypub: undefined });
  expect((await refusal(alpha.operator.call("federate_context", wanted))).message).toContain("needs ActivityPub on");
});

test("kill -9 loses no follow, note or waiting delivery, and the key stays the same", async () => {
  const neighbour = await startNeighbour();
  const front = await cable(() => node.url);
  const project = makeProject({ config: { ...allowing(neighbour), server: { publicUrl: front.url } } });
  const node = await project.serve();
  neighbour.intercept = ({ method }) => method === "POST" && [503];
  const { publicKey } = await get(front.url + ACTOR);
  await neighbour.follow("ann", front);
  await neighbour.write("ann", front, { content: "Precious", to: new URL(front.url + ACTOR) });
  front.set(false);
  await node.stop("SIGKILL");

  const again = await project.serve();
  node.url = again.url;
  front.set(true);
  // No sooner, or the neighbour could not fetch the key for a post that was under way.
  neighbour.intercept = () => undefined;
  await soon(() => neighbour.got("Accept")).toHaveLength(1);
  expect([await followers(again), await conversations(again)]).toMatchObject([{ length: 1 }, [{ text: "Precious" }]]);
  expect((await get(again.url + ACTOR)).publicKey).toEqual(publicKey);
});

test("without Fedify a node runs, and says what to install only once it is needed", async () => {
  const files = {
    "hide.mjs": 'export const resolve = (name, context, next) => next(name.replace("@fedify/", "@absent/"), context);',
    "register.mjs": 'import { register } from "node:module"; register("./hide.mjs", import.meta.url);',
  };
  const node = await makeProject({ config: {}, files }).serve([], { env: { NODE_OPTIONS: "--import ./register.mjs" } });
  expect([(await get(node.url + ACTOR)).code, await finding(node, "activitypub")]).toEqual(["not_found", undefined]);
  await node.apply({ activitypub: {} });
  expect(await get(node.url + ACTOR)).toMatchObject({
    status: 503,
    detail: expect.stringContaining("npm install @fedify"),
  });
  expect(await finding(node, "activitypub")).toMatchObject({
    status: "error",
    message: expect.stringContaining("npm install"),
  });
});
