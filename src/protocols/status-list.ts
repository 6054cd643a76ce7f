/** W3C Bitstring Status List. Index zero is the highest bit of the first byte. */
import { gunzipSync, gzipSync } from "node:zlib";

/** The least that the specification allows, so that asking for a list says little about which credential is meant. */
export const LIST_LENGTH = 131_072;
const MAX_BYTES = 16 * 1024 * 1024;

export function encodeStatusList(set: readonly number[]): string {
  const bits = Buffer.alloc(LIST_LENGTH / 8);
  for (const index of set) bits[index >> 3] = (bits[index >> 3] ?? 0) | (0x80 >> (index & 7));
  return `u${gzipSync(bits).toString("base64url")}`;
}

/** Nothing if the list cannot be read or has no such index. */
export function statusBit(encodedList: string, index: number): boolean | undefined {
  try {
    const bits = gunzipSync(Buffer.from(encodedList.slice(1), "base64url"), { maxOutputLength: MAX_BYTES });
    const byte = encodedList.startsWith("u") ? bits[Math.floor(index / 8)] : undefined;
    return byte === undefined ? undefined : (byte & (0x80 >> (index % 8))) !== 0;
  } catch {
    return undefined;
  }
}
