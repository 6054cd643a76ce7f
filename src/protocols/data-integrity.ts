/** W3C Data Integrity proofs with the `eddsa-jcs-2022` cryptosuite. */
import { hash, type KeyObject, sign, verify } from "node:crypto";
import { base58 } from "@scure/base";
import { multibaseBytes, type Purpose } from "./did.ts";
import { canonicalJson } from "./jcs.ts";
import { isObject, type JsonObject } from "./json.ts";

const SUITE = { type: "DataIntegrityProof", cryptosuite: "eddsa-jcs-2022" } as const;

export interface ProofOptions {
  readonly verificationMethod: string;
  readonly proofPurpose: Purpose;
  readonly created?: string;
  readonly challenge?: string;
  readonly domain?: string;
}

const signedBytes = (options: JsonObject, document: JsonObject): Buffer =>
  Buffer.concat([options, document].map((part) => hash("sha256", canonicalJson(part), "buffer")));

export function addProof<T extends JsonObject>(
  document: T,
  key: KeyObject,
  given: ProofOptions,
): T & { proof: JsonObject } {
  const options = { ...SUITE, ...given, ...("@context" in document && { "@context": document["@context"] }) };
  const proofValue = `z${base58.encode(sign(null, signedBytes(options, document), key))}`;
  return { ...document, proof: { ...options, proofValue } };
}

/** Checks the signature only. Whose key it is, and for what purpose, are the caller's to check. */
export function hasValidProof({ proof, ...document }: JsonObject, key: KeyObject): boolean {
  if (!isObject(proof) || proof.type !== SUITE.type || proof.cryptosuite !== SUITE.cryptosuite) return false;
  const { proofValue, ...options } = proof;
  const signature = multibaseBytes(proofValue, 64);
  if (!signature) return false;
  if ("@context" in options) {
    // §3.3.2: the document may have gained contexts since it was signed, after the signed ones.
    const signed = [options["@context"]].flat();
    if (canonicalJson([document["@context"]].flat().slice(0, signed.length)) !== canonicalJson(signed)) return false;
    document["@context"] = options["@context"];
  }
  return verify(null, signedBytes(options, document), key, signature);
}
