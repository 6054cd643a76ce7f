import type { KeyObject } from "node:crypto";
import { base58 } from "@scure/base";
import { publicKeyBytes } from "./ed25519.ts";

const ED25519_MULTICODEC = Buffer.of(0xed, 0x01);

export function didKeyOf(key: KeyObject): string {
  return `did:key:z${base58.encode(Buffer.concat([ED25519_MULTICODEC, publicKeyBytes(key)]))}`;
}
