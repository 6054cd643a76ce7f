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
import { nodeCommands } from "./node.ts";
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

/** In the order of `--help`. Every command loads these files, so each imports anything heavy inside its action. */
export const COMMANDS: readonly ((program: Command) => void)[] = [
  setupCommands,
  nodeCommands,
  accessCommands,
  mcpCommands,
  callCommands,
  inboxCommands,
  consoleCommands,
  loginCommands,
  logCommands,
  knowledgeCommands,
  switchCommands,
  workCommands,
  sessionCommands,
  personalCommands,
  labCommands,
  policyCommands,
  brokerCommands,
  channelCommands,
  peerCommands,
  delegationCommands,
  witnessCommands,
  socialCommands,
  operationsCommands,
];
