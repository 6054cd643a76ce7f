import { expect, test } from "vitest";
import { CHROMIUM, expectSound, openConsole } from "../support/browser.ts";
import { STAFF, startWithDocs } from "./support.ts";

test.skipIf(!CHROMIUM)(
  "the console searches as an agent, and shows gates, drift, issues and maps",
  { timeout: 90_000 },
  async () => {
    const node = await startWithDocs(
      {
        "docs/fees.md": "# Fees\n\nLate <b>fees</b>.",
        "secret/plan.md": "Raise the fees.",
        "wiki/index.md": "See `docs/fees.md`.",
      },
      {
        sources: {
          secret: { path: "secret", readers: ["leads"], labels: ["confidential"] },
          wiki: { path: "wiki", kind: "wiki", ...STAFF },
        },
        gates: { billing: { required: ["docs/fees.md"] } },
      },
    );
    const cites = ["docs/fees.md"];
    await node.coder.call("upsert_issue", { title: "Unclear penalty", cites });
    await node.coder.call("create_mindmap", { title: "Billing", nodes: [{ label: "Penalties", cites }] });
    node.project.write("docs/fees.md", "# Fees\n\nNo <b>fees</b>.");
    const page = await openConsole(node, "/knowledge");
    const shows = (text) => page.getByText(text).first().waitFor();
    await page.getByLabel("Search for").fill("fees");
    await shows("secret/plan.md");
    await page.getByLabel("As", { exact: true }).selectOption("coder");
    await page.getByText("secret/plan.md").waitFor({ state: "detached" });
    await page.getByRole("link", { name: "docs/fees.md" }).click();
    await page.getByRole("dialog").getByText("No <b>fees</b>.").waitFor();
    await expectSound(page, "knowledge");
    await page.keyboard.press("Escape");
    const tabs = {
      Sources: "confidential",
      Gates: "Every agent",
      Issues: "Unclear penalty",
      "Mind maps": "Penalties",
      Drift: "Still right",
    };
    for (const [name, text] of Object.entries(tabs)) {
      await page.getByRole("button", { name, exact: true }).click();
      await shows(text);
      await expectSound(page, `knowledge-${name}`);
    }
    await page.getByText("Still right").click();
    await shows("Every page is as new");
    expect((await node.coder.call("check_drift", {})).status).toBe("ready");
  },
);
