import { createReadStream, createWriteStream, statSync } from "node:fs";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { type Command, Option } from "commander";
import type { Checkpoints } from "../../kernel/log/checkpoints.ts";
import { callOf, type Entry, type EntryOutcome, OUTCOMES } from "../../kernel/log/entry.ts";
import type { LogFilter, LogReader } from "../../kernel/log/reader.ts";
import { readText } from "../../platform/files.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { table, wholeNumber } from "../output.ts";
import { inProject, type Project } from "../project.ts";

const PAGE = 5000;
const SUBJECTS_AT_ONCE = 100;

async function withLog<T>(project: Project, use: (log: LogReader, checkpoints: Checkpoints) => Promise<T>): Promise<T> {
  return (await import("../../node/stored-log.ts")).withStoredLog(project.home, process.env, use);
}

interface ListOptions {
  agent?: string;
  action?: string;
  outcome?: EntryOutcome;
  limit?: number;
  follow?: boolean;
}

type Subjects = Record<string, string>;
type Lister = (filter: LogFilter & { action?: string }) => Promise<Entry[]>;

function describeEntry({ at, id, agent, action, outcome, code, rule }: Entry, subjects: Subjects): string {
  const why = outcome === "succeeded" || outcome === "started" ? code : [code, rule].filter(Boolean).join(" ");
  const notes = [why, subjects[callOf(id)]].filter(Boolean);
  return table([[at, callOf(id), outcome.padEnd(9), agent, action, ...notes]]);
}

/** What each call was about, such as its command or path. Only a running node can say. */
async function subjectsOf(project: Project, entries: readonly Entry[]): Promise<Subjects> {
  const subjects: Subjects = {};
  if (project.json || entries.length === 0 || !project.hasNode) return subjects;
  const client = project.client();
  for (let at = 0; at < entries.length; at += SUBJECTS_AT_ONCE) {
    const ids = entries.slice(at, at + SUBJECTS_AT_ONCE).map(({ id }) => id);
    Object.assign(subjects, await client.call("list_subjects", { ids }));
  }
  return subjects;
}

/** Prints the latest entries, oldest first, a page at a time. */
async function printLog(project: Project, list: Lister, { follow, limit, ...filter }: ListOptions): Promise<void> {
  const wanted = limit ?? (project.json && !follow ? undefined : 50);
  const [before] = wanted === undefined ? [] : await list({ ...filter, limit: 1, offset: wanted });
  let after = before?.index ?? -1;
  for (let left = follow ? Number.POSITIVE_INFINITY : (wanted ?? Number.POSITIVE_INFINITY); left > 0; ) {
    const entries = await list({ ...filter, after, limit: Math.min(left, PAGE) });
    const subjects = await subjectsOf(project, entries);
    const lines = entries.map((entry) => `${project.json ? JSON.stringify(entry) : describeEntry(entry, subjects)}\n`);
    await new Promise((flushed) => process.stdout.write(lines.join(""), flushed));
    after = entries.at(-1)?.index ?? after;
    left -= entries.length;
    if (entries.length === PAGE) continue;
    if (!follow) return;
    await sleep(200);
  }
}

function list(project: Project, options: ListOptions): Promise<void> {
  if (!project.hasNode) return withLog(project, (log) => printLog(project, (filter) => log.list(filter), options));
  const client = project.client();
  return printLog(project, (filter) => client.call("list_log", filter), options);
}

async function checkpoint(project: Project): Promise<void> {
  const signed = await (project.hasNode
    ? project.client().call("log_checkpoint")
    : withLog(project, (_, checkpoints) => checkpoints.sign()));
  project.print(signed, ({ note }) => note.trimEnd());
}

/** An export starts with the log's first entry or, if it has none, with its checkpoint. */
const EXPORT_START = /^\{"(action":.*"index":0[,}]|checkpoint":)/;

/** An earlier export may be replaced. Any other file was named by mistake. */
async function checkReplaceable(file: string): Promise<void> {
  if (!statSync(file, { throwIfNoEntry: false })?.size) return;
  if (!EXPORT_START.test(await text(createReadStream(file, { end: 65_535 }))))
    throw new AmbitError("conflict", `${file} exists and is not an export, so it was left as it is.`);
}

async function exportTo(project: Project, file: string): Promise<void> {
  await checkReplaceable(file);
  const { exportLog } = await import("../../kernel/log/verify.ts");
  await withLog(project, (log, checkpoints) => pipeline(exportLog(log, checkpoints), createWriteStream(file)));
  project.print({ file }, () => `Wrote ${file}. Check it anywhere with: ambit log verify ${file}`);
}

/** Takes what `ambit log checkpoint` printed, with or without `--json`. */
function readCheckpoint(file: string): string {
  const lines = readText(file)
    .trim()
    .split(/\r\n?|\n/);
  const saved = lines.map((line) => `${line.trimEnd()}\n`).join("");
  return saved.startsWith("{") ? String((JSON.parse(saved) as { note?: string }).note) : saved;
}

async function verify(
  project: Project,
  file: string | undefined,
  options: { since?: string; key?: string },
): Promise<void> {
  const { verifyExport, verifyStore } = await import("../../kernel/log/verify.ts");
  const trusted = { key: options.key, since: options.since && readCheckpoint(options.since) };
  const verified = file
    ? await verifyExport(
        createInterface({ input: createReadStream(file), crlfDelay: Number.POSITIVE_INFINITY }),
        trusted,
      )
    : await withLog(project, (log, checkpoints) => verifyStore(log, checkpoints, trusted));
  project.print({ ok: true, ...verified }, ({ size, key }) => {
    const anchor =
      file && !trusted.key && !trusted.since
        ? "\nThat key came with the export. To show whose log it is, pass --key or --since."
        : "";
    return `The log verifies: ${size} entries${trusted.since ? ", extending the earlier checkpoint" : ""}.\nSigned by ${key}${anchor}`;
  });
}

async function show(project: Project, id: string): Promise<void> {
  project.print(await project.client().call("get_trace", { id }), (trace) => JSON.stringify(trace, null, 2));
}

export function logCommands(program: Command): void {
  const log = program
    .command("log")
    .description("list, export and verify what happened")
    .option("--agent <name>", "only this agent's entries")
    .option("--action <name>", "only this action's entries")
    .addOption(new Option("--outcome <outcome>", "only these entries").choices(OUTCOMES))
    .option("--limit <n>", "the latest n entries (default: 50, or all under --json)", wholeNumber)
    .option("--follow", "keep printing new entries")
    .action(inProject(list));
  log.command("show <id>").description("print one call's entries, input and result").action(inProject(show));
  log.command("checkpoint").description("print a signed checkpoint").action(inProject(checkpoint));
  log.command("export <file>").description("write JSON Lines that verify without a node").action(inProject(exportTo));
  log
    .command("verify [file]")
    .description("check an export, or the node's own log")
    .option("--since <checkpoint-file>", "and that it extends this earlier checkpoint")
    .option("--key <verifier-key>", "and that this key signed it")
    .action(inProject(verify));
}
