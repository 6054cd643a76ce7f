import { expect, test } from "vitest";
import { demoFeature } from "../support/demo-feature.ts";
import { steadyPort } from "../support/http.ts";
import { onBothStores } from "../support/postgres.ts";
import { makeProject, movableClock, refusal, startProject } from "../support/project.ts";

const config = {
  roles: { all: { allow: ["*"] } },
  agents: { coder: { roles: ["all"], budget: { callsPerHour: 9, usd: 1 } } },
};
const linkOf = async (node) => node.as((await node.operator.call("create_console_link")).url.split("=")[1]);
const signIn = (link, headers) => link.http("/console/session", { body: {}, headers });

test("browsers are sent to the console, which loads only its own files and cannot be framed", async () => {
  const { url } = await startProject({ config });
  for (const path of ["/", "/dashboard", "/console/agents"]) {
    const page = await fetch(url + path, { headers: { accept: "text/html" } });
    expect(page.url).toContain("/console");
    expect(page.headers.get("content-security-policy")).toMatch(
      /^default-src 'none'; script-src 'self';.*frame-ancestors 'none'/,
    );
    expect(await page.text()).not.toMatch(/https?:/);
  }
  expect((await fetch(url, { headers: { accept: "application/ld+json" } })).redirected).toBe(false);
  for (const name of ["missing.js", "..%2f..%2fcli.js"])
    expect((await fetch(`${url}/console/assets/${name}`)).status).toBe(404);
});

test("an agent gets neither a link, a session nor the event stream", async () => {
  const node = await startProject({ config });
  const coder = await node.agent("coder");
  expect((await refusal(coder.call("create_console_link"))).code).toBe("unknown_action");
  expect((await signIn(coder)).status).toBe(404);
  expect((await coder.http("/api/events")).status).toBe(404);
  expect((await fetch(`${node.url}/api/events`)).status).toBe(401);
});

test("a session outlasts a prompt restart, but not a time when another program could have held the port", async () => {
  const [project, clock] = [makeProject({ config }), movableClock()];
  const port = await steadyPort();
  let node = await project.start({ now: clock.now, port });
  const survives = async (awayMs, samePort) => {
    const { token } = await (await signIn(await linkOf(node))).json();
    await node.stop(0);
    clock.advance(awayMs);
    node = await project.start({ now: clock.now, port: samePort ? port : 0 });
    return Promise.resolve(node.kernel.identity.authenticate({ token })).then(
      () => true,
      () => false,
    );
  };
  expect([await survives(5000, true), await survives(61_000, true), await survives(0, false)]).toEqual([
    true,
    false,
    false,
  ]);
});

onBothStores("the console", (database) => {
  test("a link works once, for five minutes, for nothing else and from no other site", async () => {
    const clock = movableClock();
    const node = await startProject({ config, env: await database(), now: clock.now });
    const [link, late] = [await linkOf(node), await linkOf(node)];
    expect((await refusal(link.call("list_inbox"))).code).toBe("unauthenticated");
    expect((await signIn(link, { origin: "http://127.0.0.1:1" })).status).toBe(403);
    const replies = await Promise.all([signIn(link), signIn(link), signIn(link)]);
    expect(replies.map(({ status }) => status).sort()).toEqual([200, 401, 401]);
    const session = node.as((await replies.find(({ ok }) => ok).json()).token);
    clock.advance(301_000);
    expect((await signIn(late)).status).toBe(401);
    expect(await session.call("list_inbox")).toEqual([]);

    const stream = (await session.http("/api/events")).body.pipeThrough(new TextDecoderStream());
    await node.operator.call("pause");
    let heard = "";
    // The loop ends because the stream does, with its session.
    for await (const text of stream) {
      heard += text;
      if (text.includes("controls")) clock.advance(7 * 86_400_000);
    }
    expect(heard).toContain("controls");
  });

  test("spend is given by time, and reads by run", async () => {
    const clock = movableClock();
    const node = await startProject({ config, env: await database(), now: clock.now, ...demoFeature() });
    const [one, other] = [await node.agent("coder"), await node.agent("coder")];
    await one.call("read_labelled", { label: "untrusted" });
    clock.advance(1_800_000);
    await Promise.all([other.call("look"), one.call("send")]);
    const [hourly] = await node.operator.call("get_spend", { agent: "coder" });
    expect(hourly).toMatchObject({ used: 3, limit: 9, windowMs: 3_600_000 });
    expect(hourly.slots[0].amount).toBe(1);
    expect(hourly.slots[0].ago).toBeGreaterThan(1_700_000);
    expect(await node.operator.call("get_logged_spend", { agent: "coder" })).toMatchObject([
      { meter: "calls", used: 3, windowMs: 86_400_000, slots: [{ amount: 1 }, { amount: 2 }] },
    ]);
    const ids = (await node.operator.call("list_log", { agent: "coder" })).map(({ id }) => id);
    expect(Object.values(await node.operator.call("list_subjects", { ids }))).toEqual(['{"label":"untrusted"}']);
    expect(await node.operator.call("list_run_reads", { run: one.id })).toMatchObject({
      labels: ["untrusted"],
      reads: [{ action: "read_labelled" }],
    });
  });
});
