// Fuzzes FAW's parser and verifier, guided by V8's block coverage: node test/delegation/fuzz/run.js [SECONDS]
// An input that fails is saved in found/, where the tests run it from then on.
import { hash, randomInt } from "node:crypto";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { Session } from "node:inspector/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "tsdown";

const folder = mkdtempSync(join(tmpdir(), "ambit-fuzz-"));
process.on("exit", () => rmSync(folder, { recursive: true }));
const [entry, deps] = [
  join(import.meta.dirname, "subject.ts"),
  { alwaysBundle: [/^(zod|canonicalize)/], onlyBundle: false },
];
await build({ config: false, entry, outDir: folder, dts: false, deps, logLevel: "error" });
const session = new Session();
session.connect();
await session.post("Profiler.enable");
await session.post("Profiler.startPreciseCoverage", { callCount: true, detailed: true });
const { seeds, checkerFor } = await import(join(folder, "subject.mjs"));
const messages = seeds();
const check = checkerFor(messages);
const corpus = messages.map((message) => Buffer.from(message));

const TOKENS = [
  ...'{}[]",:\\-+.e0 \n\0é😀\uFEFF',
  ...'null true [] {} "" -0 1e999 -1e-999 NaN -Infinity 9007199254740992 0.1 \\ud800 \\udc00 \\u0000 "__proto__" "toJSON"'.split(
    " ",
  ),
  ...'"constructor" "a":1, "0001-01-01T00:00:00Z" "9999-12-31T23:59:59.999999999Z" "2027-02-30T00:00:00Z"'.split(" "),
  "[".repeat(64),
];
const pick = (items) => items[randomInt(items.length)];
const tokensOf = (bytes) => bytes.toString().match(/"(?:[^"\\]|\\.)*"|[\w.+-]+|./gs) ?? [""];

function mutate(bytes) {
  if (randomInt(2)) {
    const tokens = tokensOf(bytes);
    return Buffer.from(tokens.with(randomInt(tokens.length), pick(pick([TOKENS, tokensOf(pick(corpus))]))).join(""));
  }
  const [at, other] = [randomInt(bytes.length + 1), pick(corpus)];
  const from = randomInt(other.length + 1);
  const added = pick([
    Buffer.of(),
    Buffer.of(randomInt(256)),
    Buffer.from(pick(TOKENS)),
    other.subarray(from, from + randomInt(100)),
  ]);
  return Buffer.concat([bytes.subarray(0, at), added, bytes.subarray(at + pick([0, 1, randomInt(100)]))]).subarray(
    0,
    8192,
  );
}

const seen = new Set();
let [runs, failures] = [0, 0];

/** The blocks that these inputs reach, and no input in the corpus has. */
async function newBlocks(inputs) {
  for (const input of inputs) {
    try {
      check(input);
    } catch (error) {
      console.error(error);
      mkdirSync(join(import.meta.dirname, "found"), { recursive: true });
      writeFileSync(join(import.meta.dirname, "found", hash("sha1", input)), input);
      failures++;
    }
  }
  const { result } = await session.post("Profiler.takePreciseCoverage");
  const ranges = result.flatMap(({ url, functions }) =>
    url.endsWith("subject.mjs") ? functions.flatMap((each) => each.ranges) : [],
  );
  // V8 lists a block only where its count differs from that of the block around it, so a skipped block is news too.
  return ranges
    .map(({ startOffset, count }) => `${startOffset}${count > 0 ? "+" : "-"}`)
    .filter((block) => !seen.has(block));
}

const until = Date.now() + Number(process.argv[2] ?? 60) * 1000;
while (Date.now() < until && failures === 0) {
  // Reading the coverage costs more than a run, so inputs are tried one by one only when a batch finds something.
  const batch = Array.from({ length: 64 }, () => (randomInt(3) ? mutate(pick(corpus)) : mutate(mutate(pick(corpus)))));
  const together = await newBlocks(batch);
  runs += batch.length;
  for (const input of together.length > 0 && failures === 0 ? batch : []) {
    const blocks = await newBlocks([input]);
    if (blocks.length > 0) corpus.push(input);
    for (const block of blocks) seen.add(block);
  }
  for (const block of together) seen.add(block);
}
console.log(`${runs} inputs, ${seen.size} coverage points, ${corpus.length} in the corpus, ${failures} failures`);
process.exitCode = failures > 0 ? 1 : 0;
