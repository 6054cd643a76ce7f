/** Signed messages: JWS in its JSON serializations. */
import { sign, verify } from "node:crypto";
import { z } from "zod";
import type { JsonObject } from "../json.ts";
import type { Keyring, NamedKey } from "./keys.ts";
import { decode, encode, jsonOf, MEDIA_TYPES, read, unverified } from "./wire.ts";

/** The curve, as OpenSSL names it, and the digest of each algorithm. */
const ALGORITHMS = {
  EdDSA: ["ed25519", null],
  ES256: ["prime256v1", "sha256"],
  ES256K: ["secp256k1", "sha256"],
} as const;

const signatureSchema = z.object({
  protected: z.string(),
  signature: z.string(),
  header: z.object({ kid: z.string() }).optional(),
});
const signedSchema = z.object({ payload: z.string(), signatures: z.tuple([signatureSchema]) });
const headerSchema = z.object({
  alg: z.enum(["EdDSA", "ES256", "ES256K"]),
  kid: z.string().optional(),
  crit: z.never().optional(),
});

/** Signs with an Ed25519 key. */
export function signLayer(content: string, { kid, key }: NamedKey): string {
  const [header, payload] = [encode(JSON.stringify({ typ: MEDIA_TYPES.signed, alg: "EdDSA" })), encode(content)];
  const signature = encode(sign(null, Buffer.from(`${header}.${payload}`), key));
  return JSON.stringify({ payload, signatures: [{ protected: header, signature, header: { kid } }] });
}

/** Gives what was signed, and the key that signed it. */
export function verifyLayer(layer: JsonObject, keyring: Keyring): { content: Buffer; signer: string } {
  const { payload, signatures } = read(signedSchema, { signatures: [layer], ...layer }, "signed message");
  const [{ protected: header, signature, header: open }] = signatures;
  const { alg, kid = open?.kid ?? "" } = read(headerSchema, jsonOf(decode(header)), "signature");
  const [curve, digest] = ALGORITHMS[alg];
  const key = keyring.publicKey(kid, "authentication");
  const genuine =
    key &&
    (key.asymmetricKeyDetails?.namedCurve ?? key.asymmetricKeyType) === curve &&
    verify(digest, Buffer.from(`${header}.${payload}`), { key, dsaEncoding: "ieee-p1363" }, decode(signature));
  if (!genuine) throw unverified();
  return { content: decode(payload), signer: kid };
}
