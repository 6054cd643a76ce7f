/** What `ambit check` and `ambit confirm` do. Both work on a fresh clone, with no node and no state folder. */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Config } from "../../kernel/config/load.ts";
import type { Environment } from "../../platform/home.ts";
import { Library } from "../../services/sources/library/library.ts";
import { folderPlans } from "../../services/sources/settings.ts";
import { confirmPages, DriftCheck } from "./drift.ts";
import { factConflicts } from "./facts.ts";
import { statusOf } from "./readiness.ts";
import { requiredDocuments } from "./required.ts";
import { gatesOf } from "./settings.ts";

async function withLibrary<T>(config: Config, use: (library: Library, names: string[]) => Promise<T>): Promise<T> {
  const scratch = mkdtempSync(join(tmpdir(), "ambit-check-"));
  const [library, plans] = [new Library(scratch), folderPlans(config)];
  try {
    await library.configure(plans);
    return await use(
      library,
      plans.map(({ name }) => name),
    );
  } finally {
    library.close();
    rmSync(scratch, { recursive: true });
  }
}

export function checkProject(config: Config, env: Environment) {
  return withLibrary(config, async (library, names) => {
    const pages = await library.wikiPages(names);
    const missing = [];
    for (const gate of gatesOf(config)) {
      const documents = await requiredDocuments(
        gate,
        async () => pages,
        (paths) => library.describe(names, paths),
      );
      missing.push(...documents.flatMap(({ path, card }) => (card ? [] : { taskType: gate.taskType, path })));
    }
    const doubts = {
      drift: await new DriftCheck(config.folder, env).of(pages),
      conflicts: factConflicts(library.withFacts(names)),
    };
    const unreadable = library.status(names).flatMap(({ problems }) => problems);
    // A document that is served and still has a problem is one whose facts or citations could not be read.
    const unchecked = await library.describe(
      names,
      unreadable.map(({ path }) => path),
    );
    const status = statusOf(missing, doubts);
    return {
      status: status === "ready" && unchecked.length > 0 ? "unchecked" : status,
      missing,
      ...doubts,
      unreadable,
    };
  });
}

export function confirmInProject(config: Config, paths: readonly string[]): Promise<string[]> {
  return withLibrary(config, async (library, names) =>
    confirmPages(config.folder, await library.wikiPages(names), paths),
  );
}
