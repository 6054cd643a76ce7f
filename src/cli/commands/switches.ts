import type { Command } from "commander";
import { inProject } from "../project.ts";

const SWITCHES = {
  pause: "refuse new calls and launch no new work; what is running finishes",
  resume: "lift a pause or a halt",
  halt: "cancel running calls and work, and offer nothing",
} as const;

function describeControls(controls: Readonly<Record<string, string>>): string {
  const lines = Object.entries(controls).map(
    ([target, state]) => `${target === "*" ? "The node" : target} is ${state}.`,
  );
  return lines.join("\n") || "Nothing is paused or halted.";
}

export function switchCommands(program: Command): void {
  for (const name of Object.keys(SWITCHES) as (keyof typeof SWITCHES)[]) {
    program
      .command(`${name} [agent]`)
      .description(SWITCHES[name])
      .action(
        inProject(async (project, agent: string | undefined) => {
          project.print(await project.client().call(name, { agent }), ({ controls }) => describeControls(controls));
        }),
      );
  }
}
