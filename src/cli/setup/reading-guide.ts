/** The section that tells a client's model about the reading tools. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { realPath } from "../../platform/paths.ts";
import type { ClientName } from "../../protocols/hooks.ts";
import { TextFile } from "./settings-file.ts";

/** Claude Code skips AGENTS.md in a project that has one of these. */
const CLAUDE_FILES = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
const IMPORTS_SHARED = /(^|\s)@(\.\.?\/)?AGENTS\.md\b/;

const [START, END] = ["<!-- ambit:start -->", "<!-- ambit:end -->"];
const SECTION = new RegExp(`\\n?${START}[^]*?${END}\\n?`);
const READING_GUIDE = `${START}
## Project knowledge

The \`ambit\` MCP server holds this project's documents.

- Before you change something, find what applies with \`search_sources\`, and read it with \`read_source\`.
- If a type of task has required reading, \`context_bundle\` gives it, and \`validate_context\` says what is still unread.
- A refused call says what to do next. A pending one waits for a person: repeat the same call to get its result.
${END}
`;

export const sharedGuide = (folder: string): TextFile => new TextFile(join(folder, "AGENTS.md"));

/** The files that only this client reads. A link to AGENTS.md is not one. */
export function ownGuides(client: ClientName, folder: string): TextFile[] {
  return (client === "claude" ? CLAUDE_FILES : [])
    .map((name) => join(folder, name))
    .filter((path) => existsSync(path) && realPath(path) !== realPath(join(folder, "AGENTS.md")))
    .map((path) => new TextFile(path));
}

/** The file in which this client will see the section. */
export function guideFor(client: ClientName, folder: string): TextFile {
  const own = ownGuides(client, folder);
  return own[0] && !own.some(({ text }) => IMPORTS_SHARED.test(text)) ? own[0] : sharedGuide(folder);
}

export function addReadingGuide(file: TextFile): void {
  if (!file.text.includes(START))
    file.text = file.text === "" ? READING_GUIDE : `${file.text.replace(/\n?$/, "\n")}\n${READING_GUIDE}`;
}

export function removeReadingGuide(file: TextFile): void {
  file.text = file.text.replace(SECTION, "");
}
