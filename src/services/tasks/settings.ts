import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { z } from "zod";
import { coreSettings } from "../../kernel/config/core.ts";
import { defineSettings, named, stringList, typedText } from "../../kernel/config/settings.ts";

export const runnerSchema = z.strictObject({
  kind: z.enum(["command", "agent", "claude-code", "codex"]).default("command"),
  command: z.string().min(1).optional().describe("A program on the PATH, or a path from the configuration file."),
  args: z.array(typedText).default([]),
  env: z.record(z.string(), typedText).default({}).describe("Added to a minimal environment. May refer to secrets."),
  model: z.string().optional(),
  agent: z.string().optional().describe("The agent whose roles and budget its runs have."),
  sandbox: z.boolean().default(true),
  network: stringList.describe("Hosts that a sandboxed run may reach besides the node, such as registry.npmjs.org."),
  read: stringList.describe("Hidden paths that a sandboxed run may read."),
  write: stringList.describe("Paths outside its enclave that a sandboxed run may write."),
  concurrency: z.int().positive().optional(),
  timeoutSeconds: z.number().positive().max(604_800).default(1800),
  killSignal: z.enum(["SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGKILL"]).default("SIGTERM"),
  killGraceMs: z.int().min(0).max(60_000).default(1000),
});

export type RunnerSettings = z.output<typeof runnerSchema>;

/** Whether its runs are sandboxed, reach no host but the node, and write only in their own folders. */
export const isConfined = ({ sandbox, network, write }: RunnerSettings): boolean =>
  sandbox && network.length === 0 && write.length === 0;

/** A name with a slash is a file of the project. Any other is looked up on the PATH. */
export const programPath = (folder: string, command: string): string =>
  command.includes("/") ? resolve(folder, command) : command;

export const taskSettings = defineSettings(
  {
    runners: named(runnerSchema),
    tasks: z
      .strictObject({
        maxAgents: z.int().positive().max(1000).default(10).describe("The most runs at once, over all replicas."),
        repositories: stringList.describe("The remote repositories that enclaves may be made from."),
        remote: z.string().min(1).optional().describe("The git remote through which machines exchange their work."),
        workersOnly: z.boolean().default(false).describe("Leaves every task to `ambit worker`."),
        enclaveHours: z.number().positive().default(168).describe("How long an enclave lives by default."),
      })
      .prefault({}),
  },
  {
    validate({ runners, tasks }, validation) {
      if (tasks.workersOnly && !tasks.remote)
        validation.problem(["tasks", "workersOnly"], "Workers need tasks.remote.");
      for (const [name, { kind, command, agent }] of Object.entries(runners)) {
        const at = ["runners", name];
        if (agent)
          validation.known([...at, "agent"], "agent", agent, Object.keys(validation.read(coreSettings).agents));
        if (kind === "command" && !command) validation.problem(at, `The runner "${name}" needs a command or a kind.`);
        if (command?.includes("/") && !validation.stored && !existsSync(programPath(validation.folder, command))) {
          const hint = /\s/.test(command) ? " Put its arguments under args." : "";
          validation.problem([...at, "command"], `There is no program ${command}.${hint}`);
        }
      }
    },
  },
);
