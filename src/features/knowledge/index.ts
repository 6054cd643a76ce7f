import type { Signatures } from "../../kernel/action.ts";
import type { Feature } from "../../kernel/feature.ts";
import { sources as sourcesService } from "../../services/sources/index.ts";
import { CONFLICT, onConflictDecided } from "./conflicts.ts";
import { contextActions } from "./context.ts";
import { previewActions } from "./preview.ts";
import { Readiness } from "./readiness.ts";
import { readingActions } from "./reading.ts";
import { recordActions, recordsSource } from "./records/actions.ts";
import { RecordFiles } from "./records/files.ts";
import { requiredReading } from "./required.ts";
import { contextForgeRoutes, sourceResources } from "./routes.ts";
import { knowledgeSettings } from "./settings.ts";
import { knowledgeMigrations } from "./tables.ts";

declare module "../../kernel/action.ts" {
  interface Actions
    extends Signatures<typeof readingActions | typeof contextActions | typeof recordActions | typeof previewActions> {}
}

/** Long enough for a checkout or an editor to finish writing related files. */
const REVIEW_DELAY_MS = 300;

/** Search, required reading, drift, issues and mind maps. */
export const knowledge: Feature = {
  name: "knowledge",
  settings: knowledgeSettings,
  migrations: knowledgeMigrations,
  create(kernel) {
    const sources = kernel.use(sourcesService);
    const [readiness, files] = [new Readiness(kernel, sources), new RecordFiles()];
    sources.provide(recordsSource(sources, files));

    let timer: NodeJS.Timeout | undefined;
    let reviewing = Promise.resolve();
    let stopped = false;
    const review = (): Promise<void> => {
      reviewing = reviewing
        .then(() => {
          timer = undefined;
          return stopped ? undefined : readiness.review();
        })
        .catch((err: unknown) => kernel.logger.warn({ err }, "The wiki and the declared facts could not be checked"));
      return reviewing;
    };
    sources.library.onChange(() => {
      timer ??= setTimeout(review, REVIEW_DELAY_MS).unref();
    });

    return {
      actions: [
        ...readingActions(sources),
        ...contextActions(kernel, sources, readiness),
        ...recordActions(kernel, sources, files),
        ...previewActions(kernel, sources),
      ],
      checks: [requiredReading(sources)],
      decisions: { [CONFLICT]: onConflictDecided },
      resources: sourceResources(kernel, sources),
      routes: (app) => contextForgeRoutes(app, sources),
      start: review,
      reconfigure: review,
      stop() {
        stopped = true;
        clearTimeout(timer);
        return reviewing;
      },
    };
  },
};
