/** W3C Trace Context. A call's span id comes from its trace id in the log, so spans are a view of entries. */
const TRACEPARENT = /^00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}$/;

export function validTraceparent(value: unknown): string | undefined {
  return typeof value === "string" && TRACEPARENT.test(value) ? value : undefined;
}

/** The `traceparent` that stands for a call, given the one that it came with. */
export function traceparentOf(callId: string, incoming: string | undefined): string {
  const hex = callId.replaceAll("-", "");
  return `00-${incoming?.slice(3, 35) ?? hex}-${hex.slice(16)}-${incoming?.slice(53) ?? "01"}`;
}
