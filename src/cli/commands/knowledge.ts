import type { Command } from "commander";
import type { checkProject } from "../../features/knowledge/offline.ts";
import { clip } from "../../protocols/text.ts";
import { table, wholeNumber } from "../output.ts";
import { inProject, type Project } from "../project.ts";

const DRIFT = {
  changed: "has changed since the page was last edited. Edit the page, or run: ambit confirm",
  gone: "is gone. Edit the page.",
  unknown: "cannot be compared in this shallow clone. Fetch the whole history: git fetch --unshallow",
} as const;

async function offline(project: Project) {
  const [{ configLoader }, tools] = await Promise.all([
    import("../../node/features.ts"),
    import("../../features/knowledge/offline.ts"),
  ]);
  return { config: await configLoader().fromFile(project.configFile), ...tools };
}

function describeCheck({
  status,
  missing,
  drift,
  conflicts,
  unreadable,
}: Awaited<ReturnType<typeof checkProject>>): string {
  return [
    ...missing.map(({ taskType, path }) => `${taskType} requires ${path}, which is missing or cannot be read.`),
    ...drift.map(
      ({ page, cited, reason }) =>
        `${page} cites ${cited}, which ${DRIFT[reason]}${reason === "changed" ? ` "${page}"` : ""}`,
    ),
    ...conflicts.map(
      ({ fact, statements }) =>
        `${fact} is ${statements.map(({ path, value }) => `${value} in ${path}`).join(", but ")}.`,
    ),
    ...unreadable.map(({ path, reason }) => `Note: ${path}: ${reason}`),
    status,
  ].join("\n");
}

/** How a passage starts, after any front matter and headings. */
function opening(text: string): string {
  const body = text.replace(/^---\n[\s\S]*?\n---\n|^#.*$/gm, "");
  return clip(body.replace(/\s+/g, " ").trim(), 80);
}

export function knowledgeCommands(program: Command): void {
  program
    .command("search <words...>")
    .description("search the sources")
    .option("--source <name>", "only this source")
    .option("--limit <n>", "the most results", wholeNumber)
    .action(
      inProject(async (project, words: string[], { source, limit }: { source?: string; limit?: number }) => {
        const { results } = await project.client().call("search_sources", { query: words.join(" "), source, limit });
        const rows = results.map(({ path, lines, heading, text }) => [
          `${path}:${lines[0]}`,
          clip(heading, 40),
          opening(text),
        ]);
        project.print({ results }, () => table(rows) || "Nothing matches.");
      }),
    );
  program
    .command("check")
    .description("check required reading, wiki drift and declared facts; needs no node")
    .action(
      inProject(async (project) => {
        const { config, checkProject } = await offline(project);
        const result = await checkProject(config, process.env);
        project.print(result, describeCheck);
        if (result.status !== "ready") process.exitCode = 1;
      }),
    );
  program
    .command("confirm <pages...>")
    .description("record that wiki pages are still right about what they cite")
    .action(
      inProject(async (project, pages: string[]) => {
        const { config, confirmInProject } = await offline(project);
        project.print(
          { confirmed: await confirmInProject(config, pages) },
          () => "Confirmed. Commit ambit.confirmed.json.",
        );
      }),
    );
  program
    .command("lineage <id>")
    .description("the versions of documents that a logged call's run had been served before it")
    .action(
      inProject(async (project, id: string) => {
        project.print(
          await project.client().call("document_lineage", { id }),
          ({ documents }) =>
            table(documents.map(({ at, as, digest, path }) => [at, as, digest.slice(0, 12), path])) ||
            "It had been served nothing.",
        );
      }),
    );
}
