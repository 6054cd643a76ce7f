import type { Command } from "commander";
import { repeated, table, wholeNumber } from "../output.ts";
import { inProject } from "../project.ts";

interface CreateOptions {
  base?: string;
  repository?: string;
  scope?: string[];
  ttl?: number;
}

export function enclaveCommands(program: Command): void {
  const enclave = program.command("enclave").description("list, create, seal and destroy worktrees");
  enclave
    .command("list", { isDefault: true })
    .description("list them, with their folders")
    .action(
      inProject(async (project) =>
        project.print(await project.client().call("list_enclaves"), (all) =>
          table([
            ["ID", "STATUS", "AGENT", "NAME", "FOLDER"],
            ...all.map(({ id, status, agent, name, worktreePath }) => [id, status, agent, name, worktreePath]),
          ]),
        ),
      ),
    );
  enclave
    .command("create [name]")
    .description("make one, and print its id and folder")
    .option("--base <branch>", "start from this branch or commit")
    .option("--repository <url>", "an allowed remote repository")
    .option("--scope <file:glob>", "the files that may change", repeated)
    .option("--ttl <seconds>", "its time to live", wholeNumber)
    .action(
      inProject(async (project, enclaveName: string | undefined, options: CreateOptions) => {
        const { base: baseBranch, repository, scope, ttl: ttlSeconds } = options;
        const made = await project
          .client()
          .call("create_enclave", { enclaveName, baseBranch, repository, scope, ttlSeconds });
        project.print(made.enclave, ({ id, worktreePath }) => `${id}\n${worktreePath}`);
      }),
    );
  enclave
    .command("seal <id>")
    .description("commit its files and make them read-only")
    .action(
      inProject(async (project, enclaveId: string) =>
        project.print(
          (await project.client().call("seal_enclave", { enclaveId })).enclave,
          ({ branch }) => `Sealed. Its work is on ${branch}.`,
        ),
      ),
    );
  enclave
    .command("destroy <id>")
    .description("remove it, keeping unmerged work on its branch")
    .action(
      inProject(async (project, enclaveId: string) =>
        project.print(await project.client().call("destroy_enclave", { enclaveId }), ({ keptOnBranch }) =>
          keptOnBranch ? `Destroyed. Its work is on ${keptOnBranch}.` : "Destroyed. It held no unmerged work.",
        ),
      ),
    );
}

export function checkpointCommands(program: Command): void {
  const checkpoint = program.command("checkpoint").description("list, create and resume checkpoints of work");
  checkpoint
    .command("list [workflow]", { isDefault: true })
    .action(
      inProject(async (project, contextId: string | undefined) =>
        project.print(await project.client().call("list_checkpoints", { contextId }), (all) =>
          table([
            ["ID", "OF", "AT", "LABEL"],
            ...all.map(({ id, contextGraphId, timestamp, label }) => [id, contextGraphId, timestamp, label]),
          ]),
        ),
      ),
    );
  checkpoint
    .command("create <workflow>")
    .option("--label <text>")
    .action(
      inProject(async (project, id: string, { label }: { label?: string }) => {
        const { id: contextId } = await project.client().call("get_workflow", { id });
        project.print(
          (await project.client().call("create_checkpoint", { contextId, label })).checkpoint,
          (made) => made.id,
        );
      }),
    );
  checkpoint
    .command("resume <id>")
    .description("verify it, and restart its workflow if that has stopped")
    .action(
      inProject(async (project, checkpointId: string) =>
        project.print(
          await project.client().call("resume_checkpoint", { checkpointId }),
          ({ workflow, resumedAgentState }) =>
            `Verified. ${workflow ? `Workflow ${workflow.id} is ${workflow.status}.` : JSON.stringify(resumedAgentState, null, 2)}`,
        ),
      ),
    );
}
