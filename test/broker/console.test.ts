import { expect, test } from "vitest";
import { CHROMIUM, expectSound, openConsole } from "../support/browser.ts";
import { EVERYONE, PLAN, startBroker } from "./support.ts";

test.skipIf(!CHROMIUM)(
  "the console issues and revokes, replays, queries and loads examples",
  async () => {
    const { node, as } = await startBroker();
    await (await as("planner")).traverse("emit_plan", PLAN);
    node.project.configure({ ...EVERYONE, roles: { all: { deny: ["emit_plan"] } } });
    const page = await openConsole(node, "/credentials");
    const press = (name) => page.getByRole("button", { name, exact: true }).last().click();
    const shows = (text) => page.getByText(text, { exact: true }).first().waitFor();
    const visit = (name) => page.goto(`${node.url}/console/${name}`);

    await page.getByLabel("Agent or DID").fill("nobody");
    await page.getByLabel("Credential type or role").fill("all");
    await press("Issue");
    await shows("valid");
    await expectSound(page, "credentials");
    await press("Revoke");
    await press("Revoke");
    await shows("revoked");
    expect((await node.operator.call("list_credentials")).credentials[0].status).toBe("revoked");

    await visit("replay");
    await press("Replay against the file on disk");
    await shows("role:all:deny:emit_plan");
    await expectSound(page, "replay");

    await visit("sparql");
    await press("Run");
    await shows("emit-plan");
    await expectSound(page, "sparql");

    await visit("examples");
    await page.getByLabel("Example", { exact: true }).selectOption("trace");
    await shows("A valid trace, by the SHACL shapes.");
    await expectSound(page, "examples");
  },
  90_000,
);
