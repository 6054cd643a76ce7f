import { type Command, Option } from "commander";
import { CLIENT_NAMES } from "../../protocols/hooks.ts";
import { inProject } from "../project.ts";
import type { RelayOptions } from "../relay/stdio.ts";

export function mcpCommands(program: Command): void {
  program
    .command("mcp")
    .summary("speak MCP on standard input and output")
    .description("speak MCP on standard input and output, relayed to the node, which is started if it is not running")
    .requiredOption("--agent <name>", "the agent to act as")
    .addOption(
      new Option("--client <name>", "the client, so that its conversations keep their runs").choices(CLIENT_NAMES),
    )
    .option("--run <key>", "go on with the run of this name")
    .action(
      inProject(async (project, options: RelayOptions) =>
        (await import("../relay/stdio.ts")).relayStdio(project, options),
      ),
    );
}
