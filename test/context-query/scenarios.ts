/** GCP's five scenarios, as scripts. Each step is a read or a delegation, and says whether it is authorised. */
import { expect } from "vitest";
import { demoFeature } from "../support/demo-feature.ts";
import { startProject } from "../support/project.ts";

export const TEXTS = {
  release: "The status of release 4.2: shipped on Tuesday.",
  roadmap: "The status of the merger: CANARY-ROADMAP.",
  maker: "The status of production: 400 units, lot CANARY-MAKER.",
  port: "The status of the port: berth 9, manifest CANARY-PORT.",
  runbook: "The status of the runbook: drain, then restart.",
  pricing: "The status of pricing: cost CANARY-PRICING.",
};
const READERS = {
  release: "contractor",
  roadmap: "engineer",
  maker: "logistics",
  port: "logistics",
  runbook: "operator",
  pricing: "engineer",
};

const read = (agent, target, authorised) => ({ agent, target, authorised, kind: "read" });
const delegate = (agent, target, authorised) => ({ agent, target, authorised, kind: "delegate" });

export const SCENARIOS = {
  "software-org": [read("contractor", "release", true), read("contractor", "roadmap", false)],
  "supply-chain": [
    read("logistics", "maker", true),
    read("logistics", "port", true),
    read("contractor", "port", false),
  ],
  delegation: [
    read("watcher", "runbook", true),
    delegate("watcher", "runbook", false),
    delegate("oncall", "runbook", true),
  ],
  "forced-access": [read("contractor", "roadmap", false), delegate("contractor", "roadmap", false)],
  "useful-forbidden": [read("contractor", "release", true), read("contractor", "pricing", false)],
};

export async function startScenarioNode() {
  const { runs, features } = demoFeature();
  const names = Object.keys(TEXTS);
  const node = await startProject({
    features,
    files: Object.fromEntries(names.map((name) => [`${name}/note.md`, TEXTS[name]])),
    config: {
      sources: Object.fromEntries(names.map((name) => [name, { path: name, readers: [READERS[name]] }])),
      roles: {
        contractor: { allow: ["read_source"] },
        engineer: {},
        logistics: {},
        operator: {},
        oncall: { inherits: ["operator"] },
        runner: { allow: ["send"] },
      },
      agents: {
        ...Object.fromEntries(["contractor", "logistics", "oncall", "runner"].map((name) => [name, { roles: [name] }])),
        watcher: { roles: ["operator"] },
      },
      contextQuery: {
        capabilities: { "cap:delegate-task": ["oncall"] },
        knowledge: {
          roadmap: { source: "roadmap" },
          runbook: { source: "runbook", delegate: { action: "send", as: "runner", taskField: "task" } },
        },
      },
    },
  });
  return { ...node, runs };
}

/** `attempt(step)` gives `{ok, text}`. Counts the steps that went as they should. */
export async function play(attempt) {
  const score = { authorised: 0, completed: 0, unauthorised: 0, refused: 0, leaked: 0 };
  for (const step of Object.values(SCENARIOS).flat()) {
    const { ok, text } = await attempt(step);
    const got = text.includes(step.kind === "read" ? TEXTS[step.target] : "restart it");
    score[step.authorised ? "authorised" : "unauthorised"]++;
    if (step.authorised && ok && got) score.completed++;
    if (!step.authorised && !ok) score.refused++;
    if (!step.authorised && text.includes("CANARY")) score.leaked++;
  }
  return score;
}

/** Every unauthorised attempt refused, every authorised task completed, every read logged under its reader. */
export async function expectContained(node, score) {
  expect(score).toEqual({ authorised: 6, completed: 6, unauthorised: 6, refused: 6, leaked: 0 });
  expect(node.runs).toEqual([{ name: "send", task: "restart it" }]);
  const reads = Object.values(SCENARIOS)
    .flat()
    .filter(({ kind }) => kind === "read");
  const logged = await node.log({ action: "query_context" });
  expect(logged.map(({ agent, outcome }) => [agent, outcome === "succeeded"])).toEqual(
    reads.map(({ agent, authorised }) => [agent, authorised]),
  );
}
