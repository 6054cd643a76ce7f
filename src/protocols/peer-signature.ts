/** Requests between paired nodes: one fixed profile of RFC 9421 HTTP Message Signatures, with Ed25519. */
import { hash, type KeyObject, randomBytes, sign, verify } from "node:crypto";

/** Holds base64url JSON: whom the request is for, and what the sender asserts about its caller. */
export const PEER_HEADER = "ambit-peer";

const COVERED = `("@method" "@request-target" "content-digest" "${PEER_HEADER}")`;
const INPUT = /^peer=\(.{1,100}\);created=(\d{1,12});nonce="([\w-]{22})";keyid="([\w:]{1,100})";alg="ed25519"$/;
const SIGNATURE = /^peer=:([A-Za-z\d+/]{86}==):$/;

export interface SignedMessage {
  readonly method: string;
  /** The path and query, as the receiving node sees them. */
  readonly target: string;
  readonly body: string | Uint8Array;
  /** The value of `PEER_HEADER`. */
  readonly claims: string;
}

export interface SignatureParameters {
  /** Seconds since 1970. */
  readonly created: number;
  readonly nonce: string;
  /** The sender's DID. */
  readonly keyId: string;
}

const contentDigest = (body: SignedMessage["body"]): string => `sha-256=:${hash("sha256", body, "base64")}:`;

const serialize = ({ created, nonce, keyId }: SignatureParameters): string =>
  `${COVERED};created=${created};nonce="${nonce}";keyid="${keyId}";alg="ed25519"`;

// RFC 9421 §2.5.
function signatureBase({ method, target, claims }: SignedMessage, digest: string, parameters: string): Buffer {
  return Buffer.from(
    `"@method": ${method}\n"@request-target": ${target}\n"content-digest": ${digest}\n` +
      `"${PEER_HEADER}": ${claims}\n"@signature-params": ${parameters}`,
  );
}

/** The headers to send. Each call makes a new nonce, so a retry must sign again. */
export function signMessage(
  message: SignedMessage,
  signer: { readonly did: string; readonly key: KeyObject },
  now: number,
): Record<string, string> {
  const nonce = randomBytes(16).toString("base64url");
  const parameters = serialize({ created: Math.floor(now / 1000), nonce, keyId: signer.did });
  const digest = contentDigest(message.body);
  return {
    [PEER_HEADER]: message.claims,
    "content-digest": digest,
    "signature-input": `peer=${parameters}`,
    signature: `peer=:${sign(null, signatureBase(message, digest, parameters), signer.key).toString("base64")}:`,
  };
}

/** Parses only. Call `verifyMessage` next, then check the time and the nonce. */
export function parseSignatureInput(header: string | undefined): SignatureParameters | undefined {
  const [, created, nonce, keyId] = INPUT.exec(header ?? "") ?? [];
  return nonce && keyId ? { created: Number(created), nonce, keyId } : undefined;
}

/** The digest is worked out from the body itself, so the `content-digest` header needs no check of its own. */
export function verifyMessage(
  message: SignedMessage,
  parameters: SignatureParameters,
  signatureHeader: string | undefined,
  key: KeyObject,
): boolean {
  const signature = SIGNATURE.exec(signatureHeader ?? "")?.[1];
  const base = signatureBase(message, contentDigest(message.body), serialize(parameters));
  return signature !== undefined && verify(null, base, key, Buffer.from(signature, "base64"));
}
