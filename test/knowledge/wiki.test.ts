import { readFileSync, rmSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { onBothStores } from "../support/postgres.ts";
import { makeProject, refusal } from "../support/project.ts";
import { commitAll, eventually, found, git, listed, STAFF, startWithDocs } from "./support.ts";

const wiki = { path: "wiki", kind: "wiki", ...STAFF };
const config = { sources: { wiki }, gates: { billing: { required: ["docs/billing.md"] } } };
const files = {
  "docs/billing.md": "# Billing\n\nInvoices are due in thirty days.\n",
  "wiki/index.md": "[[Terms]]",
  "wiki/Terms.md": "# Terms\n\nInvoices are due in thirty days: see [billing](../docs/billing.md#due).\n",
};
const statusOf = async (agent) => (await agent.call("context_bundle", { taskType: "billing" })).status;

test("a wiki is what its index links to, and ranks below canonical sources", async () => {
  const index =
    "[[Terms|our terms]] [[terms#due]] [[Tax Rules#a|b]] [c](My%20Page.md) [[../secret]] [x](../secret.md) [[Absent]] `[[Orphan]]`";
  const more = {
    "wiki/index.md": index,
    "wiki/wiki/Tax Rules.md": "[[Orphan]] [[Terms]]",
    "wiki/My Page.md": "`docs/billing.md`",
    "wiki/Orphan.md": "lonely",
    "secret.md": "lonely",
  };
  const { coder, project } = await startWithDocs({ ...files, ...more }, config);
  expect(await listed(coder)).toEqual([
    "docs/billing.md",
    "wiki/My Page.md",
    "wiki/Terms.md",
    "wiki/index.md",
    "wiki/wiki/Tax Rules.md",
  ]);
  expect((await refusal(coder.call("read_source", { path: "wiki/Orphan.md" }))).code).toBe("not_found");
  expect((await coder.call("context_status", {})).unreadable).toContainEqual(
    expect.objectContaining({ path: "wiki/Absent" }),
  );
  expect(await found(coder, "invoices thirty")).toEqual(["docs/billing.md", "wiki/Terms.md"]);
  expect(await coder.call("source_graph", { path: "wiki/Terms.md" })).toMatchObject({
    links: ["docs/billing.md"],
    backlinks: ["wiki/index.md", "wiki/wiki/Tax Rules.md"],
  });
  expect((await coder.call("source_graph", { path: "docs/billing.md" })).backlinks).toEqual([
    "wiki/My Page.md",
    "wiki/Terms.md",
  ]);
  project.write("wiki/index.md", "[[Orphan]]");
  await eventually(() => listed(coder)).toEqual(["docs/billing.md", "wiki/Orphan.md", "wiki/index.md"]);
});

onBothStores("doubts", (storeEnv) => {
  test("drift lasts from a change to a cited document until the page is edited or confirmed", async () => {
    const first = await startWithDocs(files, config, { env: await storeEnv() });
    const { project } = first;
    project.write("docs/billing.md", files["docs/billing.md"]);
    expect(await statusOf(first.coder)).toBe("ready");
    await first.stop();
    project.write("docs/billing.md", "Sixty days.");
    const node = await project.start();
    const coder = await node.agent("coder");
    expect(await coder.call("check_drift", {})).toMatchObject({
      status: "wiki_drift_detected",
      drift: [{ page: "wiki/Terms.md", cited: "docs/billing.md", reason: "changed" }],
    });
    await node.operator.call("confirm_pages", { pages: ["wiki/Terms.md"] });
    expect(await statusOf(coder)).toBe("ready");
    project.write("docs/billing.md", "Ninety days.");
    expect(await statusOf(coder)).toBe("wiki_drift_detected");
    project.write("wiki/Terms.md", "---\ncites: [docs/billing.md]\n---\nNinety days.");
    expect(await statusOf(coder)).toBe("ready");
    rmSync(project.path("docs/billing.md"));
    expect((await coder.call("check_drift", {})).drift).toMatchObject([{ reason: "gone" }]);
  });

  test("facts that differ and reported contradictions wait in the inbox", async () => {
    const facts = (days) => `---\nfacts:\n  due_days: ${days}\n---\n`;
    const { coder, operator, project, kernel } = await startWithDocs(
      { ...files, "docs/billing.md": facts(30), "docs/faq.md": facts('"30"') },
      config,
      { env: await storeEnv() },
    );
    const inbox = () => kernel.inbox.pending();
    expect(await statusOf(coder)).toBe("ready");
    project.write("docs/faq.md", facts(45));
    await eventually(inbox).toMatchObject([{ kind: "conflict", input: { fact: "due_days" } }]);
    expect(await statusOf(coder)).toBe("conflict_needs_user");
    expect((await project.cli(["deny", (await inbox())[0].id, "--reason", "It is 30."])).code).toBe(0);
    expect(await coder.call("check_drift", {})).toMatchObject({
      status: "ready",
      conflicts: [{ ruling: "It is 30." }],
    });

    await coder.call("report_conflict", { paths: ["docs/billing.md", "docs/faq.md"], summary: "They differ." });
    expect(await inbox()).toMatchObject([{ agent: "coder", input: { summary: "They differ." } }]);
    expect(await statusOf(coder)).toBe("conflict_needs_user");
    project.write("docs/faq.md", facts(30));
    await eventually(inbox).toEqual([]);
    expect((await operator.call("check_drift", {})).status).toBe("ready");
  });
});

test("ambit check finds drift on a fresh clone, with no node", async () => {
  const project = makeProject({
    files,
    config: { ...config, roles: { staff: {} }, sources: { wiki, docs: { path: "docs" } } },
  });
  const inClone = async (name, ...flags) => {
    git(project, "clone", "-q", ...flags, `file://${project.folder}`, `../${name}`);
    const { code, json } = await project.cli(["check", "--json"], { cwd: join(project.root, name) });
    return { code, ...json() };
  };
  commitAll(project, "First");
  expect(await inClone("clean")).toMatchObject({ code: 0, status: "ready" });
  project.write("docs/billing.md", "Sixty days.");
  commitAll(project, "Change the terms");
  expect(await inClone("drifted")).toMatchObject({
    code: 1,
    status: "wiki_drift_detected",
    drift: [{ reason: "changed" }],
  });
  expect(await inClone("shallow", "--depth=1")).toMatchObject({ code: 1, drift: [{ reason: "unknown" }] });
  expect((await project.cli(["confirm", "wiki/Terms.md"])).code).toBe(0);
  commitAll(project, "Confirm");
  expect(await inClone("confirmed", "--depth=1")).toMatchObject({ code: 0 });
});

test("outside git, a page that is years older than what it cites has drifted", async () => {
  const project = makeProject({ files, config: { roles: { staff: {} }, sources: { wiki, docs: { path: "docs" } } } });
  utimesSync(project.path("wiki/Terms.md"), new Date(2020, 0), new Date(2020, 0));
  expect((await (await project.start()).operator.call("check_drift", {})).status).toBe("wiki_drift_detected");
});

test("issues and mind maps are files that cite canonical documents and keep their readers", async () => {
  const secret = { path: "secret", readers: ["leads"], labels: ["confidential"] };
  const { coder, agent, project } = await startWithDocs(
    { ...files, "secret/plan.md": "Plan" },
    { sources: { wiki, secret } },
  );
  const cites = ["docs/billing.md"];
  for (const path of ["wiki/Terms.md", "secret/plan.md", "docs/none.md"]) {
    expect((await refusal(coder.call("upsert_issue", { title: "T", cites: [path] }))).code).toBe("invalid_citation");
  }
  const issue = await coder.call("upsert_issue", { title: "../Late: fees\u00e9", cites, body: "Penalty unclear." });
  expect(await coder.call("upsert_issue", { title: issue.title, cites, status: "closed" })).toMatchObject({
    id: issue.id,
    body: "Penalty unclear.",
  });
  const file = `ambit-records/issues/${issue.id}.md`;
  project.write(file, readFileSync(project.path(file), "utf8").replace("unclear", "doubled").replaceAll("\n", "\r\n"));
  expect(await found(coder, "doubled")).toEqual([issue.path]);

  const nodes = [
    {
      label: "<script>`a/b`</script>",
      cites: [],
      issues: [],
      children: [{ label: "Due", cites, issues: [issue.id], children: [] }],
    },
  ];
  const map = await coder.call("create_mindmap", { title: "Billing", nodes });
  expect((await coder.call("list_mindmaps", {})).maps[0].nodes).toEqual(nodes);
  const { html } = await coder.call("render_mindmap", { id: map.id });
  expect(html).toMatch(/&lt;script&gt;.*\(closed\).*<code>docs\/billing.md/s);
  expect(readFileSync(project.path(`ambit-records/maps/${map.id}.html`), "utf8")).toBe(html);
  expect((await coder.call("source_graph", { path: cites[0] })).backlinks).toEqual([
    issue.path,
    map.path,
    "wiki/Terms.md",
  ]);

  const lead = await agent("lead");
  await lead.call("read_source", { path: "secret/plan.md" });
  const note = await lead.call("upsert_issue", { title: "Merger", cites });
  expect(await found(coder, "merger")).toEqual([]);
  expect((await refusal(coder.call("upsert_issue", { id: note.id, title: "Mine", cites }))).code).toBe("not_found");
  const other = await agent("lead");
  await other.call("read_source", { path: note.path });
  expect((await other.call("whoami", {})).labels).toEqual(["confidential"]);
});

test("an index's link to a missing page is named, and its pictures are not", async () => {
  const { coder } = await startWithDocs(
    {
      "docs/a.md": "\n---\nfacts: { days: 30 }\n---\nA",
      "wiki/index.md": "![[logo.png]] [Gone](Gone.md) [The handbook](../docs/a.md)",
    },
    { sources: { wiki: { kind: "wiki", path: "wiki", ...STAFF } } },
  );
  expect((await coder.call("context_status", {})).unreadable).toMatchObject([{ path: "wiki/Gone.md" }]);
  expect((await coder.call("list_sources", { source: "docs" })).documents[0].facts).toEqual({ days: "30" });
});

test("a page that a merge itself edited is as new as the merge, and its neighbours are not", async () => {
  const page = "From `docs/terms.md`.\n";
  const project = makeProject({
    config: { roles: { staff: {} }, sources: { docs: { path: "docs", ...STAFF }, wiki } },
    files: {
      "docs/terms.md": "30 days",
      "wiki/index.md": "[[Fees]] [[Dû]] [[sub/Fees]]",
      ...Object.fromEntries(["Fees", "Dû", "sub/Fees"].map((name) => [`wiki/${name}.md`, page])),
    },
  });
  commitAll(project, "First");
  git(project, "checkout", "-qb", "terms");
  project.write("docs/terms.md", "45 days");
  commitAll(project, "Change the terms");
  git(project, "checkout", "-q", "-");
  git(project, "merge", "--no-ff", "--no-commit", "terms");
  project.write("wiki/sub/Fees.md", `${page}Now 45 days.\n`);
  commitAll(project, "Merge");
  const { drift } = (await project.cli(["check", "--json"])).json();
  expect(drift.map(({ page }) => page)).toEqual(["wiki/Dû.md", "wiki/Fees.md"]);
});
