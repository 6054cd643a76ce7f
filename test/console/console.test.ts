import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { CHROMIUM, expectSound, openBrowser, openConsole, PHONE } from "../support/browser.ts";
import { demoFeature } from "../support/demo-feature.ts";
import { serveHttp, steadyPort } from "../support/http.ts";
import { codeOf, filesystemServer, mcpOverHttp } from "../support/mcp.ts";
import { makeProject, refusal, startProject } from "../support/project.ts";

const browserTest = test.skipIf(!CHROMIUM);
const button = (page, name) => page.getByRole("button", { name, exact: true });
const goTo = (page, name) => page.getByRole("navigation").getByRole("link", { name }).click();

const INVOICE = "export function total(lines) {\n  const net = sum(lines);\n  return net * 1.19;\n}\n";
const DEMO = {
  roles: { staff: { allow: ["look", "relay", "read_labelled"], ask: ["send"] } },
  agents: { coder: { roles: ["staff"] } },
};

function startOffice() {
  return startProject({
    files: {
      "src/invoice.js": INVOICE,
      "src/rates.js": "export const vatRate = () => 0.19;\n",
      "docs/billing.md": "# Billing\n",
    },
    config: {
      name: "acme",
      sources: { handbook: { path: "docs", readers: ["staff"] } },
      mcpServers: { files: filesystemServer("src"), broken: { command: "no-such-program" } },
      roles: {
        staff: { allow: ["files__read_*", "files__list_*"], ask: ["files__edit_file", "files__write_file"] },
        leads: { inherits: ["staff"], allow: ["files__move_file"] },
      },
      agents: {
        coder: { roles: ["leads"], budget: { callsPerMinute: 10, usdPerDay: 2 } },
        writer: { roles: ["staff"] },
      },
    },
  });
}

browserTest(
  "a held MCP call appears without a reload and completes once approved; a hard stop refuses the next",
  async () => {
    const node = await startOffice();
    const page = await openConsole(node);
    await page.getByText("Nothing is waiting for you").waitFor();
    await expectSound(page, "inbox-empty");

    const client = await mcpOverHttp(await node.agent("coder", { note: "Claude Code" }));
    for (const path of ["rates.js", "invoice.js"]) await client.call("files__read_text_file", { path });
    const edited = INVOICE.replace(
      "return net * 1.19;",
      "const rate = vatRate(lines[0].country);\n  return net * (1 + rate);",
    );
    const held = client.call("files__edit_file", {
      path: "invoice.js",
      edits: [{ oldText: INVOICE, newText: edited }],
    });
    await page.locator(".line.removed", { hasText: "return net * 1.19;" }).waitFor();
    await page.locator(".reads").getByText("rates.js").waitFor();
    const writer = await mcpOverHttp(await node.agent("writer"));
    const second = writer.call("files__write_file", { path: "NOTES.md", content: "# Notes\n" });
    await expect.poll(() => page.title()).toBe("(2) Inbox · acme");
    await button(page, "Approve").click({ trial: true });
    await expectSound(page, "inbox");
    expect(readFileSync(node.project.path("src/invoice.js"), "utf8")).toBe(INVOICE);

    await button(page, "Approve").click();
    expect((await held).isError).toBeFalsy();
    expect(readFileSync(node.project.path("src/invoice.js"), "utf8")).toBe(edited);

    await page.getByRole("heading", { name: "writer wants to call" }).waitFor();
    await button(page, "Deny").click({ trial: true });
    await page.keyboard.press("r");
    await page.keyboard.type("add a date");
    await page.keyboard.press("Escape");
    await page.keyboard.press("d");
    expect(JSON.stringify(await second)).toContain("add a date");

    await goTo(page, "Activity");
    await page.getByRole("row", { name: /files__write_file denied/ }).waitFor();
    await page.getByRole("row", { name: /files__edit_file succeeded invoice\.js/ }).waitFor();
    await expectSound(page, "activity");
    await page
      .getByRole("row", { name: /files__edit_file succeeded/ })
      .getByRole("button")
      .click();
    await page.getByText("to a signed checkpoint").waitFor();
    await expectSound(page, "trace");
    await page.keyboard.press("Escape");

    await goTo(page, "Agents");
    await page.getByRole("button", { name: /held for you/ }).click();
    await page.getByRole("row", { name: "files__edit_file ask" }).waitFor();
    await page.getByRole("button", { name: "handbook source" }).waitFor();
    await page.getByText("of 10 calls per minute").waitFor();
    await expectSound(page, "agents");

    await goTo(page, "Servers");
    await page.getByText("down", { exact: true }).waitFor();
    await page.getByText("Tools", { exact: true }).click();
    await expectSound(page, "servers");
    await button(page, "Health").click();
    await page.getByRole("row", { name: "error server broken" }).waitFor();
    await expectSound(page, "health");
    await button(page, "Node log").click();
    await page.getByText("A server is down").first().waitFor();
    await expectSound(page, "node-log");

    await button(page, "Hard stop").click();
    await page.getByText("halted", { exact: true }).waitFor();
    expect(codeOf(await client.call("files__read_text_file", { path: "rates.js" }))).toBe("halted");
    await button(page, "Resume").click();
    await button(page, "Pause").waitFor();
    expect((await client.call("files__read_text_file", { path: "rates.js" })).isError).toBeFalsy();
    expect(page.errors).toEqual([]);
  },
);

browserTest("an agent's text stays text, and a phone can approve always within a folder", async () => {
  const node = await startProject({ config: { ...DEMO, approvals: { holdSeconds: 0 } }, ...demoFeature() });
  const coder = await node.agent("coder");
  const text = "<img src=x onerror=alert(1)>\u202Eevil\u200B\u001B[2J";
  await refusal(coder.call("send", { path: "out/a.txt", [text]: text, long: "x".repeat(60_000) }));
  const page = await openConsole(node);
  await page.setViewportSize(PHONE);
  await button(page, "Show 10,000 more characters").waitFor();
  const shown = await page.getByRole("main").innerText();
  expect(shown).toContain("<img src=x onerror=alert(1)>\\u{202e}evil\\u{200b}\\u{1b}[2J");
  expect(shown).not.toMatch(/[\u202E\u200B]/);
  expect(await page.locator("main img").count()).toBe(0);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(PHONE.width);

  await page.getByRole("combobox", { name: "Approve" }).selectOption("always");
  await page.getByLabel("Limited by").selectOption("path");
  await button(page, "Approve").click();
  await button(page, "Standing approvals").click();
  await page.getByText("always, path under out").waitFor();
  await expectSound(page, "standing");
  await coder.call("send", { path: "out/b.txt" });
  expect((await refusal(coder.call("send", { path: "elsewhere/b.txt" }))).code).toBe("approval_pending");
  await button(page, "Withdraw").click();
  await page.getByText("No standing approvals").waitFor();

  await page.setViewportSize(PHONE);
  expect(await page.getByRole("navigation").getByRole("link").count()).toBe(3);
  await button(page, "More").click();
  await goTo(page, "Peers");
  await page.getByRole("heading", { name: "Peers", exact: true }).waitFor();
  expect(await page.getByRole("navigation").getByRole("link").count()).toBe(3);
  await goTo(page, "Agents");
  await page.getByText("calls with no limit").waitFor();
});

browserTest("the timeline pages and filters, shows lineage, and a credential can be revoked", async () => {
  const node = await startProject({ config: DEMO, ...demoFeature() });
  const coder = await node.agent("coder");
  await coder.call("relay", { to: "look" });
  await Promise.all(Array.from({ length: 110 }, () => coder.call("look")));
  const page = await openConsole(node, "/activity");
  await button(page, "Older").click();
  await page.getByRole("row", { name: "relay" }).waitFor();
  await page.getByLabel("Action", { exact: true }).fill("relay");
  await expect.poll(() => page.getByRole("row").count()).toBe(2);
  await page.getByRole("row", { name: "relay" }).getByRole("button").click();
  await page
    .getByRole("row", { name: /Caused by it.*look/ })
    .getByRole("button")
    .click();
  await page.getByRole("row", { name: /Led to it.*relay/ }).waitFor();
  await button(page, "Close").click();

  await goTo(page, "Agents");
  await button(page, "Revoke").click();
  await button(page.getByRole("dialog"), "Revoke").click();
  await page.getByText("No tokens or runs yet").waitFor();
  expect((await refusal(coder.call("look"))).code).toBe("unauthenticated");
  await expectSound(page);
});

browserTest("ambit open signs in once; the session survives a restart and reaches no other local server", async () => {
  const project = makeProject({ config: DEMO });
  const port = await steadyPort();
  const first = await project.start({ port });
  const page = await openBrowser();
  await page.goto(first.url);
  await page.getByText("Sign in to Ambit").waitFor();
  await expectSound(page, "sign-in");
  const link = (await project.cli(["open"])).stdout.trim();
  await page.goto(link);
  await page.getByText("Live", { exact: true }).waitFor();
  expect(page.url()).not.toContain("sign-in");

  const neighbour = await serveHttp((_, response) =>
    response.setHeader("content-type", "text/html").end(`<iframe src="${first.url}/console"></iframe>`),
  );
  const other = await page.context().newPage();
  await other.goto(neighbour.url);
  expect(await other.evaluate(() => localStorage.length + document.cookie)).toBe("0");
  expect(await page.context().cookies()).toEqual([]);
  expect(other.frames().map((frame) => frame.url())).not.toContain(`${first.url}/console`);
  await other.close();

  await first.stop(0);
  await page.getByText("Reconnecting").waitFor();
  const second = await project.start({ port });
  await page.getByText("Live", { exact: true }).waitFor();
  project.configure({ ...DEMO, agents: { intruder: {} } });
  await page.locator(".line.added", { hasText: "intruder" }).waitFor();

  const token = await page.evaluate(() => localStorage.getItem("ambit.session"));
  await button(page, "Sign out").click();
  await page.getByText("Sign in to Ambit").waitFor();
  expect((await refusal(second.as(token).call("list_inbox"))).code).toBe("unauthenticated");
  await page.goto(link);
  await page.getByText("That link has been used").waitFor();
});
