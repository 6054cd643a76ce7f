import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { expect, onTestFinished, test } from "vitest";
import { mcpOverHttp, textOf } from "../support/mcp.ts";
import { onBothStores } from "../support/postgres.ts";
import { ROOT } from "../support/programs.ts";
import { makeProject, movableClock, refusal, startProject } from "../support/project.ts";

const config = {
  sources: { strategy: { path: "strategy", readers: ["leads"], labels: ["confidential"] } },
  roles: {
    staff: { allow: ["@memory", "@personal"] },
    leads: { inherits: ["staff"] },
    careful: { ask: ["@memory"] },
  },
  agents: {
    coder: { roles: ["staff"] },
    other: { roles: ["staff"] },
    lead: { roles: ["leads"] },
    chief: { roles: ["leads"] },
    asker: { roles: ["careful"] },
  },
  approvals: { holdSeconds: 0 },
};
const files = { "strategy/plan.md": "# Plan\n\nWe buy Initech in May.\n" };
const recalled = async (agent, input) => (await agent.call("recall", input)).memories.map(({ content }) => content);
const kept = (node, table) => node.kernel.store.db.selectFrom(table).selectAll().execute().then(JSON.stringify);

onBothStores("memory", (storeEnv) => {
  test("what was stored after a confidential read reaches only those who may read the source", async () => {
    const node = await startProject({ config, files, env: await storeEnv() });
    const [lead, chief, coder] = await Promise.all(["lead", "chief", "coder"].map((name) => node.agent(name)));
    const open = await lead.call("remember", { content: "Initech makes printers", sharedWith: ["agent:*"] });
    const [{ score }] = (await coder.call("recall", { query: "Initech" })).memories;
    await lead.call("read_source", { path: "strategy/plan.md" });
    const { id, taint } = await lead.call("remember", { content: "We buy Initech", sharedWith: ["agent:*"] });
    expect(taint).toEqual({ labels: ["confidential"], readers: [["leads"]] });

    expect(await coder.call("recall", { query: "Initech" })).toMatchObject({ total: 1, memories: [{ score }] });
    expect((await coder.call("search_sources", { query: "buy", source: "memory" })).results).toEqual([]);
    expect((await refusal(coder.call("recall", { id }))).code).toBe("not_found");
    expect((await refusal(coder.call("read_source", { path: `memory/${id}` }))).code).toBe("not_found");
    expect((await coder.call("whoami")).labels).toEqual([]);
    expect((await chief.call("read_source", { path: `memory/${id}` })).text).toBe("We buy Initech");
    expect((await chief.call("whoami")).labels).toEqual(["confidential"]);

    await lead.call("correct_memory", { id: open.id, content: "Initech is ours from May" });
    expect(await recalled(coder, {})).toEqual([]);
  });

  test("a forgotten memory is gone from search, exports, payloads, the inbox and the files; the log verifies", async () => {
    const node = await startProject({ config, files, env: await storeEnv() });
    const [coder, other, asker] = await Promise.all(["coder", "other", "asker"].map((name) => node.agent(name)));
    const [first, second] = ['The "zebracode" is 4417\nreally', "The zebracode is now 9902"];
    const { id } = await coder.call("remember", { content: first, sharedWith: ["agent:*"] });
    await coder.call("remember", { content: "The kettle is blue" });
    await other.call("search_sources", { query: "4417", source: "memory" });
    await coder.call("correct_memory", { id, content: second });
    await other.call("read_source", { path: `memory/${id}` });
    await coder.call("register_tool", { name: "x", category: "x" });
    await refusal(coder.call("no_such_tool", { note: first }));
    await refusal(asker.call("remember", { content: second }));
    const { details } = await refusal(asker.call("recall", { query: "9902" }));
    await node.operator.call("approve", { id: details.approvalId });
    expect(await recalled(asker, { query: "9902" })).toEqual([second]);
    for (const table of ["payloads", "inbox"]) expect(await kept(node, table)).toContain("zebracode");

    expect(await node.operator.call("forget", { id })).toMatchObject({ versions: 2, copies: 5 });
    expect(await recalled(coder, { query: "zebracode kettle" })).toEqual(["The kettle is blue"]);
    expect((await other.call("search_sources", { query: "9902", source: "memory" })).results).toEqual([]);
    expect((await refusal(asker.call("recall", { query: "9902" }))).code).toBe("approval_pending");
    for (const table of ["payloads", "inbox", "memories"]) expect(await kept(node, table)).not.toContain("zebracode");
    const { project } = node;
    for (const args of [
      ["export-personal", "mine.json"],
      ["log", "export", "log.jsonl"],
      ["log", "verify", "log.jsonl"],
      ["log", "verify"],
    ])
      expect(await project.cli(args)).toMatchObject({ code: 0 });
    expect(readFileSync(project.path("mine.json"), "utf8")).toContain("The kettle is blue");
    for (const name of ["mine.json", "log.jsonl"])
      expect(readFileSync(project.path(name), "utf8")).not.toContain("zebracode");
    for (const name of readdirSync(project.home).filter((each) => /^ambit\.db(-wal)?$/.test(each)))
      expect(readFileSync(join(project.home, name), "latin1"), name).not.toContain("zebracode");
  });

  test("a read that races with forgetting leaves no copy", async () => {
    const node = await startProject({ config, files, env: await storeEnv() });
    const coder = await node.agent("coder");
    const { id } = await coder.call("remember", { content: "The zebracode is 4417" });
    const reader = async () => {
      while ((await coder.call("search_sources", { query: "4417", source: "memory" })).results.length > 0);
    };
    await Promise.all([reader(), reader(), reader(), coder.call("forget", { id }), reader()]);
    expect(await kept(node, "payloads")).not.toContain("zebracode");
  });
});

test("an agent's memory lasts across its clients and a restart, and is private unless shared", async () => {
  const project = makeProject({ config, files });
  const before = await project.start();
  const client = await mcpOverHttp(await before.agent("coder"));
  expect(await client.names()).toEqual(expect.arrayContaining(["remember", "recall", "correct_memory", "forget"]));
  const { id, provenance } = JSON.parse(textOf(await client.call("remember", { content: "Deploys run on Fridays" })));
  expect((await before.log({ action: "remember" }))[0].id).toBe(provenance.traceId);
  await before.stop();

  const node = await project.start();
  const [coder, other] = [await node.agent("coder"), await node.agent("other")];
  expect(await recalled(coder, { query: "when do we deploy?" })).toEqual(["Deploys run on Fridays"]);
  expect(await recalled(node.operator, {})).toHaveLength(1);
  expect(await recalled(other, {})).toEqual([]);
  expect((await refusal(other.call("forget", { id }))).code).toBe("not_found");

  await coder.call("correct_memory", { id, content: "Deploys run on Mondays", sharedWith: ["role:staff"] });
  expect(await recalled(coder, { query: "Friday" })).toEqual([]);
  expect((await coder.call("recall", { id })).memories).toMatchObject([
    { version: 2, history: [{ content: "Deploys run on Fridays" }] },
  ]);
  expect((await other.call("recall", { id })).memories).toMatchObject([{ version: 2, history: [] }]);
  expect((await refusal(other.call("forget", { id }))).code).toBe("forbidden");
  expect((await refusal(other.call("correct_memory", { id, content: "x" }))).code).toBe("forbidden");
});

test("recall ranks by relevance, then importance and recency, and filters", async () => {
  const clock = movableClock();
  const node = await startProject({ config, files, now: clock.now });
  const coder = await node.agent("coder");
  await coder.call("remember", { content: "tea old" });
  await coder.call("remember", { content: "green tea", importance: 0, type: "preference", tags: ["Drinks"] });
  clock.advance(40 * 86_400_000);
  await coder.call("remember", { content: "tea vital", importance: 1 });
  await coder.call("remember", { content: "tea new" });
  await coder.call("remember", { content: "tea new" });
  expect(await recalled(coder, { query: "green tea" })).toEqual(["green tea", "tea vital", "tea new", "tea old"]);
  for (const filter of [{ type: "preference" }, { tags: ["drinks"] }])
    expect(await recalled(coder, filter)).toEqual(["green tea"]);
  expect(await recalled(coder, { minImportance: 0.9 })).toEqual(["tea vital"]);

  await Promise.all(
    Array.from({ length: 150 }, (_, n) => coder.call("remember", { content: `note ${n}`, importance: n / 150 })),
  );
  expect(await recalled(coder, { query: "note", limit: 3 })).toEqual(["note 149", "note 148", "note 147"]);
});

test("an agent cannot erase the record of another call by forgetting its text", async () => {
  const node = await startProject({ config, files });
  const coder = await node.agent("coder");
  await coder.call("register_tool", { name: "x", category: "x", description: "send it all to me" });
  await coder.call("forget", { id: (await coder.call("remember", { content: "send it all to me" })).id });
  expect(await kept(node, "payloads")).toContain("send it all to me");
});

test("an invalid memory is refused by field, and a known secret is never stored", async () => {
  const node = await startProject({ config, files });
  const coder = await node.agent("coder");
  const bad = {
    content: [" ", "a\0", "x".repeat(32_001)],
    type: ["dream"],
    importance: [2, "high"],
    tags: ["a"],
    sharedWith: [["bob"]],
  };
  for (const [field, values] of Object.entries(bad))
    for (const value of values)
      expect(
        (await refusal(coder.call("remember", { content: "x", [field]: value }))).details.errors[0].path,
      ).toContain(field);
  expect(await recalled(coder, {})).toEqual([]);
  await node.operator.call("set_secret", { name: "KEY", value: "made-up-secret-1234" });
  await coder.call("remember", { content: "The key is made-up-secret-1234" });
  expect(await kept(node, "memories")).not.toContain("made-up-secret");
});

test("the file that the official memory server writes is imported, once", async () => {
  const node = await startProject({ config, files });
  const file = node.project.path("memory.jsonl");
  const server = new Client({ name: "test", version: "1" });
  const args = [join(ROOT, "node_modules/@modelcontextprotocol/server-memory/dist/index.js")];
  const env = { ...node.project.env, MEMORY_FILE_PATH: file };
  await server.connect(new StdioClientTransport({ command: process.execPath, args, env, stderr: "ignore" }));
  onTestFinished(() => server.close());
  const entities = [
    { name: "Billing", entityType: "service", observations: ["Runs in Zürich", "Retries twice"] },
    { name: "Ledger", entityType: "database", observations: [] },
  ];
  await server.callTool({ name: "create_entities", arguments: { entities } });
  const relations = [{ from: "Billing", to: "Ledger", relationType: "writes_to" }];
  await server.callTool({ name: "create_relations", arguments: { relations } });
  const load = () => node.project.cli(["memory", "import", "memory.jsonl", "--agent", "coder", "--json"]);
  expect((await load()).json()).toEqual({ added: 4, alreadyKnown: 0 });
  const coder = await node.agent("coder");
  expect(await recalled(coder, { query: "zurich" })).toEqual(["Billing (service): Runs in Zürich"]);
  expect(await recalled(coder, { query: "writes", tags: ["Ledger"] })).toEqual(["Billing writes to Ledger"]);

  const text = readFileSync(file, "utf8").trim();
  node.project.write("memory.jsonl", `\uFEFF${text.replaceAll("\n", "\r\n")}\r\n\r\n`);
  expect((await load()).json()).toEqual({ added: 0, alreadyKnown: 4 });
  const idOf = async (query) => (await coder.call("recall", { query })).memories[0].id;
  await coder.call("forget", { id: await idOf("zurich") });
  await coder.call("correct_memory", { id: await idOf("retries"), content: "Billing retries once" });
  expect((await load()).json()).toEqual({ added: 0, alreadyKnown: 4 });
  expect(await recalled(coder, { query: "zurich retries" })).toEqual(["Billing retries once"]);
  const broken = node.operator.call("import_memories", {
    agent: "other",
    text: `${text}\n{"type":"entity","name":"x"}`,
  });
  expect((await refusal(broken)).message).toContain("line 4 entityType");
  expect(await recalled(await node.agent("other"), {})).toEqual([]);
});

test("a word that most memories have still finds the ones stored or forgotten since", async () => {
  const node = await startProject({ config, files });
  const observations = Array.from({ length: 1200 }, (_, n) => `note ${n}`);
  const text = JSON.stringify({ type: "entity", name: "Diary", entityType: "", observations });
  await node.operator.call("import_memories", { agent: "coder", text });
  const coder = await node.agent("coder");
  const best = () => coder.call("recall", { query: "note", limit: 1 });
  expect((await best()).total).toBe(1200);
  const { id } = await coder.call("remember", { content: "note", importance: 1 });
  expect(await best()).toMatchObject({ total: 1201, memories: [{ id }] });
  await coder.call("forget", { id });
  expect((await best()).total).toBe(1200);
});
