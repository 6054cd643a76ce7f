import { statSync } from "node:fs";
import { relative } from "node:path";
import type { Command } from "commander";
import { readText } from "../../platform/files.ts";
import { parseJson } from "../../protocols/json.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import type { Verdict } from "../../surfaces/linked-data/validate.ts";
import { table, wholeNumber } from "../output.ts";
import { inProject, type Project } from "../project.ts";

const MAX_MEGABYTES = 8;
const MAX_DEPTH = 128;

type Checked = Omit<Verdict, "kind"> & { readonly file: string; readonly kind?: string };

function documentIn(file: string): unknown {
  const stats = statSync(file, { throwIfNoEntry: false });
  if (!stats?.isFile()) throw new Error("There is no such file");
  if (stats.size > MAX_MEGABYTES * 1024 * 1024) throw new Error(`The file is over the limit of ${MAX_MEGABYTES} MB`);
  return parseJson(readText(file), MAX_DEPTH);
}

const describe = ({ file, kind, valid, violations }: Checked): string =>
  [
    `${file}: ${valid ? `a valid ${kind}` : "invalid"}`,
    ...violations.map(({ path, message }) => `  ${path ? `${path}: ` : ""}${message}`),
  ].join("\n");

/** Needs no node. Inside a project, its own agent types are checked too. */
async function validate(project: Project, files: readonly string[]): Promise<void> {
  const [{ documentValidator }, { configLoader }, { BUILT_IN_TYPES }] = await Promise.all([
    import("../../surfaces/linked-data/validate.ts"),
    import("../../node/features.ts"),
    import("../../kernel/identity/agent-types.ts"),
  ]);
  const config = project.foundConfigFile && (await configLoader().fromFile(project.configFile));
  const check = documentValidator(config ? config.agentTypes.values() : BUILT_IN_TYPES);
  const results: Checked[] = [];
  for (const file of files) {
    try {
      results.push({ file, ...(await check(documentIn(file))) });
    } catch (error) {
      results.push({ file, valid: false, violations: [{ path: "", message: messageOf(error) }] });
    }
  }
  project.print(results, () => results.map(describe).join("\n"));
  if (results.some(({ valid }) => !valid)) process.exitCode = 1;
}

async function validateAll(project: Project, given: string | undefined): Promise<void> {
  const { documentsIn, examplesFolder } = await import("../../surfaces/linked-data/examples.ts");
  const folder = given ?? examplesFolder();
  const files = statSync(folder, { throwIfNoEntry: false })?.isDirectory() ? documentsIn(folder) : [];
  if (files.length === 0) throw new AmbitError("not_found", `${folder} is not a folder with JSON files in it.`);
  await validate(
    project,
    files.map((file) => relative(".", file)),
  );
}

function credentialCommands(credentials: Command): void {
  credentials
    .command("list", { isDefault: true })
    .description("list those that this node issued")
    .action(
      inProject(async (project) => {
        project.print(
          await project.client().call("list_credentials", { limit: 1000 }),
          ({ issuer, credentials: issued }) =>
            [
              `Issuer: ${issuer}`,
              table(issued.map(({ id, subject, status, credential }) => [id, credential.type.at(-1), status, subject])),
            ].join("\n"),
        );
      }),
    );
  credentials
    .command("issue <subject> <type>")
    .description("print a new credential for a DID or an agent")
    .option("--days <days>", "how long it is valid", wholeNumber, 30)
    .action(
      inProject(async (project, subject: string, type: string, { days }: { days: number }) => {
        const credential = await project
          .client()
          .call("issue_credential", { subject, type, validForSeconds: days * 86_400 });
        project.print(credential, () => JSON.stringify(credential, null, 2));
      }),
    );
  credentials
    .command("revoke <id>")
    .description("take its roles from every run that presented it")
    .action(
      inProject(async (project, id: string) => {
        project.print(await project.client().call("revoke_credential", { id }), () => `Revoked ${id}.`);
      }),
    );
}

export function brokerCommands(program: Command): void {
  credentialCommands(program.command("credentials").description("issue, list and revoke verifiable credentials"));
  program
    .command("validate <files...>")
    .description("check context graphs and traces against the SHACL shapes")
    .action(inProject(validate));
  program
    .command("validate-all [folder]")
    .description("check every document in a folder, by default the golden-path examples")
    .action(inProject(validateAll));
}
