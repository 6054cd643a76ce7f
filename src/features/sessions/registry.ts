/** Who can take part in sessions: ContextForge's registry, the configured runners, and agents that people run themselves. */
import { accessSync, constants, realpathSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { z } from "zod";
import { ANONYMOUS, OPERATOR } from "../../kernel/config/core.ts";
import { unknownName } from "../../kernel/config/document.ts";
import type { Config } from "../../kernel/config/load.ts";
import { nameSchema } from "../../kernel/config/settings.ts";
import { within } from "../../platform/paths.ts";
import { type RunnerSettings, runnerSchema, type Tasks } from "../../services/tasks/index.ts";
import { type AgentRole, ROLES } from "./routing.ts";
import { registryEntries, sessionSettings } from "./settings.ts";

const entrySchema = z.looseObject({
  runnerPath: z.string().min(1),
  capabilities: z.array(z.string()).min(1),
  concurrencyLimit: z.int().positive().default(1),
  enabled: z.boolean().default(true),
  killSignal: runnerSchema.shape.killSignal,
  killGraceMs: z.int().min(0).default(5000),
  model: z.string().optional(),
  description: z.string().optional(),
});

export interface Participant {
  readonly name: string;
  readonly capabilities: readonly AgentRole[];
  readonly enabled: boolean;
  /** Absent for an agent that nobody launches. */
  readonly runner?: string;
  readonly concurrencyLimit?: number;
  readonly model?: string;
  readonly description?: string;
  readonly validation: { readonly valid: boolean; readonly errors: readonly string[]; readonly warnings?: string[] };
}

type Registered = Participant & { readonly settings?: RunnerSettings };

function faultOf(program: string, folders: readonly string[]): string | undefined {
  try {
    const real = realpathSync(program);
    if (!statSync(real).isFile()) return `${program} is not a file.`;
    accessSync(real, constants.X_OK);
    const inside = (folder: string): boolean =>
      statSync(folder, { throwIfNoEntry: false }) !== undefined && Boolean(within(realpathSync(folder), real));
    return folders.some(inside)
      ? undefined
      : `${program} is outside the project. List its folder in sessions.runnerFolders.`;
  } catch {
    return `${program} is missing or not executable.`;
  }
}

/** An invalid entry is listed with its faults, and passed over. */
function register(config: Config, file: string, name: string, given: unknown): Registered {
  const { runner, runnerFolders } = config.read(sessionSettings).sessions;
  const { data: entry, error } = entrySchema.safeParse(given);
  const errors = error?.issues.map(({ path, message }) => `${path.join(".")}: ${message}`) ?? [];
  if (!nameSchema.safeParse(name).success || name === OPERATOR || name === ANONYMOUS)
    errors.push("That name cannot be used.");
  if (!entry) return { name, capabilities: [], enabled: false, validation: { valid: false, errors } };
  const { runnerPath, concurrencyLimit, enabled, killSignal, model, description } = entry;
  const command = resolve(config.folder, dirname(file), runnerPath);
  const fault = faultOf(
    command,
    [".", ...runnerFolders].map((folder) => resolve(config.folder, folder)),
  );
  if (fault) errors.push(fault);
  const warnings = entry.capabilities
    .filter((role) => !ROLES.includes(role as AgentRole))
    .map((role) => `"${role}" is not a role that an agent can hold, so it is left out.`);
  const validation = { valid: errors.length === 0, errors, warnings };
  const launch = {
    command,
    agent: name,
    concurrency: concurrencyLimit,
    killSignal,
    killGraceMs: Math.min(entry.killGraceMs, 60_000),
  };
  const usable = enabled &&
    validation.valid && { runner: name, settings: runnerSchema.parse({ ...runner, ...launch }) };
  const capabilities = ROLES.filter((role) => entry.capabilities.includes(role));
  return { name, capabilities, enabled, concurrencyLimit, model, description, validation, ...usable };
}

export class Registry {
  readonly #runners: Tasks["runners"];
  readonly #config: () => Config;
  #loaded = new WeakMap<Config, readonly Registered[]>();

  constructor(runners: Tasks["runners"], config: () => Config) {
    [this.#runners, this.#config] = [runners, config];
    runners.addSource((config) =>
      Object.fromEntries(
        this.#registered(config).flatMap(({ name, settings }) => (settings ? [[name, settings]] : [])),
      ),
    );
  }

  /** Looks at the runners' files again. */
  recheck(): void {
    this.#loaded = new WeakMap();
  }

  all(): Participant[] {
    const config = this.#config();
    const plain = { capabilities: ROLES, enabled: true, validation: { valid: true, errors: [] } };
    const launched = this.#runners.names().map((runner): Participant => {
      const { agent = runner, concurrency, model } = this.#runners.find(runner)?.settings ?? {};
      return { ...plain, name: agent, runner, concurrencyLimit: concurrency, model };
    });
    const registered = this.#registered(config).map(({ settings: _settings, ...shown }) => shown);
    const every = [...registered, ...launched, ...Object.keys(config.agents).map((name) => ({ ...plain, name }))];
    const byName = new Map<string, Participant>();
    for (const each of every) if (!byName.has(each.name)) byName.set(each.name, each);
    return [...byName.values()];
  }

  /** The agent, or why it cannot hold the role. */
  inRole(name: string, role: AgentRole): Participant | string {
    const all = this.all();
    const agent = all.find((each) => each.name === name);
    if (!agent)
      return unknownName(
        "agent",
        name,
        all.map((each) => each.name),
      );
    if (!agent.validation.valid)
      return `The registry's entry for ${name} is invalid. ${agent.validation.errors.join(" ")}`;
    if (!agent.enabled) return `${name} is disabled in the registry.`;
    return agent.capabilities.includes(role) ? agent : `The registry does not let ${name} be the ${role}.`;
  }

  #registered(config: Config): readonly Registered[] {
    const file = config.read(sessionSettings).sessions.registry;
    if (!file) return [];
    const read = (): Registered[] =>
      Object.entries(registryEntries(file, config.snapshot.files[file] ?? "")).map(([name, entry]) =>
        register(config, file, name, entry),
      );
    const entries = this.#loaded.get(config) ?? read();
    this.#loaded.set(config, entries);
    return entries;
  }
}
