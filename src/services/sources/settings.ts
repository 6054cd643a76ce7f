import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { z } from "zod";
import { MEGABYTE } from "../../kernel/config/core.ts";
import type { Config } from "../../kernel/config/load.ts";
import {
  defineSettings,
  named,
  type Path,
  type Settings,
  stringList,
  type Validation,
} from "../../kernel/config/settings.ts";
import type { FolderPlan } from "./library/types.ts";

const common = z.looseObject({
  kind: z.string().default("folder"),
  description: z.string().max(1000).optional(),
  readers: stringList.describe("The roles that may read it. With none, no agent may."),
  labels: stringList.describe("Labels that a run gets by reading it, such as confidential or untrusted."),
});

export type SourceEntry = z.output<typeof common>;

/** The keys that one kind of source takes, besides the common ones. */
export interface KindRules<Options = unknown> {
  readonly kind: string;
  readonly options: z.ZodType<Options> & { readonly shape: z.ZodRawShape };
  /** `at` is the source's key in the configuration file. */
  validate?(options: Options, at: Path, validation: Validation): void;
}

/** A kind travels on its feature's settings, so a configuration can be checked with no node running. */
export interface KindSettings extends Settings {
  readonly sourceKind?: KindRules;
}

const folderOptions = z.object({
  path: z.string().min(1),
  exclude: stringList.describe("More to leave out, in the syntax of .gitignore."),
  index: z.string().optional().describe("A wiki's entry page. By default index.md, Home.md or README.md."),
});

export function pathExists({ path }: { path: string }, at: Path, validation: Validation): void {
  if (validation.stored || existsSync(resolve(validation.folder, path))) return;
  validation.problem([...at, "path"], `There is no file or folder "${path}". Paths are relative to this file.`);
}

const FOLDER_KINDS: readonly KindRules[] = ["folder", "wiki"].map((kind) => ({
  kind,
  options: folderOptions,
  validate: pathExists,
}));

export const isFolder = ({ kind }: { kind: string }): boolean => kind === "folder" || kind === "wiki";

function validateSource(entry: SourceEntry, at: Path, kinds: readonly KindRules[], validation: Validation): void {
  validation.knownRoles([...at, "readers"], entry.readers);
  validation.known(
    [...at, "kind"],
    "kind of source",
    entry.kind,
    kinds.map(({ kind }) => kind),
  );
  const rules = kinds.find(({ kind }) => kind === entry.kind);
  if (!rules) return;
  const keys = Object.keys({ ...common.shape, ...rules.options.shape });
  for (const key of Object.keys(entry)) validation.known([...at, key], "key", key, keys);
  const parsed = rules.options.safeParse(entry, {
    error: (issue) => (issue.input === undefined ? "this is required" : undefined),
  });
  if (parsed.success) rules.validate?.(parsed.data, at, validation);
  for (const { path, message } of parsed.error?.issues ?? []) {
    const key = [...at, ...path.map(String)];
    validation.problem(key, `${key.join(".")}: ${message}`);
  }
}

export const sourceSettings = defineSettings(
  {
    sources: named(common),
    recordsFolder: z.string().min(1).default("ambit-records").describe("Where issues and mind maps are written."),
    embeddings: z
      .strictObject({
        url: z.url({ protocol: /^https?$/ }).describe("An OpenAI-compatible base, such as http://127.0.0.1:11434/v1."),
        model: z.string().min(1),
        apiKey: z.string().optional(),
        confidential: z.boolean().default(false).describe("Send confidential sources to the endpoint too."),
      })
      .optional(),
  },
  {
    validate({ sources }, validation) {
      const kinds = [...FOLDER_KINDS, ...validation.settings.flatMap((each: KindSettings) => each.sourceKind ?? [])];
      for (const [name, entry] of Object.entries(sources)) validateSource(entry, ["sources", name], kinds, validation);
    },
  },
);

/**
 * The folders to index. What another source, the records or the node's state holds is never also part of an outer
 * folder, whose readers may be other ones.
 */
export function folderPlans(
  config: Pick<Config, "folder" | "read" | "limits" | "snapshot">,
  home?: string,
): FolderPlan[] {
  const { sources, recordsFolder, embeddings } = config.read(sourceSettings);
  const paths = Object.values(sources).flatMap(({ path, kind }) =>
    typeof path === "string" && kind !== "git" ? path : [],
  );
  const taken = [...paths, recordsFolder, config.snapshot.name, ...(home ? [home] : [])];
  return Object.entries(sources).flatMap(([name, entry]) => {
    if (!isFolder(entry)) return [];
    const { path, exclude, index } = folderOptions.parse(entry);
    return {
      name,
      root: resolve(config.folder, path),
      wiki: entry.kind === "wiki",
      index,
      exclude,
      taken: taken.map((each) => resolve(config.folder, each)),
      maxBytes: config.limits.documentMegabytes * MEGABYTE,
      embed: embeddings !== undefined && (embeddings.confidential || !entry.labels.includes("confidential")),
    };
  });
}
