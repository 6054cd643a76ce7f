import { resolve } from "node:path";
import type { Command } from "commander";
import type { ResultOf } from "../../client/client.ts";
import { describeReplay } from "../../protocols/replay-summary.ts";
import { wholeNumber } from "../output.ts";
import { inProject } from "../project.ts";

interface Span {
  agent?: string;
  since?: string;
  last?: number;
}

const overHistory = (command: Command): Command =>
  command
    .option("--agent <name>", "only this agent")
    .option("--since <time>", "only calls from this date or ISO time on")
    .option("--last <entries>", "only the latest log entries", wholeNumber);

function describeSuggestions(suggestions: ResultOf<"suggest_roles">): string {
  if (suggestions.length === 0) return "No agent is configured.";
  const roleOf = (agent: string): string => JSON.stringify(`${agent.slice(0, 59)}-used`);
  return [
    "# Add these roles, give each agent its own, and check the result with: ambit replay",
    "# Sources' readers and policies name roles too: add the new role wherever they name one that it replaces.",
    "roles:",
    ...suggestions.flatMap(({ agent, calls, role, unused, replaces }) => [
      `  # ${agent} ran ${calls} calls. This replaces ${replaces.join(", ") || "no role"}, and drops ${unused.length} unused actions.`,
      `  ${roleOf(agent)}:`,
      `    allow: ${JSON.stringify(role.allow)}`,
      ...(role.ask.length > 0 ? [`    ask: ${JSON.stringify(role.ask)}`] : []),
    ]),
  ].join("\n");
}

export function policyCommands(program: Command): void {
  overHistory(program.command("replay [file]"))
    .description("list the recorded calls that the edited configuration, or another file, would decide differently")
    .option("--examples <count>", "calls to list in each group", wholeNumber)
    .action(
      inProject(async (project, given: string | undefined, options: Span & { examples?: number }) => {
        const file = given === undefined ? project.foundConfigFile : resolve(given);
        const summary = await project.client().call("replay_history", { file, ...options });
        project.print(summary, () => describeReplay(summary).join("\n"));
      }),
    );
  overHistory(program.command("suggest"))
    .description("propose the narrowest roles that would have allowed what each agent did")
    .action(
      inProject(async (project, options: Span) => {
        project.print(await project.client().call("suggest_roles", options), describeSuggestions);
      }),
    );
}
