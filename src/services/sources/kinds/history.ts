import { join, resolve } from "node:path";
import { z } from "zod";
import type { Caller } from "../../../kernel/identity/caller.ts";
import { contains, realPath } from "../../../platform/paths.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { LATEST, latestRecords } from "../adapted.ts";
import type { SourceAdapter } from "../adapter.ts";
import { gitOutput } from "../git.ts";
import { defineSourceKind } from "../kind.ts";
import { firstMatches } from "../records.ts";
import { pathExists, sourceSettings } from "../settings.ts";

const FIRST_BATCH = 250;
const LARGEST_BATCH = 16_000;

type Commit = { commit: string; at: string; author: string; subject: string; body: string; files: string[] };

function commitsIn(output: string): Commit[] {
  const fields = output.split("\0").slice(1);
  return Array.from({ length: fields.length / 6 }, (_, at) => {
    const [commit = "", time = "", author = "", subject = "", body = "", files = ""] = fields.slice(at * 6, at * 6 + 6);
    return { commit, at: time, author, subject, body: body.trim(), files: files.split("\n").filter(Boolean) };
  });
}

function textOf({ commit, at, author, subject, body, files }: Commit): string {
  return `# ${subject}\n\n${commit} by ${author} at ${at}\n\n${body}\n\n${files.join("\n")}\n`;
}

/** The files and folders of the sources that the caller may not read, or whose content would label it. */
function closedTo(caller: Caller): string[] {
  const { folder } = caller.config;
  const [open, closed] = [new Set<string>(), [] as string[]];
  for (const [name, { kind, path, readers, labels }] of Object.entries(caller.config.read(sourceSettings).sources)) {
    if (kind === "git" || typeof path !== "string") continue;
    const root = realPath(resolve(folder, path));
    if (caller.kind === "person" || (labels.length === 0 && caller.mayRead(readers, name))) open.add(root);
    else closed.push(root);
  }
  return closed.filter((root) => !open.has(root));
}

/** The commits that touch a folder: messages and file names, never content, which may belong to other sources. */
export const gitKind = defineSourceKind({
  kind: "git",
  options: z.object({ path: z.string().min(1).default(".") }),
  validate: pathExists,
  open({ path }, { config, env }) {
    async function* commits(caller: Caller): AsyncGenerator<Commit> {
      const [root, closed] = [realPath(resolve(config.folder, path)), closedTo(caller)];
      const isShown = (file: string): boolean => closed.every((each) => !contains(each, join(root, file)));
      const format = "--format=%x00%H%x00%cI%x00%an%x00%s%x00%b%x00";
      for (let [skip, count] = [0, FIRST_BATCH]; ; [skip, count] = [skip + count, Math.min(4 * count, LARGEST_BATCH)]) {
        const args = [
          "log",
          format,
          "--name-only",
          "--no-renames",
          "--relative",
          `--skip=${skip}`,
          `-n${count}`,
          "--",
          ".",
        ];
        const output = await gitOutput(root, args, env);
        if (!output) throw new AmbitError("unavailable", "The source is not a git repository with commits.");
        const batch = commitsIn(output.toString());
        for (const commit of batch) {
          const files = commit.files.filter(isShown);
          if (files.length > 0 || commit.files.length === 0) yield { ...commit, files };
        }
        if (batch.length < count) return;
      }
    }
    const adapter: SourceAdapter = {
      query: (query, { caller }) => firstMatches(commits(caller), query),
      async search({ query, limit }, { caller }) {
        const found = (await firstMatches(commits(caller), { text: query, limit })).records as Commit[];
        return found.map((each) => ({ path: each.commit, heading: each.subject, text: textOf(each) }));
      },
      async read(name, call) {
        if (name === LATEST) return latestRecords(adapter, call);
        if (!/^[0-9a-f]{7,64}$/.test(name)) return undefined;
        for await (const each of commits(call.caller))
          if (each.commit.startsWith(name)) return { path: name, text: textOf(each) };
        return undefined;
      },
    };
    return adapter;
  },
});
