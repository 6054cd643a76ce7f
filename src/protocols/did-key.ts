import type { KeyObject } from "node:crypto";
import { base58 } from "@scure/base";
import { publicKeyBytes, publicKeyFromBytes } from "./ed25519.ts";

const ED25519_MULTICODEC = Buffer.of(0xed, 0x01);

export function didKeyOf(key: KeyObject): string {
  return `did:key:z${base58.encode(Buffer.concat([ED25519_MULTICODEC, publicKeyBytes(key)]))}`;
}

/** The key of an Ed25519 `did:key`. Any other text gives undefined. */
export function publicKeyOfDid(did: string): KeyObject | undefined {
  const encoded = /^did:key:z(6Mk[1-9A-HJ-NP-Za-km-z]{44})$/.exec(did)?.[1];
  const bytes = encoded === undefined ? undefined : Buffer.from(base58.decode(encoded));
  return bytes?.subarray(0, 2).equals(ED25519_MULTICODEC) ? publicKeyFromBytes(bytes.subarray(2)) : undefined;
}
