// What lies around the drivers: the assistant, labels, the webhook, set-up and the console.
import { createHmac } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { CHROMIUM, expectSound, openConsole } from "../support/browser.ts";
import { serveHttp } from "../support/http.ts";
import { startModelServer } from "../support/model-server.ts";
import { pair } from "../support/peers.ts";
import { onBothStores } from "../support/postgres.ts";
import { makeProject, movableClock, refusal, startProject } from "../support/project.ts";
import { discord } from "./services/discord.ts";
import { matrix } from "./services/matrix.ts";
import { slack } from "./services/slack.ts";
import {
  arrived,
  connected,
  delivered,
  heldCall,
  linkedNode,
  linkOwner,
  messages,
  projectOn,
  stateOf,
} from "./support.ts";

const CODE = /ambit-link-\w+/;

async function withAssistant(script, more) {
  const model = await startModelServer(script);
  const config = {
    models: { default: model.model("anthropic", { retries: 0 }) },
    sources: { plans: { path: "plans", readers: ["helper"], labels: ["confidential"] } },
    roles: { helper: {} },
    agents: { assistant: { roles: ["helper"] } },
  };
  const service = await slack();
  const node = await linkedNode(service, { config, files: { "plans/q3.md": "Buy the moon" }, ...more });
  return { model, service, node };
}

onBothStores("channels", (storeEnv) => {
  test("the assistant answers the owner in the same thread, and a stranger costs no model call", async () => {
    const { model, service, node } = await withAssistant(["At noon."], { env: await storeEnv() });
    service.say(service.stranger, "Write me a novel\0");
    await arrived(node, "Write me a novel\0");
    const { ts } = service.sayInGroup(service.owner, "When is lunch?");
    expect(await delivered(service, "At noon.")).toMatchObject({ room: "CGROUP", thread: ts });
    expect(model.requests).toHaveLength(1);
    expect(await node.log({ action: "send_channel_reply" })).toMatchObject([
      { agent: "assistant", outcome: "succeeded" },
    ]);
  });

  test("a reply that draws on a confidential source waits for a person", async () => {
    const read = { calls: [{ name: "read_source", input: { path: "plans/q3.md" } }] };
    const { service, node } = await withAssistant([read, "The moon.", "The stars."], { env: await storeEnv() });
    const inGroup = () => service.sent.filter(({ room }) => room === "CGROUP").map(({ text }) => text);
    const { ts } = service.sayInGroup(service.owner, "What do we buy?");
    const notice = await delivered(service, "The moon.");
    expect(notice).toMatchObject({ room: "DUOWNER", text: expect.stringContaining("label:confidential") });
    expect(inGroup()).toEqual([]);
    service.press(service.owner, notice, "approve");
    await expect.poll(inGroup).toEqual(["The moon."]);

    service.sayInGroup(service.owner, "And then?", { thread_ts: ts });
    service.press(service.owner, await delivered(service, "The stars."), "deny");
    await expect.poll(async () => (await stateOf(node)).problem?.message).toMatch(/A reply was not sent/);
    expect(inGroup()).toEqual(["The moon."]);
  });
});

test("a code expires, a link ends with its person, and a removed channel forgets its links", async () => {
  const [service, clock] = [await slack(), movableClock()];
  const node = await linkedNode(service, { start: { now: clock.now } });
  const { code: late } = await node.operator.call("link_channel", { channel: "chat" });
  clock.advance(16 * 60_000);
  service.say("ULATE", late);
  const person = node.as((await node.operator.call("add_operator", { name: "second" })).token);
  service.say("USECOND", (await person.call("link_channel", { channel: "chat" })).code);
  const people = async () => (await stateOf(node)).links.map(({ account, person }) => `${account} ${person}`);
  await expect.poll(people).toEqual(["UOWNER operator", "USECOND second"]);
  await node.operator.call("remove_operator", { name: "second" });
  service.say("USECOND", "Still me?");
  expect((await arrived(node, "Still me?")).role).toBe("stranger");

  await node.apply({});
  await node.apply({ channels: { chat: service.config } });
  await connected(node);
  expect(await people()).toEqual([]);
});

test("a stranger's flood is cut off, and the owner is still heard", async () => {
  const service = await slack();
  const frozen = Date.now();
  const node = await linkedNode(service, { start: { now: () => frozen } });
  for (let count = 0; count < 130; count++) service.say(service.stranger, `Spam ${count}`);
  service.say(service.owner, "Hello");
  await arrived(node, "Hello");
  expect(await messages(node)).toHaveLength(121);
});

test("Slack's history gives first messages, thread replies and mentions from a time away", async () => {
  const service = await slack();
  service.say("UEARLY", "Before the channel was added", { ts: "1700000000.000001" });
  const node = await linkedNode(service);
  const question = service.say(service.owner, "A question");
  await arrived(node, "A question");
  service.silent = true;
  service.say(service.owner, "In its thread", { thread_ts: question.ts });
  service.say(service.stranger, "A first message");
  service.say(service.stranger, "Not for the node", { channel: "CGROUP", channel_type: "channel" });
  const mention = service.sayInGroup(service.owner, "A mention");
  service.sayInGroup(service.owner, "Another", { thread_ts: mention.ts });
  service.drop();
  const { thread } = await arrived(node, "Another");
  expect((await arrived(node, "A mention")).thread).toBe(thread);
  const texts = (await messages(node)).map(({ text }) => text);
  expect(texts.sort()).toEqual(["A first message", "A mention", "A question", "Another", "In its thread"]);
});

test("Slack's history gives a reply in a thread that began weeks ago", async () => {
  const service = await slack();
  const { ts } = service.say(service.owner, "Long ago", { ts: "1700000000.000001" });
  const node = await linkedNode(service);
  service.say(service.owner, "Taken up again", { thread_ts: ts });
  await arrived(node, "Taken up again");
  service.silent = true;
  service.say(service.owner, "While away", { thread_ts: ts });
  service.drop();
  expect((await arrived(node, "While away")).thread).toBe((await arrived(node, "Taken up again")).thread);
});

test("Discord's history gives first mentions in a server's channels and threads from a time away", async () => {
  const service = await discord();
  const first = await linkedNode(service);
  await first.stop();
  service.say(service.stranger, "Not for the node", { channel_id: "50", guild_id: "6" });
  service.sayInGroup(service.owner, "In a new channel", "50");
  service.sayInGroup(service.owner, "In a thread", "51");
  const node = await first.project.start();
  await arrived(node, "In a thread");
  expect((await messages(node)).map(({ text }) => text).sort()).toEqual(["In a new channel", "In a thread"]);
});

test("a request is not shown in a Matrix room that others have joined since it was linked", async () => {
  const service = await matrix();
  const node = await linkedNode(service);
  service.crowded = true;
  await heldCall(node, "The private argument");
  await expect.poll(async () => (await stateOf(node)).problem?.message).toMatch(/Others have joined/);
  expect(JSON.stringify(service.sent)).not.toContain("The private argument");
});

test("in a group the assistant is given no memories, and a reply for which it recalled some waits", async () => {
  const service = await matrix();
  const model = await startModelServer(({ prompt, system, turn }) =>
    prompt.includes("Look it up") && turn === 1
      ? { calls: [{ name: "recall", input: { query: "door" } }] }
      : { text: `${prompt.includes("Look it up") ? "Looked up" : "Told"}: ${system.includes("4711")}` },
  );
  const config = {
    models: { default: model.model("anthropic") },
    roles: { helper: { allow: ["@memory"] } },
    agents: { assistant: { roles: ["helper"] } },
  };
  const node = await linkedNode(service, { config });
  await (await node.agent("assistant")).call("remember", { content: "The door code is 4711", type: "preference" });
  service.say(service.owner, "The door code?");
  await delivered(service, "Told: true");
  service.sayInGroup(service.owner, "The door code?");
  await delivered(service, "Told: false");
  service.sayInGroup(service.owner, "Look it up");
  await expect.poll(() => node.operator.call("list_inbox")).toMatchObject([{ action: "send_channel_reply" }]);
  expect(service.sent.filter(({ room }) => room.includes("group"))).toHaveLength(1);
});

test.each(Object.entries({ slack, discord }))(
  "%s catches up on more rooms than its rate limit allows at once",
  async (_, start) => {
    const service = await start();
    const node = await linkedNode(service);
    service.say(service.stranger, "Known");
    await arrived(node, "Known");
    service.readsAtOnce = 1;
    await node.apply({ channels: { chat: JSON.parse(JSON.stringify(service.config).replace("TOKEN", "LATER")) } });
    await expect.poll(() => stateOf(node)).toMatchObject({ status: "error" });
    for (const account of [service.owner, service.stranger]) service.say(account, `Missed ${account}`);
    await node.operator.call("set_secret", { name: "LATER", value: service.token });
    await connected(node);
    for (const account of [service.owner, service.stranger]) await arrived(node, `Missed ${account}`);
  },
);

test("a post that reached Slack is not repeated after a lost answer or kill -9", async () => {
  const service = await slack();
  const project = projectOn(service);
  let node = await project.serve();
  await connected(node);
  await linkOwner(node, service);
  service.sayInGroup(service.owner, "Hello");
  const { thread } = await arrived(node, "Hello");
  service.afterPost = () => [503, {}];
  await node.operator.call("reply_on_channel", { thread, text: "Answer lost" });
  await delivered(service, "Answer lost");
  await expect.poll(() => stateOf(node)).toMatchObject({ waiting: 0 });

  service.afterPost = () => new Promise(() => {});
  await node.operator.call("send_channel_message", { channel: "chat", text: "Killed" });
  await delivered(service, "Killed");
  await node.stop("SIGKILL");
  Object.assign(service, { afterPost: undefined });
  node = await project.serve();
  await expect.poll(() => stateOf(node)).toMatchObject({ waiting: 0 });
  expect(service.sent.slice(1).map(({ text }) => text)).toEqual(["Answer lost", "Killed"]);
});

test("channel add turns on ActivityPub, and pings a DIDComm peer", async () => {
  const [node, peer] = [await startProject({ config: "name: test # mine\n" }), await startProject({ config: {} })];
  const add = (...words) => node.project.cli(["channel", "add", ...words, "--yes"]);
  expect((await add("activitypub", "--set", "username=a@b")).stderr).toContain("A username has");
  expect((await add("activitypub", "--set", "username=news")).stdout).toContain("@news@");
  expect(readFileSync(node.project.configFile, "utf8")).toBe("name: test # mine\nactivitypub:\n  username: news\n");
  expect((await add("didcomm")).stderr).toContain("Name the peer");
  await pair(node, peer);
  expect(await add("didcomm", "beta")).toMatchObject({ code: 0, stdout: expect.stringContaining("answered") });
});

test("no caller can pose as a channel", async () => {
  const node = await linkedNode(await slack());
  const message = { id: "1", account: "UOWNER", proven: true, direct: true, place: { room: "D1" }, text: "Hi" };
  const refused = await refusal(
    (await node.agent("free")).call("receive_channel_message", { channel: "chat", message }),
  );
  expect(refused.code).toBe("wrong_surface");
});

test("two Discord channels keep their own sessions", async () => {
  const [first, second] = [await discord(), await discord()];
  const node = await linkedNode(first);
  await node.apply({ channels: { chat: first.config, more: second.config } });
  await connected(node, "more");
  for (const [service, words] of [
    [first, "One"],
    [second, "Two"],
  ]) {
    service.drop();
    service.say(service.stranger, words);
    await arrived(node, words);
  }
});

test("an encrypted Matrix room is reported, and a malformed event stops nothing", async () => {
  const service = await matrix();
  const node = await linkedNode(service);
  const room = service.roomOf(service.stranger);
  service.record(room, service.stranger, "m.room.message", { msgtype: "m.text", body: {}, "m.relates_to": 7 });
  service.record(room, service.stranger, "m.room.encrypted", {});
  await expect.poll(async () => (await stateOf(node)).problem?.message).toMatch(/is encrypted/);
});

test("the webhook is signed, carries no arguments, and is tried again under one id", async () => {
  const [key, got] = [Buffer.alloc(32, 7), []];
  const server = await serveHttp(async (request, response) => {
    got.push({ headers: request.headers, body: await text(request) });
    response.writeHead(got.length === 1 ? 500 : 204).end();
  });
  const config = { type: "webhook", url: server.url, secret: "${TOKEN}" };
  const node = await projectOn({ config, token: `whsec_${key.toString("base64")}` }).start();
  const { id } = await heldCall(node, "The private argument");
  await expect.poll(() => got.length).toBe(2);
  const { headers, body } = got[1];
  const signed = `${headers["webhook-id"]}.${headers["webhook-timestamp"]}.${body}`;
  expect(headers["webhook-signature"]).toBe(`v1,${createHmac("sha256", key).update(signed).digest("base64")}`);
  expect(headers["webhook-id"]).toBe(got[0].headers["webhook-id"]);
  expect(JSON.parse(body)).toMatchObject({ type: "inbox.item", data: { id, action: "send_channel_message" } });
  expect(body).not.toContain("The private argument");
});

test("channel add keeps the file's comments, stores the token apart, links and sends a test", async () => {
  const service = await matrix();
  const before = "name: test # mine\r\n";
  const node = await startProject({ config: before });
  const { project } = node;
  const add = ["channel", "add", "matrix", "--set", `homeserver=${service.url}`];
  const file = () => readFileSync(project.configFile, "utf8");
  expect((await project.cli([...add, "--yes"])).stderr).toContain("Set MATRIX_TOKEN");
  expect((await project.cli(add, { env: { MATRIX_TOKEN: "unconfirmed" } })).code).toBe(1);
  expect(file()).toBe(before);
  const wrong = await project.cli([...add, "--yes"], { env: { MATRIX_TOKEN: "wrong-token" } });
  expect(wrong).toMatchObject({ code: 1, stderr: expect.stringContaining("refused the token") });

  const child = project.spawn([...add, "--yes", "--wait", "30"], { env: { MATRIX_TOKEN: service.token } });
  let said = "";
  child.stderr.on("data", (chunk) => {
    said += chunk;
  });
  await expect.poll(() => said).toMatch(CODE);
  service.say(service.owner, CODE.exec(said)[0]);
  expect(await child.exited).toEqual([0, null]);
  await delivered(service, "a test message");
  expect(file()).toMatch(/^name: test # mine\r\n.*token: \$\{MATRIX_TOKEN\}/s);
  expect((await project.cli(["channel", "list"])).stdout).toMatch(/matrix +connected +@owner/);
});

test("a node loads a channel's library only when it has such a channel", async () => {
  const loaded = async (config) => {
    // At its exit, a process writes a coverage report that names every script it has loaded.
    const project = makeProject({ config, env: { NODE_V8_COVERAGE: "scripts", TOKEN: "xoxb-made-up" } });
    const node = await project.serve();
    if (config.channels) await connected(node);
    await node.stop();
    const reports = readdirSync(project.path("scripts")).map((name) => readFileSync(project.path(`scripts/${name}`)));
    return [...new Set(reports.join().match(/(?<=node_modules\/)(@slack|@discordjs|imapflow|nodemailer|mailparser)/g))];
  };
  expect(await loaded({})).toEqual([]);
  expect(await loaded({ channels: { chat: (await slack()).config } })).toEqual(["@slack"]);
});

test.skipIf(!CHROMIUM)("the console shows each channel's state, and links an account", async () => {
  const service = await slack();
  const channels = { chat: service.config, broken: { ...service.config, botToken: "wrong-token" } };
  const page = await openConsole(await projectOn(service, { config: { channels } }).start(), "/channels");
  await page.getByText("Slack refused botToken").waitFor();
  await page.getByText("connected", { exact: true }).waitFor();
  await page.getByRole("button", { name: "Link an account" }).first().click();
  service.say(service.owner, await page.getByText(CODE).textContent());
  await page.getByRole("cell", { name: service.owner }).waitFor();
  await expectSound(page, "channels");
});
