import type { Kernel } from "../../kernel/feature.ts";
import { publicError } from "../../kernel/gate/execution.ts";
import { newId } from "../../platform/ids.ts";

export interface ProblemReply {
  readonly status: number;
  readonly headers: Record<string, string>;
  readonly body: string;
}

/** The one translation of an error into HTTP. */
export function problemReply(kernel: Kernel, thrown: unknown, traceId?: string): ProblemReply {
  const error = publicError(kernel, thrown, traceId ?? newId());
  const { status, details } = error;
  const headers: Record<string, string> = {
    "content-type": status < 400 ? "application/json" : "application/problem+json",
  };
  if (status === 401) headers["www-authenticate"] = "Bearer";
  if (typeof details.retryAfterSeconds === "number") headers["retry-after"] = String(details.retryAfterSeconds);
  return { status, headers, body: JSON.stringify({ ...error.toProblem(), traceId }) };
}

export function problemResponse(kernel: Kernel, thrown: unknown, traceId?: string): Response {
  const { status, headers, body } = problemReply(kernel, thrown, traceId);
  return new Response(body, { status, headers });
}
