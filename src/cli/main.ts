#!/usr/bin/env node
import { CommanderError } from "commander";
import { AmbitError, messageOf } from "../protocols/problem.ts";
import { warn } from "./output.ts";
import { createProgram } from "./program.ts";

const program = createProgram();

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
