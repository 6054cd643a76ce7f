/** Encrypted messages: JWE with ECDH-ES ("anoncrypt") or ECDH-1PU ("authcrypt"), which JOSE libraries lack. */
import {
  type Cipher,
  createCipheriv,
  createDecipheriv,
  createHmac,
  createPublicKey,
  type Decipher,
  diffieHellman,
  generateKeyPairSync,
  hash,
  randomBytes,
  timingSafeEqual,
} from "node:crypto";
import { xchacha20poly1305 } from "@noble/ciphers/chacha.js";
import { z } from "zod";
import type { JsonObject } from "../json.ts";
import type { Keyring, NamedKey } from "./keys.ts";
import { decode, encode, jsonOf, MEDIA_TYPES, malformed, read, unverified } from "./wire.ts";

const [ANONCRYPT, AUTHCRYPT] = ["ECDH-ES+A256KW", "ECDH-1PU+A256KW"] as const;
/** RFC 3394 §2.2.3.1. */
const KEY_WRAP = ["id-aes256-wrap", Buffer.alloc(8, 0xa6)] as const;

const encryptedSchema = z.object({
  protected: z.string(),
  recipients: z.array(z.object({ encrypted_key: z.string(), header: z.object({ kid: z.string() }) })).max(100),
  iv: z.string(),
  ciphertext: z.string(),
  tag: z.string(),
});
const headerSchema = z.object({
  alg: z.enum([ANONCRYPT, AUTHCRYPT]),
  enc: z.enum(["A256CBC-HS512", "A256GCM", "XC20P"]),
  epk: z.object({
    kty: z.enum(["OKP", "EC"]),
    crv: z.enum(["X25519", "P-256", "P-384", "P-521"]),
    x: z.string(),
    y: z.string().optional(),
  }),
  apu: z.string().optional(),
  apv: z.string(),
  skid: z.string().optional(),
  crit: z.never().optional(),
  zip: z.never().optional(),
});
type Header = z.output<typeof headerSchema>;
type Sealed = Readonly<Record<"aad" | "iv" | "ciphertext" | "tag", Buffer>>;

const through = (cipher: Cipher | Decipher, data: Buffer): Buffer =>
  Buffer.concat([cipher.update(data), cipher.final()]);

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

/** RFC 7518 §5.2.2.1. */
function cbcTag(key: Buffer, { aad, iv, ciphertext }: Omit<Sealed, "tag">): Buffer {
  const mac = createHmac("sha512", key.subarray(0, 32));
  for (const part of [aad, iv, ciphertext, uint32(0), uint32(aad.length * 8)]) mac.update(part);
  return mac.digest().subarray(0, 32);
}

/** Each throws unless the tag is right. */
const OPENERS: Readonly<Record<Header["enc"], (key: Buffer, sealed: Sealed) => Buffer>> = {
  "A256CBC-HS512"(key, sealed) {
    if (!timingSafeEqual(cbcTag(key, sealed), sealed.tag)) throw new Error("The tag is wrong.");
    return through(createDecipheriv("aes-256-cbc", key.subarray(32), sealed.iv), sealed.ciphertext);
  },
  A256GCM: (key, { aad, iv, ciphertext, tag }) =>
    through(createDecipheriv("aes-256-gcm", key, iv, { authTagLength: 16 }).setAAD(aad).setAuthTag(tag), ciphertext),
  XC20P: (key, { aad, iv, ciphertext, tag }) =>
    Buffer.from(xchacha20poly1305(key, iv, aad).decrypt(Buffer.concat([ciphertext, tag]))),
};

/** The Concat KDF of RFC 7518 §4.6.2. ECDH-1PU adds the content's tag (draft-madden-jose-ecdh-1pu-04 §2.3). */
function wrappingKey(secrets: Buffer[], header: Pick<Header, "alg" | "apu" | "apv">, tag: Buffer): Buffer {
  const sized = (bytes: Buffer): Buffer[] => [uint32(bytes.length), bytes];
  const parties = [Buffer.from(header.alg), decode(header.apu ?? ""), decode(header.apv)].flatMap(sized);
  const bound = header.alg === AUTHCRYPT ? sized(tag) : [];
  return hash("sha256", Buffer.concat([uint32(1), ...secrets, ...parties, uint32(256), ...bound]), "buffer");
}

const apvOf = (kids: readonly string[]): string => hash("sha256", kids.toSorted().join("."), "base64url");

/** Anoncrypt to one X25519 key, with A256CBC-HS512, which every implementation must read. */
export function encryptLayer(content: string, { kid, key }: NamedKey): string {
  const { publicKey, privateKey } = generateKeyPairSync("x25519");
  // The last 32 bytes of the SPKI form are the key. Exporting a new key as a JWK can deadlock Node 20.
  const x = encode(publicKey.export({ format: "der", type: "spki" }).subarray(-32));
  const epk = { kty: "OKP", crv: "X25519", x };
  const header = { typ: MEDIA_TYPES.encrypted, alg: ANONCRYPT, enc: "A256CBC-HS512", apv: apvOf([kid]), epk };
  const [aad, contentKey, iv] = [encode(JSON.stringify(header)), randomBytes(64), randomBytes(16)];
  const ciphertext = through(createCipheriv("aes-256-cbc", contentKey.subarray(32), iv), Buffer.from(content));
  const tag = cbcTag(contentKey, { aad: Buffer.from(aad), iv, ciphertext });
  const wrapping = wrappingKey([diffieHellman({ privateKey, publicKey: key })], header, tag);
  const wrapped = through(createCipheriv(KEY_WRAP[0], wrapping, KEY_WRAP[1]), contentKey);
  return JSON.stringify({
    protected: aad,
    recipients: [{ header: { kid }, encrypted_key: encode(wrapped) }],
    iv: encode(iv),
    ciphertext: encode(ciphertext),
    tag: encode(tag),
  });
}

export interface Decrypted {
  readonly content: Buffer;
  /** The key that opened it. */
  readonly recipient: string;
  /** The key that authcrypt proves it came from. */
  readonly sender?: string;
}

function senderOf({ alg, enc, apu, skid }: Header): string | undefined {
  if (alg === ANONCRYPT) return undefined;
  const named = decode(apu ?? "").toString();
  if (!named || named !== (skid ?? named)) throw malformed("apu must name the sender's key, as skid does.");
  // With a cipher that does not commit to its key, one recipient could forge a message to another.
  if (enc !== "A256CBC-HS512") throw malformed("Authcrypt needs A256CBC-HS512.");
  return named;
}

export function decryptLayer(layer: JsonObject, keyring: Keyring): Decrypted {
  const { protected: aad, recipients, iv, ciphertext, tag } = read(encryptedSchema, layer, "encrypted message");
  const header = read(headerSchema, jsonOf(decode(aad)), "protected header");
  if (header.apv !== apvOf(recipients.map((each) => each.header.kid))) throw malformed("apv names other recipients.");
  const sender = senderOf(header);
  const own = recipients.find((each) => keyring.secret(each.header.kid));
  const privateKey = own && keyring.secret(own.header.kid);
  const senderKey = sender && keyring.publicKey(sender, "keyAgreement");
  if (!privateKey || (sender && !senderKey)) throw unverified();
  try {
    // Importing a key checks that its point is on the curve.
    const publicKeys = [createPublicKey({ key: header.epk, format: "jwk" }), ...(senderKey ? [senderKey] : [])];
    const secrets = publicKeys.map((publicKey) => diffieHellman({ privateKey, publicKey }));
    const sealed = { aad: Buffer.from(aad), iv: decode(iv), ciphertext: decode(ciphertext), tag: decode(tag) };
    const unwrap = createDecipheriv(KEY_WRAP[0], wrappingKey(secrets, header, sealed.tag), KEY_WRAP[1]);
    const content = OPENERS[header.enc](through(unwrap, decode(own.encrypted_key)), sealed);
    return { content, recipient: own.header.kid, sender };
  } catch (cause) {
    throw unverified(cause);
  }
}
