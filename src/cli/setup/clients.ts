/** Where each coding client keeps its settings. */
import { homedir } from "node:os";
import { join } from "node:path";
import type { Environment } from "../../platform/home.ts";
import type { ClientName } from "../../protocols/hooks.ts";

/** A map of MCP servers inside a file. */
export interface ServerList {
  readonly file: string;
  readonly at: readonly string[];
}

export interface Client {
  readonly name: ClientName;
  readonly title: string;
  /** The list that `connect` edits: the project's own, for a client that has projects. */
  readonly servers: ServerList;
  readonly projectServers: readonly ServerList[];
  readonly userServers: readonly ServerList[];
  readonly hooksFile?: string;
  /** Files with rules for tools. */
  readonly permissionFiles: readonly string[];
}

function applicationData(user: string, env: Environment): string {
  if (process.platform === "win32") return env.APPDATA ?? join(user, "AppData", "Roaming");
  if (process.platform === "darwin") return join(user, "Library", "Application Support");
  return env.XDG_CONFIG_HOME || join(user, ".config");
}

export function clientsFor(folder: string, env: Environment): Record<ClientName, Client> {
  const user = env.HOME ?? homedir();
  const list = (base: string, file: string, ...at: string[]): ServerList => ({ file: join(base, file), at });
  const inProject = (file: string, key: string): Pick<Client, "servers" | "projectServers"> => ({
    servers: list(folder, file, key),
    projectServers: [list(folder, file, key)],
  });
  const desktop = list(applicationData(user, env), "Claude/claude_desktop_config.json", "mcpServers");
  return {
    claude: {
      name: "claude",
      title: "Claude Code",
      ...inProject(".mcp.json", "mcpServers"),
      userServers: [
        list(env.CLAUDE_CONFIG_DIR ?? user, ".claude.json", "projects", folder, "mcpServers"),
        list(env.CLAUDE_CONFIG_DIR ?? user, ".claude.json", "mcpServers"),
      ],
      hooksFile: join(folder, ".claude/settings.local.json"),
      permissionFiles: [
        join(env.CLAUDE_CONFIG_DIR ?? join(user, ".claude"), "settings.json"),
        join(folder, ".claude/settings.json"),
        join(folder, ".claude/settings.local.json"),
      ],
    },
    codex: {
      name: "codex",
      title: "Codex",
      ...inProject(".codex/config.toml", "mcp_servers"),
      userServers: [list(env.CODEX_HOME ?? join(user, ".codex"), "config.toml", "mcp_servers")],
      hooksFile: join(folder, ".codex/hooks.json"),
      permissionFiles: [],
    },
    cursor: {
      name: "cursor",
      title: "Cursor",
      ...inProject(".cursor/mcp.json", "mcpServers"),
      userServers: [list(user, ".cursor/mcp.json", "mcpServers")],
      permissionFiles: [
        join(user, ".cursor/cli-config.json"),
        join(user, ".cursor/permissions.json"),
        join(folder, ".cursor/cli.json"),
        join(folder, ".cursor/permissions.json"),
      ],
    },
    vscode: {
      name: "vscode",
      title: "VS Code",
      ...inProject(".vscode/mcp.json", "servers"),
      userServers: [list(applicationData(user, env), "Code/User/mcp.json", "servers")],
      permissionFiles: [],
    },
    "claude-desktop": {
      name: "claude-desktop",
      title: "Claude Desktop",
      servers: desktop,
      projectServers: [],
      userServers: [desktop],
      permissionFiles: [],
    },
  };
}
