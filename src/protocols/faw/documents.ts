/** Reading, signing and digesting FAW documents. */
import { hash, type KeyObject, randomUUID, sign, verify } from "node:crypto";
import type { z } from "zod";
import { publicKeyBytes } from "../ed25519.ts";
import { canonicalJson } from "../jcs.ts";
import { isObject } from "../json.ts";
import { clip } from "../text.ts";
import { FawRefusal } from "./refusal.ts";
import { type Delegation, type DocumentOf, type Ending, type Kind, type Receipt, SCHEMAS } from "./schemas.ts";
import { parseStrict } from "./strict-json.ts";
import { millisOf, timestampAt } from "./time.ts";

/** A document that fits its schema. Its signature is unchecked until `authenticate` has passed it. */
export interface Signed<Document> {
  readonly document: Document;
  readonly signingInput: string;
  /** The content digest, which leaves the signature out. */
  readonly digest: string;
}

export interface Signer {
  readonly nodeId: string;
  readonly kid: string;
  readonly key: KeyObject;
}

export const sha256 = (content: string | Uint8Array): string => `sha256:${hash("sha256", content)}`;
export const kidOf = (key: KeyObject): string => sha256(publicKeyBytes(key));

const MAX_VALUES = 50_000;
/** Members that no schema looks into. */
const OPAQUE = new Set(["data", "schema", "manifests"]);

/** How many of `allowed` values are left after counting these. */
function valuesLeft(value: unknown, allowed: number): number {
  let left = allowed - 1;
  if (Array.isArray(value)) for (let at = 0; at < value.length && left >= 0; at++) left = valuesLeft(value[at], left);
  else if (isObject(value)) for (const name in value) if (!OPAQUE.has(name)) left = valuesLeft(value[name], left);
  return left;
}

/** Gives the value itself, untouched, if it fits. */
export function conform<T>(schema: z.ZodType<T>, value: unknown): T {
  // Zod reports every fault, so a long list of wrong items would cost far more than its bytes.
  if (valuesLeft(value, MAX_VALUES) < 0) {
    throw new FawRefusal(2, "schema.invalid", `The document has over ${MAX_VALUES} values besides its input.`);
  }
  const issue = schema.safeParse(value).error?.issues[0];
  if (!issue) return value as T;
  throw new FawRefusal(2, "schema.invalid", clip(`${issue.path.join(".") || "The document"}: ${issue.message}`, 300));
}

/** Step 2, on a value from `parseStrict`. */
export function asDocument<K extends Kind>(value: unknown, kind: K): Signed<DocumentOf<K>> {
  if (isObject(value) && "kind" in value && value.kind !== kind) {
    throw new FawRefusal(2, "document.kind_mismatch", `The document is not a ${kind}.`);
  }
  const document = conform<DocumentOf<Kind>>(SCHEMAS[kind], value) as DocumentOf<K>;
  const signingInput = canonicalJson({ ...document, signature: undefined });
  return { document, signingInput, digest: sha256(signingInput) };
}

/** Steps 1 and 2. */
export function readDocument<K extends Kind>(bytes: Buffer | string, kind: K): Signed<DocumentOf<K>> {
  return asDocument(parseStrict(typeof bytes === "string" ? Buffer.from(bytes) : bytes), kind);
}

/** The canonical text of the whole document, as it is transmitted. */
export function wireText({ document, signingInput }: Signed<DocumentOf<Kind>>): string {
  // In canonical order the signature comes just before the last member.
  const last = signingInput.lastIndexOf('"spec_version"');
  const signature = `"signature":{"alg":"Ed25519","value":"${document.signature.value}"},`;
  return signingInput.slice(0, last) + signature + signingInput.slice(last);
}

export const signText = (text: string, key: KeyObject): string =>
  sign(null, Buffer.from(text), key).toString("base64url");

export function isSignatureOf(text: string, value: string, key: KeyObject): boolean {
  const signature = Buffer.from(value, "base64url");
  // Encoding it again catches spare bits, which would give one signature several spellings.
  return signature.toString("base64url") === value && verify(null, Buffer.from(text), key, signature);
}

/** Signs without checking the body. Where any of it comes from outside, pass the result through `readDocument`. */
export function signDocument<K extends Kind>(
  kind: K,
  body: DocumentOf<K>["body"],
  { nodeId, kid, key }: Signer,
  now: number,
): Signed<DocumentOf<K>> {
  const issuer = { node_id: nodeId, kid };
  const unsigned = { kind, spec_version: "0.2", id: randomUUID(), issued_at: timestampAt(now), issuer, body };
  const signingInput = canonicalJson(unsigned);
  const document = { ...unsigned, signature: { alg: "Ed25519", value: signText(signingInput, key) } };
  return { document: document as DocumentOf<K>, signingInput, digest: sha256(signingInput) };
}

export function signReceipt(delegation: Signed<Delegation>, ending: Ending, by: Signer, now: number): Signed<Receipt> {
  const { task_id, attempt_id } = delegation.document.body;
  // A clock that steps back must not make a receipt that finishes before it starts.
  const finished = Math.max(now, ending.started_at ? millisOf(ending.started_at) : now);
  const binding = { task_id, attempt_id, delegation_digest: delegation.digest, executor_node_id: by.nodeId };
  const body = { ...ending, ...binding, receipt_id: randomUUID(), finished_at: timestampAt(finished) };
  return signDocument("faw-receipt", body, by, finished);
}

/** An ending with no result. Any code and message are made to fit the schema. */
export function unsuccessful(status: Ending["status"], cause: { code: string; message: string }): Ending {
  const code = /^[A-Za-z0-9][\w.:-]{0,127}$/.test(cause.code) ? cause.code : "runner.error";
  const message = clip(cause.message, 2048).toWellFormed() || code;
  return { status, artifacts: [], usage: {}, failure: { code, message } };
}
