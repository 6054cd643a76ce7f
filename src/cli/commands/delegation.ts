import { type Command, Option } from "commander";
import type { FolderFlags } from "../../features/delegation/folder/commands.ts";
import type { DelegationOutcome } from "../../features/delegation/outcome.ts";
import type { FawIdentity } from "../../protocols/faw/identity.ts";
import { isObject, type JsonObject, parseJson } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { listing, repeated, table, wholeNumber } from "../output.ts";
import { inProject, type Project } from "../project.ts";
import { evidenceCommands } from "./delegation-evidence.ts";
import {
  commaList,
  describeChain,
  folderCommands,
  folders,
  openFolderNode,
  withFolderOptions,
} from "./delegation-folders.ts";

interface IssueFlags extends Partial<FolderFlags> {
  ref?: string[];
  effects?: ("external" | "destructive")[];
  timeout: number;
  wait: number;
  maxTokens?: number;
  maxCostUsd?: string;
  maxOutputBytes?: number;
  taskId?: string;
}

interface PinFlags {
  transport?: "http" | "filesystem" | "nadi-github" | "didcomm";
  address?: string;
  roles?: string[];
  replace?: boolean;
}

function inputObject(json = "{}"): JsonObject {
  const value = parseJson(json, 128);
  if (!isObject(value)) throw new AmbitError("invalid_input", "The input must be a JSON object.");
  return value;
}

function printOutcome(project: Project, outcome: DelegationOutcome): void {
  project.print(outcome, ({ attemptId, status, result, failure, problem }) => {
    const next = status === "pending" && `Wait for its receipt with: ambit delegation wait ${attemptId}`;
    const detail = failure?.message ?? problem ?? JSON.stringify(result, null, 2);
    return [`${attemptId} ${status}`, detail, next].filter(Boolean).join("\n");
  });
  if (outcome.failure || outcome.problem) process.exitCode = 1;
}

function issueCommand(delegation: Command): void {
  const command = withFolderOptions(delegation.command("issue <peer> <capability> [json]"))
    .description("delegate through the running node; or, with --identity, from a folder to a node id")
    .option("--ref <file>", "a file that the peer has at the same path (may be repeated)", repeated)
    .option("--effects <a,b>", "external, destructive", commaList)
    .option("--timeout <seconds>", "the deadline, from now", wholeNumber, 600)
    .option("--wait <seconds>", "how long to wait for the receipt", wholeNumber, 45)
    .option("--max-tokens <n>", "a ceiling", wholeNumber)
    .option("--max-cost-usd <amount>", "a ceiling")
    .option("--max-output-bytes <n>", "a ceiling", wholeNumber)
    .option("--task-id <id>", "try an earlier task again");
  command.action(
    inProject(async (project, peer: string, capability: string, json: string | undefined, flags: IssueFlags) => {
      const { effects, timeout, taskId } = flags;
      const data = inputObject(json);
      const refs = flags.ref && (await Promise.all(flags.ref.map((await folders()).refTo)));
      const budget = {
        max_tokens: flags.maxTokens,
        max_cost_usd: flags.maxCostUsd,
        max_output_bytes: flags.maxOutputBytes,
      };
      if (!flags.identity) {
        const times = { timeoutSeconds: timeout, waitSeconds: flags.wait };
        const outcome = await project
          .client()
          .call("delegate", { peer, capability, input: data, refs, effects, budget, taskId, ...times });
        return printOutcome(project, outcome);
      }
      const { document, digest } = await (await openFolderNode(flags, command)).issue({
        target: peer,
        capability,
        input: refs ? { kind: "refs", refs, data: json === undefined ? undefined : data } : { kind: "inline", data },
        budget: { ...budget, max_wall_seconds: timeout },
        deadline: Date.now() + timeout * 1000,
        effects,
        taskId,
      });
      const sent = { attemptId: document.body.attempt_id, taskId: document.body.task_id, digest };
      project.print(sent, ({ attemptId }) => `${attemptId} sent. Collect its receipt with: ambit delegation run-once`);
    }),
  );
}

async function changeFolder(
  project: Project,
  folder: string,
  change: (own: FawIdentity) => FawIdentity,
): Promise<void> {
  const { readIdentity, writeIdentity } = await folders();
  const changed = change(readIdentity(folder));
  writeIdentity(folder, changed);
  project.print(changed.chain.summary(), describeChain);
}

function identityCommands(delegation: Command): void {
  delegation
    .command("rotate")
    .description("sign with a new key from now on")
    .option("--identity <dir>", "an identity folder, in place of the running node")
    .action(
      inProject(async (project, { identity }: { identity?: string }) => {
        if (identity) await changeFolder(project, identity, (own) => own.rotated(Date.now()));
        else project.print(await project.client().call("rotate_faw_key", {}), describeChain);
      }),
    );

  delegation
    .command("revoke <kid>")
    .description("void a key, and everything that it ever signed")
    .option("--identity <dir>", "an identity folder, in place of the running node")
    .action(
      inProject(async (project, kid: string, { identity }: { identity?: string }) => {
        if (identity) await changeFolder(project, identity, (own) => own.revoked(kid, Date.now()));
        else project.print(await project.client().call("revoke_faw_key", { kid }), describeChain);
      }),
    );

  delegation
    .command("export <dir>")
    .description("write this node's identity folder, for a peer to pin")
    .option("--keys", "include the private keys")
    .action(
      inProject(async (project, folder: string, { keys }: { keys?: boolean }) => {
        const { Chain, decodeSeeds, writeIdentity } = await folders();
        const { manifests, seeds } = await project.client().call("export_faw_identity", { keys });
        const chain = new Chain(manifests);
        writeIdentity(folder, { chain, seeds: decodeSeeds(seeds) });
        project.print(chain.summary(), describeChain);
      }),
    );

  delegation
    .command("import <dir>")
    .description("take over an identity folder, with its keys")
    .option("--replace", "discard this node's present identity, even if peers have pinned it")
    .action(
      inProject(async (project, folder: string, { replace }: { replace?: boolean }) => {
        const { encodeSeeds, readIdentity } = await folders();
        const { chain, seeds } = readIdentity(folder);
        const given = { manifests: chain.manifests, seeds: encodeSeeds(seeds), replace };
        project.print(await project.client().call("import_faw_identity", given), describeChain);
      }),
    );

  delegation
    .command("pin <name> [dir]")
    .description("pin a FAW node's node.json as a peer, or change how a peer is reached")
    .addOption(new Option("--transport <name>").choices(["http", "filesystem", "nadi-github", "didcomm"]))
    .option("--address <address>", "the URL for messages, or the relay address")
    .option("--roles <a,b>", "the roles that its delegations run with", commaList)
    .option("--replace", "take a chain that does not continue the pinned one")
    .action(
      inProject(async (project, name: string, folder: string | undefined, flags: PinFlags) => {
        const manifests = folder === undefined ? undefined : (await folders()).readTrust(folder).chain.manifests;
        project.print(await project.client().call("pin_manifest", { name, manifests, ...flags }), describeChain);
      }),
    );
}

function recordCommands(delegation: Command): void {
  delegation
    .command("status")
    .description("show this node's identity and its pinned peers")
    .action(
      inProject(async (project) => {
        project.print(await project.client().call("delegation_status", {}), ({ identity, peers }) => {
          const rows = peers.map((peer) => [
            peer.name,
            peer.status,
            peer.nodeId,
            peer.transport,
            peer.capabilities.join(", "),
          ]);
          return `${identity ? describeChain(identity) : "This node has no FAW identity yet."}\n\n${table(rows) || "No peer is pinned."}`;
        });
      }),
    );

  delegation
    .command("list")
    .description("list delegations, newest first")
    .option("--pending", "only those without an ending")
    .option("--limit <n>", "how many", wholeNumber)
    .option("--state-dir <dir>", "list a folder's outstanding delegations, in place of the running node's")
    .action(
      inProject(async (project, { stateDir, ...filter }: { pending?: boolean; limit?: number; stateDir?: string }) => {
        if (stateDir) {
          return project.print(
            (await folders()).outstandingIn(stateDir),
            (records) =>
              table(records.map((each) => [each.attempt_id, each.target_node_id, `due ${each.deadline}`])) ||
              "Nothing is outstanding.",
          );
        }
        project.print(await project.client().call("list_delegations", filter), (attempts) => {
          const rows = attempts.map((a) => [
            a.at,
            a.attemptId,
            a.direction,
            a.peer,
            a.capability,
            a.status,
            a.failure?.code,
          ]);
          return listing("AT ATTEMPT DIRECTION PEER CAPABILITY STATUS", rows, "There are none.");
        });
      }),
    );

  delegation
    .command("wait <attempt>")
    .description("show a delegation's result, once it has one")
    .option("--wait <seconds>", "how long to wait for the receipt", wholeNumber, 45)
    .action(
      inProject(async (project, attemptId: string, { wait }: { wait: number }) => {
        printOutcome(project, await project.client().call("await_delegation", { attemptId, waitSeconds: wait }));
      }),
    );

  delegation
    .command("halt <attempt>")
    .description("stop a pending delegation")
    .action(
      inProject(async (project, attemptId: string) => {
        project.print(await project.client().call("halt_delegation", { attemptId }), () => "Halted.");
      }),
    );
}

export function delegationCommands(program: Command): void {
  const delegation = program.command("delegation").description("give signed, bounded work to other nodes (FAW v0.2)");
  for (const register of [issueCommand, recordCommands, identityCommands, folderCommands]) register(delegation);
  evidenceCommands(program.command("evidence").description("prove what was asked and what was done"));
}
