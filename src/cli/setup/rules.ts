/** Carries a client's own rules for MCP tools over into roles. */
import { type Document, isSeq, parseDocument } from "yaml";
import { type Role, withAncestors } from "../../kernel/config/core.ts";
import type { Config } from "../../kernel/config/load.ts";
import { matchesGlob } from "../../kernel/identity/rules.ts";
import { isObject } from "../../protocols/json.ts";
import type { Client } from "./clients.ts";
import { serverNameFor } from "./entries.ts";
import { SettingsFile, type TextFile } from "./settings-file.ts";
import { valueAt } from "./toml-edit.ts";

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

function permissionsJudge(client: Client): Judge {
  const files = client.permissionFiles.map((file) => new SettingsFile(file));
  const lists = DECISIONS.map((decision) => ({
    decision,
    rules: files.flatMap((file) => file.list(["permissions", decision])).map(String),
  }));
  const safe = (name: string): string => name.replace(/[^\w*-]/g, "_");
  return (server, tool) => {
    const names =
      client.name === "cursor"
        ? [`Mcp(${server}:${tool})`]
        : [`mcp__${safe(server)}__${safe(tool)}`, `mcp__${safe(server)}`];
    // Claude Code ignores an allow rule that names no server.
    const counts = (rule: string, decision: Decision): boolean =>
      decision !== "allow" || /^(Mcp\(|mcp__[^*]+(__.*)?$)/.test(rule);
    return lists.find(({ decision, rules }) =>
      rules.some((rule) => counts(rule, decision) && names.some((name) => matchesGlob(rule, name))),
    )?.decision;
  };
}

function codexJudge(client: Client): Judge {
  const entries = [...client.userServers, ...client.projectServers].flatMap(({ file, at }) =>
    Object.entries(new SettingsFile(file).object(at)),
  );
  return (server, tool) => {
    const own = entries.filter(([name, entry]) => serverNameFor(name) === server && isObject(entry));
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

/** An ask beats an allow, so a tool that the client allowed must leave the agent's ask lists, or it would be asked anew. */
function liftAsks(document: Document, config: Config, agent: string, allowed: readonly string[]): string[] {
  const rolesOf = (name: string): Set<string> => withAncestors(config.agents[name]?.roles ?? [], config.roles);
  const others = Object.keys(config.agents).filter((name) => name !== agent);
  const notes: string[] = [];
  for (const role of rolesOf(agent)) {
    const shared = others.some((other) => rolesOf(other).has(role));
    const list = document.getIn(["roles", role, "ask"], true);
    for (const [at, pattern] of [...(config.roles[role]?.ask ?? []).entries()].reverse()) {
      const held = allowed.filter((name) => matchesGlob(pattern, name));
      if (held.length === 0) continue;
      if (!shared && allowed.includes(pattern) && isSeq(list)) list.delete(at);
      else
        notes.push(
          `Still asked, by "${pattern}" in the role ${role}, which covers other tools or agents too: ${held.join(", ")}.`,
        );
    }
  }
  return notes;
}

/** Puts the rules into a role that only this agent has. Gives notes for the user. */
export function addRole(file: TextFile, config: Config, agent: string, role: string, rules: Rules): string[] {
  const document = parseDocument(file.text);
  const untouched = document.toString();
  const notes = liftAsks(document, config, agent, rules.allow);
  const existing: Role | undefined = config.roles[role];
  const ensure = (...path: string[]): void => {
    if (!isObject(valueAt(document.toJS(), path))) document.setIn(path, document.createNode({}));
  };
  const extend = (path: string[], had: readonly string[], names: readonly string[]): void => {
    const all = [...new Set([...had, ...names])];
    if (all.length === had.length) return;
    for (let depth = 1; depth < path.length; depth++) ensure(...path.slice(0, depth));
    document.setIn(path, document.createNode(all, { flow: all.join().length < 70 }));
  };
  for (const decision of DECISIONS) extend(["roles", role, decision], existing?.[decision] ?? [], rules[decision]);
  if (document.hasIn(["roles", role])) extend(["agents", agent, "roles"], config.agents[agent]?.roles ?? [], [role]);
  if (document.toString() !== untouched) {
    file.text = file.path.endsWith(".json")
      ? `${JSON.stringify(document.toJS(), null, 2)}\n`
      : document.toString({ lineWidth: 0, flowCollectionPadding: false });
  }
  return notes;
}
