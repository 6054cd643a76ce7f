import { hash } from "node:crypto";
import { readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { expect, test } from "vitest";
import { serveHttp } from "../support/http.ts";
import { mcpOverHttp } from "../support/mcp.ts";
import { findVectors } from "../support/programs.ts";
import { makeProject, refusal } from "../support/project.ts";
import { eventually, found, listed, pathsOf, pdfWith, STAFF, startWithDocs } from "./support.ts";

test("cites the passage, and finds identifiers, accents and scripts without spaces anywhere in a document", async () => {
  const guide = `---\ntitle: Guide\n---\n\`\`\`sh\n# same as:\n\`\`\`\n\n${"Filler words. ".repeat(900)}\n\n## Retries\n\nSet maxRetryCount.\n`;
  const { coder } = await startWithDocs({
    "docs/guide.md": guide,
    "docs/code.py": "# a comment\nMAX_POOL_SIZE = 4\n",
    "docs/other.md": "The max of the pool is its size, and we count each retry. To be or not to be.",
    "docs/fr.md": "Le résumé de la Straße",
    "docs/zh.md": "我们的退款政策是三十天",
    "docs/ja.md": "データベースの設定を変更します",
    "docs/th.md": "นโยบายการคืนเงินของบริษัท",
    "docs/page.HTML":
      "<!doctype html><title>Fees</title><script>hiddenword</script><h2>Late</h2><p>A sur<b>charge</b> &amp; more</p>",
    "docs/dump.json": '{"note": "first\\nsecond cr\\u00e8che"}',
    "docs/paper.pdf": pdfWith("Quarterly ledger"),
  });
  const [hit] = (await coder.call("search_sources", { query: "maxRetryCount" })).results;
  expect(hit).toMatchObject({
    path: "docs/guide.md",
    heading: "Retries",
    lines: [10, 12],
    digest: hash("sha256", guide),
  });
  expect(hit.text).toBe("## Retries\n\nSet maxRetryCount.");
  const expected = {
    MAX_POOL_SIZE: "code.py",
    resume: "fr.md",
    strasse: "fr.md",
    退款: "zh.md",
    設定: "ja.md",
    คืนเงิน: "th.md",
    surcharge: "page.HTML",
    ledgers: "paper.pdf",
    second: "dump.json",
    crèche: "dump.json",
    "to be or not": "other.md",
  };
  for (const [query, name] of Object.entries(expected))
    expect((await found(coder, query))[0], query).toBe(`docs/${name}`);
  for (const query of ["", '"', "*", "?!...", "\0", "\ud800", "hiddenword", "NEAR(", "__proto__"])
    expect(await found(coder, query), query).toEqual([]);
  expect(await found(coder, '"ledger" AND x*')).toEqual(["docs/paper.pdf"]);
  const titles = (await coder.call("list_sources", {})).documents.map(({ title }) => title);
  expect(titles).toEqual(expect.arrayContaining(["Guide", "code.py", "Fees"]));
});

test("finds a name inside a dotted one, exact versions, words with optional vowels, and what a query repeats", async () => {
  const { coder } = await startWithDocs({
    "docs/code.js": "if (this.options.maxRetryCount > limit) stop(job, reason);",
    "docs/prose.md": "The max retry count.",
    "docs/a.md": "Release 11.0",
    "docs/b.md": "Release 1.10",
    "docs/ar.md": "سِيَاسَةُ الاِسْتِرْدَادِ",
    "docs/he.md": "שָׁלוֹם",
    "docs/x.md": "apples",
    "docs/y.md": "pears",
  });
  for (const query of ["maxRetryCount", "maxretrycount", "MAX_RETRY_COUNT"])
    expect((await found(coder, query))[0], query).toBe("docs/code.js");
  expect(await found(coder, "1.10")).toEqual(["docs/b.md"]);
  expect(await found(coder, "سياسة")).toEqual(["docs/ar.md"]);
  expect(await found(coder, "שלום")).toEqual(["docs/he.md"]);
  expect(await found(coder, "pears, and apples or pears")).toEqual(["docs/y.md", "docs/x.md"]);
});

test("finds a Vietnamese word of several syllables, typed with or without accents", async () => {
  const { coder } = await startWithDocs({
    "docs/computer.md": "Mỗi nhân viên mới được cấp một máy tính và một màn hình trong tuần đầu tiên.",
    "docs/luck.md": "Tình may.",
    "docs/project.md": "Kế hoạch của dự án được duyệt vào tháng sau.".normalize("NFD"),
    "docs/meal.md": "Ăn đủ.",
  });
  const expected = { "may tinh": "computer", "Máy tính": "computer", "du an": "project", "DỰ ÁN": "project" };
  for (const [query, name] of Object.entries(expected))
    expect((await found(coder, query))[0], query).toBe(`docs/${name}.md`);
});

test("reads files as people save them, and names each one that it cannot read", async () => {
  const clean = "# Tax\n\nRate is nine.\n";
  const { coder } = await startWithDocs(
    {
      "docs/clean.md": clean,
      "docs/My Налог e\u0301.MD": `\ufeff${clean.replaceAll("\n", "\r\n")}`,
      "docs/broken.md": "---\ntitle: [oops\n---\n# Real\n\nnine\n",
      "docs/wide.md": Buffer.from(`\ufeff${clean}`, "utf16le"),
      "docs/bad.pdf": "not a PDF",
      "docs/huge.md": "x".repeat(20_000),
      "docs/logo.png": Buffer.from([0x89, 0, 1]),
    },
    { limits: { documentMegabytes: 0.01 } },
  );
  expect(await coder.call("read_source", { path: "./docs\\My Налог é.MD" })).toMatchObject({
    text: clean,
    digest: hash("sha256", clean),
  });
  expect(await found(coder, "nine")).toHaveLength(3);
  expect(pathsOf((await coder.call("context_status", {})).unreadable)).toEqual([
    "docs/bad.pdf",
    "docs/huge.md",
    "docs/wide.md",
  ]);
  expect((await refusal(coder.call("read_source", { path: "docs/wide.md" }))).message).toMatch(/UTF-8/);
});

test("serves nothing that is ignored, secret, outside its root, or another source's", async () => {
  const hidden = [
    ".env",
    "prod.env",
    "id_rsa",
    "tls.pem",
    "draft.md",
    "sub/skip.md",
    "build/x.md",
    "inner/plan.md",
    "node_modules/a.md",
  ];
  const project = makeProject({
    config: {
      sources: { docs: { path: "docs", ...STAFF }, inner: { path: "docs/inner" } },
      roles: { staff: {} },
      agents: { coder: { roles: ["staff"] } },
    },
    files: {
      ...Object.fromEntries(hidden.map((name) => [`docs/${name}`, "canary"])),
      ".gitignore": "draft.md\r\nbuild/\r\n",
      "docs/sub/.gitignore": "*.md\n!keep.md\n",
      "docs/sub/keep.md": "kept",
      "docs/key.txt": `canary\n-----BEGIN PRIVATE KEY-----\n${"A".repeat(64)}\n`,
      "outside/secret.md": "canary",
    },
  });
  const links = {
    "out.md": "../outside/secret.md",
    out: "../outside",
    "env.md": ".env",
    "plan.md": "inner/plan.md",
    "alias.md": "sub/keep.md",
  };
  for (const [name, target] of Object.entries(links)) symlinkSync(target, project.path(`docs/${name}`));
  const coder = await (await project.start()).agent("coder");
  expect(await found(coder, "canary")).toEqual([]);
  for (const name of [
    ...hidden,
    "out.md",
    "out/secret.md",
    "env.md",
    "plan.md",
    "../outside/secret.md",
    "../../etc",
    "a\0b",
    "",
    "sub",
  ]) {
    expect((await refusal(coder.call("read_source", { path: `docs/${name}` }))).code, name).toBe("not_found");
  }
  expect(await listed(coder)).toEqual(["docs/alias.md", "docs/sub/keep.md"]);
});

test("follows the disk without a refresh, and no search fails meanwhile", async () => {
  const { coder, project } = await startWithDocs({ "docs/a.md": "alpha", "docs/stay.md": "steady" });
  let searching = true;
  const searches = (async () => {
    while (searching) expect(await found(coder, "steady")).toEqual(["docs/stay.md"]);
  })();
  project.write("docs/new/deep/b.md", "beta");
  await eventually(() => found(coder, "beta")).toEqual(["docs/new/deep/b.md"]);
  renameSync(project.path("docs/new"), project.path("docs/moved"));
  await eventually(() => found(coder, "beta")).toEqual(["docs/moved/deep/b.md"]);
  project.write("docs/moved/deep/b.md", "gamma");
  rmSync(project.path("docs/a.md"));
  await eventually(() => found(coder, "alpha beta gamma")).toEqual(["docs/moved/deep/b.md"]);
  project.write("docs/.gitignore", "moved\n");
  await eventually(() => listed(coder)).toEqual(["docs/stay.md"]);
  for (const word of ["first", "second", "third"]) {
    project.write("docs/long.md", `# Part\n\n${word}\n`.repeat(700));
    await eventually(() => found(coder, word)).toEqual(["docs/long.md"]);
  }
  expect(await found(coder, "first second")).toEqual([]);
  searching = false;
  await searches;
  rmSync(project.path("docs"), { recursive: true });
  await eventually(() => listed(coder)).toEqual([]);
  project.write("docs/back.md", "again");
  await eventually(() => listed(coder)).toEqual(["docs/back.md"]);
});

test("ranks as a fresh index does after most of its passages have gone", async () => {
  const kept = { "docs/a.md": "# A\n\nplum plum fig\n", "docs/z.md": "# Z\n\nfig\n\n## More\n\nplum\n" };
  const [worn, fresh] = [
    await startWithDocs({ ...kept, "docs/m.md": "## Part\n\nplum quince\n\n".repeat(1200) }),
    await startWithDocs(kept),
  ];
  rmSync(worn.project.path("docs/m.md"));
  await eventually(() => found(worn.coder, "quince")).toEqual([]);
  const ask = ({ coder }) => coder.call("search_sources", { query: "plum fig" });
  expect(await ask(worn)).toEqual(await ask(fresh));
});

test("a restart reads only what changed, and survives a damaged index", async () => {
  const first = await startWithDocs({ "docs/a.md": "alpha", "docs/b.md": "beta", "docs/c.md": "gone" });
  const { project } = first;
  await first.stop();
  project.write("docs/b.md", "gamma");
  rmSync(project.path("docs/c.md"));
  for (const analysed of [1, 2]) {
    const node = await project.start();
    expect((await node.operator.call("context_status", {})).sources).toMatchObject([{ documents: 2, analysed }]);
    expect(await found(node.operator, "alpha gamma gone")).toEqual(["docs/a.md", "docs/b.md"]);
    await node.stop();
    writeFileSync(join(project.home, "index-0.db"), "rubbish".repeat(1000));
  }
});

test("long documents come in pages, as tools and as MCP resources", async () => {
  const text = "A line of some length 😀.\n".repeat(4000);
  const { coder } = await startWithDocs({ "docs/long one.md": text, "docs/short.md": "Short." });
  const pages = [];
  for (let offset = 0; offset !== undefined; offset = pages.at(-1).nextOffset)
    pages.push(await coder.call("read_source", { path: "docs/long one.md", offset }));
  expect(pages).toHaveLength(3);
  expect(pages.map((page) => page.text).join("")).toBe(text);
  const mcp = await mcpOverHttp(coder);
  const [long, short] = (await mcp.listResources()).resources;
  expect((await mcp.readResource({ uri: short.uri })).contents).toMatchObject([{ text: "Short." }]);
  const [, more] = (await mcp.readResource({ uri: long.uri })).contents;
  expect((await mcp.readResource({ uri: more.text.split(" ").at(-1) })).contents[0].text).toBe(pages[1].text);
  const firstPage = await coder.call("list_sources", { limit: 1 });
  expect(pathsOf((await coder.call("list_sources", { after: firstPage.next })).documents)).toEqual(["docs/short.md"]);
});

test("semantic and hybrid search use the embeddings endpoint, and say so without one", async () => {
  const sent = [];
  const endpoint = await serveHttp(async (request, response) => {
    const { input } = await json(request);
    sent.push(...input);
    const embedding = (text) => [/car|automobile/.test(text) ? 1 : 0, /soup/.test(text) ? 1 : 0];
    response.end(JSON.stringify({ data: input.map((text, index) => ({ index, embedding: embedding(text) })) }));
  });
  const files = { "docs/a.md": "The automobile policy", "docs/b.md": "A soup recipe", "secret/c.md": "A secret car" };
  const sources = { secret: { path: "secret", ...STAFF, labels: ["confidential"] } };
  const { coder, agent } = await startWithDocs(files, {
    sources,
    embeddings: { url: `${endpoint.url}/v1`, model: "m", apiKey: "made-up" },
  });
  expect(await found(coder, "car", { mode: "semantic" })).toEqual(["docs/a.md"]);
  expect((await found(coder, "car recipe", { mode: "hybrid" })).sort()).toEqual([
    "docs/a.md",
    "docs/b.md",
    "secret/c.md",
  ]);
  expect(sent.filter((text) => /automobile|secret/.test(text))).toHaveLength(1);
  expect(endpoint.requests[0]).toMatchObject({ url: "/v1/embeddings", headers: { authorization: "Bearer made-up" } });
  expect((await refusal(found(coder, "A secret car", { mode: "hybrid" }))).code).toBe("forbidden");
  expect(sent).not.toContain("A secret car");
  endpoint.close();
  expect((await refusal(found(await agent("coder"), "car", { mode: "semantic" }))).code).toBe("embeddings_unavailable");
  const plain = await startWithDocs(files);
  expect((await refusal(found(plain.coder, "car", { mode: "hybrid" }))).code).toBe("embeddings_not_configured");
});

const scifact = findVectors("retrieval");

test.skipIf(!scifact)("reaches nDCG@10 of 0.69 on SciFact", { timeout: 120_000 }, async () => {
  const lines = (file) => readFileSync(join(scifact, file), "utf8").trim().split("\n");
  const records = (file) => lines(file).map((line) => JSON.parse(line));
  const { coder } = await startWithDocs(
    Object.fromEntries(
      records("corpus.jsonl").map(({ _id, title, text }) => [`docs/${_id}.md`, `# ${title}\n\n${text}\n`]),
    ),
  );
  const judged = lines("qrels/test.tsv").map((line) => line.split("\t"));
  const gains = [];
  for (const { _id, text } of records("queries.jsonl")) {
    const relevant = judged.flatMap(([query, id]) => (query === _id ? `docs/${id}.md` : []));
    const dcg = (paths) =>
      paths.reduce((sum, path, at) => sum + Number(relevant.includes(path)) / Math.log2(at + 2), 0);
    if (relevant.length > 0) gains.push(dcg(await found(coder, text)) / dcg(relevant));
  }
  expect(gains).toHaveLength(300);
  expect(gains.reduce((a, b) => a + b) / 300).toBeGreaterThanOrEqual(0.69);
});

test("names facts that it cannot check and office files, and takes a record's readers as one list", async () => {
  const { coder, project } = await startWithDocs({
    "docs/tabs.md": "---\nfacts:\n\tdays: 30\n---\nDue in thirty days.",
    "docs/list.md": "---\nfacts:\n  - days: 45\n---\nDue in forty-five days.",
    "docs/terms.docx": Buffer.from("PK\x03\x04\0"),
    "ambit-records/issues/due.md": "---\ntitle: Due\nreaders:\u00a0[staff]\n---\nWhich days?",
  });
  expect((await coder.call("context_status", {})).unreadable).toEqual([
    { path: "docs/list.md", reason: expect.stringContaining("name: value") },
    { path: "docs/tabs.md", reason: expect.stringMatching(/not valid YAML.*Tabs/) },
    { path: "docs/terms.docx", reason: expect.stringContaining("Export it as PDF") },
  ]);
  expect((await found(coder, "days")).sort()).toEqual(["docs/list.md", "docs/tabs.md", "records/issues/due.md"]);
  expect(await project.cli(["check"])).toMatchObject({ code: 1, stdout: expect.stringMatching(/unchecked\n$/) });
});

test("a word that a PDF splits at the end of a line is found, and so is half of a compound", async () => {
  const lines = ["Refunds need author-", "isation on self-", "hosted plans"];
  const { coder } = await startWithDocs({ "docs/terms.pdf": pdfWith(lines.join(") Tj 0 -14 Td (")) });
  for (const word of ["authorisation", "hosted"]) expect(await found(coder, word), word).toEqual(["docs/terms.pdf"]);
});
