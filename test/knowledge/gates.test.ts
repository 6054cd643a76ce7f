import { rmSync } from "node:fs";
import { expect, test } from "vitest";
import { defineAction, sources, z } from "../../dist/index.js";
import { findOrScaffoldKnowledge } from "../../src/features/knowledge/scaffold.ts";
import { onBothStores } from "../support/postgres.ts";
import { makeProject, refusal } from "../support/project.ts";
import { found, pathsOf, STAFF, startWithDocs } from "./support.ts";

/** An action to hold back, and the service as a client's hooks use it. */
const tools = {
  name: "tools",
  create(kernel) {
    const service = kernel.use(sources);
    const action = (name, effect, run, more) =>
      defineAction({
        name,
        group: "tools",
        description: name,
        actionType: "Act",
        effect,
        input: z.looseObject({}),
        run,
        ...more,
      });
    return {
      actions: [
        action("write", "act", () => "written"),
        action("send", "act", () => "sent", { egress: true }),
        action("compact", "record", (_, call) => call.commit((tx) => service.dropReceipts(tx, call.caller.run))),
        action("opened", "read", async ({ file, lines }, call) => {
          const place = await service.locate(call.caller, file);
          return { ...place, served: place?.readable && (await service.recordServed(call, place.path, lines)) };
        }),
      ],
    };
  },
};

const roles = { staff: { allow: ["@tools"] }, leads: { inherits: ["staff"] } };
const task = { taskType: "billing" };
const gated = (required, before = ["write"]) => ({ roles, gates: { billing: { required, before } } });
const write = (agent) => agent.call("write", {}).catch(({ code }) => code);
const BLOCKED = "blocked_missing_sources";

onBothStores("required reading", (storeEnv) => {
  const start = async (files, config) => startWithDocs(files, config, { features: [tools], env: await storeEnv() });

  test("holds an action until this run was served this version, and shows that as lineage", async () => {
    const { coder, agent, project, operator, log } = await start(
      { "docs/billing.md": "Net 30." },
      gated(["docs/billing.md"], ["*"]),
    );
    expect(await refusal(coder.call("write", {}))).toMatchObject({
      code: BLOCKED,
      details: { missingSources: ["docs/billing.md"] },
    });
    await found(coder, "net");
    expect((await coder.call("validate_context", { ...task, loadedPaths: ["docs/billing.md"] })).status).toBe(BLOCKED);
    const bundle = await coder.call("context_bundle", task);
    expect(bundle).toMatchObject({ status: "ready", requiredSources: [{ path: "docs/billing.md", text: "Net 30." }] });
    expect(await write(coder)).toBe("written");
    expect(await write(await agent("coder"))).toBe(BLOCKED);

    project.write("docs/billing.md", "Net 60.");
    expect(await write(coder)).toBe(BLOCKED);
    await coder.call("read_source", { path: "./docs/billing.md" });
    expect((await coder.call("validate_context", task)).status).toBe("ready");
    await coder.call("compact", {});
    expect(await write(coder)).toBe(BLOCKED);
    rmSync(project.path("docs/billing.md"));
    expect(await coder.call("context_bundle", task)).toMatchObject({
      status: BLOCKED,
      leftToRead: [{ state: "unavailable" }],
    });

    const [{ id }] = await log({ action: "write", outcome: "succeeded" });
    const { digest } = bundle.requiredSources[0];
    expect((await operator.call("document_lineage", { id })).documents).toMatchObject([
      { as: "passage", digest },
      { as: "read", digest },
    ]);
    expect((await project.cli(["lineage", id])).stdout).toContain("docs/billing.md");
  });
});

const start = (files, config) => startWithDocs(files, config, { features: [tools] });

test("a bundle keeps to its budget and goes on where it stopped; skipped pages do not count", async () => {
  const files = { "docs/a.md": "One line of the rules.\n".repeat(300), "docs/b.md": "規則です。\n".repeat(200) };
  const { coder, agent } = await start(files, gated(Object.keys(files)));
  const served = { "docs/a.md": "", "docs/b.md": "" };
  for (let status; status !== "ready"; ) {
    expect(await write(coder)).toBe(BLOCKED);
    const bundle = await coder.call("context_bundle", { ...task, maxTokens: 500 });
    expect(Buffer.byteLength(bundle.requiredSources.map(({ text }) => text).join(""))).toBeLessThanOrEqual(2000);
    for (const { path, text = "" } of bundle.requiredSources) served[path] += text;
    status = bundle.status;
  }
  expect(served).toEqual(files);
  expect(await write(coder)).toBe("written");
  const skipper = await agent("coder");
  for (const path of Object.keys(files)) await skipper.call("read_source", { path, offset: 100 });
  expect(await write(skipper)).toBe(BLOCKED);
});

test("a file that a client opened counts, line by line, and a confidential one labels the run", async () => {
  const secret = { path: "secret", readers: ["leads"], labels: ["confidential"] };
  const { coder, agent, project } = await start(
    { "docs/a.md": "1\n2\n3\n", "secret/plan.md": "Plan" },
    { ...gated(["docs/a.md"]), sources: { secret } },
  );
  await coder.call("opened", { file: project.path("docs/a.md"), lines: [1, 2] });
  expect(await write(coder)).toBe(BLOCKED);
  await coder.call("opened", { file: "docs/a.md", lines: [3, 99] });
  expect(await write(coder)).toBe("written");
  expect(await coder.call("opened", { file: "docs/../secret/plan.md" })).toMatchObject({
    readable: false,
    served: false,
  });
  expect(await coder.call("opened", { file: "ambit.yaml" })).toEqual({});
  for (const [action, input] of [
    ["opened", { file: "secret/plan.md" }],
    ["search_sources", { query: "plan" }],
    ["read_source", { path: "secret/plan.md" }],
  ]) {
    const lead = await agent("lead");
    await lead.call("list_sources", {});
    await found(lead, "2");
    expect(await lead.call("send", {})).toBe("sent");
    await lead.call(action, input);
    expect((await refusal(lead.call("send", {}))).code).toBe("approval_pending");
  }
});

test("a ContextForge workspace loads as it is, and its routes answer", async () => {
  const data = [
    {
      taskType: "billing",
      required: ["README.md", "registry/issues.json"],
      wikiConcepts: ["tax"],
      optionalGlobs: ["architecture/"],
    },
    { taskType: "absent", required: [], wikiConcepts: ["No Such Concept"], optionalGlobs: [] },
  ];
  const project = makeProject({
    files: {
      "workspace/report/README.md": "# Report",
      "workspace/report/architecture/ledger.md": "# Ledger",
      "workspace/report/registry/issues.json": '{"data": []}',
      "workspace/report/registry/context-rules.json": JSON.stringify({ _stamp: "[Updated by: a]", data }, null, "\t"),
      "workspace/wiki/index.md": "[[Tax Rules]]",
      "workspace/wiki/wiki/Tax Rules.md": "# Tax Rules",
    },
  });
  const { config, created } = findOrScaffoldKnowledge(project.folder, ["staff"]);
  expect(created).toEqual([]);
  project.configure({ ...config, roles: { staff: {} }, agents: { coder: { roles: ["staff"] } } });
  const node = await project.start();
  const coder = await node.agent("coder");
  const ask = async (path, body) => (await coder.http(path, { body })).json();
  expect(await ask("/api/status")).toMatchObject({ mounts: { report: true, wiki: true }, sources: 6 });
  expect(await ask("/api/index/refresh", {})).toEqual(await ask("/api/sources"));
  expect(await ask("/api/sources/search?q=ledger")).toMatchObject([
    { sourceType: "canonical_report", excerpt: "# Ledger" },
  ]);
  const bundle = await ask("/api/context/bundle", { ...task, topic: "ledger" });
  expect(bundle).toMatchObject({ status: "ready", wikiSources: [{ text: "# Tax Rules" }] });
  expect(pathsOf(bundle.suggestedSources)).toEqual(["report/architecture/ledger.md"]);
  expect(await ask("/api/context/validate", { taskType: "absent" })).toMatchObject({
    status: BLOCKED,
    missingSources: ["[[No Such Concept]]"],
  });
  expect(await ask("/api/context/bundle", { taskType: "x" })).toMatchObject({
    status: 400,
    code: "unknown_task_type",
    error: expect.stringContaining("billing, absent"),
  });
  expect(await ask("/api/context/validate", "{")).toMatchObject({ status: 400 });
  expect(await ask("/api/issues")).toEqual({ data: [] });
  expect((await fetch(`${node.url}/api/sources`)).status).toBe(401);
});

test("a project with no documents gets a report, a wiki and a gate that can be met", async () => {
  const project = makeProject();
  const { config, created } = findOrScaffoldKnowledge(project.folder, ["staff"]);
  expect(created).toEqual(["report/README.md", "wiki/index.md"]);
  project.configure({ ...config, roles: { staff: {} }, agents: { coder: { roles: ["staff"] } } });
  const coder = await (await project.start()).agent("coder");
  expect((await coder.call("context_bundle", { taskType: "change" })).status).toBe("ready");
  expect((await coder.call("context_status", {})).unreadable).toEqual([]);
});

test.each([
  [{ gates: { g: { required: ["docs/biling.md"] } } }, /ambit.yaml:\d+: .*Did you mean "docs\/billing.md"/],
  [{ gates: { g: { required: ["doc/billing.md"] } } }, /Did you mean "docs"/],
  [{ sources: { docs: { path: "docs", reader: ["staff"] } } }, /Did you mean "readers"/],
  [{ sources: { docs: { path: "docs", readers: ["staf"] } } }, /Did you mean "staff"/],
  [{ sources: { docs: { path: "docs", kind: "wikki" } } }, /Did you mean "wiki"/],
  [{ sources: { docs: { path: "nowhere" } } }, /no file or folder "nowhere"/],
  [{ sources: { docs: STAFF } }, /path: this is required/],
  [{ contextRules: "docs/billing.md" }, /docs\/billing.md:1/],
])("refuses the configuration %j", async (config, message) => {
  expect((await refusal(startWithDocs({ "docs/billing.md": "Net 30." }, config))).message).toMatch(message);
});
