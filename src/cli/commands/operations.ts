import { dirname, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { Command } from "commander";
import type { State } from "../../node/backup.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import { table } from "../output.ts";
import { inProject, type Project } from "../project.ts";

const library = (): Promise<typeof import("../../node/backup.ts")> => import("../../node/backup.ts");

interface Options {
  readonly features?: string;
  readonly replace?: boolean;
}

const FEATURES_OPTION = ["--features <module>", "a module that exports an application's own `features`"] as const;

async function stateOf({ home }: Project, { features: file }: Options): Promise<State> {
  if (!file) return { home, env: process.env, features: [] };
  const { features } = await import(pathToFileURL(file).href).catch((cause: unknown) => {
    throw new AmbitError("invalid_input", `${file} cannot be loaded: ${messageOf(cause)}`, { cause });
  });
  if (!Array.isArray(features))
    throw new AmbitError("invalid_input", `${file} must export \`features\`, the array that is given to startNode.`);
  return { home, env: process.env, features };
}

async function backup(project: Project, folder: string, options: Options): Promise<void> {
  const projectFolder = project.foundConfigFile && dirname(project.foundConfigFile);
  const done = await (await library()).backUp(await stateOf(project, options), resolve(folder), projectFolder);
  project.print(
    done,
    ({ size }) =>
      `Backed up to ${folder}; its ${size} log entries verify. It holds the node's keys, so keep it private.`,
  );
}

async function restore(project: Project, folder: string, options: Options): Promise<void> {
  const done = await (await library()).restore(
    await stateOf(project, options),
    resolve(folder),
    options.replace ?? false,
  );
  project.print(done, ({ size, replaced, keptRevocations }) =>
    [
      `Restored ${size} log entries, and recorded the restore.${replaced ? ` What was there is in ${replaced}.` : ""}`,
      keptRevocations
        ? "Revocations and labels from after the backup still hold. The node is paused: start it, then run: ambit resume"
        : "The node is paused. Start it, revoke again any token that was revoked after the backup, then run: ambit resume",
    ].join("\n"),
  );
}

async function migrate(project: Project, options: Options): Promise<void> {
  const done = await (await library()).moveToPostgres(await stateOf(project, options));
  project.print(
    done,
    ({ size, root, kept }) => `Moved ${size} log entries, with the same root ${root}.\nThe SQLite file is now ${kept}.`,
  );
}

export function operationsCommands(program: Command): void {
  program
    .command("backup <folder>")
    .description("copy the store, keys and secrets, while the node runs")
    .option(...FEATURES_OPTION)
    .action(inProject(backup));
  program
    .command("restore <folder>")
    .description("restore a backup, to SQLite or to an empty PostgreSQL database")
    .option("--replace", "move the state that is there aside")
    .option(...FEATURES_OPTION)
    .action(inProject(restore));
  program
    .command("migrate")
    .description("move the store from SQLite to AMBIT_DATABASE_URL")
    .option(...FEATURES_OPTION)
    .action(inProject(migrate));

  const operator = program.command("operator").description("manage the people who may decide");
  operator
    .command("add <name>")
    .description("print a new token for a named operator, who sets it as AMBIT_OPERATOR_TOKEN")
    .action(
      inProject(async (project, name: string) =>
        project.print(await project.client().call("add_operator", { name }), ({ token }) => token),
      ),
    );
  operator
    .command("remove <name>")
    .description("revoke all of an operator's tokens and sessions")
    .action(
      inProject(async (project, name: string) =>
        project.print(await project.client().call("remove_operator", { name }), () => `Removed ${name}.`),
      ),
    );
  operator
    .command("list")
    .description("list the named operators")
    .action(
      inProject(async (project) =>
        project.print(await project.client().call("list_operators"), (list) =>
          table([["NAME", "TOKENS"], ...list.map(({ name, tokens }) => [name, tokens])]),
        ),
      ),
    );
}
