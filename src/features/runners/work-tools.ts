/** The built-in agent's hands: files and a shell in its own folder. They are actions, so rules and the log cover them. */

import { lstatSync } from "node:fs";
import { mkdir, readdir, readFile, realpath, stat, writeFile } from "node:fs/promises";
import { basename, dirname, join, relative, resolve, sep } from "node:path";
import { z } from "zod";
import { type Call, defineAction } from "../../kernel/action.ts";
import { plainText } from "../../kernel/actions/common.ts";
import type { Caller } from "../../kernel/identity/caller.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { isConfined, type Run } from "../../services/tasks/index.ts";

const MAX_FILE_BYTES = 8 * 1024 * 1024;
const MAX_LISTED = 1000;
const path = plainText(4096).describe("From the top of your folder.");

/** Follows links, also where the end of the path does not exist yet. */
async function resolved(file: string): Promise<string> {
  return lstatSync(file, { throwIfNoEntry: false })
    ? realpath(file)
    : join(await resolved(dirname(file)), basename(file));
}

/** Refuses what is not UTF-8, since writing it back would damage it. */
async function readWhole(file: string): Promise<string> {
  const stats = await stat(file);
  if (!stats.isFile()) throw new AmbitError("file_error", "That is not a file.");
  if (stats.size > MAX_FILE_BYTES) throw new AmbitError("too_large", "The file is over 8 MB. Use the shell.");
  return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(await readFile(file));
}

/** `runs` holds the built-in agent's live runs, by credential. */
export function workTools(runs: ReadonlyMap<string, Run>) {
  const own = { group: "work", unlisted: true, offeredTo: (caller: Caller) => runs.has(caller.run) } as const;
  const READ = { ...own, actionType: "Observe", effect: "read" } as const;
  const WRITE = { ...own, actionType: "Act", effect: "act" } as const;
  const runOf = ({ caller }: Call): Run => {
    const run = runs.get(caller.run);
    if (!run) throw new AmbitError("forbidden", "Only a run of the built-in agent has a folder to work in.");
    return run;
  };
  /** Tool calls come one at a time and leave no process behind, so nothing can change a link after this check. */
  const at = async <T>(call: Call, given: string, use: (file: string) => Promise<T>): Promise<T> => {
    const root = await realpath((await runOf(call).folders()).work);
    try {
      const file = await resolved(resolve(root, given));
      const parts = relative(root, file).toLowerCase().split(sep);
      if (parts[0] !== ".." && !parts.includes(".git")) return await use(file);
      throw new AmbitError("forbidden", "That path leads outside your folder, or into git's own files.");
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      throw error instanceof AmbitError || !code ? error : new AmbitError("file_error", `${given}: ${code}`);
    }
  };
  const shell = <const Name extends string>(name: Name, sealed: boolean) =>
    defineAction({
      ...WRITE,
      name,
      description: `Run a shell command in your folder${sealed ? ", with no network" : ""}. The node commits your work.`,
      egress: !sealed,
      destructive: !sealed,
      offeredTo(caller) {
        const run = runs.get(caller.run);
        return run !== undefined && isConfined(run.settings) === sealed;
      },
      input: z.object({ command: plainText(100_000) }),
      async run({ command }, call) {
        const run = runOf(call);
        if (sealed && !isConfined(run.settings)) throw new AmbitError("forbidden", "Use work_shell_online.");
        const { code, tail } = await run.exec({ command: "sh", args: ["-c", command] });
        return { exitCode: code, output: tail };
      },
    });
  return [
    defineAction({
      ...READ,
      name: "work_list",
      description: "List a directory of your folder.",
      input: z.object({ path: path.default(".") }),
      run: ({ path }, call) =>
        at(call, path, async (folder) => {
          const entries = (await readdir(folder, { withFileTypes: true })).filter(({ name }) => name !== ".git");
          const names = entries.map((entry) => entry.name + (entry.isDirectory() ? "/" : "")).sort();
          return { names: names.slice(0, MAX_LISTED), total: names.length };
        }),
    }),
    defineAction({
      ...READ,
      name: "work_read",
      description: "Read a text file in your folder.",
      input: z.object({ path, fromLine: z.int().min(1).default(1), lines: z.int().min(1).default(1000) }),
      run: ({ path, fromLine, lines }, call) =>
        at(call, path, async (file) => {
          const all = (await readWhole(file)).split("\n");
          return { text: all.slice(fromLine - 1, fromLine - 1 + lines).join("\n"), totalLines: all.length };
        }),
    }),
    defineAction({
      ...WRITE,
      name: "work_write",
      description: "Create or replace a file in your folder.",
      input: z.object({ path, text: z.string() }),
      run: ({ path, text }, call) =>
        at(call, path, async (file) => {
          if (lstatSync(file, { throwIfNoEntry: false })?.isFile() === false) {
            throw new AmbitError("file_error", "That is not a file.");
          }
          await mkdir(dirname(file), { recursive: true });
          await writeFile(file, text);
          return { written: path };
        }),
    }),
    defineAction({
      ...WRITE,
      name: "work_edit",
      description: "Replace text that occurs exactly once in a file of your folder.",
      input: z.object({ path, old: z.string().min(1), new: z.string() }),
      run: ({ path, old, new: replacement }, call) =>
        at(call, path, async (file) => {
          const parts = (await readWhole(file)).split(old);
          if (parts.length !== 2)
            throw new AmbitError("conflict", `The text occurs ${parts.length - 1} times, not once.`);
          await writeFile(file, parts.join(replacement));
          return { written: path };
        }),
    }),
    shell("work_shell", true),
    shell("work_shell_online", false),
  ];
}
