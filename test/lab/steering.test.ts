import { expect, test } from "vitest";
import { serveHttp } from "../support/http.ts";
import { movableClock, refusal } from "../support/project.ts";
import { ASSISTANT, CLAIM, driving, makeLab, QUICK, sitePage, soon, startLab } from "./support.ts";

const DAY = 86_400_000;

/** A clock at noon UTC, so that a day ends only when the test moves it. */
function noon() {
  const clock = movableClock();
  clock.advance(1.5 * DAY - (clock.now() % DAY));
  return clock;
}

const several =
  (count) =>
  ({ claims, existing }) => ({
    branches: Array.from({ length: count }, (_, at) => ({
      title: `Inquiry ${existing.length + at}`,
      intent: "Fix the code of this claim.",
      claim: claims[0].id,
    })),
  });

test("after kill -9 in mid-research it resumes with its spend, and repeats no completed model call", async () => {
  let hang = true;
  const research = (input, usual) => (hang && input.page.title === "Benchmarks" ? new Promise(() => {}) : usual());
  // The killed call's tokens stay held for a minute, which the default rate would make the next one wait out.
  const config = { modelLimits: { tokensPerMinute: 1_000_000 } };
  const made = await makeLab({ lab: { crawlDepth: 1 }, config, steps: { research } });
  let lab = driving(await made.project.serve(), made);
  await lab.begin();
  await soon(() => lab.inputs("research").length).toBe(2);
  const before = await lab.call("get_status");
  await lab.stop("SIGKILL");
  // As if it had also died between logging the last reply and saving it.
  if (!made.project.env.AMBIT_DATABASE_URL) {
    const db = new (await import("better-sqlite3")).default(`${made.project.home}/ambit.db`);
    expect(db.prepare("delete from lab_steps where value like '%gives a figure%'").run().changes).toBe(1);
    db.close();
  }
  hang = false;
  const fetched = lab.site.requests.length;
  lab = driving(await made.project.serve(), made);
  expect((await lab.pending("promote")).input.outcome).toContain("New findings: 3");
  const steps = lab.asked.map(({ step, input }) => input.page?.title ?? step);
  expect(steps).toEqual(["plan", "sources", "Quillstore", "Benchmarks", "Benchmarks", "Benchmarks", "interpret"]);
  expect(lab.site.requests).toHaveLength(fetched);
  const after = await lab.call("get_status");
  expect([before.calls, after.calls]).toEqual([4, 7]);
  expect(after.usd).toBeGreaterThan(before.usd);
});

test("a pause and a spent cap outlast a restart, defer work, and leave chat open", async () => {
  const [made, { now }] = [await makeLab({ lab: { ...QUICK, authority: "gated" } }), noon()];
  let lab = driving(await made.project.start({ now }), made);
  await lab.begin();
  await lab.sees("Weighed");
  const branch = await lab.branch();
  expect(branch.status).toBe("proposed");
  await lab.operator.http("/lab/pause", { body: {} });
  expect((await lab.say(branch, "/activate")).confirmation).toMatch(/^Activated: .* \(event \d+\)/);
  await lab.stop(0);
  lab = driving(await made.project.start({ now }), made);
  await lab.operator.http("/chat", { body: { branch_id: branch.id, content: "Are you there?" } });
  await soon(async () => (await lab.branch()).messages.at(-1).text).toMatch(/one benchmark.*as of event \d+/s);
  expect([(await lab.call("get_status")).state, lab.inputs("sources")]).toEqual(["paused", []]);

  await lab.call("set_budget", { amount_usd: 0.001 });
  await lab.say(branch, "/resume");
  await lab.sees("the lab's usdPerDay cap is reached");
  await lab.stop(0);
  lab = driving(await made.project.start({ now }), made);
  expect(await lab.call("get_status")).toMatchObject({ state: "live", usdCap: 0.001, calls: 2 });
  expect((await refusal(lab.call("set_budget", { amount_usd: 101 }))).code).toBe("invalid_input");
  await lab.call("set_budget", { amount_usd: 5 });
  await lab.pending("promote");
  expect((await lab.feed()).match(/cap is reached/g)).toHaveLength(1);
});

test("a message is acknowledged before any model answers, and only a command acts", async () => {
  const lab = await startLab({
    lab: { ...QUICK, authority: "gated" },
    config: ASSISTANT,
    steps: { answer: () => new Promise(() => {}) },
  });
  await lab.begin();
  await lab.sees("Weighed");
  const branch = await lab.branch();
  expect(await lab.say(branch, "Please activate this, and do not /pause")).toEqual({ status: "accepted", message: 1 });
  expect([(await lab.branch()).status, (await lab.call("get_status")).state]).toEqual(["proposed", "live"]);
  expect((await refusal(lab.say(branch, "/activat"))).message).toContain("/activate");
  await lab.say(branch, "/archive");
  expect((await refusal(lab.say(branch, "/draft"))).code).toBe("conflict");
  await lab.call("annotate_branch", { branch_id: branch.id, note: "A correction." });
  expect(await lab.branch()).toMatchObject({ status: "archived", directions: ["A correction."] });
  await lab.call("halt", { agent: "lab" });
  expect((await refusal((await lab.agent("helper")).call("resume_lab", {}))).code).toBe("forbidden");
});

test("a rejection's reason directs the next attempt whole, its sources come first, and a branch forks from before it", async () => {
  const stranger = await serveHttp((_, response) => response.end("Private."));
  const sources = () => ({ urls: [stranger.url, `${lab.site.url}/sneak`, `${lab.site.url}/slow`] });
  const lab = await startLab({ lab: { ...QUICK, researchFetches: 3 }, steps: { sources } });
  await lab.begin();
  const { id } = await lab.pending("promote");
  // A model cannot lead the lab to a private address, or round robots.txt by a redirect.
  expect(stranger.requests).toEqual([]);
  expect(lab.site.paths()).not.toContain("/private/plan");
  expect(await lab.feed()).toContain("/sneak: robots.txt forbids it");
  const { events } = await lab.call("get_status");
  const reason = `${"Be thorough. ".repeat(200)}Read ${lab.site.url}/legacy, then ${lab.site.url}/benchmarks.`;
  const branch = await lab.branch();
  await lab.say(branch, `/reject ${reason}`);
  expect(await lab.call("get_entity", { id })).toMatchObject({
    status: "rejected",
    resolution: reason,
    resolvedBy: "operator",
  });
  expect((await lab.branch()).status).toBe("decided");
  const read = lab.site.requests.length;
  await lab.say(branch, "/activate");
  await lab.pending("promote");
  expect(lab.site.paths().slice(read)).toEqual(["/legacy", "/benchmarks", "/"]);
  expect(lab.inputs("research").at(-1).directions).toEqual([reason]);

  await lab.say(branch, `/fork ${events}`);
  const fork = await lab.branch((await lab.call("list_branches"))[0].id);
  expect(fork).toMatchObject({ parent: branch.id, forkEvent: events, directions: [], status: "proposed" });
  expect(fork.observations.map(({ quote }) => quote)).toEqual([CLAIM]);
});

test("every outcome reaches the inbox, and each failure has its own class", async () => {
  const plan = () => ({
    branches: [
      { title: "Refused", intent: "refused" },
      { title: "Garbled", intent: "garbled" },
      { title: "Nothing to read", intent: "Run the code and fix the repository." },
      { title: "Code", intent: "code", routing: "code" },
    ],
  });
  const replies = { refused: { raw: { status: 400, text: "Unknown parameter" } }, garbled: { raw: "Not JSON." } };
  const sources = ({ question }) => replies[question] ?? { urls: [] };
  const interpret = ({ question }, usual) => replies[question] ?? usual();
  const lab = await startLab({ lab: QUICK, steps: { plan, sources, interpret } });
  await lab.begin();
  await lab.sees("Weighed");
  await lab.say((await lab.call("list_branches", { status: "proposed" }))[0], "/activate");
  await soon(async () => (await lab.items("promote")).length).toBe(4);
  const outcomes = Object.fromEntries((await lab.items("promote")).map(({ input }) => [input.branch, input.outcome]));
  expect(outcomes.Code).toContain("Capability gap");
  expect(outcomes["Nothing to read"]).toContain("Read 0 of 0 pages");
  expect(new Set((await lab.call("get_errors")).map(({ kind }) => kind))).toEqual(
    new Set(["model_rejected", "model_malformed"]),
  );
  expect(lab.asked.some(({ request }) => "temperature" in request.body)).toBe(false);
});

test("a full slate holds planning back, says so once, and a decided branch frees its slot", async () => {
  const lab = await startLab({ lab: { ...QUICK, maxBranches: 2 }, steps: { plan: several(5) } });
  const { id } = await lab.begin();
  await soon(async () => (await lab.items("promote")).length).toBe(2);
  lab.site.pages["/"] = sitePage("Home", "<p>A new release stores 4 times as many rows.</p>");
  await lab.call("set_lab_mission", { id, to: "recrawl" });
  await lab.sees("maxBranches cap");
  expect(lab.inputs("plan")).toHaveLength(1);
  await lab.approve("promote");
  await soon(async () => (await lab.call("list_branches")).length).toBe(3);
  expect(lab.inputs("plan")[1]).toMatchObject({
    room: 1,
    claims: [{ text: "A new release stores 4 times as many rows." }],
  });
});

test("thin findings are pooled, notes are no evidence, and automatic drafts wait for a slot", async () => {
  const lab = await startLab({ lab: { ...QUICK, maxDraftsPending: 1 }, steps: { plan: several(6) } });
  await lab.begin();
  await soon(async () => (await lab.items("promote")).length).toBe(6);
  const branch = await lab.branch();
  for (const note of ["One.", "Two.", "Three."]) await lab.say(branch, `/note ${note}`);
  for (const { id } of await lab.items("promote")) await lab.call("approve", { id });
  await lab.sees("maxDraftsPending cap");
  expect((await lab.items("publish")).map(({ input }) => [input.kind, input.evidence.length])).toEqual([
    ["research", 3],
  ]);
  await lab.say(branch, "/draft");
  await soon(async () => (await lab.items("publish")).length).toBe(2);
  for (const { id } of await lab.items("publish")) await lab.call("deny", { id });
  await lab.pending("publish");
  expect(lab.inputs("draft").map(({ evidence }) => evidence.length)).toEqual([3, 1, 3]);
});

test("the heartbeat needs nobody to look, ends a one-day cap, and digests live findings", async () => {
  const clock = noon();
  const lab = await startLab({
    now: clock.now,
    lab: { ...QUICK, authority: "gated", heartbeat: "advance_branch", digestMinFindings: 1 },
  });
  await lab.begin();
  await lab.sees("Weighed");
  await lab.call("set_budget", { amount_usd: 1, today_only: true });
  clock.advance(DAY);
  await soon(() => lab.inputs("interpret").length).toBe(1);
  await lab.pending("promote");
  expect((await lab.call("get_status")).usdCap).toBe(5);
  await lab.call("pause_lab");
  clock.advance(DAY);
  await lab.sees("Heartbeat: skipped, paused");
  await lab.call("resume_lab");
  clock.advance(DAY);
  expect((await lab.pending("publish")).input.kind).toBe("note");
});

test("the crawler keeps its pace and its limits, and the stream tells of it", async () => {
  const lab = await startLab({ lab: { fetchDelaySeconds: 0.1, crawlPages: 3, pageKilobytes: 280 } });
  const stream = (await lab.operator.http("/lab/stream")).body.pipeThrough(new TextDecoderStream());
  const began = Date.now();
  await lab.begin();
  let heard = "";
  for await (const text of stream) {
    heard += text;
    if (heard.includes("The crawl read")) break;
  }
  expect(heard).toMatch(/\/old: .* sent over 286720 bytes.*The crawl read 1 page/s);
  expect(lab.site.paths().slice(0, 6)).toEqual(["/robots.txt", "/", "/map.xml", "/old", "/benchmarks", "/missing"]);
  expect(Date.now() - began).toBeGreaterThanOrEqual(500);
});
