import { generateKeyPairSync, sign } from "node:crypto";
import { expect, test } from "vitest";
import { didKeyOf } from "../../src/protocols/did-key.ts";
import { openSocket, PATIENCE } from "../shared-graphs/support.ts";
import { serveHttp } from "../support/http.ts";
import { peersOf } from "../support/peers.ts";
import { onBothStores } from "../support/postgres.ts";
import { movableClock, refusal, startProject } from "../support/project.ts";

async function start(name, more = {}) {
  const config = { name, network: { allow: ["127.0.0.1"] }, roles: { view: { allow: ["list_graphs"] } } };
  const node = await startProject({ config, ...more });
  const http = async (method, path, body) => (await node.operator.http(`/social${path}`, { method, body })).json();
  const states = async () => (await http("GET", "/connections")).connections.map(({ state }) => state);
  return { ...node, did: peersOf(node).did, http, states, call: (...args) => node.operator.call(...args) };
}

const befriend = async (host, guest, terms = {}) =>
  guest.call("use_invite", { code: (await host.call("create_invite", terms)).url });
const callOn = (from, to, action, input = {}) => peersOf(from).call(to.did, action, input);

/** Fifty nodes would be slow to start, so these senders are keys that write what a node would. */
function letterFromNewKey(host, content) {
  const { privateKey } = generateKeyPairSync("ed25519");
  const signed = (prefix, text) => sign(null, Buffer.from(`${prefix}\n${text}`), privateKey).toString("base64url");
  const card = JSON.stringify({ name: "guest", url: host.url, did: didKeyOf(privateKey), to: host.did, documents: {} });
  const letter = JSON.stringify({ to: host.did, at: Date.now(), name: "Guest", content });
  const signature = signed("ambit-social-letter-v1", letter);
  return { card: { card, signature: signed("ambit-peer-card-v1", card) }, letter, signature };
}
const post = (host, envelope) => fetch(`${host.url}/social/inbox`, { method: "POST", body: JSON.stringify(envelope) });

onBothStores("social", (storeEnv) => {
  test("an invite limited to 5 uses admits exactly 5 of 50 concurrent attempts", async () => {
    const host = await start("host", { env: await storeEnv() });
    const { code } = await host.http("POST", "/invites", { maxUses: 5 });
    const { token } = JSON.parse(Buffer.from(code.replace("ambit-invite-", ""), "base64url"));
    const letters = Array.from({ length: 50 }, () => letterFromNewKey(host, { type: "invite", token }));
    const replies = await Promise.all(letters.map(async (letter) => (await post(host, letter)).json()));
    expect(replies.filter(({ result }) => result?.card)).toHaveLength(5);
    expect(replies.filter(({ code }) => code === "bad_invitation")).toHaveLength(45);
    expect((await host.call("list_peers")).peers).toHaveLength(5);
    expect((await host.http("GET", "/invites")).invites).toMatchObject([{ code, useCount: 5 }]);
    const exported = await host.call("export_social");
    expect([exported.connections.length, exported.notifications.length]).toEqual([5, 5]);
    expect(JSON.stringify(exported)).not.toContain(code);
  });

  test("a request waits in the inbox, is pushed live, and grants only what each owner chose", async () => {
    const [ada, ben] = [await start("ada", { env: await storeEnv() }), await start("ben")];
    const ask = () => ben.http("POST", "/connections/request", { toBrokerId: ada.url, requestedPermissions: ["view"] });
    expect((await ask()).code).toBe("invalid_input");
    await ada.http("PUT", "/profile", { acceptsRequests: true });
    const socket = await openSocket(ada, ada.operator.token);
    await socket.ask("subscribe", { channel: "notifications" });
    expect(await ask()).toMatchObject({ state: "requested", fromBrokerId: ben.did, toBrokerId: ada.did });
    const { notification } = (await socket.next(({ type }) => type === "notification")).payload;
    expect(notification).toMatchObject({ type: "connection_request", title: "ben asks to connect", read: false });
    await ada.http("PUT", `/notifications/${notification.id}/read`);
    expect(await ada.http("GET", "/notifications?unreadOnly=true")).toEqual({ notifications: [] });

    await ada.project.cli(["deny", (await ada.call("list_inbox"))[0].id]);
    await expect.poll(ben.states, PATIENCE).toEqual(["rejected"]);
    await ask();
    await ada.project.cli(["approve", (await ada.call("list_inbox"))[0].id]);
    await expect.poll(ben.states, PATIENCE).toEqual(["accepted"]);
    expect((await refusal(callOn(ben, ada, "list_graphs"))).details.peerCode).toBe("unknown_action");
    await ada.call("update_connection", { id: ben.did, grantedPermissions: ["view"] });
    expect(await callOn(ben, ada, "list_graphs")).toEqual({ contexts: [] });
    expect((await refusal(callOn(ada, ben, "list_graphs"))).details.peerCode).toBe("unknown_action");

    await ben.http("DELETE", `/connections/${ada.did}`);
    await expect.poll(ada.states, PATIENCE).toEqual(["removed"]);
    expect((await ada.call("list_peers")).peers).toEqual([]);
  });
});

test("a block cuts off at once, and holds against requests and invites", async () => {
  const [ada, ben] = [await start("ada"), await start("ben")];
  await ada.call("set_profile", { visibility: "public" });
  await ben.project.cli(["social", "connect", ada.url]);
  const accepted = await ada.project.cli(["social", "accept", ben.did, "--role", "view", "--json"]);
  expect(accepted.json().grantedPermissions).toEqual(["view"]);
  expect(await ada.call("list_inbox")).toEqual([]);
  await expect.poll(ben.states, PATIENCE).toEqual(["accepted"]);
  await ada.http("POST", `/connections/${ben.did}/block`);
  expect((await refusal(callOn(ben, ada, "list_graphs"))).details.peerCode).toBe("unauthenticated");
  await ben.call("remove_connection", { id: ada.did });
  expect((await refusal(befriend(ada, ben))).details.peerCode).toBe("bad_invitation");
  expect((await ben.call("request_connection", { toBrokerId: ada.url })).state).toBe("requested");
  expect([await ada.call("list_inbox"), await ada.states()]).toEqual([[], ["blocked"]]);
});

test("an invite expires, can be withdrawn, and works as it arrives by mail", async () => {
  const clock = movableClock();
  const [ada, ben] = [await start("ada", clock), await start("ben")];
  const [old, withdrawn] = [await ada.call("create_invite", { expiresInHours: 0.01 }), await ada.call("create_invite")];
  clock.advance(60_000);
  await ada.call("withdraw_invite", { id: withdrawn.id });
  for (const { code } of [old, withdrawn])
    expect((await ben.http("POST", `/invites/${code}/use`)).peerCode).toBe("bad_invitation");
  expect(await ben.states()).toEqual([]);
  const link = (await ada.project.cli(["social", "invite"])).stdout;
  const used = await ben.project.cli(["social", "connect", ` <${link.slice(0, 70)}\r\n${link.slice(70)}>`]);
  expect(used.stdout).toContain("with ada is accepted");
});

test("a profile is seen by those whom its visibility names", async () => {
  const [ada, friend, close] = [await start("ada"), await start("friend"), await start("close")];
  for (const guest of [friend, close]) await befriend(ada, guest);
  await ada.call("update_connection", { id: close.did, close: true });
  const finds = async (node) =>
    (await node.call("discover_people", { method: "search", query: "BEES" })).results.length;
  const seenBy = async (visibility) => {
    await ada.call("set_profile", { bio: "Keeps bees", visibility });
    const card = await (await fetch(`${ada.url}/social/card`)).text();
    return [Number(card.includes("bees")), await finds(friend), await finds(close)].join("");
  };
  const seen = [];
  for (const visibility of ["public", "connections", "close", "private"]) seen.push(await seenBy(visibility));
  expect(seen).toEqual(["111", "011", "001", "000"]);
});

test("a node is found by did:web, by its own WebID, and by one kept elsewhere", async () => {
  const [ada, ben] = [await start("ada"), await start("ben")];
  const { webId } = await ada.call("set_profile", { displayName: 'Ada "A" <b>', visibility: "public" });
  const pod = await serveHttp((_, response) =>
    response.end(`<#me> <http://xmlns.com/foaf/0.1/account> <${ada.url}/social/card>.`),
  );
  const did = `did:web:${encodeURIComponent(new URL(ada.url).host)}`;
  for (const [method, query] of [
    ["did", did],
    ["webid", webId],
    ["webid", `${pod.url}/profile#me`],
  ]) {
    const { results } = await ben.http("GET", `/discovery?${new URLSearchParams({ method, query })}`);
    expect(results).toMatchObject([{ brokerId: ada.did, endpoint: ada.url, displayName: 'Ada "A" <b>' }]);
  }
  expect((await ben.call("request_connection", { toBrokerId: webId })).state).toBe("requested");
});

test("a group's roles bind members who act from their own nodes", async () => {
  const [host, mod, guest] = [await start("host"), await start("mod"), await start("guest")];
  for (const node of [mod, guest]) await befriend(host, node);
  const { id: groupId } = await host.http("POST", "/groups", { name: "Beekeepers" });
  const groupsOf = async (node) => (await node.call("list_groups", { host: host.did })).groups;
  const set = (by, who, role) => by.call("set_group_member", { host: host.did, groupId, brokerId: who.did, role });
  const code = async (call) => (await refusal(call)).details.peerCode;
  expect([await groupsOf(guest), await code(set(guest, guest, "member"))]).toEqual([[], "not_found"]);
  await host.http("POST", `/groups/${groupId}/members`, { brokerId: mod.did, role: "moderator" });
  await set(mod, guest, "guest");
  expect(await groupsOf(guest)).toMatchObject([{ role: "guest", memberCount: 3, members: [] }]);
  const titles = async () => (await guest.http("GET", "/notifications")).notifications.map(({ title }) => title);
  await expect.poll(titles, PATIENCE).toContain("You are now guest in Beekeepers");
  for (const change of [
    [mod, guest, "moderator"],
    [mod, host, "none"],
    [guest, mod, "none"],
    [guest, guest, "member"],
  ])
    expect(await code(set(...change))).toBe("forbidden");
  await set(guest, guest, "none");
  await host.call("block_connection", { id: mod.did });
  expect((await host.http("GET", "/groups")).groups).toMatchObject([{ memberCount: 1 }]);
});

test("invalid records are refused by field, and an altered letter changes nothing", async () => {
  const ada = await start("ada");
  const field = async (...request) => (await ada.http(...request)).errors[0].path;
  expect(await field("PUT", "/profile", { visibility: "friends" })).toBe("visibility");
  expect(await field("PUT", "/profile", { avatar: "javascript:alert(1)" })).toBe("avatar");
  expect(await field("POST", "/invites", { maxUses: 0 })).toBe("maxUses");
  expect(await field("POST", "/groups", {})).toBe("name");
  expect((await ada.http("POST", "/invites", { grantedPermissions: ["veiw"] })).detail).toContain("view");
  const envelope = letterFromNewKey(ada, { type: "request", requestedPermissions: [] });
  expect((await post(ada, envelope)).status).toBe(403);
  await ada.call("set_profile", { acceptsRequests: true });
  const altered = await post(ada, { ...envelope, letter: envelope.letter.replace("Guest", "Other") });
  expect([(await altered.json()).code, await ada.states()]).toEqual(["bad_letter", []]);
});

test("strangers who read the card cannot fill the log", async () => {
  const node = await startProject({ config: {} });
  const read = { as: { credential: "anonymous" }, action: "show_profile", input: {}, via: "http" };
  await Promise.all(Array.from({ length: 700 }, () => node.kernel.gate.call(read)));
  expect((await fetch(`${node.url}/social/card`)).status).toBe(429);
  expect(await node.log({ action: "show_profile", outcome: "failed" })).toHaveLength(600);
});
