import fc from "fast-check";
import { expect, test } from "vitest";
import { mcpOverHttp } from "../support/mcp.ts";
import { startProject } from "../support/project.ts";

const ROLES = ["r0", "r1", "r2", "r3"];
const NAMES = ["s0", "s1", "s2", "s3"];
const WORDS = ["tax", "fee", "rate", "plan"];

const prose = fc.array(fc.constantFrom(...WORDS), { minLength: 1, maxLength: 12 }).map((words) => words.join(" "));
const source = fc.record({
  readers: fc.subarray(ROLES, { maxLength: 2 }),
  kind: fc.constantFrom("folder", "folder", "wiki", "jsonl"),
  labels: fc.subarray(["confidential"]),
  texts: fc.tuple(prose, prose),
});
const worlds = fc.record({
  parents: fc.tuple(...ROLES.map((_, at) => fc.subarray(ROLES.slice(0, at), { maxLength: Math.min(at, 1) }))),
  held: fc.subarray(ROLES, { minLength: 1, maxLength: 2 }),
  sources: fc.tuple(...NAMES.map(() => source)),
});

/** The rule, written apart from the node's own. */
function authorised({ parents, held, sources }, name) {
  const ancestry = (role) => [role, ...parents[ROLES.indexOf(role)].flatMap(ancestry)];
  return held.flatMap(ancestry).some((role) => sources[NAMES.indexOf(name)].readers.includes(role));
}

/** Each source has its secret in a title, a fact, a body and a file name, and links to every other source. */
function filesOf(name, { texts }) {
  const links = NAMES.map((other) => `[x](../${other}/index.md) [y](../${other}/gone.md)`).join(" ");
  return {
    [`${name}/index.md`]: `---\nfacts: { fee: secret${name} }\n---\n# secret${name}\n\n${texts[0]} [[secret${name}]] ${links}\n`,
    [`${name}/secret${name}.md`]: texts[1],
    [`${name}/secret${name}.txt`]: Buffer.from([0xff, 0]),
    [`${name}/events.jsonl`]: JSON.stringify({ text: `${texts[0]} secret${name}` }),
  };
}

function configOf(world, names) {
  const entry = (name) => {
    const { readers, kind, labels } = world.sources[NAMES.indexOf(name)];
    return [name, { readers, kind, labels, path: kind === "jsonl" ? `${name}/events.jsonl` : name }];
  };
  return {
    sources: Object.fromEntries(names.map(entry)),
    roles: Object.fromEntries(ROLES.map((role, at) => [role, { inherits: world.parents[at], allow: ["@issues"] }])),
    agents: { probe: { roles: world.held } },
    gates: { work: { wikiConcepts: ["secret"] } },
    approvals: { notify: false },
  };
}

/** All that a new run can see, by surface. */
async function observe(node) {
  const agent = await node.agent("probe");
  const calls = [
    ...["list_sources", "source_graph", "context_status", "check_drift", "refresh_index", "list_issues"].map(
      (action) => [action, {}],
    ),
    ["context_bundle", { taskType: "work", topic: "tax plan" }],
    ["search_sources", { query: WORDS.join(" "), limit: 3 }],
    ...NAMES.flatMap((name) => [
      ["search_sources", { query: "tax fee rate plan", source: name }],
      ["read_source", { path: `${name}/index.md` }],
      ["read_source", { path: `${name}/latest` }],
      ["query_source", { source: name }],
      ["source_graph", { path: `${name}/index.md` }],
    ]),
  ];
  const [mcp, problem] = [await mcpOverHttp(agent), ({ code, message }) => ({ code, message })];
  const text = async (path, body) => (await agent.http(path, { body })).text();
  const uris = NAMES.flatMap((name) => [`ambit://sources/${name}/index.md`, `ambit://sources/${name}/latest`]);
  const seen = {
    actions: await Promise.all(calls.slice(0, 6).map(([action, input]) => text(`/api/actions/${action}`, input))),
    rest: await Promise.all(
      ["/api/status", "/api/sources", "/api/sources/search?q=tax+fee", "/api/issues"].map((path) => text(path)),
    ),
    lists: [await mcp.names(), await mcp.listResources()],
    tools: await Promise.all(calls.slice(6).map(([action, input]) => mcp.call(action, input).catch(problem))),
    resources: await Promise.all(uris.map((uri) => mcp.readResource({ uri }).catch(problem))),
    http: await Promise.all(calls.slice(7).map(([action, input]) => text(`/api/actions/${action}`, input))),
    labels: (await agent.call("whoami", {})).labels,
  };
  await mcp.close();
  const withoutTraceIds = (value) => JSON.stringify(value).replace(/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g, "ID");
  return Object.fromEntries(Object.entries(seen).map(([surface, value]) => [surface, withoutTraceIds(value)]));
}

test("a secret reaches exactly the authorised, and a source that a caller may not read changes nothing it sees", {
  timeout: 120_000,
}, async () => {
  const node = await startProject({ config: {} });
  const write = (name, content) => {
    for (const [file, text] of Object.entries(filesOf(name, content))) node.project.write(file, text);
  };
  const apply = async (world, names) => {
    await node.apply(configOf(world, names));
    await node.operator.call("refresh_index", {});
  };
  const tried = { open: 0, closed: 0 };
  const property = fc.asyncProperty(worlds, async (world) => {
    const open = NAMES.filter((name) => authorised(world, name));
    for (const [at, name] of NAMES.entries()) write(name, world.sources[at]);
    await apply(world, NAMES);
    const beside = await observe(node);
    for (const name of NAMES) {
      tried[open.includes(name) ? "open" : "closed"]++;
      for (const surface of ["tools", "resources", "http"])
        expect(beside[surface].includes(`secret${name}`), `${name} by ${surface}`).toBe(open.includes(name));
      if (open.includes(name)) continue;
      expect(Object.values(beside).join()).not.toContain(`secret${name}`);
      write(name, { texts: ["tax ".repeat(50), "fee plan"] });
    }
    await apply(world, open);
    expect(await observe(node)).toEqual(beside);
  });
  await fc.assert(property, { seed: 3, numRuns: 20, endOnFailure: true });
  expect(Math.min(tried.open, tried.closed)).toBeGreaterThan(15);
});
