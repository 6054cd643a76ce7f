import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import Ajv from "ajv/dist/2020.js";
import addFormats from "ajv-formats";
import { describe, expect, test } from "vitest";
import { findVectors, ROOT } from "../support/programs.ts";
import { makeProject } from "../support/project.ts";
import { EVERYONE, PLAN, speaking, startBroker } from "./support.ts";

const vectors = findVectors("context-graph");
const read = (...path) => JSON.parse(readFileSync(join(...path), "utf8"));
const EXAMPLES = join(ROOT, "examples/golden-path");

describe.skipIf(!vectors)("Agent Context Graph's own data", () => {
  test("our contexts, traces and examples satisfy its schemas", async () => {
    const ajv = addFormats(new Ajv({ strict: false }));
    const [isContext, isTrace] = ["context-graph", "prov-trace"].map((name) =>
      ajv.compile(read(vectors, `schemas/${name}.schema.json`)),
    );
    const { node, as } = await startBroker();
    const documents = readdirSync(EXAMPLES)
      .filter((name) => name.endsWith(".json"))
      .map((name) => read(EXAMPLES, name));
    for (const name of Object.keys(EVERYONE.agents)) {
      const agent = await as(name);
      documents.push(await agent.context(), (await agent.traverse("emit_plan", PLAN)).trace);
    }
    documents.push(...(await speaking(node.operator).send("/traces")).traces);
    for (const document of documents) {
      const check = document.affordances ? isContext : isTrace;
      expect(check(document), JSON.stringify(check.errors)).toBe(true);
    }
  });

  test("ambit validate accepts its valid examples, and only those", async () => {
    const { code, json } = await makeProject().cli(["validate-all", join(vectors, "golden-path"), "--json"]);
    const invalid = json().filter(({ valid }) => !valid);
    expect([code, json().length]).toEqual([1, 14]);
    expect(
      invalid.map(({ file, violations }) => [file.split("/").at(-1), ...violations.map(({ path }) => path)]),
    ).toEqual([
      ["archivist-context.json", "affordances.1.target.href", "affordances.4.target.href"],
      ["delegated-planning-context.json", "affordances.4.target.href"],
    ]);
  }, 60_000);

  test("its ten type files load, and ours forbid and allow all that they do", async () => {
    const files = readdirSync(join(vectors, "aat")).map((name) => join(vectors, "aat", name));
    const [ours, theirs] = [await startBroker(), await startBroker({ agentTypeFiles: files })].map(
      ({ node }) => node.kernel.config.agentTypes,
    );
    expect([...theirs.values()].filter(({ document }) => document)).toHaveLength(10);
    for (const [name, { allowed, forbidden, document }] of theirs) {
      if (!document) continue;
      expect(ours.get(name).forbidden.toSorted()).toEqual(forbidden.toSorted());
      expect(ours.get(name).allowed).toEqual(expect.arrayContaining(allowed));
    }
  });
});

test("ambit validate-all passes on the golden path", async () => {
  const { code, json } = await makeProject().cli(["validate-all", "--json"]);
  expect([code, json().length >= 14]).toEqual([0, true]);
}, 60_000);

test("ambit validate names what is wrong", async () => {
  const good = read(EXAMPLES, "planner.json");
  const [first, ...others] = good.affordances;
  const cases = {
    "agentDID: This is required": { hello: 1 },
    "It offers Actuate, which the type planner forbids": {
      ...good,
      affordances: [{ ...first, actionType: "aat:Actuate" }, ...others],
    },
    [`Nothing here has the id ${first.id}`]: { ...good, affordances: others },
    "cannot follow": {
      ...good,
      category: {
        ...good.category,
        composition: [{ of: ["morphism-revise_plan", "morphism-emit_plan"], composite: "x" }],
      },
    },
    "startedAtTime: Not a date-time": { ...read(EXAMPLES, "trace.json"), startedAtTime: "noon" },
    "not a JSON object": 1,
  };
  const files = Object.fromEntries(
    Object.values(cases).map((document, at) => [`${at}.json`, JSON.stringify(document)]),
  );
  const { code, stdout } = await makeProject({ files }).cli(["validate", ...Object.keys(files), "absent.json"]);
  expect(code).toBe(1);
  for (const message of [...Object.keys(cases), "no such file"]) expect(stdout).toContain(message);
}, 60_000);
