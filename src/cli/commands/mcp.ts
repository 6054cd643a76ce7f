import { randomUUID } from "node:crypto";
import { once } from "node:events";
import type { Command } from "commander";
import { inProject, type Project } from "../project.ts";
import type { Destination } from "../relay/relay.ts";

async function relay(project: Project, { agent, run = randomUUID() }: { agent: string; run?: string }): Promise<void> {
  const locate = async (): Promise<Destination> => {
    const client = project.client();
    return {
      url: client.url,
      token: (await client.call("open_run", { agent, key: run, folder: process.cwd() })).token,
    };
  };
  // A wrong agent or a missing node is reported now, and not at the client's first call.
  await locate();
  const { Relay } = await import("../relay/relay.ts");
  const relay = new Relay(locate, (line) => void process.stdout.write(line));
  await once(process.stdin.on("data", relay.feed), "end");
  await relay.close();
}

export function mcpCommands(program: Command): void {
  program
    .command("mcp")
    .description("speak MCP on standard input and output, relayed to the running node")
    .requiredOption("--agent <name>", "the agent to act as")
    .option("--run <key>", "go on with the run of this name")
    .action(inProject(relay));
}
