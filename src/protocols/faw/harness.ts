/** One case of FAW's conformance suite, harness protocol version 1. */
import { z } from "zod";
import { type JsonObject, parseJson } from "../json.ts";
import { AmbitError } from "../problem.ts";
import { conform } from "./documents.ts";
import { attempt, CONFORMANCE_CODES } from "./refusal.ts";
import { timestampSchema } from "./schemas.ts";
import { MAX_DEPTH, parseStrict } from "./strict-json.ts";
import { nanosOf } from "./time.ts";
import { policySchema, verifyDocument } from "./verify.ts";

const requestSchema = z.object({
  harness_version: z.literal("1"),
  protocol_version: z.literal("0.2"),
  request_id: z.string(),
  document_bytes_b64: z.base64(),
  expected_kind: z.enum(["faw-node-manifest", "faw-delegation", "faw-receipt"]),
  now: timestampSchema,
  pinned_at: timestampSchema,
  trust_chain: z.array(z.object({ bytes_b64: z.base64() })),
  local_node_id: z.string().nullish(),
  local_policy: policySchema.nullish(),
  pending: z
    .object({
      task_id: z.string(),
      attempt_id: z.string(),
      delegation_digest: z.string(),
      executor_node_id: z.string(),
      status: z.string(),
    })
    .nullish(),
});

/** Throws where the suite has no answer: a malformed request, or a refusal outside its thirteen categories. */
export function answerCase(requestText: string): JsonObject {
  const request = conform(requestSchema, parseJson(requestText, MAX_DEPTH));
  const { harness_version, protocol_version, request_id, pending } = request;
  const verdict = verifyDocument(Buffer.from(request.document_bytes_b64, "base64"), {
    kind: request.expected_kind,
    conformanceOnly: true,
    // A manifest that does not parse stays in the chain as its refusal, and so fails at step 5.
    trust: request.trust_chain.map(({ bytes_b64 }) => attempt(() => parseStrict(Buffer.from(bytes_b64, "base64")))),
    now: nanosOf(request.now),
    pinnedAt: nanosOf(request.pinned_at),
    localNodeId: request.local_node_id ?? undefined,
    policy: policySchema.parse(request.local_policy ?? {}),
    pending: (task, attemptId) =>
      pending?.task_id === task && pending.attempt_id === attemptId
        ? { ...pending, target_node_id: pending.executor_node_id, state: pending.status }
        : undefined,
  });
  const echo = { harness_version, protocol_version, request_id };
  if (verdict.ok) return { ...echo, verdict: "accept" };
  const category = CONFORMANCE_CODES.find((code) => code === verdict.reason_code);
  if (!category) throw new AmbitError(String(verdict.reason_code), `No conformance category fits: ${verdict.reason}`);
  return { ...echo, verdict: "reject", category };
}
