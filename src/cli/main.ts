#!/usr/bin/env node
import { Command, CommanderError } from "commander";
import { VERSION } from "../platform/package.ts";
import { AmbitError, messageOf } from "../protocols/problem.ts";
import { COMMANDS } from "./commands/index.ts";
import { warn } from "./output.ts";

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
program.helpCommand(true);

// A reader such as `head` may leave early.
process.stdout.on("error", () => process.exit());

program.parseAsync().catch((error: unknown) => {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : 2;
    return;
  }
  if (error instanceof AmbitError && program.opts().json) console.log(JSON.stringify(error.toProblem()));
  warn(error instanceof AmbitError ? `${error.message} [${error.code}]` : messageOf(error));
  process.exitCode = 1;
});
