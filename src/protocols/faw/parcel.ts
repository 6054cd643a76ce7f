/**
 * What Ambit nodes add to FAW, whose documents are closed. A parcel wraps one document with attachments. An
 * attachment counts only if the signed document names its digest, so it can be neither changed nor stripped unseen.
 */
import { z } from "zod";
import type { Chain } from "./chain.ts";
import { asDocument, conform, isSignatureOf, type Signed, type Signer, sha256, signText } from "./documents.ts";
import { FawRefusal } from "./refusal.ts";
import {
  type Delegation,
  digestSchema,
  type Manifest,
  nodeIdSchema,
  type Receipt,
  SCHEMAS,
  signatureSchema,
} from "./schemas.ts";
import { parseStrict } from "./strict-json.ts";

const PARCEL = "ambit-parcel";
const MANIFESTS = "ambit-manifests";
const MANIFEST = "faw-node-manifest";
/** Marks a node that reads parcels, as an endpoint type in its manifest. */
export const AMBIT_ENDPOINT = "ambit";
export const CONTEXT_EVIDENCE = "ambit.context";
const CONTEXT_COMMENT = `${CONTEXT_EVIDENCE} `;
export const MAX_HOPS = 16;

const labels = z.array(z.string().regex(/^[\p{L}\p{M}\p{N}_.:-]{1,64}$/u)).max(64);

const delegationContext = z.object({
  /** The nodes that the work has passed through, ending with this delegation's issuer. */
  route: z.array(nodeIdSchema).min(1).max(MAX_HOPS),
  /** How many more times it may be handed on. */
  hopsLeft: z.int().min(0).max(MAX_HOPS),
  labels,
  /** The delegation that this one is a part of. */
  parent: digestSchema.optional(),
  /** It went straight to the executor, so whoever first presents it is the issuer, and may be given the result. */
  direct: z.boolean().optional(),
  /** W3C trace context, here so that it travels by every transport and with every resend. */
  traceparent: z.string().max(100).optional(),
});

const hop = z.object({
  delegation: z.string(),
  receipt: z.string(),
  attachments: z.array(z.string()),
  /** The chain of that hop's executor. */
  manifests: z.array(z.unknown()),
});

const receiptContext = z.object({ labels, hops: z.array(hop) });

const parcelSchema = z.object({
  document: z.unknown(),
  attachments: z.array(z.string()).max(8),
  /** The issuer's order to stop. It travels with its delegation, so that it works whichever arrives first. */
  halt: z.object({ kid: digestSchema, signature: signatureSchema }).optional(),
});

export type DelegationContext = z.output<typeof delegationContext>;
export type ReceiptContext = z.output<typeof receiptContext>;
export type Hop = z.output<typeof hop>;
export type Extras = Omit<z.output<typeof parcelSchema>, "document">;
export type DelegationParcel = Extras & { readonly delegation: Signed<Delegation> };
export type ReceiptParcel = Extras & { readonly receipt: Signed<Receipt> };
export type Parcel = DelegationParcel | ReceiptParcel | { readonly manifests: Manifest[] };

/** A node's whole chain. It needs no signature of its own: a peer takes it only if it extends the pinned one. */
export const writeManifests = ({ manifests }: Chain): string => JSON.stringify({ kind: MANIFESTS, manifests });

/** Reads a parcel, a chain, or a bare document. */
export function readParcel(bytes: Buffer): Parcel {
  const value = parseStrict(bytes);
  if (value.kind === MANIFESTS) {
    const { manifests } = conform(z.object({ manifests: z.array(z.unknown()).min(1) }), value);
    return { manifests: manifests.map((each) => conform(SCHEMAS[MANIFEST], each)) };
  }
  if (value.kind === MANIFEST) return { manifests: [asDocument(value, MANIFEST).document] };
  const { document, attachments, halt }: z.output<typeof parcelSchema> =
    value.kind === PARCEL ? conform(parcelSchema, value) : { document: value, attachments: [] };
  return (document as { kind?: unknown } | null)?.kind === "faw-receipt"
    ? { attachments, receipt: asDocument(document, "faw-receipt") }
    : { attachments, halt, delegation: asDocument(document, "faw-delegation") };
}

export function writeParcel(documentText: string, extras: Extras): string {
  return `{"kind":"${PARCEL}","document":${documentText},${JSON.stringify(extras).slice(1)}`;
}

export const findAttachment = (attachments: readonly string[], digest: string): string | undefined =>
  attachments.find((text) => sha256(text) === digest);

function attached<T>(schema: z.ZodType<T>, attachments: readonly string[], digest: string): T {
  const text = findAttachment(attachments, digest);
  if (text === undefined) throw new FawRefusal(7, "binding.mismatch", "The document came without its context.");
  return conform(schema, parseStrict(Buffer.from(text)));
}

/** An output schema that accepts anything, and names a delegation's context in its comment. */
export const schemaNaming = (context: string): { $comment: string } => ({
  $comment: CONTEXT_COMMENT + sha256(context),
});

export function contextOfDelegation(
  { body }: Delegation,
  attachments: readonly string[],
): DelegationContext | undefined {
  const comment = body.expected_output.schema?.$comment;
  if (typeof comment !== "string" || !comment.startsWith(CONTEXT_COMMENT)) return undefined;
  return attached(delegationContext, attachments, comment.slice(CONTEXT_COMMENT.length));
}

export function contextOfReceipt({ body }: Receipt, attachments: readonly string[]): ReceiptContext {
  const named = body.evidence?.find(({ type }) => type === CONTEXT_EVIDENCE);
  return named ? attached(receiptContext, attachments, named.digest) : { labels: [], hops: [] };
}

// A FAW signing input starts with a brace, so neither signature can pose as the other.
const haltText = (delegationDigest: string): string => `ambit-halt ${delegationDigest}`;

export function signHalt(delegationDigest: string, { kid, key }: Signer): NonNullable<Extras["halt"]> {
  return { kid, signature: signText(haltText(delegationDigest), key) };
}

export function checkHalt(
  delegationDigest: string,
  halt: NonNullable<Extras["halt"]>,
  chain: Chain,
  now: bigint,
): void {
  if (!isSignatureOf(haltText(delegationDigest), halt.signature, chain.keyAt(halt.kid, now))) {
    throw new FawRefusal(7, "signature.invalid", "The halt was not signed by the delegation's issuer.");
  }
}
