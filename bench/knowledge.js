// `retrieval`: SciFact through search_sources, beside MiniSearch. `scale [N...]`: indexing, restarts and their cost to other calls.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import MiniSearch from "minisearch";
import { httpClient, load, median, report } from "./support/load.js";
import { echoCaller, echoConfig } from "./support/mcp.js";
import { ROOT, scratchFolder, startAmbit, startProgram } from "./support/processes.js";

const SCIFACT = join(ROOT, "../shared/vectors/retrieval");
const PER_FOLDER = 500;
const config = { ...echoConfig(), sources: { docs: { path: "docs", readers: ["staff"] } } };

async function searcher(node) {
  const request = httpClient(node.url, { authorization: `Bearer ${await node.token("bench")}` });
  return async (query) => {
    const { status, text } = await request("/api/actions/search_sources", { query });
    if (status !== 200) throw new Error(`A search failed: ${text}`);
    return JSON.parse(text).result.results.map(({ path }) => path);
  };
}

async function retrieval() {
  if (!existsSync(SCIFACT)) return console.log(`Skipping retrieval: put SciFact, in BEIR's layout, in ${SCIFACT}.`);
  const lines = (file) => readFileSync(join(SCIFACT, file), "utf8").trim().split("\n");
  const corpus = lines("corpus.jsonl").map((line) => JSON.parse(line));
  const judged = lines("qrels/test.tsv").map((line) => line.split("\t"));
  const queries = lines("queries.jsonl")
    .map((line) => JSON.parse(line))
    .map(({ _id, text }) => ({ text, relevant: judged.filter(([id]) => id === _id).map(([, id]) => `docs/${id}.md`) }))
    .filter(({ relevant }) => relevant.length > 0);
  const files = Object.fromEntries(corpus.map(({ _id, title, text }) => [`docs/${_id}.md`, `# ${title}\n\n${text}\n`]));
  const node = await startAmbit(config, { files });
  const peer = new MiniSearch({ fields: ["title", "text"], idField: "_id" });
  peer.addAll(corpus);
  const gain = (hits) => hits.reduce((sum, hit, rank) => sum + (hit ? 1 / Math.log2(rank + 2) : 0), 0);
  const measure = async (search, connections) => {
    let total = 0;
    const ask = async (at) => {
      const { text, relevant } = queries[at];
      const found = await search(text);
      total += gain(found.map((path) => relevant.includes(path))) / gain(relevant.slice(0, 10));
    };
    const { rate } = await load(ask, { connections, calls: queries.length });
    return { rate, ndcg: total / queries.length };
  };
  const ours = await searcher(node);
  const theirs = (query) =>
    peer
      .search(query)
      .slice(0, 10)
      .map(({ id }) => `docs/${id}.md`);
  const rounds = [];
  for (let round = 0; round < 3; round++)
    rounds.push([await measure(ours, 1), await measure(ours, 16), await measure(theirs, 1)]);
  const [one, many, mini] = rounds[0].map(({ ndcg }, at) => ({
    ndcg,
    rate: median(rounds.map((each) => each[at].rate)),
  }));
  console.log(
    `nDCG@10: ${one.ndcg.toFixed(4)}; MiniSearch ${mini.ndcg.toFixed(4)}  target >= 0.69: ${one.ndcg >= 0.69 ? "met" : "MISSED"}`,
  );
  report("1 connection", "queries/s", one.rate, ["MiniSearch in process", mini.rate], { atLeast: 3 });
  report("16 connections", "queries/s", many.rate, ["MiniSearch in process", mini.rate], { atLeast: 3 });
  await node.stop();
}

/** Made-up words with Zipf-like frequencies, from a fixed seed. */
function wordsFrom(seed) {
  let state = seed;
  const word = () => {
    state = (state * 48_271) % 2_147_483_647;
    const rank = Math.floor(100_000 ** (state / 2_147_483_647));
    return (rank + 1000).toString(26).replace(/\d/g, (digit) => "qrstuvwxyz"[digit]);
  };
  return (count) => Array.from({ length: count }, word).join(" ");
}

function writeDocuments(folder, count, seed) {
  const words = wordsFrom(seed);
  let bytes = 0;
  for (let at = 0; at < count; at++) {
    const part = join(folder, `part${Math.floor(at / PER_FOLDER)}`);
    if (at % PER_FOLDER === 0) mkdirSync(part, { recursive: true });
    const text = `# ${words(5)}\n\n${words(150)}\n\n## ${words(3)}\n\n${words(150)}\n`;
    writeFileSync(join(part, `${at}.md`), text);
    bytes += text.length;
  }
  return bytes / 2 ** 20;
}

async function atSize(count, empty) {
  const root = scratchFolder();
  const docs = join(root, "project/docs");
  const megabytes = writeDocuments(docs, count, 1);
  const first = await startAmbit(config, { root });
  const [seconds, memory] = [(first.readyMs - empty.readyMs) / 1000, first.memory() - empty.memory];
  console.log(`\n${count} documents, ${megabytes.toFixed(1)} MB`);
  console.log(`  indexing: ${seconds.toFixed(2)} s, ${(seconds / megabytes).toFixed(3)} s per MB`);
  console.log(
    `  memory: ${memory.toFixed(0)} MB more than with no documents, ${(memory / megabytes).toFixed(1)} per MB`,
  );
  await first.stop();

  const node = await startAmbit(config, { root });
  const analysed = async () => (await node.operator.call("context_status", {})).sources[0].analysed;
  console.log(`  restart: ready in ${(node.readyMs / 1000).toFixed(2)} s, ${await analysed()} documents reindexed`);
  const [search, words] = [await searcher(node), wordsFrom(7)];
  const { p50 } = await load(() => search(words(4)), { connections: 1, calls: 200 });
  console.log(`  search: ${p50.toFixed(1)} ms median`);
  const untilFound = async (name) => {
    const began = performance.now();
    writeFileSync(join(docs, `${name}.md`), name);
    while (!(await search(name)).includes(`docs/${name}.md`)) await sleep(5);
    return performance.now() - began;
  };
  console.log(`  a saved file is found after ${(await untilFound("freshlysaved")).toFixed(0)} ms`);

  const echo = (await echoCaller(node.url, { token: await node.token("bench") }))("echo__echo");
  // Otherwise the first indexing is still being written out, which makes the idle figure look worse than it is.
  execFileSync("sync");
  await load(echo, { connections: 4, seconds: 1 });
  const sample = async () => (await load(echo, { connections: 4, seconds: 0.5 })).p99;
  const idle = median([await sample(), await sample(), await sample()]);
  // While the node is stopped every file changes, so what follows measures its reindexing and not these writes.
  node.kill("SIGSTOP");
  await new Promise((written) => startProgram([import.meta.filename, "write", docs, count]).on("exit", written));
  execFileSync("sync");
  node.kill("SIGCONT");
  const [before, windows] = [await analysed(), []];
  let [searches, done] = [0, false];
  const searching = (async () => {
    for (; !done; searches++) await search(words(4)).then(() => sleep(20));
  })();
  const reindexing = async () => (await analysed()) - before < count;
  windows.push(await sample());
  const foundAfter = await untilFound("savedmeanwhile");
  while (await sleep(count / 50).then(reindexing)) windows.push(await sample());
  report("  while all are reindexed, gateway p99", "ms", median(windows), ["idle", idle], { atMost: 3 });
  console.log(
    `  that is the median of ${windows.length} half seconds; the worst was ${Math.max(...windows).toFixed(1)} ms`,
  );
  console.log(`  a file saved meanwhile is found after ${foundAfter.toFixed(0)} ms`);
  done = true;
  await searching;
  console.log(`  ${searches} searches meanwhile, none failed`);
  await node.stop();
}

async function scale(sizes) {
  const node = await startAmbit(config, { files: { "docs/one.md": "One." } });
  const empty = { readyMs: node.readyMs, memory: node.memory() };
  console.log(`\nOne document: ready in ${empty.readyMs.toFixed(0)} ms, ${empty.memory.toFixed(0)} MB`);
  await node.stop();
  for (const count of sizes.length > 0 ? sizes : [5000, 50_000]) await atSize(Number(count), empty);
}

const [part, ...rest] = process.argv.slice(2);
if (part === "write") writeDocuments(rest[0], Number(rest[1]), 2);
if (!part || part === "retrieval") await retrieval();
if (!part || part === "scale") await scale(rest);
process.exit();
