import type { Command } from "commander";
import { accessCommands } from "./access.ts";
import { brokerCommands } from "./broker.ts";
import { callCommands } from "./call.ts";
import { channelCommands } from "./channels.ts";
import { consoleCommands } from "./console.ts";
import { delegationCommands } from "./delegation.ts";
import { inboxCommands } from "./inbox.ts";
import { knowledgeCommands } from "./knowledge.ts";
import { labCommands } from "./lab.ts";
import { logCommands } from "./log.ts";
import { loginCommands } from "./login.ts";
import { mcpCommands } from "./mcp.ts";
import { nodeCommands, workerCommands } from "./node.ts";
import { operationsCommands } from "./operations.ts";
import { peerCommands } from "./peers.ts";
import { personalCommands } from "./personal.ts";
import { policyCommands } from "./policy.ts";
import { sessionCommands } from "./sessions.ts";
import { setupCommands } from "./setup.ts";
import { socialCommands } from "./social.ts";
import { switchCommands } from "./switches.ts";
import { witnessCommands } from "./witness.ts";
import { workCommands } from "./work.ts";

/** By heading, in the order of `--help`. Every command loads these files, so each imports anything heavy inside its action. */
export const COMMANDS: Readonly<Record<string, readonly ((program: Command) => void)[]>> = {
  "Set up and run": [setupCommands, nodeCommands, consoleCommands, mcpCommands],
  "Watch and decide": [inboxCommands, switchCommands, logCommands],
  "Access and rules": [accessCommands, loginCommands, policyCommands, callCommands],
  Knowledge: [knowledgeCommands, brokerCommands],
  Work: [workCommands, sessionCommands],
  "Other nodes": [peerCommands, delegationCommands, witnessCommands, socialCommands],
  "Assistant and lab": [personalCommands, channelCommands, labCommands],
  Upkeep: [workerCommands, operationsCommands],
};
