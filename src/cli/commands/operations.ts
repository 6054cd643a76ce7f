import { dirname, resolve } from "node:path";
import type { Command } from "commander";
import { AmbitError } from "../../protocols/problem.ts";
import { table } from "../output.ts";
import { inProject, type Project } from "../project.ts";

const library = (): Promise<typeof import("../../node/backup.ts")> => import("../../node/backup.ts");

async function backup(project: Project, folder: string): Promise<void> {
  const projectFolder = project.foundConfigFile && dirname(project.foundConfigFile);
  const done = await (await library()).backUp(project.home, process.env, resolve(folder), projectFolder);
  project.print(
    done,
    ({ size }) =>
      `Backed up to ${folder}; its ${size} log entries verify. It holds the node's keys, so keep it private.`,
  );
}

async function restore(project: Project, folder: string, { replace = false }: { replace?: boolean }): Promise<void> {
  const done = await (await library()).restore(resolve(folder), project.home, process.env, replace);
  project.print(done, ({ size, replaced, keptRevocations }) =>
    [
      `Restored ${size} log entries, and recorded the restore.${replaced ? ` What was there is in ${replaced}.` : ""}`,
      keptRevocations
        ? "Revocations and labels from after the backup still hold. The node is paused: start it, then run: ambit resume"
        : "The node is paused. Start it, revoke again any token that was revoked after the backup, then run: ambit resume",
    ].join("\n"),
  );
}

async function migrate(project: Project): Promise<void> {
  const url = process.env.AMBIT_DATABASE_URL;
  if (!url)
    throw new AmbitError("invalid_input", "Set AMBIT_DATABASE_URL to the empty PostgreSQL database to move to.");
  const done = await (await library()).moveToPostgres(project.home, url);
  project.print(
    done,
    ({ size, root, kept }) => `Moved ${size} log entries, with the same root ${root}.\nThe SQLite file is now ${kept}.`,
  );
}

export function operationsCommands(program: Command): void {
  program
    .command("backup <folder>")
    .description("copy the store, keys and secrets, while the node runs")
    .action(inProject(backup));
  program
    .command("restore <folder>")
    .description("restore a backup, to SQLite or to an empty PostgreSQL database")
    .option("--replace", "move the state that is there aside")
    .action(inProject(restore));
  program.command("migrate").description("move the store from SQLite to AMBIT_DATABASE_URL").action(inProject(migrate));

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
