import type { Command } from "commander";
import type { KnownNode } from "../../features/delegation/folder/bundle.ts";
import { AmbitError, messageOf } from "../../protocols/problem.ts";
import { inProject, type Project } from "../project.ts";
import { describeReport, folders } from "./delegation-folders.ts";

/** The keys of the project's node and of its peers. With no node running there are none, and the report says so. */
async function knownNodes(project: Project): Promise<KnownNode[]> {
  if (!project.foundConfigFile || !project.hasNode) return [];
  const { identity, peers } = await project.client().call("delegation_status", {});
  return identity ? [{ ...identity, name: "this node" }, ...peers] : peers;
}

export function evidenceCommands(evidence: Command): void {
  evidence
    .command("export <attempt> <dir>")
    .description("write an attempt's evidence bundle")
    .option("--no-log", "leave out the log entry, which names the agent or peer and its credential")
    .option("--artifact <file>", "the result, where the executor is not an Ambit node")
    .action(
      inProject(async (project, attemptId: string, folder: string, flags: { log: boolean; artifact?: string }) => {
        const { readBounded, verifyBundle, writeBundle } = await folders();
        const found = await project.client().call("delegation_evidence", { attemptId, log: flags.log });
        writeBundle(folder, { ...found, result: flags.artifact ? readBounded(flags.artifact) : found.result });
        project.print(await verifyBundle(folder, await knownNodes(project)), describeReport);
      }),
    );

  evidence
    .command("verify <dir>")
    .description("check an evidence bundle; a running node adds the keys that it has pinned")
    .action(
      inProject(async (project, folder: string) => {
        const [{ verifyBundle }, known] = [await folders(), await knownNodes(project)];
        try {
          project.print({ ok: true, ...(await verifyBundle(folder, known)) }, describeReport);
        } catch (error) {
          const failure = {
            ok: false,
            code: error instanceof AmbitError ? error.code : "evidence_invalid",
            reason: messageOf(error),
          };
          project.print(failure, ({ code, reason }) => `evidence: FAILED\n${reason} [${code}]`);
          process.exitCode = 1;
        }
      }),
    );
}
