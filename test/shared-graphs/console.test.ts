import { expect, test } from "vitest";
import { CHROMIUM, expectSound, openConsole } from "../support/browser.ts";
import { startProject } from "../support/project.ts";
import { contentOf, PATIENCE } from "./support.ts";

test.skipIf(!CHROMIUM)(
  "two browsers edit one graph and see each other",
  async () => {
    const node = await startProject({ config: {} });
    const { id } = await node.operator.call("create_graph", { name: "Trip", conflictResolution: "manual" });
    const [one, two] = await Promise.all([1, 2].map(() => openConsole(node, `/graphs?id=${id}`)));
    const box = (page, text) => page.locator(".react-flow__node", { hasText: text });
    const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
    for (const [page, other, label] of [
      [one, two, "<b>Tent</b>"],
      [two, one, "Map"],
    ]) {
      await page.getByText("Also here: operator").waitFor();
      await page.getByLabel("Label", { exact: true }).fill(label);
      await press(page, "Add node");
      await box(other, label).waitFor();
    }
    await box(one, "Map").click();
    await box(two, "Map").getByText("operator is here").waitFor();
    await press(one, "Add edge");
    await two.locator(".react-flow__edge").getByText("relates to").waitFor();

    const { x, y } = await box(two, "Tent").boundingBox();
    await two.mouse.move(x + 20, y + 20);
    await two.mouse.down();
    await two.mouse.move(x + 620, y + 170, { steps: 10 });
    await two.mouse.up();
    await expect.poll(async () => (await box(one, "Tent").boundingBox()).x, PATIENCE).toBeGreaterThan(x + 400);

    await box(two, "Map").click();
    await one.getByLabel("Value").fill("Chart");
    await two.getByLabel("Value").fill("Atlas");
    for (const page of [one, two]) await press(page, "Set field");
    await box(one, "needs a choice").waitFor();
    await expectSound(one, "graph");
    await one
      .getByRole("row", { name: /Chart.*Keep/ })
      .getByRole("button")
      .click();
    // An edit that is typed before its page has seen the choice would be concurrent with it.
    for (const page of [one, two]) await page.getByText("Concurrent values").waitFor({ state: "detached" });
    await box(two, "Chart").waitFor();
    expect((await contentOf(node.operator, id)).nodes.map(({ data }) => data.label)).toEqual(["<b>Tent</b>", "Chart"]);

    await one.getByLabel("Value").fill("Chart\u202e");
    await press(one, "Set field");
    await two.getByRole("heading", { name: "Chart\\u{202e}" }).waitFor();

    await one.getByRole("link", { name: "Graphs" }).click();
    await two.getByText("Also here: operator").waitFor({ state: "detached" });
    await expectSound(one, "graphs");
  },
  120_000,
);
