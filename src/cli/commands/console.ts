import type { Command } from "commander";
import { inProject } from "../project.ts";

export function consoleCommands(program: Command): void {
  program
    .command("open")
    .summary("open the web console")
    .description("sign in to the web console, with a link that works once; starts the node if need be")
    .option("--print", "only print the link, such as for another device")
    .action(
      inProject(async (project, { print }: { print?: boolean }) => {
        if (!project.hasNode) await (await import("../detach.ts")).ensureNode(project.configFile, project.home);
        const link = await project.client().call("create_console_link");
        project.print(link, ({ url }) => url);
        if (!print && !project.json) await (await import("../browser.ts")).openInBrowser(link.url);
      }),
    );
}
