/** Evidence bundles: a folder from which a third party can check what was asked and what was done. */

import { existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { z } from "zod";
import { contains } from "../../../platform/paths.ts";
import { openCheckpoint } from "../../../protocols/checkpoint.ts";
import { Chain, type ChainSummary } from "../../../protocols/faw/chain.ts";
import { conform, readDocument } from "../../../protocols/faw/documents.ts";
import { type VerifiedHop, verifyExchange } from "../../../protocols/faw/hops.ts";
import type { Delegation, Receipt } from "../../../protocols/faw/schemas.ts";
import { parseStrict } from "../../../protocols/faw/strict-json.ts";
import { nanosOf } from "../../../protocols/faw/time.ts";
import { checkAdmissible, DEFAULT_POLICY } from "../../../protocols/faw/verify.ts";
import { isObject } from "../../../protocols/json.ts";
import { leafHash, verifyInclusion } from "../../../protocols/merkle.ts";
import { AmbitError } from "../../../protocols/problem.ts";
import { RESULT } from "../expected.ts";
import { digestOfFile } from "../hash-file.ts";
import { indented, parseUnsigned, putFile, readParsed } from "./files.ts";
import { chainOf, publicState } from "./identity.ts";

const FORMAT = { evidence_format: "faw-evidence-bundle", format_version: 1 } as const;
/** Ambit's additions lie beside `bundle.json`, which stays as the Python node reads it. */
const EXTRAS = "ambit.json";

const indexSchema = z.object({
  evidence_format: z.literal(FORMAT.evidence_format),
  format_version: z.literal(FORMAT.format_version),
  issuer_state: z.string(),
  executor_state: z.string(),
  delegation: z.string(),
  receipt: z.string(),
  artifacts: z.array(z.string()),
});

const logSchema = z.object({
  /** The C2SP verifier key of the log. */
  key: z.string(),
  checkpoint: z.string(),
  entries: z.array(z.object({ index: z.int().min(0), text: z.string(), proof: z.array(z.hex().length(64)) })).min(1),
});
const extrasSchema = z.object({ attachments: z.array(z.string()), log: logSchema.optional() });

export type LogProof = z.output<typeof logSchema>;

export interface Evidence extends z.output<typeof extrasSchema> {
  readonly issuer: readonly unknown[];
  readonly executor: readonly unknown[];
  readonly delegation: string;
  readonly receipt: string;
  readonly result?: string | Uint8Array;
}

export type KnownNode = Pick<ChainSummary, "nodeId" | "keys"> & { readonly name: string };

interface Signer {
  readonly nodeId: string;
  readonly kid: string;
  /** Its name, if the key is one that the verifier has pinned. */
  readonly knownAs?: string;
}

export interface Report {
  readonly signers: readonly Signer[];
  readonly hops: readonly VerifiedHop[];
  readonly artifacts: number;
  readonly log?: { origin: string; size: number; key: string; entries: number[] };
  readonly notProven: readonly string[];
}

export function writeBundle(folder: string, { attachments, log, ...evidence }: Evidence): void {
  if (existsSync(folder) && readdirSync(folder).length > 0) {
    throw new AmbitError("conflict", `${folder} is not empty. Choose a new folder.`);
  }
  if (
    evidence.result === undefined &&
    readDocument(evidence.receipt, "faw-receipt").document.body.artifacts.length > 0
  ) {
    throw new AmbitError("not_found", "This node does not hold the receipt's artifact. Name the file with --artifact.");
  }
  const artifacts = evidence.result === undefined ? [] : [`artifacts/${RESULT}`];
  const states = { issuer_state: "issuer/node.json", executor_state: "executor/node.json" };
  const index = { ...FORMAT, ...states, delegation: "delegation.json", receipt: "receipt.json", artifacts };
  putFile(join(folder, index.issuer_state), publicState(new Chain(evidence.issuer)));
  putFile(join(folder, index.executor_state), publicState(new Chain(evidence.executor)));
  putFile(join(folder, index.delegation), evidence.delegation);
  putFile(join(folder, index.receipt), evidence.receipt);
  for (const path of artifacts) putFile(join(folder, path), evidence.result ?? "");
  if (attachments.length > 0 || log) putFile(join(folder, EXTRAS), indented({ attachments, log }));
  putFile(join(folder, "bundle.json"), indented(index));
}

const invalid = (message: string): AmbitError => new AmbitError("evidence_invalid", message);

/** Work that ran must have been admissible when it began. A refusal needs only its signatures. */
function checkWasAdmissible(delegation: Delegation, { body }: Receipt): void {
  if (body.status === "succeeded" && !body.started_at) throw invalid("The receipt does not say when the work began.");
  const anyExecutor = { ...DEFAULT_POLICY, can_enforce_cost: true, allowed_external_effects: null };
  if (body.started_at && body.status !== "rejected") checkAdmissible(delegation, nanosOf(body.started_at), anyExecutor);
}

function verifyLog({ key, checkpoint, entries }: LogProof, delegationDigest: string): Report["log"] {
  const head = openCheckpoint(checkpoint, key);
  for (const { index, text, proof } of entries) {
    if (!verifyInclusion(leafHash(text), index, proof, head)) throw invalid(`Log entry ${index} is not in the log.`);
    const { detail } = parseStrict(Buffer.from(text));
    if (!isObject(detail) || detail.delegation !== delegationDigest) {
      throw invalid(`Log entry ${index} is not about this delegation.`);
    }
  }
  return { origin: head.origin, size: head.size, key, entries: entries.map(({ index }) => index) };
}

/** Anyone can make a chain under any node id, so a signer that is known here must have used a key that is known too. */
function signersOf(hops: readonly VerifiedHop[], known: readonly KnownNode[]): Signer[] {
  const used = hops.flatMap((hop) => [
    { nodeId: hop.issuer, kid: hop.issuerKey },
    { nodeId: hop.executor, kid: hop.executorKey },
  ]);
  return [...new Map(used.map((each) => [each.nodeId + each.kid, each])).values()].map(({ nodeId, kid }) => {
    const node = known.find((each) => each.nodeId === nodeId);
    if (!node) return { nodeId, kid };
    const key = node.keys.find((each) => each.kid === kid);
    if (!key)
      throw invalid(`It is signed as ${node.name} with the key ${kid}, which is not in the chain that is pinned here.`);
    if (key.status === "revoked") throw invalid(`It is signed with a key that ${node.name} has since revoked, ${kid}.`);
    return { nodeId, kid, knownAs: node.name };
  });
}

/** Throws an `AmbitError` that names the first fault. `known` holds the nodes whose keys the verifier has pinned. */
export async function verifyBundle(folder: string, known: readonly KnownNode[] = []): Promise<Report> {
  const inside = (path: string): string => {
    if (!existsSync(join(folder, path))) throw invalid(`The bundle has no ${path}.`);
    const file = realpathSync(join(folder, path));
    if (isAbsolute(path) || !contains(realpathSync(folder), file)) throw invalid(`${path} is outside the bundle.`);
    return file;
  };
  const read = <T>(path: string, parse: (bytes: Buffer) => T): T => readParsed(inside(path), parse, path);
  const index = read("bundle.json", (bytes) => conform(indexSchema, parseUnsigned(bytes)));
  const extras = existsSync(join(folder, EXTRAS))
    ? read(EXTRAS, (bytes) => conform(extrasSchema, parseUnsigned(bytes)))
    : undefined;
  const [issuer, executor] = [read(index.issuer_state, chainOf), read(index.executor_state, chainOf)];
  const delegation = read(index.delegation, (bytes) => readDocument(bytes, "faw-delegation"));
  const receipt = read(index.receipt, (bytes) => readDocument(bytes, "faw-receipt"));
  const hops = verifyExchange({ delegation, receipt, issuer, executor, attachments: extras?.attachments ?? [] });
  checkWasAdmissible(delegation.document, receipt.document);

  const { artifacts } = receipt.document.body;
  if (artifacts.length !== index.artifacts.length)
    throw invalid("The bundle and the receipt list different artifacts.");
  for (const [at, { name, digest, size, location }] of artifacts.entries()) {
    if (location.split("/").includes("..")) throw invalid(`The location of ${name} leaves its folder.`);
    const file = inside(index.artifacts[at] ?? "");
    const stats = statSync(file);
    if (!stats.isFile() || stats.size !== size || (await digestOfFile(file)).digest !== digest) {
      const hint = "It must be the same byte for byte: an editor, or git's line endings, may have changed it.";
      throw invalid(`${index.artifacts[at]} is not the artifact that the receipt names. ${hint}`);
    }
  }
  const log = extras?.log && verifyLog(extras.log, delegation.digest);
  const signers = signersOf(hops, known);
  const unpinned = [
    "that a key which is not pinned here belongs to who you think: compare it with one that you trust",
    "that such a key was not revoked after the bundle was made",
  ];
  const notProven = [
    ...(signers.every(({ knownAs }) => knownAs) ? [] : unpinned),
    "that the result is correct, or that the times and usage are true: they are the signers' word",
    log
      ? "that the log is the one its node shows to others: compare its key and checkpoint with a witness's"
      : "that the issuer accepted the receipt, or that either node logged the work",
  ];
  return { signers, hops, artifacts: artifacts.length, log, notProven };
}
