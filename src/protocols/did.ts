/** `did:key` for Ed25519, and `did:web`. */
import type { KeyObject } from "node:crypto";
import { base58 } from "@scure/base";
import { didKeyOf } from "./did-key.ts";
import { publicKeyFromBytes } from "./ed25519.ts";
import { isObject, type JsonObject } from "./json.ts";
import { AmbitError } from "./problem.ts";

export const DID_PATTERN = /^did:[a-z0-9]+:[A-Za-z0-9._:%-]{1,280}$/;
export type Purpose = "assertionMethod" | "authentication";

const invalidDid = (message: string): AmbitError => new AmbitError("invalid_did", message);

/** The bytes of `z` and base 58, if it has that form and that many. Length is checked first: decoding is quadratic. */
export function multibaseBytes(text: unknown, length: number): Uint8Array | undefined {
  if (typeof text !== "string" || text.length > length * 2 || !/^z[1-9A-HJ-NP-Za-km-z]+$/.test(text)) return undefined;
  const bytes = base58.decode(text.slice(1));
  return bytes.length === length ? bytes : undefined;
}

function keyFromMultibase(text: unknown): KeyObject {
  const bytes = multibaseBytes(text, 34);
  if (bytes?.[0] !== 0xed || bytes[1] !== 0x01) throw invalidDid("The key is not an Ed25519 Multikey.");
  return publicKeyFromBytes(bytes.subarray(2));
}

const multibaseOf = (key: KeyObject): string => didKeyOf(key).slice("did:key:".length);

export const methodIdOf = (did: string, key: KeyObject): string => `${did}#${multibaseOf(key)}`;

export function didDocument(did: string, key: KeyObject): JsonObject {
  const id = methodIdOf(did, key);
  return {
    "@context": ["https://www.w3.org/ns/did/v1", "https://w3id.org/security/multikey/v1"],
    id: did,
    verificationMethod: [{ id, type: "Multikey", controller: did, publicKeyMultibase: multibaseOf(key) }],
    authentication: [id],
    assertionMethod: [id],
  };
}

export const resolveDidKey = (did: string): JsonObject =>
  didDocument(did, keyFromMultibase(did.slice("did:key:".length)));

export const didWebOf = (url: string): string => `did:web:${encodeURIComponent(new URL(url).host)}`;

/** Always HTTPS, but for loopback, which has no certificates. */
export function didWebUrl(did: string): string {
  const [, host = "", path = ""] = /^did:web:([a-z0-9.-]+(?:%3A\d{1,5})?)((?::[\w-][\w.-]*)*)$/i.exec(did) ?? [];
  if (!host) throw invalidDid("This is not a did:web.");
  const scheme = /^(localhost|127\.0\.0\.1)(%3A|$)/i.test(host) ? "http" : "https";
  return `${scheme}://${decodeURIComponent(host)}${path.replaceAll(":", "/") || "/.well-known"}/did.json`;
}

/** The key that a DID's document allows for a purpose. */
export function keyFor(document: JsonObject, methodId: string, purpose: Purpose): KeyObject {
  const isWanted = (method: unknown): boolean => {
    const id = isObject(method) ? method.id : method;
    return typeof id === "string" && (id.startsWith("#") ? document.id + id : id) === methodId;
  };
  const allowed: unknown = [document[purpose]].flat().find(isWanted);
  const method: unknown = typeof allowed === "string" ? [document.verificationMethod].flat().find(isWanted) : allowed;
  if (!isObject(method)) throw invalidDid(`The DID's document does not list this key under ${purpose}.`);
  const jwk = method.publicKeyJwk;
  if (!isObject(jwk)) return keyFromMultibase(method.publicKeyMultibase);
  const bytes = Buffer.from(String(jwk.x), "base64url");
  if (jwk.crv !== "Ed25519" || bytes.length !== 32) throw invalidDid("The key is not an Ed25519 key.");
  return publicKeyFromBytes(bytes);
}
