import { randomBytes, randomUUID } from "node:crypto";

let stampedAt = 0;
let stamp = "";

/** A UUID version 7. It starts with the time, so new rows land at the end of an index. */
export function newId(): string {
  const now = Date.now();
  if (now !== stampedAt) {
    const hex = now.toString(16).padStart(12, "0");
    [stampedAt, stamp] = [now, `${hex.slice(0, 8)}-${hex.slice(8)}-7`];
  }
  return stamp + randomUUID().slice(15);
}

/** A random id that is short enough to type. It names a thing; it is not a secret. */
export function shortId(): string {
  return randomBytes(6).toString("hex");
}
