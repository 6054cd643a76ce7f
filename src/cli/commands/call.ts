import { type Command, InvalidArgumentError } from "commander";
import type { AmbitClient } from "../../client/client.ts";
import { isObject } from "../../protocols/json.ts";
import { refuseRounding } from "../../protocols/long-integers.ts";
import { messageOf } from "../../protocols/problem.ts";
import { inProject, type Project } from "../project.ts";

export function jsonArgument(text: string): unknown {
  try {
    const value: unknown = JSON.parse(text);
    refuseRounding(text);
    return value;
  } catch (error) {
    throw new InvalidArgumentError(`${error instanceof SyntaxError ? "It is not JSON: " : ""}${messageOf(error)}`);
  }
}

/** All of one agent's calls from the command line are one run, so its labels, reading and approvals carry over. */
async function clientAs(project: Project, agent: string | undefined): Promise<AmbitClient> {
  if (!agent) return project.client();
  const { token } = await project.client().call("open_run", { agent, key: "command line", skipRevoked: true });
  return project.client(token);
}

async function call(project: Project, action: string, input: unknown, options: { as?: string }): Promise<void> {
  const result = await (await clientAs(project, options.as)).call(action, input);
  project.print(result, () => JSON.stringify(result, null, 2));
  if (isObject(result) && result.isError === true) process.exitCode = 1;
}

export function callCommands(program: Command): void {
  program
    .command("call <action>")
    .argument("[json]", "the input", jsonArgument)
    .description("call any action, as the operator or as an agent")
    .option("--as <agent>", "call as this agent")
    .action(inProject(call));
}
