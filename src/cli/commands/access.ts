import { text } from "node:stream/consumers";
import type { Command } from "commander";
import { runningNodes } from "../../platform/home.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { hasTerminal, table, wholeNumber } from "../output.ts";
import { inProject, type Project } from "../project.ts";
import { secretsIn } from "../secrets.ts";
import { jsonArgument } from "./call.ts";

async function token(
  project: Project,
  agent: string,
  { expires, note }: { expires?: number; note?: string },
): Promise<void> {
  const issued = await project.client().call("issue_token", { agent, note, expiresInSeconds: expires && expires * 60 });
  project.print(issued, ({ token }) => token);
}

async function tokens(project: Project, agent: string | undefined): Promise<void> {
  const list = await project.client().call("list_tokens", { agent });
  const rows = list.map(({ id, agent, parent, createdAt, taint, note }) => [
    id,
    agent,
    parent,
    new Date(createdAt).toISOString(),
    taint.labels.join(","),
    note,
  ]);
  project.print(list, () => table([["ID", "AGENT", "PARENT", "ISSUED", "LABELS", "NOTE"], ...rows]));
}

const EXPLANATIONS: Readonly<Record<string, string>> = {
  "no-grant": "none of its roles grants it",
  "human-only": "only a person may do this",
  helper: "it needs no grant",
};

async function explain(project: Project, agent: string, action: string, input: unknown): Promise<void> {
  project.print(await project.client().call("explain", { agent, action, input }), ({ decision, rule, checks }) => {
    const why = EXPLANATIONS[rule] ? ` (${EXPLANATIONS[rule]})` : "";
    return `${decision}: ${rule}${why}${checks.length > 0 ? `\nEach call is also checked by: ${checks.join(", ")}` : ""}`;
  });
}

async function readSecret(name: string): Promise<string> {
  const value = hasTerminal()
    ? await (await import("@clack/prompts")).password({ message: `Value of ${name}`, output: process.stderr })
    : (await text(process.stdin)).replace(/\r?\n$/, "");
  if (typeof value !== "string" || value === "")
    throw new AmbitError("invalid_input", "No value was given on standard input.");
  return value;
}

/** A running node logs the change and reconnects the servers that use the secret. */
async function storeSecret(project: Project, home: string, name: string, value: string | null): Promise<void> {
  if (runningNodes(home).length > 0) await project.client().call("set_secret", { name, value });
  else if (value === null) secretsIn(home).delete(name);
  else secretsIn(home).set(name, value);
}

export function accessCommands(program: Command): void {
  program
    .command("token <agent>")
    .description("print a new bearer token for an agent")
    .option("--expires <minutes>", "end it after this long", wholeNumber)
    .option("--note <text>", "what it is for")
    .action(inProject(token));
  program.command("tokens [agent]").description("list credentials and runs").action(inProject(tokens));
  program
    .command("revoke <id>")
    .description("revoke a credential and all its descendants")
    .action(
      inProject(async (project, id: string) =>
        project.print(await project.client().call("revoke_token", { id }), () => `Revoked ${id}.`),
      ),
    );
  program
    .command("explain <agent> <action>")
    .argument("[json]", "an input, to run the checks on its arguments too", jsonArgument)
    .description("name the rule that decides whether an agent may call an action")
    .action(inProject(explain));

  const secret = program.command("secret").description("manage the encrypted values that the configuration refers to");
  secret
    .command("set <name>")
    .description("store a secret, read from standard input")
    .action(
      inProject(async (project, name: string) => {
        await storeSecret(project, project.home, name, await readSecret(name));
        project.print({ name }, () => `Stored ${name}.`);
      }),
    );
  secret
    .command("remove <name>")
    .description("delete a secret")
    .action(
      inProject(async (project, name: string) => {
        await storeSecret(project, project.home, name, null);
        project.print({ name }, () => `Removed ${name}.`);
      }),
    );
  secret
    .command("list")
    .description("list the secrets' names")
    .action(
      inProject((project) =>
        project.print(secretsIn(project.home).names(), (names) => names.join("\n") || "No secrets are stored."),
      ),
    );
}
