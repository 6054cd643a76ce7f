/** GCP's envelope, translated to and from the actions. Loaded on the first message. */
import type { IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import { z } from "zod";
import type { Actions } from "../../kernel/action.ts";
import { ANONYMOUS, MEGABYTE } from "../../kernel/config/core.ts";
import type { Kernel } from "../../kernel/feature.ts";
import type { Outcome } from "../../kernel/gate/request.ts";
import type { Presented } from "../../kernel/identity/identity.ts";
import { Cancellation } from "../../platform/cancellation.ts";
import * as gcp from "../../protocols/gcp/wire.ts";
import { type JsonObject, parseJson } from "../../protocols/json.ts";
import { messageOf } from "../../protocols/problem.ts";
import { clip } from "../../protocols/text.ts";
import { nodeIdOf } from "./knowledge.ts";

export interface Answer {
  readonly status: 200 | 400 | 500;
  readonly body: unknown;
  readonly authenticated?: boolean;
}

interface Exchange {
  readonly kernel: Kernel;
  readonly principalId: string;
  /** Passes the gate, or gives the failure of authentication. */
  call(action: string, input: JsonObject): Promise<Outcome>;
}

const DAY_MS = 86_400_000;

type Status = "denied" | "not-found" | "invalid" | "unavailable" | "error";

function statusOf({ code, status }: { code: string; status: number }): Status {
  if (status === 401 || status === 403) return "denied";
  if (status === 404) return "not-found";
  if (["invalid_input", "expired", "conflict"].includes(code)) return "invalid";
  const later = [202, 423, 429, 503, 504].includes(status) || ["unreachable", "peer_unreachable"].includes(code);
  return later ? "unavailable" : "error";
}

function failure({ kernel }: Exchange, outcome: Outcome & { ok: false }) {
  const { code, message } = outcome.error;
  const status = statusOf(outcome.error);
  const error = code === "unauthenticated" ? "Authentication failed: the credentials were not accepted." : message;
  const sourceNodeId = nodeIdOf(kernel.config);
  // A caller with nothing to read is offered no action, and must not be able to tell.
  if (status === "not-found") return { status, sourceNodeId, metadata: { reason: "not_found" } };
  return { status, sourceNodeId, error, metadata: { reason: code } };
}

/** The gate refuses and logs it too, under the name that the credentials prove. */
async function malformed(exchange: Exchange, action: string, problem: z.ZodError) {
  const error = `Invalid payload: ${clip(z.prettifyError(problem), 500)}`;
  await exchange.call(action, { malformed: error });
  return {
    status: "error",
    sourceNodeId: nodeIdOf(exchange.kernel.config),
    error,
    metadata: { reason: "invalid_input" },
  } as const;
}

async function query(exchange: Exchange, payload: unknown): Promise<gcp.ContextResponse> {
  const contractVersion = gcp.CONTEXT_CONTRACT;
  const parsed = gcp.contextQuerySchema.safeParse(payload);
  if (!parsed.success)
    return { contractVersion, queryId: "unknown", ...(await malformed(exchange, "query_context", parsed.error)) };
  const { queryId, targetNodeId, mode, query: question, filters, metadata } = parsed.data;
  const outcome = await exchange.call("query_context", { targetNodeId, mode, question, filters });
  const timestamp = new Date(exchange.kernel.now()).toISOString();
  const event = { principalId: exchange.principalId, targetNodeId, queryId, timestamp, traceId: outcome.traceId };
  if (!outcome.ok) {
    const { status, ...rest } = failure(exchange, outcome);
    return {
      contractVersion,
      queryId,
      status: status === "invalid" ? "invalid-query" : status,
      ...rest,
      provenance: { ...event, decision: "deny" },
    };
  }
  const { result, matchedRoles, matchedCapabilities, ...about } = outcome.result as Actions["query_context"]["result"];
  const sourceId = about.targetNodeId;
  return {
    contractVersion,
    queryId,
    status: "ok",
    sourceNodeId: sourceId,
    result,
    metadata: {
      ...metadata,
      ...about,
      sourceId,
      nodeCount: Array.isArray(result) ? result.length : 1,
      labels: outcome.taint.labels,
    },
    provenance: { ...event, sourceId, decision: "allow", matchedRoles, matchedCapabilities },
  };
}

async function delegate(exchange: Exchange, payload: unknown): Promise<gcp.DelegationResult> {
  const [contractVersion, action] = [gcp.DELEGATION_CONTRACT, "delegate_context_task"] as const;
  const parsed = gcp.delegationRequestSchema.safeParse(payload);
  if (!parsed.success)
    return {
      contractVersion,
      delegationId: "unknown",
      ...(await malformed(exchange, action, parsed.error)),
      status: "invalid-request",
    };
  const { delegationId, targetNodeId, task, metadata } = parsed.data;
  const outcome = await exchange.call(action, { delegationId, targetNodeId, task });
  if (!outcome.ok) {
    const { status, ...rest } = failure(exchange, outcome);
    return {
      contractVersion,
      delegationId,
      ...rest,
      status: status === "invalid" ? "invalid-request" : status === "unavailable" ? "error" : status,
    };
  }
  const { result } = outcome.result as Actions[typeof action]["result"];
  const sourceNodeId = nodeIdOf(exchange.kernel.config);
  return {
    contractVersion,
    delegationId,
    status: "completed",
    sourceNodeId,
    result,
    metadata: { ...metadata, labels: outcome.taint.labels },
  };
}

/** `outer` is who the transport has authenticated. Without one, the credentials in the message count. */
export async function answer(
  kernel: Kernel,
  text: string,
  outer: Presented | undefined,
  cancellation: Cancellation,
): Promise<Answer> {
  let value: unknown;
  try {
    value = parseJson(text, kernel.config.limits.jsonDepth);
  } catch (error) {
    return { status: 400, body: { error: messageOf(error) } };
  }
  const parsed = gcp.envelopeSchema.safeParse(value);
  if (!parsed.success)
    return { status: 400, body: { error: `Invalid envelope: ${clip(z.prettifyError(parsed.error), 500)}` } };
  const { header, payload } = parsed.data;
  const handler = header.type === "context-query" ? query : header.type === "action-request" ? delegate : undefined;
  if (!handler)
    return { status: 500, body: { error: `No handler for the type ${header.type}.`, code: "handler-error" } };
  const given = outer ?? { token: gcp.tokenOf(parsed.data) ?? "" };
  const caller = await Promise.resolve(kernel.identity.authenticate(given)).catch(() => undefined);
  const authenticated = caller !== undefined && (caller.audience ?? "/api/gcp") === "/api/gcp";
  const as = authenticated ? given : { token: "" };
  const sent = Date.parse(header.timestamp);
  // A date far ahead would outlive the memory of its delegation id.
  const notAfter = sent > kernel.now() + DAY_MS ? 0 : sent + Math.min(header.ttl * 1000, DAY_MS);
  const call: Exchange["call"] = (action, input) =>
    kernel.gate.call({ as, action, input: { ...input, notAfter }, via: "gcp", cancellation });
  const reply = await handler({ kernel, call, principalId: authenticated ? caller.name : ANONYMOUS }, payload);
  const body = gcp.createReply(parsed.data, nodeIdOf(kernel.config), reply, new Date(kernel.now()).toISOString());
  return { status: 200, body, authenticated };
}

const FIRST_MESSAGE_MS = 10_000;
const MAX_IN_FLIGHT = 64;

/** Each message carries its own credentials. A connection is closed when one is malformed or not authenticated. */
export async function acceptSocket(
  kernel: Kernel,
  request: IncomingMessage,
  socket: Duplex,
  head: Buffer,
): Promise<void> {
  const { WebSocketServer } = await import("ws");
  const maxPayload = kernel.config.limits.messageMegabytes * MEGABYTE;
  new WebSocketServer({ noServer: true, clientTracking: false, maxPayload }).handleUpgrade(
    request,
    socket,
    head,
    (ws) => {
      const cancellation = new Cancellation();
      const silent = setTimeout(() => ws.terminate(), FIRST_MESSAGE_MS).unref();
      let inFlight = 0;
      ws.on("error", () => ws.terminate()).on("close", () => cancellation.cancel());
      ws.on("message", async (data) => {
        clearTimeout(silent);
        if (++inFlight >= MAX_IN_FLIGHT) ws.pause();
        const { body, authenticated } = await answer(kernel, String(data), undefined, cancellation);
        ws.send(JSON.stringify(body), () => --inFlight < MAX_IN_FLIGHT && ws.resume());
        if (!authenticated) ws.close(1008);
      });
    },
  );
}
