import { Command } from "commander";
import { VERSION } from "../platform/package.ts";
import { COMMANDS } from "./commands/index.ts";

/** The tree of commands. Parsing throws where Commander would exit. */
export function createProgram(): Command {
  const program = new Command("ambit")
    .description("One node between AI agents and everything they read and do.")
    .version(VERSION)
    .option("--config <file>", "the configuration file (default: the nearest ambit.yaml)")
    .option("--json", "print JSON")
    .configureHelp({ showGlobalOptions: true })
    .exitOverride();
  for (const [heading, registers] of Object.entries(COMMANDS)) {
    program.commandsGroup(`${heading}:`);
    for (const register of registers) register(program);
  }
  return program.helpCommand(true);
}
