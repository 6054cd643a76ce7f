import { describe, expect, test } from "vitest";
import { blocksOf, PAGES, readPage } from "../support/pages.ts";
import { play, stepsOf } from "../support/play.ts";

for (const page of PAGES) {
  const steps = stepsOf(blocksOf(readPage(page)));
  if (steps.length > 0) test(`${page} can be followed`, () => play(steps), 150_000);
}

describe("the runner", () => {
  const follow = (...blocks) => play(stepsOf(blocksOf(blocks.map((block) => `~~~${block}\n~~~\n`).join(""))));

  test("keeps one shell, writes files where it stands, and runs samples in it", () =>
    follow(
      "sh\nmkdir inner && cd inner\nexport WORD=kept",
      "text title=notes/a.txt\nwritten   $here",
      "sh needs=key\nfalse",
      "text output\nnever printed",
      "sh\ncat ../inner/notes/a.txt",
      "text output\nwri… $here",
      'ts\nimport { z } from "ambit";\nconst word: string = z.string().parse(process.env.WORD);\nconsole.log(word);',
      "text output\nkept",
    ));

  test.each([
    ["a failing command", ["sh\ntrue", "sh\nfalse\ntrue"], /Line 4: the block ended the shell with 1/],
    ["a failing list", ["sh\nfalse && true", "sh\ntrue"], /Line 1: the block ended/],
    ["an early exit", ["sh\nexit 0", "sh\ntrue"], /Line 1: the block ended/],
    ["a sample that throws", ["js\nthrow new Error('broken')"], /Error: broken/],
    ["another block's output", ["sh\necho one", "sh\necho two", "text output\none"], /did not print \["one"\]/],
    ["a fixed port", ["sh\necho localhost:8797"], /another test's node/],
  ])("fails on %s", (_, blocks, message) => expect(follow(...blocks)).rejects.toThrow(message));
});
