import { expect, test } from "vitest";
import { defineSourceKind, z } from "../../dist/index.js";
import { serveHttp } from "../support/http.ts";
import { everythingServer } from "../support/mcp.ts";
import { refusal } from "../support/project.ts";
import { commitAll, found, STAFF, startWithDocs } from "./support.ts";

async function startWith(source, files = {}, config = {}, more = {}) {
  const node = await startWithDocs(
    { "docs/a.md": "A", ...files },
    { ...config, sources: { it: { ...source, ...STAFF } } },
    more,
  );
  return {
    ...node,
    query: async (query) => (await node.coder.call("query_source", { source: "it", ...query })).records,
  };
}

test("JSON Lines filter by time, field and words, newest first", async () => {
  const lines = Array.from({ length: 3000 }, (_, n) =>
    JSON.stringify({ n, ts: 1_700_000_000 + n, user: { id: n % 1000 }, note: `é${n}` }),
  );
  const { query, coder } = await startWith(
    { kind: "jsonl", path: "e.jsonl" },
    { "e.jsonl": `\ufeff${lines.join("\r\n")}\r\n\r\n{"cut` },
  );
  const numbers = async (filter) => (await query(filter)).map(({ n }) => n);
  expect(await numbers({ where: { "user.id": 0 } })).toEqual([2000, 1000, 0]);
  expect(await numbers({ since: "2023-11-14T22:13:21Z", until: "2023-11-14T23:13:23+01:00" })).toEqual([2, 1]);
  expect(await numbers({ text: "É2999" })).toEqual([2999]);
  expect(await query({ where: { malformed: true } })).toEqual([{ malformed: true, text: '{"cut' }]);
  expect(await coder.call("query_source", { source: "it", limit: 1 })).toMatchObject({ truncated: true });
  expect((await refusal(query({ since: "01/02/2024" }))).code).toBe("invalid_input");
  expect(await found(coder, "é2999", { source: "it" })).toEqual(["it/latest"]);
  expect((await coder.call("read_source", { path: "it/latest" })).text).toContain(lines.at(-1));
});

test("JSON Lines match however accents and times were written, and say when a line could not be filtered", async () => {
  const lines = [
    '{"n":1,"ts":"1700000001","city":"Orle\u0301ans"},',
    '{"n":2,"ts":1700000002000000,"city":"Orléans"}',
    '{"n":3,"ts":1700000003000000000}',
    '{"n":4,"ts":17',
    '{"n":5,"ts":1700000005}',
  ];
  const { query, coder } = await startWith({ kind: "jsonl", path: "e.jsonl" }, { "e.jsonl": lines.join("\n") });
  const numbers = async (filter) => (await query(filter)).map(({ n }) => n);
  expect(await numbers({ text: "orleans" })).toEqual([2, 1]);
  expect(await numbers({ where: { city: "Orléans" } })).toEqual([2, 1]);
  expect(await numbers({ since: "2023-11-14T22:13:21Z", until: "2023-11-14T22:13:24Z" })).toEqual([3, 2, 1]);
  const { records, warning } = await coder.call("query_source", { source: "it", where: { n: 4 } });
  expect([records, warning]).toEqual([[], expect.stringMatching(/not one JSON object.*: 1\./)]);
});

test("a log file gives times, levels and fields, and keeps a stack trace with its line", async () => {
  const log =
    '2026-03-04 08:00:00,120 INFO started port=80\n2026-03-05T09:00:00Z ERROR failed user="a b"\n  at charge()\n';
  const { query } = await startWith({ kind: "log", path: "app.log" }, { "app.log": log });
  expect(await query({ until: "2026-03-05" })).toMatchObject([{ level: "info", port: "80" }]);
  expect(await query({ text: "charge", where: { level: ["warn", "error"] } })).toMatchObject([{ user: "a b" }]);
});

test("a log's colour codes hide no level or field", async () => {
  const log = "\x1b[2m2026-03-04T08:00:00Z\x1b[0m \x1b[33mWARN\x1b[0m slow \x1b[3mport\x1b[0m=80\x1b[0m\n";
  const { query } = await startWith({ kind: "log", path: "app.log" }, { "app.log": log });
  expect(await query({ where: { level: "warn", port: 80 } })).toMatchObject([
    { text: "2026-03-04T08:00:00Z WARN slow port=80" },
  ]);
});

test("metrics come from an endpoint in Prometheus's format", async () => {
  const server = await serveHttp((_, response) =>
    response.end('# TYPE hits counter\nhits{path="/a\\"}",code="200"} 7\nhits{code="500"} 1e2\nup +Inf\n'),
  );
  const { query } = await startWith({ kind: "metrics", url: server.url });
  expect(await query({ where: { "labels.code": 200 } })).toMatchObject([
    { name: "hits", labels: { path: '/a"}' }, value: 7 },
  ]);
  expect((await query({})).map(({ value }) => value)).toEqual([7, 100, "+Inf"]);
  server.close();
  expect((await refusal(query({}))).code).toBe("unavailable");
});

test("text that is not metrics gives a warning, and no made-up samples", async () => {
  const files = { "m.prom": 'up 1 # {trace_id="a"} 1\r\n\r\nPlease sign in\r\nload 1,5\r\n' };
  const { coder } = await startWith({ kind: "metrics", path: "m.prom" }, files);
  expect(await coder.call("query_source", { source: "it" })).toMatchObject({
    records: [{ name: "up", value: 1 }],
    warning: expect.stringContaining("from line 3"),
  });
});

test("git history gives the commits that touch a folder", async () => {
  const { query, project, coder } = await startWith({ kind: "git", path: "docs" });
  commitAll(project, "Start");
  project.write("docs/é.md", "B");
  commitAll(project, "Raise the fee\n\nCosts rose.");
  project.write("elsewhere.md", "C");
  commitAll(project, "Elsewhere");
  expect((await query({})).map(({ subject }) => subject)).toEqual(["Raise the fee", "Start"]);
  expect(await query({ where: { files: "é.md" } })).toMatchObject([{ body: "Costs rose." }]);
  const [path] = await found(coder, "costs", { source: "it" });
  expect((await coder.call("read_source", { path })).text).toContain("Raise the fee");
});

test("the node's own log is a source, without inputs or results", async () => {
  const { query, coder } = await startWith({ kind: "audit" });
  await refusal(coder.call("read_source", { path: "docs/canary.md" }));
  const records = await query({ since: "2020-01-01", where: { agent: "coder", outcome: "failed" } });
  expect(records).toMatchObject([{ action: "read_source", code: "not_found" }]);
  expect(JSON.stringify(await query({}))).not.toContain("canary");
});

test("an upstream's resource is read through the gateway, as the caller", async () => {
  const source = { kind: "mcp", server: "up", uri: "demo://resource/static/document/architecture.md" };
  const roles = { staff: {}, leads: { inherits: ["staff"], allow: ["up__resource:read"] } };
  const { coder, agent, log } = await startWith(source, {}, { roles, mcpServers: { up: everythingServer() } });
  const lead = await agent("lead");
  expect(await found(lead, "architecture")).toEqual([]);
  expect(await found(lead, "architecture", { source: "it" })).toEqual(["it/content"]);
  expect(await log({ action: "up__resource:read" })).toMatchObject([{ agent: "lead" }]);
  expect((await refusal(coder.call("read_source", { path: "it/content" }))).message).toContain("up__resource:read");
});

test("an application adds a kind, whose documents can have readers of their own", async () => {
  const kind = defineSourceKind({
    kind: "tickets",
    options: z.object({ queue: z.string() }),
    open: ({ queue }) => ({
      documents: () => [
        { path: "1", text: `Printer jam in ${queue}` },
        { path: "2", text: "Printer budget", taint: { labels: ["confidential"], readers: [["leads"]] } },
      ],
    }),
  });
  const { coder, agent } = await startWith({ kind: "tickets", queue: "support" }, {}, {}, { features: [kind] });
  const lead = await agent("lead");
  expect(await found(lead, "printer")).toHaveLength(2);
  expect((await lead.call("whoami", {})).labels).toEqual(["confidential"]);
  expect(await found(coder, "printer support")).toEqual(["it/1"]);
  expect((await refusal(coder.call("read_source", { path: "it/2" }))).code).toBe("not_found");
});

test("a 64-bit id is not rounded, and a time that could be read two ways is not guessed", async () => {
  const lines = [
    '{"id":1234567890123456789,"time":"01/02/2024"}',
    '{"id":1234567890123456788,"time":"Tue, 02 Jan 2024 10:00:00 GMT"}',
  ];
  const { query, coder } = await startWith({ kind: "jsonl", path: "e.jsonl" }, { "e.jsonl": lines.join("\n") });
  expect(await query({ where: { id: "1234567890123456789" } })).toMatchObject([{ time: "01/02/2024" }]);
  expect(await coder.call("query_source", { source: "it", since: "2024-01-01" })).toMatchObject({
    records: [{ id: "1234567890123456788" }],
    warning: expect.stringMatching(/no time.*: 1\./),
  });
});

test("git history names no file of a source that the caller may not read, nor a commit to it alone", async () => {
  const sources = { it: { kind: "git", ...STAFF }, deals: { path: "deals", readers: ["leads"] } };
  const { project, coder, agent } = await startWithDocs({ "docs/a.md": "A", "deals/first.md": "B" }, { sources });
  commitAll(project, "Start");
  project.write("deals/buy-initech.md", "C");
  commitAll(project, "Plan the takeover");
  const history = async (client) => JSON.stringify(await client.call("query_source", { source: "it" }));
  expect(await history(coder)).toContain("docs/a.md");
  expect(await history(coder)).not.toMatch(/deals|takeover/);
  expect(await history(await agent("lead"))).toContain("deals/buy-initech.md");
});
