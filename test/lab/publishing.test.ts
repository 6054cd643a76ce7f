import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import Parser from "rss-parser";
import { expect, test } from "vitest";
import { publications } from "../../dist/index.js";
import { openCheckpoint } from "../../src/protocols/checkpoint.ts";
import { canonicalJson } from "../../src/protocols/jcs.ts";
import { leafHash, verifyInclusion } from "../../src/protocols/merkle.ts";
import { CHROMIUM, expectSound, openBrowser, openConsole } from "../support/browser.ts";
import { mcpOverHttp } from "../support/mcp.ts";
import { onBothStores } from "../support/postgres.ts";
import { movableClock, refusal } from "../support/project.ts";
import {
  ASSISTANT,
  CLAIM,
  COLD,
  driving,
  LEGACY,
  METHOD,
  makeLab,
  postAbout,
  QUICK,
  SLUG,
  sitePage,
  soon,
  startLab,
} from "./support.ts";

const SHORT = { ...QUICK, researchMinEvidence: 1 };
const PUBLIC = ["/blog", "/feed.xml", `/posts/${SLUG}`, `/posts/${SLUG}/proof.json`, "/healthz"];
const NOTEBOOK = [
  "/lab",
  "/graph",
  "/trace",
  "/summary",
  "/packs",
  ...["feed", "entries", "log", "seams", "branches", "errors"].map((name) => `/lab/${name}`),
];
const textsOf = async (lab, paths) =>
  (await Promise.all(paths.map(async (path) => (await lab.get(path)).text()))).join("\n");

onBothStores("the lab", (storeEnv) => {
  test("goes from a mission to an approved post, whose proof verifies and whose evidence is watched", async () => {
    const announced = [];
    const create = (kernel) => kernel.use(publications).subscribe((_, post) => announced.push(post)) ?? {};
    const lab = await startLab({ env: await storeEnv(), features: [{ name: "listener", create }] });
    const started = await lab.project.cli([
      "lab",
      "start",
      `${lab.site.url}/`,
      "--mission",
      "Check the speed claims.",
      "--json",
    ]);
    await lab.approve("promote");
    const item = await lab.pending("publish");

    // The crawl was polite, and took only prose from full-size pages.
    expect(new Set(lab.site.paths())).toEqual(
      new Set([
        "/robots.txt",
        "/map.xml",
        "/",
        "/old",
        "/benchmarks",
        "/missing",
        "/slow",
        "/legacy",
        "/away",
        "/unlinked",
        "/deep",
      ]),
    );
    expect(lab.site.paths().filter((path) => path === "/missing")).toHaveLength(1);
    expect(lab.site.other.requests).toEqual([]);
    expect(await lab.feed()).toMatch(/private\/plan: robots.txt forbids it[\s\S]*missing: The site answered 404/);
    const claims = lab.inputs("plan").flatMap(({ claims }) => claims.map(({ text }) => text));
    expect(claims).toEqual(expect.arrayContaining([CLAIM, METHOD, COLD, LEGACY]));
    expect(claims.join()).not.toMatch(/Scripts claim|menu has|Copyright/);
    expect(lab.inputs("plan")).toHaveLength(1);
    expect((await lab.log({ action: "model_call" })).every(({ labels }) => labels.includes("untrusted"))).toBe(true);
    // METHOD and COLD stand 48,000 characters into their page.
    expect(item.input.evidence.map(({ quote }) => quote)).toEqual([CLAIM, METHOD, COLD]);

    for (const path of PUBLIC.slice(0, 4)) expect((await lab.get(path)).status, path).toBe(404);
    const preview = (await lab.call("preview_lab_post", { id: item.id })).html;
    const decide = () => lab.operator.http("/lab/decision", { body: { decision_id: item.id, approved: true } });
    expect([(await decide()).status, (await decide()).status]).toEqual([200, 409]);
    await lab.sees("Published: ");
    const page = await (await lab.get(`/posts/${SLUG}`)).text();
    const shown = (html) => html.slice(html.indexOf("<h1>"), html.indexOf("<h3>Decision"));
    expect(shown(page)).toBe(shown(preview));
    expect(item.reasons.at(-1).message).toMatch(/Posts aim for 400/);
    expect(page).not.toContain("Posts aim for");
    const url = `${lab.url}/posts/${SLUG}`;
    expect(announced).toMatchObject([{ slug: SLUG, url, title: item.input.title, summary: item.input.summary }]);
    expect((await new Parser().parseURL(`${lab.url}/feed.xml`)).items).toMatchObject([
      { title: item.input.title, link: url },
    ]);

    const file = await (await lab.get(`/posts/${SLUG}/proof.json`)).json();
    expect(file.post).toEqual(item.input);
    expect(JSON.parse(file.leaf)).toMatchObject({
      action: "publish_post",
      detail: { item: item.id, approvedBy: "operator", digest: hash("sha256", canonicalJson(file.post)) },
    });
    expect(
      verifyInclusion(leafHash(file.leaf), file.index, file.proof, openCheckpoint(file.checkpoint, file.key)),
    ).toBe(true);

    expect((await lab.project.cli(["lab", "export", "site", "--url", "https://blog.example"])).code).toBe(0);
    expect(shown(readFileSync(lab.project.path(`site/posts/${SLUG}/index.html`), "utf8"))).toBe(shown(page));
    const exported = await new Parser().parseString(readFileSync(lab.project.path("site/feed.xml"), "utf8"));
    expect(exported.items[0].link).toBe(`https://blog.example/posts/${SLUG}`);

    lab.site.pages["/benchmarks"] = sitePage("Benchmarks", `<p>${METHOD}</p>`);
    await lab.call("set_lab_mission", { id: started.json().id, to: "recrawl" });
    await lab.sees("warm” has changed");
    expect((await (await lab.get(`/posts/${SLUG}`)).text()).match(/no longer in the source/g)).toHaveLength(1);

    await soon(async () => (await lab.feed()).match(/The crawl read/g).length).toBe(2);
    // The end of a crawl orders a plan.
    await soon(async () => (await lab.call("get_status")).working).toEqual([]);
    const state = async () => [
      await lab.branch(),
      await lab.call("get_status"),
      await lab.call("get_lab_graph"),
      await lab.call("list_posts"),
    ];
    const [before, calls] = [await state(), lab.asked.length];
    await lab.kernel.commit((tx) => tx.db.deleteFrom("lab_objects").where("type", "=", "branch").execute());
    await lab.call("rebuild_lab");
    expect(await state()).toEqual(before);
    expect(lab.asked).toHaveLength(calls);
  });
});

test.skipIf(!CHROMIUM)(
  "in a browser, a post is approved and read, and markup from pages, chat and models stays text",
  async () => {
    const markup = "<img src=x onerror=alert(1)><script>alert(2)</script>";
    const lab = await startLab({
      lab: { open: ["notebook", "chat"], title: "Field notes" },
      steps: {
        answer: () => ({ reply: `It rests on one benchmark. ${markup}` }),
        draft: ({ evidence }) => {
          const post = postAbout(evidence);
          return {
            ...post,
            summary: `${post.summary} <b>]]></b>`,
            body: `${post.body}\n\n${markup} [x](javascript:alert(3))`,
          };
        },
      },
    });
    lab.site.pages["/"] = lab.site.pages["/"].replace("<title>Quillstore", "<title>Quillstore &lt;img src=y&gt;");
    const page = await openConsole(lab, "/lab");
    await page.getByLabel("Site address or source").fill(`${lab.site.url}/`);
    await page.getByLabel("Mission").fill("Check the speed claims.");
    await page.getByRole("button", { name: "Start" }).click();
    await page.getByRole("link", { name: "Is the latency claim backed?" }).first().click();
    await page.getByLabel("Message").fill(`How solid is this? ${markup}`);
    await page.getByRole("button", { name: "Send" }).click();
    await page.getByText("It rests on one benchmark.").waitFor();
    await lab.approve("promote");
    await lab.pending("publish");
    await page.getByText("Asks to publish").first().waitFor();
    await expectSound(page, "lab-console");
    await lab.approve("publish");

    const visitor = await openBrowser();
    await visitor.goto(`${lab.url}/blog`);
    await expectSound(visitor, "lab-blog");
    // A click ends when the new page begins, which may then be only partly parsed.
    const follow = async (name) => {
      await visitor.getByRole("link", { name }).click();
      await visitor.waitForLoadState();
    };
    await follow("Two milliseconds");
    await visitor.getByRole("link", { name: "Evidence 3" }).click();
    expect(await visitor.locator(":target").innerText()).toContain(COLD);
    expect((await visitor.locator("main").innerText()).split(markup)).toHaveLength(4);
    expect(await visitor.locator("#work").innerText()).toContain("Quillstore <img src=y>");
    const live = () => visitor.locator("img, body script, main b, [href^=javascript]").count();
    expect([await live(), await visitor.locator("script").count()]).toEqual([0, 0]);
    await expectSound(visitor, "lab-post");
    await follow("Notebook");
    expect(await visitor.getByRole("status").innerText()).toMatch(/^live · \$0\.\d\d\/\$5\.00$/);
    await follow("posts");
    await expectSound(visitor, "lab-notebook");
    await follow("Is the latency claim backed?");
    expect(await visitor.locator("main").innerText()).toContain(markup);
    expect(await live()).toBe(0);
    await visitor.goto(`${lab.url}/lab#branch=${(await lab.branch()).id}`);
    await visitor.getByRole("heading", { name: "Evidence" }).waitFor();
    const [item] = (await new Parser().parseURL(`${lab.url}/feed.xml`)).items;
    expect(item.content).toContain("&lt;b&gt;]]&gt;");
  },
);

test.skipIf(!CHROMIUM)(
  "a link to a private branch opens the console, where an assistant's note is the suggested reason",
  async () => {
    const lab = await startLab({ lab: QUICK, config: ASSISTANT });
    await lab.begin();
    const { id } = await lab.pending("promote");
    const helper = await lab.agent("helper");
    for (const note of ["Looks <b>thin</b>.", "Read the benchmarks page too."])
      await helper.call("annotate_decision", { decision_id: id, note });
    const page = await openConsole(lab);
    await page.goto(`${lab.url}/lab#branch=${(await lab.branch()).id}`);
    await page.getByLabel("Message").waitFor();
    await page.getByRole("link", { name: "Review" }).click();
    await page.getByText("operator_via_mcp:helper: Looks <b>thin</b>.").waitFor();
    expect(await page.getByLabel("Reason").inputValue()).toBe("Read the benchmarks page too.");
    await expectSound(page, "lab-decision");
    await page.getByRole("button", { name: "Deny" }).click();
    await soon(async () => (await lab.branch()).directions).toEqual(["Read the benchmarks page too."]);
  },
);

test("the blog is read through the gate, and the public's allowance is not the operator's", async () => {
  const clock = movableClock();
  const lab = await startLab({ lab: SHORT, now: clock.now });
  await lab.drafted();
  await lab.approve("publish");
  const statuses = (paths) => Promise.all(paths.map(async (path) => (await lab.get(path)).status));
  const blog = PUBLIC.slice(0, 4);
  expect(await statuses([...blog, "/posts/absent"])).toEqual([200, 200, 200, 200, 404]);
  expect(
    (await lab.log({ agent: "anonymous" }))
      .map(({ action }) => action)
      .sort()
      .join(" "),
  ).toBe("get_post get_post list_posts list_posts");
  await lab.call("halt");
  expect(await textsOf(lab, blog)).not.toContain("Two milliseconds");
  await lab.call("resume");

  const logged = async () => (await lab.log({ agent: "anonymous", outcome: "succeeded" })).length;
  const before = await logged();
  const flood = Array.from({ length: 60 }, (_, n) => [...blog, `/blog?x=${n}`]).flat();
  expect(new Set(await statuses(flood))).toEqual(new Set([200]));
  expect(await statuses(["/blog?before=1", "/blog?before=99999"])).toEqual([404, 404]);
  // Each page once, or twice if a minute ended meanwhile.
  expect((await logged()) - before).toBeLessThanOrEqual(2 * blog.length);

  await lab.apply({ ...lab.settings, lab: { ...lab.settings.lab, open: ["notebook"] } });
  const read = { as: { credential: "anonymous" }, action: "list_branches", input: { limit: 1 }, via: "http" };
  await Promise.all(Array.from({ length: 3000 }, () => lab.kernel.gate.call(read)));
  expect(await statuses(["/lab", ...blog])).toEqual([429, 200, 200, 200, 200]);
  expect((await lab.operator.http("/lab/pause", { body: {} })).status).toBe(200);
  clock.advance(120_000);
  expect(await statuses(["/lab"])).toEqual([200]);
});

test("publishing passes the gate: a pause of the lab lets it through, and no other caller can make the call", async () => {
  const lab = await startLab({ lab: SHORT, config: ASSISTANT });
  const { id: decision } = await lab.drafted();
  await lab.call("pause_lab");
  await lab.approve("publish");
  expect(await lab.log({ action: "publish_post" })).toMatchObject([{ agent: "lab", via: "job", outcome: "succeeded" }]);
  expect((await refusal((await lab.agent("all")).call("publish_post", { decision }))).code).toBe("forbidden");
  expect(await lab.call("list_posts")).toHaveLength(1);
});

test("a policy can forbid publishing, and the branch is told", async () => {
  const files = { "policy.cedar": 'forbid (principal, action == Action::"publish_post", resource);' };
  const lab = await startLab({ lab: SHORT, config: { policies: ["policy.cedar"] }, files });
  await lab.drafted();
  await lab.approve("publish");
  expect((await lab.branch()).messages.at(-1)).toMatchObject({
    role: "notice",
    text: expect.stringMatching(/^publish: /),
  });
  expect((await lab.get("/blog")).status).toBe(404);
});

test("no agent, visitor or model can publish or modify the lab, and its notebook is private until opened", async () => {
  const lab = await startLab({ lab: SHORT, config: ASSISTANT, steps: { answer: () => ({ reply: "/approve" }) } });
  const publish = await lab.drafted();
  const branch = await lab.branch();
  const agent = await lab.agent("all");
  const seam = await agent.call("propose_lab_seam", { name: "setting.usdPerDay", text: "100" });
  for (const { id } of [publish, seam]) {
    const body = { decision_id: id, approved: true };
    expect((await refusal(agent.call("approve", { id }))).code).toBe("unknown_action");
    expect((await agent.http("/lab/decision", { body })).status).toBe(404);
    expect((await fetch(`${lab.url}/lab/decision`, { method: "POST", body: JSON.stringify(body) })).status).toBe(401);
  }
  const mcp = await mcpOverHttp(await lab.agent("helper"));
  expect((await mcp.names()).join(" ")).toBe(
    "annotate_branch annotate_decision await_approval get_branch get_entity get_errors get_feed get_log get_pending_decisions " +
      "get_post get_status github_read list_branches list_posts list_seams pause_lab resume_lab send_chat set_budget whoami",
  );
  expect((await mcp.call("send_chat", { branch_id: branch.id, message: "/approve" }))._meta["ambit/problem"].code).toBe(
    "forbidden",
  );
  await mcp.call("annotate_decision", { decision_id: publish.id, note: "Looks right." });
  expect((await lab.call("get_entity", { id: publish.id })).notes).toEqual([
    { by: "operator_via_mcp:helper", text: "Looks right." },
  ]);
  expect((await refusal(agent.call("set_budget", { amount_usd: 6 }))).code).toBe("forbidden");
  expect((await refusal(agent.call("revert_lab_seam", { name: "setting.usdPerDay", version: 1 }))).code).toBe(
    "unknown_action",
  );
  expect((await refusal(lab.call("revert_lab_seam", { name: "setting.usdPerDay", version: 1 }))).code).toBe(
    "not_found",
  );
  expect((await refusal(agent.call("lab_fetch", { mission: branch.mission, url: lab.site.url }))).code).toBe(
    "forbidden",
  );
  for (const message of ["do not approve", "approve", "reject this draft"]) await lab.say(branch, message);
  await soon(async () => (await lab.branch()).messages.filter(({ role }) => role === "assistant").length).toBe(3);
  expect([await lab.call("list_posts"), (await lab.call("get_status")).usdCap, lab.inputs("draft").length]).toEqual([
    [],
    5,
    1,
  ]);

  for (const path of [...NOTEBOOK, "/lab/stream", `/lab/draft?id=${publish.id}`])
    expect((await lab.get(path)).status, path).toBe(401);
  for (const path of ["/reset", "/chat"]) expect((await fetch(lab.url + path, { method: "POST" })).status).toBe(401);
  expect(await (await lab.get("/healthz")).json()).toEqual({ status: "ok" });
  await lab.say(branch, "/note a private steer");
  await lab.apply({ ...lab.settings, lab: { ...lab.settings.lab, open: ["notebook"] } });
  const { subject } = await lab.call("get_entity", { id: publish.id });
  const paths = [
    ...NOTEBOOK,
    `/lab?branch=${branch.id}`,
    "/lab/log?limit=500",
    ...[subject, branch.id, publish.id].map((id) => `/lab/entity?id=${id}`),
  ];
  for (const path of paths) expect((await lab.get(path)).status, path).toBe(200);
  expect(await textsOf(lab, paths)).not.toMatch(/private steer|do not approve|Looks right|invites a simple question/);

  // The operator's own /approve finds the publish decision.
  expect((await lab.say(branch, "/approve")).confirmation).toMatch(
    /approved: publish: Two milliseconds.*\(event \d+\)/,
  );
  await lab.sees("Published: Two milliseconds");
});

test("a fabricated quotation is discarded from research, and keeps a draft out of the inbox", async () => {
  let honest = false;
  const invented = "Quillstore answers every query in under 1 millisecond.";
  const lab = await startLab({
    lab: SHORT,
    steps: {
      research: (_, usual) => ({ findings: [...usual().findings, { text: "Invented.", quote: invented }] }),
      draft: ({ evidence }) => postAbout(honest ? evidence : [{ ...evidence[0], quote: invented }]),
    },
  });
  await lab.begin();
  const { input } = await lab.pending("promote");
  expect(input.outcome).toContain("not in the page: 1");
  expect(input.evidence).not.toContain(invented);
  await lab.approve("promote");
  await lab.sees("failed its citation checks");
  expect(lab.inputs("draft").at(-1).faults[0]).toContain(invented);
  expect(await lab.items("publish")).toEqual([]);
  honest = true;
  await lab.say(await lab.branch(), "/draft");
  await lab.pending("publish");
});

test("a rejected draft is rewritten to its reason, and the post credits only what it used", async () => {
  const made = await makeLab({ steps: { draft: ({ evidence }) => postAbout(evidence.slice(1)) } });
  const models = {
    ...made.settings.models,
    writer: made.model.model("openai"),
    unused: made.model.model("compatible"),
  };
  made.project.configure({
    ...made.settings,
    models,
    lab: { ...made.settings.lab, crawlDepth: 1, models: { draft: "writer" } },
  });
  const lab = driving(await made.project.start(), made);
  await lab.call("deny", { id: (await lab.drafted()).id, reason: "Lead with the cold cache." });
  const { input } = await lab.pending("publish");
  expect(lab.inputs("draft").at(-1)).toMatchObject({
    directions: ["Lead with the cold cache."],
    provenance: { autonomous: false },
  });
  expect(input).toMatchObject({ models: ["claude-sonnet-4-5", "gpt-5"], earlierDrafts: [{ status: "rejected" }] });
  expect(input.evidence.map(({ quote }) => quote)).toEqual([METHOD, COLD]);
  expect(JSON.stringify(input)).not.toContain("Lead with");
  await lab.approve("publish");
  await lab.say(await lab.branch(), "/draft");
  await lab.approve("publish");
  expect((await lab.call("list_posts")).map(({ slug }) => slug)).toEqual([`${SLUG}-2`, SLUG]);
});

test("planted secrets reach no public page, feed, error or start-up line", async () => {
  const [stored, late, key] = ["planted-stored-91d2", "planted-late-5c1e", "made-up-model-key"];
  const made = await makeLab({
    lab: { ...SHORT, open: ["notebook", "chat"] },
    env: { MODEL_KEY: key },
    steps: {
      draft: ({ evidence }) => ({ ...postAbout(evidence), summary: `It holds ${stored} and ${late} and ${key}.` }),
      answer: () => ({ raw: { status: 401, text: `Bad key ${key} at https://inside.example/v1 in /srv/keys/model` } }),
    },
  });
  made.project.configure({
    ...made.settings,
    models: { default: { ...made.settings.models.default, apiKey: ["$", "{MODEL_KEY}"].join("") } },
  });
  const lab = driving(await made.project.serve(), made);
  await lab.call("set_secret", { name: "STORED", value: stored });
  lab.site.pages["/"] = sitePage(
    `Home ${stored}`,
    `<p>${CLAIM}</p><p>We rotate all 3 keys, such as ${stored}, daily.</p>`,
  );
  await lab.begin({ mission: `Check ${stored}.` });
  await lab.pending("promote");
  const branch = await lab.branch();
  await lab.say(branch, `Use ${stored} or ${late} or ${lab.operator.token}`);
  await lab.sees("model_key_refused");
  await lab.approve("promote");
  await lab.approve("publish");
  await lab.call("set_secret", { name: "LATE", value: late });
  const everything = await textsOf(lab, [
    ...PUBLIC,
    ...NOTEBOOK,
    "/lab/log?limit=500",
    `/lab?branch=${branch.id}`,
    "/lab/entity?id=x",
  ]);
  expect(everything).toContain("It holds [redacted] and [redacted] and [redacted].");
  const found = (text, planted) => planted.filter((each) => text.includes(each));
  expect(found(everything + lab.stderr(), [stored, late, key, lab.operator.token])).toEqual([]);
  expect(found(everything, ["inside.example", "/srv/keys", lab.project.home])).toEqual([]);
});

test("a local source is audited within its readers", async () => {
  const config = {
    ...ASSISTANT,
    sources: { handbook: { path: "docs", readers: ["staff"] } },
    roles: { ...ASSISTANT.roles, staff: {} },
  };
  const files = { "docs/speed.md": `# Speed\n\n${CLAIM}\n\nBackups finish within\n20 minutes on every host.\n` };
  const lab = await startLab({ config, files, lab: { ...SHORT, open: ["notebook"] } });
  const target = { url: undefined, source: "handbook" };
  expect((await refusal(lab.begin(target))).message).toContain("agents: { lab:");
  await lab.apply({ ...lab.settings, agents: { ...config.agents, lab: { roles: ["staff"] } } });
  const item = await lab.drafted(target);
  expect(lab.inputs("plan")[0].claims.map(({ text }) => text)).toEqual([
    CLAIM,
    "Backups finish within 20 minutes on every host.",
  ]);
  expect(item.input.evidence).toMatchObject([{ url: "handbook/speed.md", quote: CLAIM }]);
  expect(item.reasons[1].message).toContain("the public cannot read");
  const [helper, { id }] = [await lab.agent("helper"), await lab.branch()];
  expect((await refusal(helper.call("get_branch", { branch_id: id }))).code).toBe("not_found");
  const seen = JSON.stringify(await helper.call("get_log", {})) + (await textsOf(lab, NOTEBOOK));
  expect(seen).not.toMatch(/Quillstore|handbook|latency/);
});
