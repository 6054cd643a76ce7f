/** The keys that DIDComm messages name, and those that follow from an Ed25519 `did:key`. */
import { createPrivateKey, createPublicKey, hash, type KeyObject } from "node:crypto";
import { base58 } from "@scure/base";
import { methodIdOf } from "../did.ts";
import { publicKeyOfDid } from "../did-key.ts";
import { publicKeyBytes } from "../ed25519.ts";

export interface NamedKey {
  /** A DID URL. */
  readonly kid: string;
  readonly key: KeyObject;
}

/** What a receiver knows. Each gives undefined for a key that it does not hold or trust. */
export interface Keyring {
  secret(kid: string): KeyObject | undefined;
  /** Only a key that its DID lists for this purpose. */
  publicKey(kid: string, purpose: "authentication" | "keyAgreement"): KeyObject | undefined;
}

export type KeySet = Readonly<Record<"authentication" | "keyAgreement", NamedKey>>;

export const didOfKid = (kid: string): string => kid.split("#", 1)[0] ?? "";

const P = 2n ** 255n - 19n;
const X25519_MULTICODEC = Buffer.of(0xec, 0x01);
// RFC 8410 §7: the fixed PKCS #8 wrapping of an X25519 scalar.
const PKCS8_PREFIX = Buffer.from("302e020100300506032b656e04220420", "hex");

/** By Fermat's little theorem. Only public values pass through it, so its timing tells nothing. */
function inverse(value: bigint): bigint {
  let result = 1n;
  for (const bit of (P - 2n).toString(2)) result = (result * result * (bit === "1" ? value : 1n)) % P;
  return result;
}

/** RFC 7748 §4.1: u = (1 + y) / (1 - y). */
function montgomeryOf(edwards: KeyObject): Buffer {
  const y = BigInt.asUintN(255, BigInt(`0x${publicKeyBytes(edwards).reverse().toString("hex")}`)) % P;
  const u = ((1n + y) * inverse(P + 1n - y)) % P;
  return Buffer.from(u.toString(16).padStart(64, "0"), "hex").reverse();
}

/** The signing key of an Ed25519 `did:key`, and the X25519 key that the method derives from it. */
export function publicKeysOf(did: string): KeySet {
  const key = publicKeyOfDid(did);
  if (!key) throw new TypeError("Not an Ed25519 did:key.");
  const u = montgomeryOf(key);
  return {
    authentication: { kid: methodIdOf(did, key), key },
    keyAgreement: {
      kid: `${did}#z${base58.encode(Buffer.concat([X25519_MULTICODEC, u]))}`,
      key: createPublicKey({ key: { kty: "OKP", crv: "X25519", x: u.toString("base64url") }, format: "jwk" }),
    },
  };
}

/** The private halves of `publicKeysOf(did)`. */
export function secretKeysOf(did: string, key: KeyObject): KeySet {
  const { authentication, keyAgreement } = publicKeysOf(did);
  const seed = Buffer.from(key.export({ format: "jwk" }).d ?? "", "base64url");
  const der = Buffer.concat([PKCS8_PREFIX, hash("sha512", seed, "buffer").subarray(0, 32)]);
  return {
    authentication: { kid: authentication.kid, key },
    keyAgreement: { kid: keyAgreement.kid, key: createPrivateKey({ key: der, format: "der", type: "pkcs8" }) },
  };
}
