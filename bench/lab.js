// Start-up and page latency as the lab's record grows: `npm run bench -- lab [EVENTS]`.
import { join } from "node:path";
import { researchLab, startNode } from "../dist/index.js";
import { median } from "./support/load.js";
import { startAmbit } from "./support/processes.js";

const SIZES = [1000, Number(process.argv[2] ?? 100_000)];
const config = { lab: { open: ["notebook"] }, models: { default: { provider: "scripted", script: "script.json" } } };
const files = { "script.json": "[]" };
const sentence = "The benchmark ran 10,000 queries on a single laptop with a warm cache.";

/** Branches of 25 events each. The first 41 have a post, and then every fortieth. They go straight to the journal, so no model is needed. */
async function seed(size) {
  const first = await startAmbit(config, { files });
  await first.stop();
  const node = await startNode({ configFile: join(first.folder, "ambit.yaml"), env: first.env, port: 0 });
  const { kernel } = node;
  const call = async (action, input) => {
    const outcome = await kernel.gate.call({ as: { credential: "operator" }, action, input, via: "bench" });
    return outcome.ok ? outcome.result : Promise.reject(outcome.error);
  };
  // A paused node launches no work, so the address is never fetched.
  await call("pause", {});
  const mission = (await call("start_lab_mission", { url: node.url, mission: "Check the claims." })).id;
  await call("pause_lab", {});
  await call("resume", {});
  const { journal } = kernel.use(researchLab);
  const citation = {
    text: sentence,
    quote: sentence,
    url: "https://example.org/",
    title: "Page",
    digest: "0".repeat(64),
  };
  let branch;
  for (let round = 0; round < size / 25; round++) {
    branch = (await call("open_lab_branch", { mission, question: `Question ${round}` })).id;
    await kernel.commit(async (tx) => {
      const { id: trace } = (await kernel.log.list({ limit: 1 }))[0];
      for (let n = 0; n < 24; n++) {
        if (n > 0 || (round % 40 > 0 && round > 40)) {
          await journal.create(
            tx,
            "observation",
            { mission, branch, kind: "finding", status: "used", ...citation },
            sentence,
          );
          continue;
        }
        const evidence = [{ id: "a", ...citation }];
        const rest = { branches: [], conversation: [], earlierDrafts: [], models: ["scripted"], lastEvent: 1 };
        const post = {
          title: `Post ${round}`,
          summary: sentence,
          kind: "note",
          body: `${sentence}[^a]\n\n`.repeat(50),
          evidence,
          ...rest,
        };
        const fields = { post, trace, digest: "", decision: "", approvedBy: "operator", changed: [] };
        await journal.create(
          tx,
          "post",
          { mission, branch, key: `post-${round}`, status: "published", ...fields },
          "Published.",
        );
      }
    });
  }
  await node.stop(0);
  return { root: first.root, branch };
}

const PATHS = [
  "/blog",
  "/posts/post-0",
  "/feed.xml",
  "/lab",
  "/lab?type=post",
  "/lab?branch=ID",
  "/lab/feed?cursor=500",
  "/healthz",
];
const labs = [await seed(SIZES[0]), await seed(SIZES[1])];

/** The two nodes take turns, so that both meet the same load on the machine. */
async function compare(name, rounds, warmUp, time) {
  const times = labs.map(() => []);
  for (let round = 0; round < warmUp + rounds; round++)
    for (const [at, lab] of labs.entries()) times[at].push(await time(lab));
  const [small, large] = times.map((each) => median(each.slice(warmUp)));
  const cells = [small, large].map((ms) => ms.toFixed(1).padStart(15)).join("");
  console.log(`${name.padEnd(24)}${cells}${(large / small).toFixed(2).padStart(8)}`);
}

console.log(`${"median, ms".padEnd(24)}${SIZES.map((size) => `${size} events`.padStart(15)).join("")}   ratio`);
await compare("start-up", 5, 0, async (lab) => {
  await lab.node?.stop();
  lab.node = await startAmbit(config, { files, root: lab.root });
  return lab.node.readyMs;
});
for (const path of PATHS) {
  await compare(path, 41, 20, async ({ node, branch }) => {
    const began = performance.now();
    const response = await fetch(node.url + path.replace("ID", branch));
    await response.text();
    if (!response.ok) throw new Error(`${path} answered ${response.status}.`);
    return performance.now() - began;
  });
}
process.exit();
