import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { CHROMIUM, expectSound, openConsole } from "../support/browser.ts";
import { heldCall, startAssistant } from "./support.ts";

test.skipIf(!CHROMIUM)("a person chats, schedules a routine, exports, and corrects and forgets a memory", async () => {
  const node = await startAssistant([
    { text: "Let me <b>look</b>.", calls: [{ name: "list_contacts" }] },
    "Nobody yet.",
  ]);
  const page = await openConsole(node, "/assistant");
  const press = (name, within = page) => within.getByRole("button", { name, exact: true }).last().click();
  await page.getByLabel("Message", { exact: true }).fill("Whom do I know?");
  await page.keyboard.press("Enter");
  await page.getByText("Let me <b>look</b>.").waitFor();
  await page.getByRole("link", { name: "A call waits for your approval" }).waitFor();
  await node.operator.call("approve", { id: (await heldCall(node)).id });
  await page.getByText("Nobody yet.").waitFor();
  await expectSound(page, "assistant");

  await press("Routines");
  await page.getByLabel("Name").fill("Briefing");
  await page.getByLabel("Schedule, as cron").fill("30 7 * * MON-FRI");
  await page.getByLabel("What to ask").fill("Brief me");
  await press("Add");
  await page.getByText("Europe/Lisbon").waitFor();
  for (const [tab, heading] of Object.entries({
    Contacts: "No contacts yet",
    Tools: "No registered tools",
    Presence: "Your presence",
  })) {
    await press(tab);
    await page.getByText(heading).waitFor();
  }
  const [download] = await Promise.all([page.waitForEvent("download"), press("Export all my data")]);
  expect(JSON.parse(readFileSync(await download.path(), "utf8")).routines).toHaveLength(1);

  await page.getByRole("link", { name: "Memory" }).click();
  await page.getByLabel("Memory", { exact: true }).fill("Likes tea");
  await press("Remember");
  await press("Likes tea");
  const dialog = page.getByRole("dialog");
  await dialog.getByLabel("Memory", { exact: true }).fill("Likes coffee");
  await press("Correct");
  await press("Likes coffee");
  await dialog.getByRole("cell", { name: "Likes tea" }).waitFor();
  expect((await (await node.agent("assistant")).call("recall")).memories).toMatchObject([{ content: "Likes coffee" }]);
  await expectSound(page, "memory");
  await press("Forget");
  await press("Forget");
  await page.getByText("No memories").waitFor();
});
