import { z } from "zod";
import { parseInput } from "../../kernel/action.ts";
import { plainText } from "../../kernel/actions/common.ts";
import type { Kernel } from "../../kernel/feature.ts";
import { SELF } from "../../kernel/identity/claims.ts";
import type { GuardedClient } from "../../platform/network/client.ts";
import { hasValidProof } from "../../protocols/data-integrity.ts";
import { DID_PATTERN, didWebUrl, keyFor, type Purpose, resolveDidKey } from "../../protocols/did.ts";
import { isObject, type JsonObject, parseJson } from "../../protocols/json.ts";
import { AmbitError } from "../../protocols/problem.ts";
import { statusBit } from "../../protocols/status-list.ts";
import { type Issuer, issuedRow, VC_CONTEXT } from "./issuer.ts";

export const didSchema = z.string().regex(DID_PATTERN, "Not a DID");
const time = z.iso.datetime({ offset: true });
const oneOrMore = <T extends z.ZodType>(item: T) =>
  z.preprocess((value) => [value].flat(), z.array(item).min(1).max(16));

const statusEntry = z.object({
  type: z.literal("BitstringStatusListEntry"),
  statusPurpose: z.enum(["revocation", "suspension"]),
  statusListIndex: z.string().regex(/^\d{1,9}$/),
  statusListCredential: z.url(),
  statusSize: z.literal(1).optional(),
});

const credentialSchema = z.object({
  "@context": z.tuple([z.literal(VC_CONTEXT)], z.unknown()),
  id: plainText(300),
  type: oneOrMore(plainText(200)).refine(
    (types) => types.includes("VerifiableCredential"),
    "Lacks VerifiableCredential",
  ),
  issuer: z.union([didSchema, z.object({ id: didSchema }).transform(({ id }) => id)]),
  validFrom: time.optional(),
  validUntil: time.optional(),
  expirationDate: time.optional(),
  credentialSubject: z.looseObject({ id: z.string().optional() }),
  credentialStatus: oneOrMore(statusEntry).optional(),
});

export interface Verified {
  readonly id: string;
  readonly types: readonly string[];
  /** A DID, or `SELF`. */
  readonly issuer: string;
  readonly subject: JsonObject & { readonly id?: string };
  readonly validUntil: number;
  /** Whether its issuer can withdraw it without this node's hearing of it. */
  readonly needsRechecking: boolean;
}

export interface Expectations {
  /** The DID that has authenticated. The credential must be about it. */
  readonly holder?: string;
  /** Asked before anything is fetched. By default the node and those under `issuers:`. */
  trusts?(issuer: string): boolean;
}

const CLOCK_SKEW_MS = 60_000;
const NEVER = Date.parse("9999-01-01T00:00:00Z");
const FETCH_LIMITS = { maxBytes: 1024 * 1024, timeoutMs: 10_000, headers: { accept: "application/json" } };

export const badCredential = (code: string, message: string): AmbitError =>
  new AmbitError(code, message, { status: 403 });

/** Every method throws an `AmbitError` that says why something does not verify. */
export class Verifier {
  readonly #kernel: Kernel;
  readonly #network: GuardedClient;
  readonly #own: Issuer;

  constructor(kernel: Kernel, network: GuardedClient, own: Issuer) {
    [this.#kernel, this.#network, this.#own] = [kernel, network, own];
  }

  async resolve(did: string): Promise<JsonObject> {
    if (did.startsWith("did:key:")) return resolveDidKey(did);
    if (!did.startsWith("did:web:")) throw new AmbitError("invalid_did", "Only did:key and did:web are supported.");
    const document = await this.#fetch(didWebUrl(did), 0);
    if (document.id !== did)
      throw new AmbitError("invalid_did", `The document at ${didWebUrl(did)} is of another DID.`);
    return document;
  }

  /** Checks that `signer` signed the document for this purpose, and gives the proof. */
  async proofBy(signer: string, document: JsonObject, purpose: Purpose): Promise<JsonObject> {
    const { proof } = document;
    if (!isObject(proof)) throw badCredential("unsigned", "It has no proof. Sign it with eddsa-jcs-2022.");
    const method = String(proof.verificationMethod);
    if (proof.proofPurpose !== purpose || !method.startsWith(`${signer}#`))
      throw badCredential("bad_proof", `Its proof must be made with a key of ${signer}, for ${purpose}.`);
    if (!hasValidProof(document, keyFor(await this.resolve(signer), method, purpose)))
      throw badCredential("bad_proof", "Its eddsa-jcs-2022 signature does not verify.");
    if (proof.expires !== undefined && !(Date.parse(String(proof.expires)) > this.#kernel.now()))
      throw badCredential("expired", "Its proof has expired.");
    return proof;
  }

  /** Trust, holder, dates, signature and status. If the status cannot be learnt, it does not verify. */
  async verify(document: unknown, { holder, trusts }: Expectations = {}): Promise<Verified> {
    const credential = parseInput(credentialSchema, document);
    const { id, type: types, credentialSubject: subject, credentialStatus = [] } = credential;
    const issuer = credential.issuer === this.#own.did ? SELF : credential.issuer;
    if (!(trusts?.(credential.issuer) ?? (issuer === SELF || Object.hasOwn(this.#kernel.config.issuers, issuer))))
      throw badCredential(
        "untrusted_issuer",
        `${issuer} is not a trusted issuer. The operator lists those under issuers.`,
      );
    if (holder !== undefined && subject.id !== holder)
      throw badCredential("wrong_holder", "It was issued to another DID.");
    const validUntil = this.#validUntil(credential);
    const { expires } = await this.proofBy(credential.issuer, document as JsonObject, "assertionMethod");
    if (issuer !== SELF) for (const entry of credentialStatus) await this.#checkStatus(issuer, entry);
    else if ((await issuedRow(this.#kernel.store.db, id))?.revoked_at !== null)
      throw badCredential("revoked", "It was revoked.");
    const needsRechecking = issuer !== SELF && (credentialStatus.length > 0 || issuer.startsWith("did:web:"));
    return {
      id,
      types,
      issuer,
      subject,
      needsRechecking,
      validUntil: Math.min(validUntil, expires ? Date.parse(String(expires)) : NEVER),
    };
  }

  #validUntil({
    validFrom,
    validUntil,
    expirationDate,
  }: {
    validFrom?: string;
    validUntil?: string;
    expirationDate?: string;
  }): number {
    const now = this.#kernel.now();
    const until = Math.min(...[validUntil, expirationDate].map((end) => (end ? Date.parse(end) : NEVER)));
    if (until <= now) throw badCredential("expired", "It has expired.");
    if (validFrom && Date.parse(validFrom) > now + CLOCK_SKEW_MS)
      throw badCredential("not_yet_valid", `It is valid from ${validFrom}.`);
    return until;
  }

  async #checkStatus(issuer: string, entry: z.output<typeof statusEntry>): Promise<void> {
    const document = await this.#fetch(entry.statusListCredential, 3);
    const list = parseInput(credentialSchema, document);
    this.#validUntil(list);
    await this.proofBy(issuer, document, "assertionMethod");
    const { statusPurpose, encodedList } = list.credentialSubject;
    const fits = list.id === entry.statusListCredential && [statusPurpose].flat().includes(entry.statusPurpose);
    const bit = fits ? statusBit(String(encodedList), Number(entry.statusListIndex)) : undefined;
    if (bit === undefined) throw badCredential("status_unknown", "Its issuer's status list does not cover it.");
    if (bit)
      throw badCredential("revoked", entry.statusPurpose === "revocation" ? "It was revoked." : "It is suspended.");
  }

  async #fetch(url: string, redirects: number): Promise<JsonObject> {
    const { status, body } = await this.#network.request(url, { ...FETCH_LIMITS, redirects });
    const document = status === 200 ? parseJson(body.toString(), 32) : undefined;
    if (!isObject(document))
      throw new AmbitError("unreachable", `${url} gave no document (${status}).`, { status: 502 });
    return document;
  }
}
