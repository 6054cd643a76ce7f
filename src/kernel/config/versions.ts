import type { Migrations } from "../../platform/store/migrate.ts";
import type { Db } from "../../platform/store/store.ts";
import type { Tx } from "../log/committer.ts";
import type { Snapshot } from "./settings.ts";

declare module "../../platform/store/store.ts" {
  interface Tables {
    config_versions: { version: number; snapshot: string; applied_at: number; applied_by: string };
  }
}

export const configMigrations: Migrations = {
  "config-1": ({ table }) =>
    table("config_versions", { version: "serial", snapshot: "text", applied_at: "bigint", applied_by: "text" }),
};

export async function latestSnapshot(db: Db): Promise<{ version: number; snapshot: Snapshot } | undefined> {
  const row = await db.selectFrom("config_versions").selectAll().orderBy("version", "desc").limit(1).executeTakeFirst();
  return row && { version: row.version, snapshot: JSON.parse(row.snapshot) as Snapshot };
}

/** Puts a checked snapshot into force. Announced as `config`. */
export async function storeSnapshot(tx: Tx, snapshot: Snapshot, by: string): Promise<number> {
  const version = ((await latestSnapshot(tx.db))?.version ?? 0) + 1;
  const row = { version, snapshot: JSON.stringify(snapshot), applied_at: tx.now, applied_by: by };
  await tx.db.insertInto("config_versions").values(row).execute();
  tx.announce("config");
  return version;
}

/** A unified diff of every file that differs. */
export async function diffSnapshots(before: Snapshot, after: Snapshot): Promise<string> {
  const { createPatch } = await import("diff");
  const [old, next] = [before, after].map(
    ({ text, files }): Record<string, string> => ({ [after.name]: text, ...files }),
  );
  return Object.keys({ ...old, ...next })
    .filter((name) => old?.[name] !== next?.[name])
    .map((name) => {
      const patch = createPatch(name, old?.[name] ?? "", next?.[name] ?? "", "in force", "proposed", { timeout: 2000 });
      return patch?.slice(patch.indexOf("--- ")) ?? `${name} was rewritten. It now reads:\n${next?.[name] ?? ""}`;
    })
    .join("");
}
