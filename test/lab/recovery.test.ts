import { expect, test } from "vitest";
import { serveHttp } from "../support/http.ts";
import { onBothStores } from "../support/postgres.ts";
import { makeProject } from "../support/project.ts";
import { hasSandbox, makeRepository } from "../support/work.ts";
import { CLAIM, driving, QUICK, SLUG, soon, startLab } from "./support.ts";

test.each([
  ["stalls", () => new Promise(() => {}), "blocked", "stalled"],
  ["fails", () => ({ raw: { status: 400, text: "No." } }), "failed", "model_rejected"],
])("research that %s on a later page reaches the inbox with what it had found", async (_, reply, status, kind) => {
  const lab = await startLab({
    lab: { crawlDepth: 1, stallSeconds: kind === "stalled" ? 4 : 300 },
    steps: { research: (input, usual) => (input.page.title === "Benchmarks" ? reply() : usual()) },
  });
  await lab.begin();
  expect((await lab.pending("promote")).input.evidence).toContain(CLAIM);
  expect(lab.inputs("interpret")).toMatchObject([{ status }]);
  expect(await lab.call("get_errors")).toMatchObject([{ kind }]);
});

onBothStores("a restored lab", (storeEnv) => {
  test("goes on from its last event, with its spend and its pending draft", async () => {
    const first = await startLab({ lab: { ...QUICK, researchMinEvidence: 1 }, env: await storeEnv() });
    await first.drafted();
    const { events, usd } = await first.call("get_status");
    expect((await first.project.cli(["backup", "../backup"])).code).toBe(0);
    const project = makeProject({ config: first.settings, env: await storeEnv() });
    expect((await project.cli(["restore", first.project.path("../backup")])).code).toBe(0);
    const lab = driving(await project.start(), { project });
    expect(await lab.call("get_status")).toMatchObject({ events, usd });
    await lab.call("resume");
    await lab.approve("publish");
    expect((await lab.call("get_feed", { after: events })).entries[0].seq).toBe(events + 1);
    expect((await lab.get(`/posts/${SLUG}`)).status).toBe(200);
  });
});

test("a node that is still starting says so, and holds a page until it is ready", async () => {
  const early = [];
  const create = (kernel) => ({
    async start() {
      early.push(fetch(`${kernel.url}/healthz`));
      const health = await fetch(`${kernel.url}/health`);
      early.push([health.status, (await health.json()).status, (await fetch(`${kernel.url}/live`)).status]);
    },
  });
  await startLab({ features: [{ name: "slow", create }] });
  expect([(await early[0]).status, early[1]]).toEqual([200, [503, "starting", 200]]);
});

test.skipIf(!hasSandbox)("an ambiguous edit changes nothing, and a cut-off file earns no pull request", async () => {
  const write = (path, text) => ({ name: "work_write", input: { path, text } });
  const agent = ({ prompt, turn }) => {
    const change = prompt.includes("ambiguous")
      ? [{ name: "work_edit", input: { path: "sum.sh", old: "-", new: "+" } }]
      : [write("sum.sh", "echo 5\n"), write("start.sh", "if true; then\n")];
    return turn === 0 ? { calls: [...change, write("test/sum.sh", '[ "$(sh sum.sh)" = 5 ]\n')] } : "Done.";
  };
  const lab = await startLab({
    make: makeRepository,
    files: { "sum.sh": "echo $((3 - 2 - 0))\n", "start.sh": "if true; then :; fi\n" },
    steps: { agent },
    lab: {
      ...QUICK,
      authority: "gated",
      code: { checks: ["sh test/sum.sh", "sh start.sh"], tests: ["test"] },
      github: { url: (await serveHttp((_, response) => response.end())).url, repository: "acme/sum" },
    },
  });
  await lab.begin();
  await lab.sees("Weighed");
  const branch = await lab.branch();
  for (const brief of ["ambiguous", "cut off"]) await lab.say(branch, `/fix ${brief}`);
  await soon(async () => (await lab.items("promote")).length).toBe(2);
  expect((await lab.call("get_errors")).map(({ text }) => text.split(":")[0])).toEqual([
    "check_failed",
    "check_failed",
  ]);
  expect(await lab.items("submit_pr")).toEqual([]);
});
