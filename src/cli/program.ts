import { Command, type HelpConfiguration } from "commander";
import { VERSION } from "../platform/package.ts";
import { COMMANDS } from "./commands/index.ts";

/** The headings of the main job, whose commands are described. The others are only named, to keep the help to a screen. */
const DESCRIBED = ["Options:", "Set up and run:", "Watch and decide:"];

const OVERVIEW: HelpConfiguration = {
  subcommandTerm: (command) => command.name(),
  formatItemList(heading, items) {
    if (items.length === 0) return [];
    if (DESCRIBED.includes(heading)) return [heading, ...items, ""];
    return [`${heading} `.padEnd(19) + items.map((item) => item.trim().split(" ", 1)).join(" ")];
  },
};

/** The tree of commands. Parsing throws where Commander would exit. */
export function createProgram(): Command {
  const program = new Command("ambit")
    .description("One node between AI agents and everything they read and do.")
    .version(VERSION)
    .option("--config <file>", "the configuration (default: the nearest ambit.yaml)")
    .option("--json", "print JSON")
    .configureHelp({ showGlobalOptions: true })
    .exitOverride();
  for (const [heading, registers] of Object.entries(COMMANDS)) {
    program.commandsGroup(`${heading}:`);
    for (const register of registers) register(program);
  }
  return program
    .helpCommand(true)
    .configureHelp(OVERVIEW)
    .addHelpText("after", "\n\nTo start: ambit init, then ambit connect claude. For more: ambit help COMMAND");
}
