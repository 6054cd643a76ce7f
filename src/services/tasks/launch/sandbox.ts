import { readdirSync, realpathSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { withAncestors } from "../../../kernel/config/core.ts";
import type { Config } from "../../../kernel/config/load.ts";
import type { Kernel } from "../../../kernel/feature.ts";
import { sourceSettings } from "../../sources/index.ts";

/** What a confined program may do besides reading ordinary files. */
export interface Allowances {
  readonly network?: readonly string[];
  readonly read?: readonly string[];
  readonly write?: readonly string[];
}

/** The folders of one run. */
export interface Place {
  readonly work: string;
  readonly home: string;
  /** Inside the state folder, and still to be read: its repository and the like. */
  readonly visible: readonly string[];
  /** The agent that runs there, whose roles say which sources it may read. */
  readonly agent?: string;
}

/** What a `Wrapper` is told. It ends up on a command line, so it holds no secret. */
export interface SandboxOrder {
  readonly command: string;
  readonly args: readonly string[];
  readonly cwd: string;
  readonly home: string;
  /** The node's address, if the program may call it. */
  readonly node: string | undefined;
  readonly filesystem: { denyRead: string[]; allowRead: string[]; allowWrite: string[]; denyWrite: string[] };
}

/** Where programs keep the user's own credentials. Keys are also often exported in a shell's files. */
const PRIVATE_IN_HOME = [
  ".ssh",
  ".gnupg",
  ".aws",
  ".azure",
  ".kube",
  ".docker",
  ".netrc",
  ".npmrc",
  ".pypirc",
  ".pgpass",
  ".git-credentials",
  ".config/gh",
  ".config/gcloud",
  ".claude",
  ".claude.json",
  ".codex",
  ".cursor",
  ...[".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile", ".bash_history", ".zsh_history"],
  ...[".cargo/credentials.toml", ".gem/credentials", ".config/git/credentials", ".terraform.d", ".vault-token"],
  ...[".password-store", ".local/share/keyrings", "Library/Keychains", ".config/op"],
  ...[".mozilla", ".config/google-chrome", ".config/chromium"],
];

/** These may hold the project's secrets, or a token for the node or its upstreams. */
const PRIVATE_IN_PROJECT = /^\.(env(rc|\..*)?|npmrc|mcp\.json|claude|codex|cursor|vscode)$/;

/** The library lets every sandbox write here, which would make it a channel between runs. */
const SHARED_TEMPORARY = "/tmp/claude";

export const SANDBOX_FIX =
  "On Linux install bubblewrap, socat and ripgrep, and allow unprivileged user namespaces. " +
  "To run without confinement, set sandbox: false on the runner.";

/** The folders of the sources that an agent may not read, or that must label it, and so may read only through the node. */
function closedSources(config: Config, agent: string): string[] {
  const roles = withAncestors(config.agents[agent]?.roles ?? [], config.roles);
  return Object.values(config.read(sourceSettings).sources)
    .filter(({ readers, labels }) => labels.length > 0 || !readers.some((role) => roles.has(role)))
    .flatMap(({ path }) => (typeof path === "string" ? resolve(config.folder, path) : []))
    .filter((source) => !join(config.folder, "/").startsWith(join(source, "/")));
}

export function filesystemRules(
  kernel: Kernel,
  place: Place,
  allowances: Allowances,
  hidden: readonly string[],
): SandboxOrder["filesystem"] {
  const { HOME: userHome, AMBIT_HOME: chosen } = kernel.env;
  const { folder } = kernel.config;
  const state = realpathSync(kernel.home);
  const absolute = (path: string): string => resolve(folder, path.replace(/^~(?=\/|$)/, userHome ?? "~"));
  const write = [place.work, place.home, ...(allowances.write ?? []).map(absolute)];
  const read = [...place.visible, ...(allowances.read ?? []).map(absolute), ...write];
  const secret = [
    ...(userHome ? PRIVATE_IN_HOME.map((name) => join(userHome, name)) : []),
    ...readdirSync(folder)
      .filter((name) => PRIVATE_IN_PROJECT.test(name))
      .map(absolute),
    ...hidden.map(absolute),
    ...closedSources(kernel.config, place.agent ?? ""),
  ];
  return {
    // By default the state of every project of this user is side by side.
    denyRead: [chosen ? state : dirname(state), ...secret.filter((path) => !read.includes(path))],
    allowRead: read,
    allowWrite: write,
    denyWrite: [SHARED_TEMPORARY, ...place.visible.filter((path) => path.startsWith(join(place.work, "/")))],
  };
}
