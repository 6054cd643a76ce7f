import { createReadStream, createWriteStream } from "node:fs";
import { createInterface } from "node:readline";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { type Command, Option } from "commander";
import type { Checkpoints } from "../../kernel/log/checkpoints.ts";
import { type Entry, type EntryOutcome, OUTCOMES } from "../../kernel/log/entry.ts";
import type { LogFilter, LogReader } from "../../kernel/log/reader.ts";
import { readText } from "../../platform/files.ts";

import { table, wholeNumber } from "../output.ts";
import { inProject, type Project } from "../project.ts";

const PAGE = 5000;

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

type Lister = (filter: LogFilter & { action?: string }) => Promise<Entry[]>;

function describeEntry({ at, id, agent, action, outcome, code, rule }: Entry): string {
  return table([
    [
      at,
      id.slice(0, 36),
      outcome.padEnd(9),
      agent,
      action,
      outcome === "succeeded" || outcome === "started" ? code : [code, rule].filter(Boolean).join(" "),
    ],
  ]);
}

/** Prints the latest entries, oldest first, a page at a time. */
async function printLog(project: Project, list: Lister, { follow, limit, ...filter }: ListOptions): Promise<void> {
  const wanted = limit ?? (project.json && !follow ? undefined : 50);
  const [before] = wanted === undefined ? [] : await list({ ...filter, limit: 1, offset: wanted });
  let after = before?.index ?? -1;
  for (let left = follow ? Number.POSITIVE_INFINITY : (wanted ?? Number.POSITIVE_INFINITY); left > 0; ) {
    const entries = await list({ ...filter, after, limit: Math.min(left, PAGE) });
    const lines = entries.map((entry) => `${project.json ? JSON.stringify(entry) : describeEntry(entry)}\n`);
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

async function exportTo(project: Project, file: string): Promise<void> {
  const { exportLog } = await import("../../kernel/log/verify.ts");
  await withLog(project, (log, checkpoints) => pipeline(exportLog(log, checkpoints), createWriteStream(file)));
  project.print({ file }, () => `Wrote ${file}. Check it anywhere with: ambit log verify ${file}`);
}

/** Takes what `ambit log checkpoint` printed, with or without `--json`. */
function readCheckpoint(file: string): string {
  const text = `${readText(file).replaceAll("\r\n", "\n").trim()}\n`;
  return text.startsWith("{") ? String((JSON.parse(text) as { note?: string }).note) : text;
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
