import type { Feature, Finding } from "../../kernel/feature.ts";
import { receiptMigrations } from "./receipts.ts";
import { folderPlans, sourceSettings } from "./settings.ts";
import { Sources } from "./sources.ts";

/** Everything that agents read, behind one search and one set of rights. */
export const sources: Feature<Sources> = {
  name: "sources",
  settings: sourceSettings,
  migrations: receiptMigrations,
  create(kernel) {
    const api = new Sources(kernel);
    return {
      api,
      start: () => api.library.ready(),
      async reconfigure() {
        await api.registry.close(kernel.config);
        await api.library.ready();
      },
      async stop() {
        await api.registry.close();
        await api.library.stop();
      },
      async health() {
        const states = await api.library.call(
          "status",
          folderPlans(kernel.config).map(({ name }) => name),
        );
        return states.map(({ name, documents, problems }): Finding => {
          const unread = problems.slice(0, 5).map(({ path, reason }) => `; ${path}: ${reason}`);
          return {
            subject: `source ${name}`,
            status: unread.length > 0 ? "warning" : "ok",
            message: `${documents} ${documents === 1 ? "document" : "documents"}${unread.join("")}`,
          };
        });
      },
    };
  },
};
