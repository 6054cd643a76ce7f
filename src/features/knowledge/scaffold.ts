import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

export interface Knowledge {
  /** Keys for `ambit.yaml`. */
  readonly config: { sources: Record<string, object>; gates?: Record<string, object>; contextRules?: string };
  /** The files that were written, within the project. */
  readonly created: readonly string[];
}

const DOCS = /^(docs?|documentation|handbook|report|adrs?|rfcs|specs)$/i;
const README = /^readme\.(md|markdown|txt|rst)$/i;
const WIKI_INDEX = /^(index|home|readme)\.md$/i;
/** ContextForge's layout. */
const WORKSPACE = {
  report: "workspace/report",
  wiki: "workspace/wiki",
  rules: "workspace/report/registry/context-rules.json",
};

const STARTERS = {
  "report/README.md": `# Project report

The documents in this folder are canonical: where the wiki differs, they win.

Write here what an agent must know before it changes this project: what it is for, how it is
laid out, and the rules that every change follows.
`,
  "wiki/index.md": `# Wiki

The wiki is this page and the pages that it links to. To add \`Billing.md\`, write \`[[Billing]]\` here.

A page that links to a canonical document is flagged when that document changes.
`,
};

function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder).sort();
  } catch {
    return [];
  }
}

/**
 * Finds a project's documents, for `ambit init`. A project that has none gets a report and a wiki index; no file is
 * overwritten. The first gate asks for the main document, and holds back only the actions in `before`.
 */
export function findOrScaffoldKnowledge(
  folder: string,
  readers: readonly string[],
  before: readonly string[] = [],
): Knowledge {
  const has = (path: string): boolean => existsSync(join(folder, path));
  const foldersOf = (): string[] =>
    [...namesIn(folder).filter((name) => DOCS.test(name)), WORKSPACE.report].filter(
      (path) => namesIn(join(folder, path)).length > 0,
    );
  const created = foldersOf().length > 0 ? [] : Object.entries(STARTERS).filter(([path]) => !has(path));
  for (const [path, text] of created) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text, { flag: "wx" });
  }
  const nameOf = (path: string): string => path.replace("workspace/", "").toLowerCase();
  const sources: Record<string, object> = Object.fromEntries(
    foldersOf().map((path) => [nameOf(path), { path, readers }]),
  );
  const mains = foldersOf().flatMap((path) =>
    namesIn(join(folder, path)).flatMap((name) =>
      README.test(name) || /^index\.md$/i.test(name) ? `${nameOf(path)}/${name}` : [],
    ),
  );
  const readme = namesIn(folder).find((name) => README.test(name));
  if (readme) sources.readme = { path: readme, readers };
  const wiki = ["wiki", WORKSPACE.wiki].find((path) =>
    namesIn(join(folder, path)).some((name) => WIKI_INDEX.test(name)),
  );
  if (wiki) sources.wiki = { path: wiki, readers, kind: "wiki" };
  const required = [...mains, ...(readme ? [`readme/${readme}`] : [])].slice(0, 1);
  const gates = required.length > 0 ? { gates: { change: { required, before } } } : {};
  const rules = has(WORKSPACE.rules) ? { contextRules: WORKSPACE.rules } : gates;
  return { config: { sources, ...rules }, created: created.map(([path]) => path) };
}
