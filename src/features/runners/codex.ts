import { closeSync, existsSync, fstatSync, openSync, readdirSync, readSync, realpathSync } from "node:fs";
import { mkdir, symlink, writeFile } from "node:fs/promises";
import { delimiter, dirname, join, resolve } from "node:path";
import { z } from "zod";
import type { JsonObject } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { type Spend, spendOf } from "../../services/models/prices.ts";
import { programPath } from "../../services/tasks/index.ts";
import { toolLine } from "./agent.ts";
import type { CodingClient, Launch, Transcript } from "./client.ts";
import { usageFromOpenAi } from "./wire.ts";

const NO_LOGIN =
  "Codex has no way to sign in. For a subscription, run `codex login`. " +
  "For an API key, add an openai model under models: in ambit.yaml.";
const LOGIN_EXPOSED =
  "Inside the node's sandbox, Codex's commands could read your login. On a subscription, give the runner " +
  "`kind: codex` and `sandbox: false`: Codex's own sandbox then confines them.";

const codexHome = (home: string): string => join(home, "codex");

const item = z.looseObject({ type: z.string(), text: z.string().optional(), message: z.string().optional() });
const eventSchema = z.union([
  z.object({ type: z.literal("item.completed"), item }),
  z.object({ type: z.literal("turn.completed"), usage: z.unknown() }),
  z.object({ type: z.literal("turn.failed"), error: z.object({ message: z.string() }) }),
]);

/** Codex prints its usage only at the end, but writes it to its own record of the session after each request. */
class Rollout {
  model: string | undefined;
  usage: unknown;
  readonly #folder: string;
  #offset = 0;

  constructor(folder: string) {
    this.#folder = folder;
  }

  readOn(): void {
    const entries = existsSync(this.#folder) ? readdirSync(this.#folder, { recursive: true, withFileTypes: true }) : [];
    const entry = entries.find((each) => each.isFile() && each.name.endsWith(".jsonl"));
    if (!entry) return;
    const file = openSync(join(entry.parentPath, entry.name), "r");
    const bytes = Buffer.alloc(Math.min(Math.max(fstatSync(file).size - this.#offset, 0), 1 << 26));
    readSync(file, bytes, { position: this.#offset });
    closeSync(file);
    const end = bytes.lastIndexOf("\n") + 1;
    this.#offset += end;
    const text = bytes.toString("utf8", 0, end);
    this.model = /"type":"turn_context".*?"model":"([^"]+)"/.exec(text)?.[1] ?? this.model;
    const usage = [...text.matchAll(/"total_token_usage":\{([^{}]*)\}/g)].at(-1)?.[1];
    if (usage)
      this.usage = Object.fromEntries([...usage.matchAll(/"(\w+)":(\d+)/g)].map(([, key, n]) => [key, Number(n)]));
  }
}

class CodexTranscript implements Transcript {
  answer: string | undefined;
  fault: string | undefined;
  readonly #rollout: Rollout;
  #said: string | undefined;
  #final: unknown;

  constructor(home: string) {
    this.#rollout = new Rollout(join(codexHome(home), "sessions"));
  }

  read(given: JsonObject): string {
    const event = eventSchema.safeParse(given).data;
    if (event?.type === "turn.failed") this.fault = event.error.message;
    if (event?.type === "turn.completed") [this.answer, this.#final] = [this.#said, event.usage];
    if (event?.type !== "item.completed") return "";
    const { type, text, message, command, changes, tool, arguments: input } = event.item;
    if (type === "agent_message") this.#said = text;
    const said = text ?? message;
    return said === undefined ? toolLine(String(tool ?? type), command ?? changes ?? input) : `${said}\n`;
  }

  spent(): Spend {
    this.#rollout.readOn();
    const { model, usage } = this.#rollout;
    return spendOf({ provider: "openai", model }, usageFromOpenAi(this.#final ?? usage));
  }
}

/** Codex's sandbox runs Codex again, and its commands need the user's tools, so these must be readable there. */
function toolFolders({ kernel, run }: Launch): string[] {
  const folders = (kernel.env.PATH ?? "")
    .split(delimiter)
    .filter((folder) => folder.startsWith("/") && existsSync(folder));
  const command = programPath(kernel.config.folder, run.settings.command ?? "codex");
  const program = folders.map((folder) => resolve(folder, command)).find(existsSync);
  const installed = program ? [realpathSync(program)] : [];
  const packages = installed.map((file) => /^.*\/node_modules\/@openai(?=\/)/.exec(file)?.[0] ?? dirname(file));
  return [...folders.map((folder) => realpathSync(folder)), ...packages];
}

/** Codex's sandbox cannot start inside the node's, so exactly one of them is used. */
function confinement(launch: Launch): JsonObject {
  if (launch.run.settings.sandbox) return { sandbox_mode: "danger-full-access" };
  const readable = Object.fromEntries(toolFolders(launch).map((folder) => [folder, "read"]));
  const filesystem = { ":minimal": "read", ":workspace_roots": "write", ...readable };
  return { default_permissions: "worker", permissions: { worker: { filesystem } } };
}

function configuration(launch: Launch): JsonObject {
  const { kernel, run, metered } = launch;
  const model = metered ? metered.model.model : run.settings.model;
  const provider = { name: "ambit", base_url: `${metered?.url}/v1`, env_key: "AMBIT_TOKEN", wire_api: "responses" };
  return {
    ...(model && { model }),
    ...(metered && { model_provider: "ambit", model_providers: { ambit: provider } }),
    approval_policy: "never",
    ...confinement(launch),
    web_search: "disabled",
    check_for_update_on_startup: false,
    analytics: { enabled: false },
    feedback: { enabled: false },
    features: { unified_exec_tty: false, apps: false, plugins: false },
    agents: { enabled: false },
    shell_environment_policy: { inherit: "core" },
    mcp_servers: {
      ambit: {
        url: `${kernel.url}/mcp`,
        bearer_token_env_var: "AMBIT_TOKEN",
        required: true,
        default_tools_approval_mode: "approve",
      },
    },
  };
}

export const codex: CodingClient = {
  name: "codex",
  program: "codex",
  provider: "openai",
  transcript: ({ home }) => new CodexTranscript(home),
  async prepare(launch) {
    const { kernel, run, token, home, work, metered } = launch;
    const folder = codexHome(home);
    const login = join(kernel.env.CODEX_HOME ?? join(kernel.env.HOME ?? "/", ".codex"), "auth.json");
    if (!metered && !existsSync(login)) throw new AmbitError("no_model", NO_LOGIN);
    if (!metered && run.settings.sandbox) throw new AmbitError("no_model", LOGIN_EXPOSED);
    await mkdir(folder);
    const { stringify } = await import("smol-toml");
    await writeFile(join(folder, "config.toml"), stringify(configuration(launch)));
    // A link, not a copy: Codex replaces its refresh token, and the user's own Codex needs the new one.
    if (!metered) await symlink(login, join(folder, "auth.json"));
    return {
      args: ["exec", "--json", "--skip-git-repo-check", "--ignore-rules", "-C", work, ...run.settings.args, "-"],
      env: { CODEX_HOME: folder, AMBIT_TOKEN: token },
      home,
    };
  },
};
