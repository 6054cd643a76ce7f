import type { Call } from "../../kernel/action.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { prepared } from "../../platform/store/prepared.ts";
import type { Sources } from "../../services/sources/index.ts";
import { folderPlans } from "../../services/sources/settings.ts";
import { type Conflict, Conflicts } from "./conflicts.ts";
import { type Baseline, type Drift, DriftCheck } from "./drift.ts";

export type Status = "ready" | "blocked_missing_sources" | "conflict_needs_user" | "wiki_drift_detected";

export interface Doubts {
  readonly drift: readonly Drift[];
  readonly conflicts: readonly Conflict[];
}

/** The one order in which the statuses outrank each other. */
export function statusOf(missing: readonly unknown[], { drift, conflicts }: Doubts): Status {
  if (missing.length > 0) return "blocked_missing_sources";
  if (conflicts.some(({ ruling }) => ruling === undefined)) return "conflict_needs_user";
  return drift.length > 0 ? "wiki_drift_detected" : "ready";
}

const baselineOf = prepared((db, { page }: { page: string }) =>
  db.selectFrom("wiki_baselines").select("baseline").where("page", "=", page),
);

/** What is in doubt about a node's documents: wiki pages that lag, and sources that disagree. */
export class Readiness {
  readonly conflicts: Conflicts;
  readonly #kernel: Kernel;
  readonly #sources: Sources;
  readonly #drift: DriftCheck;

  constructor(kernel: Kernel, sources: Sources) {
    [this.#kernel, this.#sources] = [kernel, sources];
    this.conflicts = new Conflicts(kernel, sources);
    this.#drift = new DriftCheck(kernel.config.folder, kernel.env, {
      async get(page) {
        const [row] = await baselineOf(kernel.store.db, { page });
        return row && (JSON.parse(row.baseline) as Baseline);
      },
      async set(page, value) {
        const baseline = JSON.stringify(value);
        await kernel.commit(({ db }) =>
          db
            .insertInto("wiki_baselines")
            .values({ page, baseline })
            .onConflict((conflict) => conflict.column("page").doUpdateSet({ baseline }))
            .execute(),
        );
      },
    });
  }

  /** What the caller may know of, about these documents or about all. Labels the run for what it shows. */
  async doubts(call: Call, about?: readonly string[]): Promise<Doubts> {
    const { caller } = call;
    const touches = (paths: readonly { path: string }[]): boolean =>
      !about || paths.some(({ path }) => about.includes(path));
    const pages = await this.#sources.library.call("wikiPages", this.#sources.folders(caller), about);
    const found = await this.#drift.of(pages);
    const drift = found.filter(({ page, cited }) => touches([{ path: page }, { path: cited }]));
    const conflicts = (await this.conflicts.seenBy(caller)).filter(({ statements }) => touches(statements));
    for (const { taint } of conflicts) call.holds(taint);
    this.#sources.holds(call, [
      ...drift.map(({ page }) => page),
      ...conflicts.flatMap(({ statements }) => statements.map(({ path }) => path)),
    ]);
    return { drift, conflicts: conflicts.map(({ taint: _, ...conflict }) => conflict) };
  }

  /** Notes what each wiki page was written against, before that can change, and takes conflicts to the inbox. */
  async review(): Promise<void> {
    const folders = folderPlans(this.#kernel.config).map(({ name }) => name);
    await this.conflicts.reconcile(folders);
    await this.#drift.of(await this.#sources.library.call("wikiPages", folders));
  }
}
