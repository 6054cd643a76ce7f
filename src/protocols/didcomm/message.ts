/** DIDComm Messaging v2.1: a plaintext message and its envelopes. */
import { z } from "zod";
import { isObject } from "../json.ts";
import { type Decrypted, decryptLayer, encryptLayer } from "./jwe.ts";
import { signLayer, verifyLayer } from "./jws.ts";
import { didOfKid, type Keyring, type NamedKey } from "./keys.ts";
import { jsonOf, MEDIA_TYPES, malformed, read } from "./wire.ts";

const messageSchema = z.looseObject({
  id: z.string().min(1).max(200),
  type: z.string().min(1).max(500),
  from: z.string().optional(),
  to: z.array(z.string()).optional(),
  thid: z.string().max(200).optional(),
  /** Seconds since 1970. */
  created_time: z.int().optional(),
  expires_time: z.int().optional(),
  return_route: z.string().optional(),
  body: z.record(z.string(), z.unknown()).default({}),
});
export type Plaintext = z.output<typeof messageSchema>;

export interface Unpacked {
  readonly message: Plaintext;
  readonly encrypted: boolean;
  /** A signature or authcrypt proves `message.from`. */
  readonly authenticated: boolean;
}

/** Signs, then encrypts. The sender is inside the encryption, so the wire does not show who wrote. */
export function pack(message: Plaintext, signer: NamedKey, recipient: NamedKey): string {
  return encryptLayer(signLayer(JSON.stringify({ typ: MEDIA_TYPES.plain, ...message }), signer), recipient);
}

/**
 * Opens up to two encryptions and then one signature, and checks that the layers agree on sender and recipient.
 * Times and replays are left to the caller.
 */
export function unpack(bytes: Buffer, keyring: Keyring): Unpacked {
  const opened: Decrypted[] = [];
  let layer = jsonOf(bytes);
  while (opened.length < 2 && isObject(layer) && "ciphertext" in layer) {
    const decrypted = decryptLayer(layer, keyring);
    opened.push(decrypted);
    layer = jsonOf(decrypted.content);
  }
  const signed = isObject(layer) && "payload" in layer ? verifyLayer(layer, keyring) : undefined;
  const message = read(messageSchema, signed ? jsonOf(signed.content) : layer, "message");
  const senders = [signed?.signer, ...opened.map(({ sender }) => sender)].filter((kid) => kid !== undefined);
  if (senders.some((kid) => didOfKid(kid) !== message.from)) throw malformed("from is not the DID that sent it.");
  // Without this, whoever received a signed message could encrypt it to someone else as if it were meant for them.
  const to = message.to ?? (signed ? [] : undefined);
  if (to && opened.some(({ recipient }) => !to.includes(didOfKid(recipient)))) {
    throw malformed("to does not name the DID that it was encrypted for.");
  }
  return { message, encrypted: opened.length > 0, authenticated: senders.length > 0 };
}
