/** The `ambit delegation` commands that work on folders, as the Python node's do, with no node running. */
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { type Command, Option } from "commander";
import type { Report } from "../../features/delegation/folder/bundle.ts";
import type { FolderFlags, VerifyFlags } from "../../features/delegation/folder/commands.ts";
import type { FolderNode } from "../../features/delegation/folder/run-once.ts";
import type { ChainSummary } from "../../protocols/faw/chain.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { repeated, table, wholeNumber } from "../output.ts";
import { inProject } from "../project.ts";

type Folders = typeof import("../../features/delegation/folder/commands.ts");
export const folders = (): Promise<Folders> => import("../../features/delegation/folder/commands.ts");

export const commaList = (list: string): string[] => list.split(",").flatMap((item) => item.trim() || []);

export function describeChain({ nodeId, sequence, headDigest, capabilities, keys }: ChainSummary): string {
  const rows = [
    ["node", nodeId],
    ["manifest", `${sequence} ${headDigest}`],
    ["capabilities", capabilities.join(", ")],
  ];
  return table([...rows, ...keys.map(({ kid, status }) => [`${status} key`, kid])]);
}

export function describeReport({ signers, hops, artifacts, log, notProven }: Report): string {
  const nameOf = (id: string): string => signers.find(({ nodeId }) => nodeId === id)?.knownAs ?? id;
  const keys = signers.map(
    ({ nodeId, kid, knownAs }) =>
      `${nameOf(nodeId)} signed with ${knownAs ? "its pinned key" : "the unpinned key"} ${kid}`,
  );
  const lines = hops.map(
    (hop) =>
      `${nameOf(hop.issuer)} asked ${nameOf(hop.executor)} for ${hop.capability}: ${hop.status}\n` +
      `  delegation ${hop.delegationDigest}\n  receipt    ${hop.receiptDigest}`,
  );
  const logged = log ? [`Entry ${log.entries.join(", ")} of ${log.size} in the log with the key ${log.key}`] : [];
  const caveats = notProven.map((each) => `  - ${each}`);
  return [
    "evidence: OK",
    ...lines,
    ...keys,
    `Artifacts that match: ${artifacts}`,
    ...logged,
    "This does not prove:",
    ...caveats,
  ].join("\n");
}

export function withFolderOptions(command: Command): Command {
  return command
    .option("--identity <dir>", "this node's identity folder")
    .option("--trust <dir>", "a peer's folder, with its node.json (may be repeated)", repeated)
    .option("--transport-root <dir>", "the folder that the nodes share, or the relay's local state")
    .option("--state-dir <dir>", "the replay and pending stores")
    .addOption(new Option("--transport <name>").choices(["filesystem", "nadi-github"]).default("filesystem"))
    .option("--nadi-hub-repo <owner/repo>", "the relay's repository; the token is GITHUB_TOKEN")
    .option("--nadi-relay-address <address>", "this node's relay address")
    .option("--nadi-route <node-id=address>", "a peer's relay address (may be repeated)", repeated)
    .option("--nadi-api-url <url>", "for GitHub Enterprise");
}

export async function openFolderNode(flags: Partial<FolderFlags>, command: Command): Promise<FolderNode> {
  if (!flags.identity || !flags.trust || !flags.transportRoot || !flags.stateDir) {
    command.error("error: give --identity, --trust, --transport-root and --state-dir");
  }
  return (await folders()).folderNode(flags as FolderFlags, process.env.GITHUB_TOKEN).catch((error: unknown) => {
    if (error instanceof AmbitError && error.code === "invalid_input") command.error(`error: ${error.message}`);
    throw error;
  });
}

interface InitFlags {
  nodeId?: string;
  name?: string;
  capabilities: string[];
  freshnessWindow?: number;
  out: string;
}

export function folderCommands(delegation: Command): void {
  delegation
    .command("init")
    .description("create an identity folder")
    .option("--node-id <id>", "such as urn:faw:acme (default: a random one)")
    .option("--name <text>", "the display name")
    .option("--capabilities <a,b>", "what it offers", commaList, ["hash_file"])
    .option("--freshness-window <seconds>", "how long a pin stays fresh", wholeNumber)
    .requiredOption("--out <dir>", "the folder to create")
    .action(
      inProject(async (project, { nodeId, name, capabilities, freshnessWindow, out }: InitFlags) => {
        const { FawIdentity, writeIdentity } = await folders();
        const profile = { display_name: name, capabilities, manifest_freshness_window_seconds: freshnessWindow };
        const identity = FawIdentity.create(profile, Date.now(), nodeId);
        writeIdentity(out, identity);
        project.print(identity.chain.summary(), describeChain);
      }),
    );

  delegation
    .command("keygen")
    .description("create one key, and print its manifest entry")
    .requiredOption("--out <file>", "where to write the private key")
    .action(
      inProject(async (project, { out }: { out: string }) => {
        const { newKey, createFile } = await folders();
        const { seed, entry } = newKey(Date.now());
        if (!createFile(out, seed)) throw new AmbitError("conflict", `${out} already exists.`);
        project.print(entry, ({ kid, public_key }) =>
          table([
            ["kid", kid],
            ["public key", public_key],
          ]),
        );
      }),
    );

  delegation
    .command("verify <file>")
    .description("verify a manifest, a node.json, a delegation or a receipt, and change nothing")
    .option("--trust <path>", "the signer's folder, node.json or first manifest")
    .addOption(new Option("--kind <kind>").choices(["faw-node-manifest", "faw-delegation", "faw-receipt"]))
    .option("--local-node-id <id>", "the node that a delegation must be for")
    .option("--replay <dir>", "a replay store")
    .option("--pending <dir>", "a pending store, which a receipt needs")
    .option("--allowed-actions <a,b>", "the only actions to accept", commaList)
    .option("--enforce-cost", "accept a cost ceiling")
    .option("--reject-stale", "refuse if the trust file is older than its freshness window")
    .action(
      inProject(async (project, file: string, flags: VerifyFlags) => {
        const verdict = (await folders()).verifyFile(file, flags);
        project.print(verdict, ({ ok, step, reason, reason_code, resolved_kid, freshness, deduplicated }) =>
          ok
            ? `OK: signed by ${resolved_kid}. The pin is ${freshness}.${deduplicated ? " It was already admitted." : ""}`
            : `REFUSED at step ${step}: ${reason} [${reason_code}]`,
        );
        if (!verdict.ok) process.exitCode = 1;
      }),
    );

  const runOnce = withFolderOptions(delegation.command("run-once"))
    .description("deal with every waiting message, as a node made of folders")
    .option("--work-dir <dir>", "where artifacts go (default: work, in the state folder)")
    .addOption(new Option("--role <role>", "leave the other role's messages alone").choices(["executor", "issuer"]))
    .option("--read-root <dir>", "what hash_file may read (default: the current folder; may be repeated)", repeated)
    .option("--reject-stale", "refuse a peer whose trust file is older than its freshness window")
    .option("--resend", "first send every outstanding delegation again")
    .action(
      inProject(async (project, flags: Partial<FolderFlags> & { resend?: boolean }) => {
        const node = await openFolderNode(flags, runOnce);
        if (flags.resend) await node.resend();
        const done = await node.runOnce();
        const unhandled = done.messages.filter(({ outcome }) => outcome !== "accepted");
        const rows = [
          ...done.receipts.map(({ attempt_id, status, failure }) => [
            attempt_id,
            status,
            failure?.code,
            failure?.message,
          ]),
          ...unhandled.map(({ id, outcome, code, message }) => [id, outcome, code, message]),
        ];
        project.print(done, () => table(rows) || "No message is waiting.");
        if (unhandled.length > 0) process.exitCode = 1;
      }),
    );

  delegation
    .command("demo")
    .description("run one delegation between two new nodes, offline, and verify its evidence")
    .option("--workdir <dir>", "an empty folder (default: a temporary one)")
    .action(
      inProject(async (project, { workdir }: { workdir?: string }) => {
        const { runDemo, verifyBundle } = await folders();
        const bundle = await runDemo(workdir ?? mkdtempSync(join(tmpdir(), "ambit-demo-")));
        project.print(
          { bundle, ...(await verifyBundle(bundle)) },
          (report) => `${describeReport(report)}\nThe bundle is ${bundle}`,
        );
      }),
    );

  delegation
    .command("harness")
    .description("answer one FAW conformance case from standard input")
    .action(async () => {
      const { answerCase } = await import("../../protocols/faw/harness.ts");
      console.log(JSON.stringify(answerCase(await text(process.stdin))));
    });
}
