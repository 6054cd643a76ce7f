/** The edits that put Ambit into a client's files, and those that take it out again. */
import { existsSync, realpathSync } from "node:fs";
import { delimiter, join } from "node:path";
import { packageFile } from "../../platform/package.ts";
import { SERVER_NAME } from "../../protocols/hooks.ts";
import { isObject, type JsonObject } from "../../protocols/json.ts";
import type { Client } from "./clients.ts";
import type { SettingsFile } from "./settings-file.ts";

export interface Wiring {
  readonly client: Client;
  readonly agent: string;
  readonly configFile: string;
  readonly home: string;
  readonly holdSeconds: number;
}

/** Time for the node to start, on top of the hold. */
const MARGIN_SECONDS = 90;
const HOOK_EVENTS = ["SessionStart", "PreToolUse", "PostToolUse", "PostToolUseFailure", "PostCompact", "Stop"];
export const OWN_TOOLS_RULE = `mcp__${SERVER_NAME}`;

const quoted = (word: string): string => (/^[\w/.:@=+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** Whether a plain `ambit`, run in the project, would be this program and find this node. */
function isPortable({ client }: Wiring): boolean {
  if (!client.hooksFile || process.env.AMBIT_HOME || process.env.XDG_STATE_HOME) return false;
  const found = (process.env.PATH ?? "")
    .split(delimiter)
    .map((folder) => join(folder, "ambit"))
    .find(existsSync);
  return !!found && !found.includes("node_modules") && realpathSync(found) === realpathSync(packageFile("dist/cli.js"));
}

/** Holds no token: the relay gets its own from the state folder. */
export function relayEntry(wiring: Wiring): JsonObject {
  const { client, agent, configFile, home, holdSeconds } = wiring;
  const args = ["mcp", "--agent", agent, "--client", client.name];
  // Desktop applications have a short PATH, and Codex filters the environment.
  const launch = isPortable(wiring)
    ? { command: "ambit", args }
    : {
        command: process.execPath,
        args: [packageFile("dist/cli.js"), ...args, "--config", configFile],
        env: { AMBIT_HOME: home },
      };
  if (client.name === "vscode") return { type: "stdio", ...launch };
  if (client.name !== "codex") return launch;
  const timeouts = { startup_timeout_sec: MARGIN_SECONDS, tool_timeout_sec: Math.ceil(holdSeconds) + 600 };
  // Codex starts its first turn without a slow server, unless it is required.
  return { ...launch, ...timeouts, required: true, default_tools_approval_mode: "approve" };
}

export function hookCommand({ client, agent, configFile, home, holdSeconds }: Wiring): string {
  const options = { client: client.name, agent, config: configFile, home, hold: String(holdSeconds) };
  const flags = Object.entries(options).flatMap(([name, value]) => [`--${name}`, value]);
  return [process.execPath, packageFile("dist/ambit-hook.js"), ...flags].map(quoted).join(" ");
}

const isOwnHook = (hook: unknown): boolean => isObject(hook) && String(hook.command).includes("ambit-hook.js");
const isOwnGroup = (group: unknown): boolean =>
  isObject(group) && Array.isArray(group.hooks) && group.hooks.length > 0 && group.hooks.every(isOwnHook);

export function addHooks(file: SettingsFile, wiring: Wiring): void {
  const hook = {
    type: "command",
    command: hookCommand(wiring),
    timeout: Math.ceil(wiring.holdSeconds) + MARGIN_SECONDS,
  };
  for (const event of HOOK_EVENTS) {
    if (event === "PostToolUseFailure" && wiring.client.name === "codex") continue;
    const hooks = [event === "PreToolUse" ? { ...hook, onFailure: "block" } : hook];
    file.replaceIn(["hooks", event], isOwnGroup, { hooks });
  }
}

export function removeHooks(file: SettingsFile): void {
  for (const event of HOOK_EVENTS) file.replaceIn(["hooks", event], isOwnGroup);
}
