import { expect, test } from "vitest";
import { CHROMIUM, expectSound, openConsole } from "../support/browser.ts";
import { pair } from "../support/peers.ts";
import { startProject } from "../support/project.ts";

test.skipIf(!CHROMIUM)("the console shows peers, delegations and receipts", async () => {
  const config = { roles: { partner: {} }, delegation: { capabilities: { introduce: { action: "whoami" } } } };
  const [alpha, beta] = await Promise.all([startProject({ config }), startProject({ config })]);
  await pair(alpha, beta, { bGives: { roles: ["partner"] } });
  await alpha.operator.call("witness_peer", { peer: "beta" });
  for (const capability of ["introduce", "absent"]) await alpha.operator.call("delegate", { peer: "beta", capability });
  const page = await openConsole(alpha, "/peers");
  await page.getByText("witnessed").waitFor();
  await page.getByText("authority.action_denied").waitFor();
  await expectSound(page, "peers");
  await page
    .getByRole("row", { name: /succeeded/ })
    .getByText("introduce")
    .click();
  await expect.poll(() => page.getByRole("dialog").textContent()).toMatch(/peer:alpha.*faw-receipt.*faw-delegation/s);
  await expectSound(page, "peers-receipt");
});
