import { Argument, type Command } from "commander";
import { CLIENT_NAMES, type ClientName } from "../../protocols/hooks.ts";
import { inProject } from "../project.ts";
import type { ConnectOptions } from "../setup/connect.ts";
import type { InitOptions } from "../setup/init.ts";

export function setupCommands(program: Command): void {
  program
    .command("init")
    .description("write ambit.yaml from the project's servers and documents")
    .option("--user", "also import from the clients' user-level files")
    .option("--offline", "start no server and look up no version; all tools go under ask")
    .option("--force", "replace an existing file")
    .option("--yes", "do not ask")
    .action(
      inProject(async (project, options: InitOptions) =>
        (await import("../setup/init.ts")).init(project, program.opts<{ config?: string }>().config, options),
      ),
    );
  program
    .command("connect")
    .description("put a coding client behind the node")
    .addArgument(new Argument("<client>").choices(CLIENT_NAMES))
    .option("--agent <name>", "the agent that the client acts as (default: the only one)")
    .option("--keep-direct", "keep the client's own entries for servers that work through Ambit")
    .option("--dry-run", "only show the change")
    .option("--yes", "do not ask")
    .action(
      inProject(async (project, client: ClientName, options: ConnectOptions) =>
        (await import("../setup/connect.ts")).connect(project, client, options),
      ),
    );
  program
    .command("disconnect")
    .description("undo connect, for one client or all")
    .addArgument(new Argument("[client]").choices(CLIENT_NAMES))
    .option("--yes", "accepted as for connect; nothing is asked")
    .action(
      inProject(async (project, client: ClientName | undefined) =>
        (await import("../setup/disconnect.ts")).disconnect(project, client),
      ),
    );
}
