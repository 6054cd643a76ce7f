import { expect, test } from "vitest";
import { review, spansOf } from "../../src/features/lab/citations.ts";
import { claimsIn } from "../../src/features/lab/crawl/claims.ts";

const page = "The cache cut latency by 35 percent.\nIt’s an independent   design, the team said.";
const evidence = [
  { id: "a", url: "https://one.example/a", author: "Team", page },
  { id: "b", url: "https://www.one.example/b", page: "Cold starts take 4 seconds." },
  { id: "c", url: "https://two.example/c", author: "team", page: "" },
  { id: "d", url: "https://three.example/d", author: "Other", page: "" },
];
const check = (body, { title = "Title", ...provenance } = {}) =>
  review({ title, summary: "Summary", body }, evidence, { steered: false, measured: [], ...provenance });

test.each([
  ["an unknown footnote", "True.[^a] Also true.[^z]", /names no evidence/],
  ["no evidence", "Trust me.", /cites no evidence/],
  ["an invented quotation", 'It says "the cache halved latency".[^a]', /not in a source/],
  ["a quotation cut inside a number", "It says “5 percent”.[^a]", /not in a source/],
  ["a quotation from another source", "It says “Cold starts take 4 seconds”.[^a]\n\nMore.[^b]", /not in a source/],
  ["a quotation behind entities", "It says &quot;the cache *halved* latency&quot;.[^a]", /not in a source/],
  ["a quotation in single marks", "It says ‘the cache halved latency’.[^a]", /not in a source/],
  ["an unclosed quotation", "It says “the cache halved latency.[^a]", /not closed/],
  ["an invented block quotation", "It says:[^a]\n\n> The cache halved latency.", /not in a source/],
  ["a link to elsewhere", "See [this](https://else.example/).[^a]", /not to the evidence/],
  ["one site as independent", "Independent reports agree.[^a][^b]", /independent/],
  ["one author as independent", "Independent reports agree.[^a][^c]", /independent/],
  ["proof without a measurement", "This is proven.[^a]", /proven/],
])("a draft is refused for %s", (_, body, fault) => {
  expect(check(body).faults).toEqual([expect.stringMatching(fault)]);
});

test.each([
  "It says “the cache cut latency by 35 percent,” and it's right.[^a]",
  'They call it "it\'s an independent design".[^a]',
  "They said:[^a]\n\n> The cache cut latency by 35 percent.",
  "Independent reports agree.[^a][^d]",
  "It is unproven, and has not been independently checked.[^a]",
  'Set `mode = "fast"` as the users\' guide [says](https://one.example/a).[^a]',
])("a sound draft passes: %s", (body) => {
  expect(check(body).faults).toEqual([]);
});

test("wording follows provenance, in the title too", () => {
  expect(check("Done.[^a]", { title: "An autonomous finding", steered: true }).faults).toHaveLength(1);
  expect(check("It is proven, autonomously.[^a]", { measured: ["a"] }).faults).toEqual([]);
});

test("advice spares a fact-free opener, and never blocks", () => {
  const framing = "A figure on a home page invites a simple question, which is what was measured and on what.";
  const { faults, notes } = check(`${framing}\n\nFact.[^a]\n\n${framing}\n\nWe measured it.\n\nIt is the fastest.`);
  expect(faults).toEqual([]);
  expect(notes.map((note) => note.split(" has ")[0])).toEqual([
    "A paragraph",
    "An account of process",
    "A superlative",
    "It",
  ]);
});

test("a finding's span must be in the page, whole and long enough to mean something", () => {
  const spans = ["It's an independent design", "The cache", "cut latency by 3", "cut latency by 53 percent"];
  expect(spans.map(spansOf(page))).toEqual([true, false, false, false]);
});

test("a claim is a whole sentence of prose that asserts something", () => {
  const claims = [
    "It stores 4 times as many rows as before.",
    "新版本的查询速度提高了40倍。",
    "Backups never block a write to any table.",
  ];
  const others = [
    "Is it 4 times as fast as the old one?",
    'var a = { size: 12, name: "cut off in the middle" }.',
    "It stores 4 times as many rows as",
    "We like to write about our work here.",
  ];
  expect(claimsIn([...others, ...claims].join("\n"))).toEqual(claims);
});
