import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import type { AmbitClient } from "../../client/client.ts";
import { AmbitError, type Problem } from "../../protocols/problem.ts";
import { warn } from "../output.ts";
import { inProject } from "../project.ts";

const WAIT_MS = 10 * 60_000;

/** The provider sends the browser back to the node, whose log then says how the login ended. */
async function finished(client: AmbitClient, server: string, since: number): Promise<void> {
  for (const until = Date.now() + WAIT_MS; Date.now() < until; await sleep(250)) {
    const entries = await client.call("list_log", { action: "finish_server_login", after: since - 1, endedOnly: true });
    const entry = entries.find(({ detail }) => detail?.server === server);
    if (entry?.outcome === "succeeded") return;
    if (entry) throw AmbitError.fromProblem((await client.call("get_trace", { id: entry.id })).result as Problem);
  }
  throw new AmbitError("timeout", "The login was not completed within ten minutes.");
}

export function loginCommands(program: Command): void {
  program
    .command("login <server>")
    .description("log in to an upstream server with OAuth")
    .action(
      inProject(async (project, server: string) => {
        const client = project.client();
        const { url, since } = await client.call("login_server", { server });
        warn(`Log in at: ${url}`);
        const stopWaiting = await (await import("../browser.ts")).openInBrowser(url);
        await finished(client, server, since).finally(stopWaiting);
        project.print({ server }, () => `Logged in to ${server}.`);
      }),
    );
  program
    .command("logout <server>")
    .description("forget an upstream server's OAuth tokens")
    .action(
      inProject(async (project, server: string) => {
        project.print(await project.client().call("logout_server", { server }), () => `Logged out of ${server}.`);
      }),
    );
}
