import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { ROOT } from "../support/programs.ts";
import { makeProject } from "../support/project.ts";

test("in the two-node example each node reads the other", async () => {
  const { stdout } = await promisify(execFile)(process.execPath, [join(ROOT, "examples/two-nodes/demo.js")], {
    env: makeProject().env,
  });
  expect(stdout).toContain('"kilos":40');
  expect(stdout).toContain("Tuesday");
  expect(stdout).not.toContain("cost");
});
