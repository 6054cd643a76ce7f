import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { expect, test } from "vitest";
import { onBothStores } from "../support/postgres.ts";
import { makeProject, refusal, startProject } from "../support/project.ts";
import { protectedServer, visit } from "./provider.ts";

const configFor = (tracker) => ({
  mcpServers: { tracker },
  roles: { staff: { allow: ["tracker__*"] } },
  agents: { coder: { roles: ["staff"] } },
});
const stateOf = async (node) => (await node.operator.call("list_servers"))[0]?.state;

async function logIn(node) {
  const page = await visit((await node.operator.call("login_server", { server: "tracker" })).url);
  expect(await page.text()).toContain("logged in");
  await expect.poll(() => stateOf(node)).toBe("ready");
  return page;
}

async function loginCommand(project) {
  const command = project.spawn(["login", "tracker"]);
  const [line] = await once(createInterface(command.stderr), "line");
  await visit(line.replace("Log in at: ", ""));
  return (await command.exited)[0];
}

test("ambit login completes the flow, and its tokens stay secret and survive a restart", async () => {
  const tracker = await protectedServer();
  const project = makeProject({ config: configFor({ url: tracker.url }) });
  const first = await project.start();
  expect((await first.operator.call("list_servers"))[0].problem).toContain("ambit login tracker");
  tracker.refuse = true;
  expect(await loginCommand(project)).toBe(1);
  tracker.refuse = false;
  expect(await loginCommand(project)).toBe(0);
  await expect.poll(() => stateOf(first)).toBe("ready");
  await first.stop(0);

  const node = await project.start();
  const coder = await node.agent("coder");
  const { traceId } = await coder.request("tracker__token");
  expect((await node.operator.call("get_trace", { id: traceId })).result.content[0].text).toBe("[redacted]");
  const files = readdirSync(project.home, { recursive: true, withFileTypes: true }).filter((each) => each.isFile());
  for (const { parentPath, name } of files)
    expect(readFileSync(`${parentPath}/${name}`).includes([...tracker.seen][0])).toBe(false);

  const elsewhere = await protectedServer();
  await node.apply(configFor({ url: elsewhere.url }));
  expect((await node.operator.call("list_servers"))[0].problem).toContain("needs a key or a login");
  await node.apply(configFor({ url: tracker.url }));
  expect(await stateOf(node)).toBe("ready");
  expect((await project.cli(["logout", "tracker"])).code).toBe(0);
  await expect.poll(() => stateOf(node)).toBe("down");
  expect((await project.cli(["login", "traker"])).stderr).toContain("tracker");
});

test("a client that the operator registered is used, and the callback takes no replay or other issuer", async () => {
  const node = await startProject({ config: {}, env: { SECRET: "made-up-secret" } });
  const client = { client_id: "ambit", client_secret: "made-up-secret", redirect_uris: [`${node.url}/oauth/callback`] };
  const tracker = await protectedServer({ clients: [client] });
  await node.apply(
    configFor({ url: tracker.url, oauth: { clientId: "ambit", clientSecret: "${SECRET}", scopes: "tools" } }),
  );
  const { url } = await node.operator.call("login_server", { server: "tracker" });
  const mixedUp = await fetch(
    `${node.url}/oauth/callback?code=x&iss=https://other.example&state=${new URL(url).searchParams.get("state")}`,
  );
  expect([mixedUp.status, await mixedUp.text()]).toEqual([400, expect.stringMatching(/issuer/i)]);
  expect((await fetch((await logIn(node)).url)).status).toBe(400);
  tracker.named = (await protectedServer()).issuer;
  expect((await refusal(node.operator.call("login_server", { server: "tracker" }))).message).toContain(
    "another provider",
  );
});

onBothStores("an upstream login", (database) => {
  test("is refreshed once however many calls race, outlasts an outage, and shows in the inbox when it has expired", async () => {
    const [tracker, env] = [await protectedServer(), await database()];
    const project = makeProject({ config: configFor({ url: tracker.url }), env });
    const node = await project.start();
    await logIn(node);
    const nodes = env.AMBIT_DATABASE_URL ? [node, await project.start()] : [node];
    const coders = await Promise.all(nodes.map((each) => each.agent("coder")));
    const race = () =>
      Promise.all(Array.from({ length: 20 }, (_, n) => coders[n % coders.length].call("tracker__token")));
    const { sessions } = tracker;
    tracker.expireTokens();
    await race();
    expect([tracker.refreshes, tracker.sessions]).toEqual([1, sessions]);

    tracker.expireTokens();
    tracker.down = true;
    expect((await refusal(coders[0].call("tracker__token"))).code).toBe("upstream_unavailable");
    expect(await node.operator.call("list_inbox")).toEqual([]);
    tracker.down = false;
    await race();
    expect(tracker.refreshes).toBe(2);

    tracker.expireTokens();
    await tracker.grant.destroy();
    expect((await refusal(coders[0].call("tracker__token"))).message).toContain("ambit login tracker");
    expect(await node.operator.call("list_inbox")).toMatchObject([
      { kind: "server-login", input: { server: "tracker" } },
    ]);
    expect((await node.operator.call("list_servers"))[0].tools).toHaveLength(1);
    await logIn(node);
    expect(await node.operator.call("list_inbox")).toEqual([]);
    await coders[0].call("tracker__token");
  });
});
