import { statSync } from "node:fs";
import { join, resolve } from "node:path";
import { z } from "zod";
import { type Mistake, UserDocument, unknownName } from "../../kernel/config/document.ts";
import type { Config } from "../../kernel/config/load.ts";
import { defineSettings, named, type Path, stringList, type Validation } from "../../kernel/config/settings.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { within } from "../../platform/paths.ts";
import { isObject } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { cleanPath, splitPath } from "../../services/sources/paths.ts";
import { isFolder, sourceSettings } from "../../services/sources/settings.ts";

const scope = {
  before: stringList.describe("Patterns of the actions that are refused until the reading is done."),
  roles: stringList.describe("The roles that it binds. By default, every agent."),
};

const gateSchema = z.strictObject({
  description: z.string().optional(),
  required: stringList.describe("Documents, as <source>/<path>."),
  wikiConcepts: stringList.describe("Wiki pages whose title contains one of these are required too."),
  suggested: stringList.describe("Folders whose documents a bundle suggests first."),
  ...scope,
});

export type ReadingGate = z.output<typeof gateSchema> & { readonly taskType: string };

const rulesSchema = z.preprocess(
  (value) => (typeof value === "string" ? { file: value } : value),
  z.strictObject({ file: z.string().min(1), source: z.string().optional(), ...scope }),
);

const ruleList = z.array(
  z.object({
    taskType: z.string().trim().min(1),
    required: stringList,
    wikiConcepts: stringList,
    optionalGlobs: stringList,
  }),
);

type Sources = z.output<typeof sourceSettings.schema>["sources"];

/** The source that a ContextForge file's paths are within: the one that holds the file, or else the first folder. */
function reportSource(file: string, sources: Sources, folder: string): string | undefined {
  const folders = Object.entries(sources).filter(([, { kind }]) => kind === "folder");
  const holders = folders.filter(([, { path }]) => within(resolve(folder, String(path)), resolve(folder, file)));
  return (holders[0] ?? folders[0])?.[0];
}

/** Throws `invalid_config`. */
function importRules(
  { file, source, ...scoped }: z.output<typeof rulesSchema>,
  text: string,
  sources: Sources,
  folder: string,
): ReadingGate[] {
  const document = new UserDocument(file, text);
  const rules = isObject(document.value) ? document.parse(z.object({ data: ruleList })).data : document.parse(ruleList);
  const inReport = (path: string): string => `${source ?? reportSource(file, sources, folder)}/${path}`;
  return rules.map(({ taskType, required, wikiConcepts, optionalGlobs }) => ({
    taskType,
    required: required.map(inReport),
    wikiConcepts,
    suggested: optionalGlobs.map((glob) => inReport(glob.replace(/\*.*/, ""))),
    ...scoped,
  }));
}

async function checkRequired(path: string, at: Path, validation: Validation): Promise<void> {
  const { sources } = validation.read(sourceSettings);
  const [name, inner] = splitPath(path);
  const folders = Object.entries(sources).flatMap(([each, entry]) => (isFolder(entry) ? each : []));
  const root = sources[name]?.path;
  if (!folders.includes(name)) return validation.known(at, "folder source", name, folders);
  if (validation.stored || typeof root !== "string") return;
  const { Tree } = await import("../../services/sources/library/tree.ts");
  const exclude = stringList.safeParse(sources[name]?.exclude).data ?? [];
  const tree = new Tree({ root: resolve(validation.folder, root), taken: [], exclude });
  if (inner && tree.admits(inner) && statSync(join(tree.base, inner), { throwIfNoEntry: false })?.isFile()) return;
  const paths = [...tree.walk()].map((each) => cleanPath(`${name}/${each}`));
  validation.known(at, "document", cleanPath(path), paths);
}

export const knowledgeSettings = defineSettings(
  { gates: named(gateSchema), contextRules: rulesSchema.optional().describe("A ContextForge context-rules.json.") },
  {
    files: ({ contextRules }) => (contextRules ? [{ file: contextRules.file, path: ["contextRules"] }] : []),
    async validate({ gates, contextRules }, validation) {
      for (const [name, { required, roles }] of Object.entries(gates)) {
        validation.knownRoles(["gates", name, "roles"], roles);
        for (const [at, path] of required.entries())
          await checkRequired(path, ["gates", name, "required", at], validation);
      }
      if (!contextRules) return;
      const { sources } = validation.read(sourceSettings);
      const { file, roles, source = reportSource(file, sources, validation.folder) } = contextRules;
      validation.knownRoles(["contextRules", "roles"], roles);
      if (source === undefined) validation.problem(["contextRules"], "These rules need a folder source: the report.");
      else validation.known(["contextRules", "source"], "source", source, Object.keys(sources));
      try {
        const seen = new Set(Object.keys(gates));
        for (const { taskType } of importRules(
          contextRules,
          validation.files[file] ?? "",
          sources,
          validation.folder,
        )) {
          if (seen.has(taskType)) validation.problem(["contextRules"], `The task type "${taskType}" is defined twice.`);
          seen.add(taskType);
        }
      } catch (error) {
        if (!(error instanceof AmbitError)) throw error;
        for (const { line, message } of error.details.mistakes as Mistake[]) validation.problemIn(file, line, message);
      }
    },
  },
);

const compiled = new WeakMap<Config, readonly ReadingGate[]>();

/** The gates of `gates:` and of `contextRules`. */
export function gatesOf(config: Config): readonly ReadingGate[] {
  let all = compiled.get(config);
  if (!all) {
    const { gates, contextRules: rules } = config.read(knowledgeSettings);
    const imported =
      rules &&
      importRules(rules, config.snapshot.files[rules.file] ?? "", config.read(sourceSettings).sources, config.folder);
    all = [...Object.entries(gates).map(([taskType, gate]) => ({ taskType, ...gate })), ...(imported ?? [])].map(
      (gate) => ({
        ...gate,
        required: [...new Set(gate.required.map(cleanPath))],
      }),
    );
    compiled.set(config, all);
  }
  return all;
}

export function gatesFor(caller: Caller): ReadingGate[] {
  const binds = ({ roles }: ReadingGate): boolean => roles.length === 0 || roles.some((role) => caller.roles.has(role));
  return gatesOf(caller.config).filter((gate) => caller.kind === "person" || binds(gate));
}

export function requireGate(caller: Caller, taskType: string): ReadingGate {
  const gates = gatesFor(caller);
  const gate = gates.find((each) => each.taskType === taskType);
  if (gate) return gate;
  const validTaskTypes = gates.map((each) => each.taskType);
  const message =
    gates.length > 0
      ? `Unknown task type. Valid: ${validTaskTypes.join(", ")}.`
      : unknownName("task type", taskType.slice(0, 100), []);
  throw new AmbitError("unknown_task_type", message, { details: { validTaskTypes } });
}
