import { AxeBuilder } from "@axe-core/playwright";
import { chromium } from "playwright-core";
import { expect, onTestFinished } from "vitest";
import { findProgram } from "./programs.ts";

/** Guard browser tests with `test.skipIf(!CHROMIUM)`. */
export const CHROMIUM = findProgram("chromium");

export const DESKTOP = { width: 1280, height: 800 };
export const PHONE = { width: 390, height: 800 };

/** A Playwright page in a new browser, closed when the test ends. `errors` collects what the page reports. */
export async function openBrowser() {
  const browser = await chromium.launch({ executablePath: CHROMIUM });
  onTestFinished(() => browser.close());
  const page = await (await browser.newContext({ viewport: DESKTOP })).newPage();
  page.setDefaultTimeout(20_000);
  const errors = [];
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  page.on("pageerror", (error) => errors.push(error.message));
  return Object.assign(page, { errors });
}

/** A page that is signed in to a node's console, at a path such as `/agents`. */
export async function openConsole(node, path = "/") {
  const page = await openBrowser();
  const { url } = await node.operator.call("create_console_link");
  await page.goto(url.replace("/#", `${path}#`));
  await page.getByText("Live", { exact: true }).waitFor();
  return page;
}

/**
 * Fails on a console error or a serious axe violation. With `AMBIT_TEST_SCREENSHOTS=FOLDER` and a `name`, it also
 * saves the page there, light and dark, on a desktop and a phone.
 */
export async function expectSound(page, name) {
  const folder = process.env.AMBIT_TEST_SCREENSHOTS;
  for (const [device, size] of folder && name ? Object.entries({ phone: PHONE, desktop: DESKTOP }) : []) {
    await page.setViewportSize(size);
    for (const colorScheme of ["dark", "light"]) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: `${folder}/${name}-${device}-${colorScheme}.png`, fullPage: true });
    }
  }
  const { violations } = await new AxeBuilder({ page }).setLegacyMode().analyze();
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  expect(serious.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`))).toEqual([]);
  expect(page.errors).toEqual([]);
}
