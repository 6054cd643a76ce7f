import fc from "fast-check";
import { DataFactory, Parser, Store } from "n3";
import SHACLValidator from "rdf-validate-shacl";
import { expect, test } from "vitest";
import { defineAction } from "../../dist/index.js";
import { upstreamInput } from "../../src/features/gateway/schemas.ts";
import { Lifted } from "../../src/surfaces/linked-data/validate.ts";
import { startBroker } from "./support.ts";

/** As a server might write them. */
const FOREIGN = {
  tree: {
    type: "object",
    properties: { root: { $ref: "#/$defs/Node" }, size: { $ref: "#/$defs/a~1size" } },
    required: ["root"],
    $defs: {
      "a/size": { type: "integer", minimum: 1 },
      Node: {
        type: "object",
        properties: { name: { type: "string" }, children: { type: "array", items: { $ref: "#/$defs/Node" } } },
        required: ["name"],
      },
    },
  },
  loose: {
    properties: { mode: { enum: ["low", "high"] }, count: { maximum: 5 }, word: { minLength: 2 } },
    patternProperties: { "^@": { type: "string" } },
    additionalProperties: false,
    minProperties: 2,
    if: { required: ["count"] },
    else: { required: ["word"] },
  },
};

const TEXTS = ["low", "2027-01-02T03:04:05Z", "did:web:a.example", "https://a.example/", "urn:enclave:a", "json"];
const ODD = [
  undefined,
  null,
  "",
  "low",
  0,
  1,
  1.5,
  1001,
  -1,
  true,
  [],
  ["a"],
  [1],
  [{}],
  {},
  { "1x": 1 },
  "2027-02-30T00:00:00Z",
];

/** Mostly what the schema asks for, with an odd value or an extra field here and there. */
function inputsFor(root, schema = root, depth = 0) {
  const inner = (part = {}) =>
    fc.oneof({ weight: 12, arbitrary: inputsFor(root, part, depth + 1) }, fc.constantFrom(...ODD));
  if (schema.$ref) return inputsFor(root, root.$defs[schema.$ref.split("/").at(-1).replace("~1", "/")], depth);
  if (schema.enum || "const" in schema) return fc.constantFrom(...(schema.enum ?? [schema.const]));
  if (schema.anyOf ?? schema.oneOf)
    return fc.oneof(...(schema.anyOf ?? schema.oneOf).map((part) => inputsFor(root, part, depth)));
  if (schema.type === "array")
    return depth > 4 ? fc.constant([]) : fc.array(inner(schema.items), { minLength: schema.minItems, maxLength: 2 });
  if (schema.type === "string")
    return fc.constantFrom(...TEXTS.filter((text) => new RegExp(schema.pattern ?? "", "u").test(text)), "low");
  if (schema.type === "boolean") return fc.boolean();
  if (schema.type !== "object" && !schema.properties)
    return fc.constantFrom(1, Math.max(schema.minimum ?? 1, 1), schema.maximum ?? 1);
  const fields = Object.fromEntries(Object.entries(schema.properties ?? {}).map(([key, part]) => [key, inner(part)]));
  const extra = fc.oneof({ weight: 10, arbitrary: fc.constant({}) }, fc.record({ "@type": fc.constantFrom(...ODD) }));
  return fc
    .tuple(fc.record(fields, { requiredKeys: schema.required ?? [] }), extra)
    .map((parts) => Object.assign({}, ...parts));
}

test("the generated shapes and the gate agree on what is valid, for the broker's actions and foreign schemas", async () => {
  const tool = { group: "foreign", description: "A tool", actionType: "Act", effect: "act", run: () => null };
  const actions = Object.entries(FOREIGN).map(([name, schema]) =>
    defineAction({ ...tool, name, input: upstreamInput(schema) }),
  );
  const { node, as } = await startBroker(
    { agents: { agent: { roles: ["all"] } }, roles: { all: { allow: ["@broker", "@foreign"] } } },
    { features: [{ name: "foreign", create: () => ({ actions }) }] },
  );
  const agent = await as("agent");
  const turtle = await (await agent.http("/shacl", { headers: { accept: "text/turtle" } })).text();
  const engine = new SHACLValidator(new Store(new Parser().parse(turtle)));
  const { affordances } = await agent.context();
  expect(affordances.length).toBeGreaterThan(35);
  for (const { id, params } of affordances) {
    const seen = new Set();
    const agree = fc.asyncProperty(inputsFor(params.schema), async (made) => {
      const input = JSON.parse(JSON.stringify(made));
      const explained = node.operator.call("explain", { agent: "agent", action: id, input });
      const accepted = await explained.then(Boolean, () => false);
      seen.add(accepted);
      const { store, root } = new Lifted(input);
      engine.setDataGraph(store);
      expect(engine.nodeConformsToShape(root, DataFactory.namedNode(params.shaclRef)), id).toBe(accepted);
    });
    await fc.assert(agree, { seed: 11, numRuns: id in FOREIGN ? 200 : 30, examples: [[{ "@type": 1 }]] });
    expect(seen.size, id).toBe(2);
  }
}, 120_000);
