/** What the commands that need no running node do. */
import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { z } from "zod";
import { parseInput } from "../../../kernel/action.ts";
import type { Order } from "../../../protocols/faw/draft.ts";
import { attempt } from "../../../protocols/faw/refusal.ts";
import { type Kind, SCHEMAS } from "../../../protocols/faw/schemas.ts";
import { parseStrict } from "../../../protocols/faw/strict-json.ts";
import { nanosAt } from "../../../protocols/faw/time.ts";
import { DEFAULT_POLICY, type Verdict, verifyDocument } from "../../../protocols/faw/verify.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import type { Mailbox, Transport } from "../../../services/outbox/transport.ts";
import { digestOfFile } from "../hash-file.ts";
import { relayAddress, repoName } from "../transports/addresses.ts";
import { FilesystemTransport } from "../transports/filesystem.ts";
import { readBounded } from "./files.ts";
import { readIdentity, readTrust } from "./identity.ts";
import { FolderNode } from "./run-once.ts";
import { PendingFiles, ReplayFiles } from "./stores.ts";

export { Chain } from "../../../protocols/faw/chain.ts";
export { decodeSeeds, encodeSeeds, FawIdentity, newKey } from "../../../protocols/faw/identity.ts";
export { verifyBundle, writeBundle } from "./bundle.ts";
export { runDemo } from "./demo.ts";
export { createFile, readBounded } from "./files.ts";
export { readIdentity, readTrust, writeIdentity } from "./identity.ts";

export interface FolderFlags {
  identity: string;
  trust: string[];
  transportRoot: string;
  stateDir: string;
  workDir?: string;
  role?: "executor" | "issuer";
  readRoot?: string[];
  rejectStale?: boolean;
  transport: string;
  nadiHubRepo?: string;
  nadiRelayAddress?: string;
  nadiRoute?: string[];
  nadiApiUrl?: string;
}

const nadiFlags = z.object({
  nadiHubRepo: repoName,
  nadiRelayAddress: relayAddress,
  nadiRoute: z
    .array(
      z
        .string()
        .transform((route) => route.split("="))
        .pipe(z.tuple([z.string(), relayAddress])),
    )
    .default([]),
});

async function transportOf(flags: FolderFlags, nodeId: string, token?: string): Promise<Transport & Mailbox> {
  if (flags.transport === "filesystem") return new FilesystemTransport(flags.transportRoot, nodeId);
  const { nadiHubRepo: repo, nadiRelayAddress: address, nadiRoute } = parseInput(nadiFlags, flags);
  const { NadiTransport } = await import("../transports/nadi.ts");
  const routes = new Map(nadiRoute);
  const place = { folder: flags.transportRoot, apiUrl: flags.nadiApiUrl };
  return new NadiTransport({ repo, address, nodeId, token, ...place, route: (id) => routes.get(id) });
}

export async function folderNode(flags: FolderFlags, githubToken?: string): Promise<FolderNode> {
  const identity = readIdentity(flags.identity);
  const transport = await transportOf(flags, identity.chain.nodeId, githubToken);
  return new FolderNode({
    ...flags,
    identity,
    transport,
    trust: flags.trust.map(readTrust),
    readRoots: flags.readRoot,
  });
}

export function outstandingIn(stateDir: string): ReturnType<PendingFiles["outstanding"]> {
  return new PendingFiles(join(stateDir, "pending")).outstanding();
}

/** Names a file by the digest that it has here. */
export async function refTo(location: string): Promise<NonNullable<Order["input"]["refs"]>[number]> {
  const { digest } = await digestOfFile(location).catch(() => {
    throw new AmbitError("not_found", `${location} cannot be read.`);
  });
  return { location, digest };
}

export interface VerifyFlags {
  trust?: string;
  kind?: Kind;
  localNodeId?: string;
  replay?: string;
  pending?: string;
  allowedActions?: string[];
  enforceCost?: boolean;
  rejectStale?: boolean;
}

/** Reads the stores and changes nothing. A `node.json` is verified as its head manifest, within its own chain. */
export function verifyFile(file: string, flags: VerifyFlags): Verdict {
  const bytes = readBounded(file);
  const value = attempt(() => parseStrict(bytes));
  const parsed = value instanceof Error ? {} : value;
  const own = Array.isArray(parsed.manifests) ? (parsed.manifests as unknown[]) : undefined;
  const named = Object.keys(SCHEMAS).find((kind) => kind === parsed.kind) as Kind | undefined;
  const kind = flags.kind ?? (own ? "faw-node-manifest" : (named ?? "faw-delegation"));
  // A published manifest lies in `.well-known`, beside the chain that it heads.
  const beside = basename(dirname(file)) === ".well-known" ? join(file, "../../node.json") : "";
  const source = flags.trust ?? (existsSync(beside) ? beside : undefined);
  if (!source && named && kind !== "faw-node-manifest")
    throw new AmbitError("invalid_input", "Name the signer's chain with --trust.");
  const pinned = source === undefined ? undefined : readTrust(source);
  const [replay, pending] = [
    flags.replay && new ReplayFiles(flags.replay),
    flags.pending && new PendingFiles(flags.pending),
  ];
  return verifyDocument(own ? Buffer.from(JSON.stringify(own.at(-1) ?? null)) : bytes, {
    kind,
    trust: pinned?.chain ?? own ?? [parsed],
    now: nanosAt(Date.now()),
    pinnedAt: nanosAt(pinned?.pinnedAt ?? Date.now()),
    localNodeId: flags.localNodeId,
    policy: {
      ...DEFAULT_POLICY,
      allowed_actions: flags.allowedActions ?? null,
      can_enforce_cost: flags.enforceCost === true,
      reject_stale: flags.rejectStale === true,
    },
    replay: replay ? (issuer, id) => replay.find(issuer, id) : undefined,
    pending: pending ? (task, id) => pending.find(task, id) : undefined,
  });
}
