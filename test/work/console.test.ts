import { join } from "node:path";
import { test } from "vitest";
import { CHROMIUM, expectSound, openConsole } from "../support/browser.ts";
import { makeRepository, startPlan } from "../support/work.ts";

test.skipIf(!CHROMIUM)(
  "the console follows a workflow: its graph, a run's output as it comes, and the diff",
  async () => {
    const project = makeRepository();
    const node = await project.start();
    const prompt = `echo "<b>early</b>"; until test -f ${join(project.root, "go")}; do sleep 0.05; done; echo late; echo limit >api`;
    const tasks = [
      { id: "api", prompt, check: "test -f api" },
      { id: "docs", prompt: "cp api docs", needs: ["api"] },
    ];
    await startPlan(node, tasks, { goal: "Add rate limiting" });
    const page = await openConsole(node, "/workflows");
    await page.getByRole("link", { name: "Add rate limiting" }).waitFor();
    await expectSound(page, "workflows");
    await page.getByRole("link", { name: "Add rate limiting" }).click();
    await page.locator(".react-flow__node", { hasText: "api" }).click();
    await page.getByText("<b>early</b>").waitFor();
    project.write("../go", "");
    await page.getByText(/^<b>early<\/b>\s+late/).waitFor();
    await page.getByText("+limit").waitFor();
    await page.locator(".react-flow__node", { hasText: "docs" }).getByText("done").waitFor();
    await expectSound(page, "workflow");
  },
  90_000,
);
