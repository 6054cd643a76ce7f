import { resolve } from "node:path";
import { z } from "zod";
import { AmbitError } from "../../../protocols/problem.ts";
import { LATEST, latestRecords } from "../adapted.ts";
import type { SourceAdapter } from "../adapter.ts";
import { gitOutput } from "../git.ts";
import { defineSourceKind } from "../kind.ts";
import { firstMatches } from "../records.ts";
import { pathExists } from "../settings.ts";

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

/** The commits that touch a folder: messages and file names, never content, which may belong to other sources. */
export const gitKind = defineSourceKind({
  kind: "git",
  options: z.object({ path: z.string().min(1).default(".") }),
  validate: pathExists,
  open({ path }, { config, env }) {
    async function* commits(): AsyncGenerator<Commit> {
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
        const output = await gitOutput(resolve(config.folder, path), args, env);
        if (!output) throw new AmbitError("unavailable", "The source is not a git repository with commits.");
        const batch = commitsIn(output.toString());
        yield* batch;
        if (batch.length < count) return;
      }
    }
    const adapter: SourceAdapter = {
      query: (query) => firstMatches(commits(), query),
      async search({ query, limit }) {
        const found = (await firstMatches(commits(), { text: query, limit })).records as Commit[];
        return found.map((each) => ({ path: each.commit, heading: each.subject, text: textOf(each) }));
      },
      async read(name, call) {
        if (name === LATEST) return latestRecords(adapter, call);
        if (!/^[0-9a-f]{7,64}$/.test(name)) return undefined;
        for await (const each of commits()) if (each.commit.startsWith(name)) return { path: name, text: textOf(each) };
        return undefined;
      },
    };
    return adapter;
  },
});
