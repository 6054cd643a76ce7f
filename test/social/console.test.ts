import { expect, test } from "vitest";
import { CHROMIUM, expectSound, openConsole } from "../support/browser.ts";
import { startProject } from "../support/project.ts";

test.skipIf(!CHROMIUM)(
  "the console opens a profile to requests, answers one, and fills a group",
  async () => {
    const network = { allow: ["127.0.0.1"] };
    const ada = await startProject({ config: { network, roles: { friend: {} } } });
    const ben = await startProject({ config: { network } });
    await ben.operator.call("set_profile", { displayName: "<i>Ben</i>" });
    const page = await openConsole(ada, "/social?tab=Profile");
    const press = (name) => page.getByText(name, { exact: true }).click();
    await page.getByLabel("Strangers may ask").selectOption("yes");
    await press("Save");
    await expect.poll(async () => (await fetch(`${ada.url}/social/card`)).status, { timeout: 20_000 }).toBe(200);
    await ben.operator.call("request_connection", { toBrokerId: ada.url });
    await press("Connections");
    await press("Answer");
    await page.getByRole("dialog").getByLabel("Roles").fill("friend");
    await press("Accept");
    await page.getByRole("row", { name: "<i>Ben</i> accepted friend" }).waitFor();
    await expectSound(page, "social");
    await press("Groups");
    await page.getByLabel("Name").fill("Walkers");
    await press("Create group");
    await press("Set role");
    await page.getByRole("row", { name: "<i>Ben</i> member" }).waitFor();
    await expectSound(page, "social-groups");
    await press("Notifications");
    await page.getByText("<i>Ben</i> asks to connect").waitFor();
    await press("Invites");
    await press("Create invite");
    await page.getByText("acg://connect/").waitFor();
    await expectSound(page, "social-invites");
  },
  90_000,
);
