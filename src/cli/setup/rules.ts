/** Carries a client's own rules for MCP tools over into roles. */

import { groupOf } from "../../features/gateway/review.ts";
import { withAncestors } from "../../kernel/config/core.ts";
import type { Config } from "../../kernel/config/load.ts";
import { matchesAction, matchesGlob } from "../../kernel/identity/rules.ts";
import { isObject, valueAt } from "../../protocols/json.ts";
import type { Client } from "./clients.ts";
import { setInConfig } from "./config-edit.ts";
import { serverNameFor } from "./entries.ts";
import { SettingsFile, type TextFile } from "./settings-file.ts";

const DECISIONS = ["deny", "ask", "allow"] as const;
type Decision = (typeof DECISIONS)[number];
export type Rules = Record<Decision, string[]>;

/** A server behind Ambit, with its tools' own names. It has none if it has not listed them. */
export interface Server {
  readonly name: string;
  readonly ready: boolean;
  readonly tools: readonly string[];
}

/** What the client says of a tool. `*` asks about all of the server's tools. */
type Judge = (server: string, tool: string) => Decision | undefined;

/** The client's own entries for a server, whose names may have had to change on the way into ambit.yaml. */
function entriesFor(client: Client): (server: string) => [string, unknown][] {
  const entries = [...client.userServers, ...client.projectServers].flatMap(({ file, at }) =>
    Object.entries(new SettingsFile(file).object(at)),
  );
  return (server) => entries.filter(([name]) => serverNameFor(name) === server);
}

function permissionsJudge(client: Client): Judge {
  const files = client.permissionFiles.map((file) => new SettingsFile(file));
  const entriesOf = entriesFor(client);
  // Cursor's editor keeps a list apart from that of its command line.
  const listed = files.flatMap((file) => file.list(["mcpAllowlist"])).map((rule) => `Mcp(${rule})`);
  const lists = DECISIONS.map((decision) => ({
    decision,
    rules: [
      ...files.flatMap((file) => file.list(["permissions", decision])).map(String),
      ...(decision === "allow" ? listed : []),
    ],
  }));
  const safe = (name: string): string => name.replace(/[^\w*-]/g, "_");
  return (server, tool) => {
    const names = [server, ...entriesOf(server).map(([name]) => name)].flatMap((name) =>
      client.name === "cursor" ? [`Mcp(${name}:${tool})`] : [`mcp__${safe(name)}__${safe(tool)}`, `mcp__${safe(name)}`],
    );
    // Claude Code ignores an allow rule that names no server.
    const counts = (rule: string, decision: Decision): boolean =>
      decision !== "allow" || /^(Mcp\(|mcp__[^*]+(__.*)?$)/.test(rule);
    return lists.find(({ decision, rules }) =>
      rules.some((rule) => counts(rule, decision) && names.some((name) => matchesGlob(rule, name))),
    )?.decision;
  };
}

function codexJudge(client: Client): Judge {
  const entriesOf = entriesFor(client);
  return (server, tool) => {
    const own = entriesOf(server).filter(([, entry]) => isObject(entry));
    const setting = (...path: string[]): unknown =>
      own.map(([, entry]) => valueAt(entry, path)).findLast((value) => value !== undefined);
    const [enabled, disabled] = [setting("enabled_tools"), setting("disabled_tools")];
    if (tool === "*") return undefined;
    if ((Array.isArray(enabled) && !enabled.includes(tool)) || (Array.isArray(disabled) && disabled.includes(tool)))
      return "deny";
    const mode = setting("tools", tool, "approval_mode") ?? setting("default_tools_approval_mode");
    return mode === "approve" ? "allow" : mode === "prompt" ? "ask" : undefined;
  };
}

/** The client's rules as patterns of actions. Only what a server lists now is allowed; a blanket denial stays one. */
export function rulesOf(client: Client, servers: readonly Server[]): Rules {
  const judge = client.name === "codex" ? codexJudge(client) : permissionsJudge(client);
  const rules: Rules = { deny: [], ask: [], allow: [] };
  for (const { name, tools } of servers) {
    if (judge(name, "*") === "deny") rules.deny.push(`${name}__*`);
    else
      for (const tool of tools.filter((each) => !each.includes("*"))) {
        const decision = judge(name, tool);
        if (decision) rules[decision].push(`${name}__${tool}`);
      }
  }
  return rules;
}

const actionOf = (name: string): { name: string; group: string } => ({
  name,
  group: groupOf(name.split("__")[0] ?? ""),
});

/**
 * An ask beats an allow, so a tool that the client allowed would be asked anew. It leaves the agent's own ask lists,
 * and is exempted from wildcards, which must go on covering the tools that a server adds later.
 */
function liftAsks(
  file: TextFile,
  config: Config,
  agent: string,
  allowed: readonly string[],
): { exempt: string[]; notes: string[] } {
  const rolesOf = (name: string): Set<string> => withAncestors(config.agents[name]?.roles ?? [], config.roles);
  const others = Object.keys(config.agents).filter((name) => name !== agent);
  const tools = allowed.filter((name) => !name.startsWith("@"));
  const [exempt, notes]: [string[], string[]] = [[], []];
  for (const role of rolesOf(agent)) {
    const shared = others.some((other) => rolesOf(other).has(role));
    const asks = config.roles[role]?.ask ?? [];
    const [named, kept] = [asks.filter((each) => tools.includes(each)), asks.filter((each) => !tools.includes(each))];
    exempt.push(...tools.filter((name) => kept.some((pattern) => matchesAction(pattern, actionOf(name)))));
    if (shared) notes.push(...named.map((name) => `${name} is still asked: the role ${role} names it.`));
    else if (named.length > 0) setInConfig(file, ["roles", role, "ask"], kept);
  }
  return { exempt, notes };
}

/** Puts the rules into a role that only this agent has. Gives notes for the user. */
export function addRole(file: TextFile, config: Config, agent: string, role: string, rules: Rules): string[] {
  const { exempt, notes } = liftAsks(file, config, agent, rules.allow);
  const extend = (path: string[], had: readonly string[] = [], names: readonly string[]): void => {
    if (names.some((name) => !had.includes(name))) setInConfig(file, path, [...new Set([...had, ...names])]);
  };
  const lists = { ...rules, exempt };
  for (const key of [...DECISIONS, "exempt"] as const)
    extend(["roles", role, key], config.roles[role]?.[key], lists[key]);
  if (config.roles[role] || Object.values(lists).some((names) => names.length > 0))
    extend(["agents", agent, "roles"], config.agents[agent]?.roles, [role]);
  return notes;
}
