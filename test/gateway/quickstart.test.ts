import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ROOT } from "../support/programs.ts";
import { makeProject } from "../support/project.ts";

test("the quickstart shows an allowed, a refused and a held call", async () => {
  const project = makeProject();
  const demo = spawn(process.execPath, [join(ROOT, "examples/quickstart/demo.js")], { env: project.env });
  const exited = once(demo, "exit");
  onTestFinished(async () => void (demo.kill() && (await exited)));
  let output = "";
  demo.stdout.on("data", (chunk) => {
    output += chunk;
  });
  await expect.poll(() => output).toContain("Try next");
  expect(output).toMatch(/Allowed.*Ambit let you read this.*Refused.*unknown_action.*Held.*approval_pending/s);
  const [{ id }] = (await project.cli(["inbox", "--json"])).json();
  expect(output).toContain(`ambit approve ${id}`);
});
